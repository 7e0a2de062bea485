"""Intervals, such as sleep, as rows of slots."""

import numpy as np
import pandas as pd

from ....tables.columns import as_frame
from .data_checks import warn_of_several_people
from .slots import DAY, Slots, dates_of, in_zone, slot_hours, slot_starts


def from_intervals(
    intervals: pd.DataFrame,
    name: str = "asleep",
    *,
    start: str = "start",
    end: str = "end",
    slots: Slots = "1h",
) -> pd.DataFrame:
    """A row for each slot, with the `{name}_minutes` that the intervals cover, and `name`.

    `name` is true if they cover half of the slot. Intervals that overlap count once. A gap of more
    than a day has no rows, since the device was probably off.

    :param start: the column of datetimes at which the intervals start.
    :param slots: as for `to_days`.
    """
    table = as_frame(intervals, "The intervals")
    starts, ends = (_times(table, column) for column in (start, end))
    if (starts.tz is None) != (ends.tz is None):
        raise ValueError(f"Only one of {start!r} and {end!r} has a time zone. Use tz_localize.")
    if (backwards := ends < starts).any():
        row = backwards.argmax()
        raise ValueError(f"Row {row} ends at {ends[row]}, before it starts at {starts[row]}.")
    warn_of_several_people(table, pd.DataFrame(), "Call this for each, and then pass by=.")

    last = ends.max() if starts.tz is None else ends.max().tz_convert(starts.tz)
    dates = pd.date_range(dates_of(starts.min()), dates_of(last) + DAY)
    clock = slot_starts(dates, slot_hours(slots)).as_unit("ns")
    # When the clocks go back, a slot starts twice.
    again = clock.tz_localize(starts.tz, ambiguous=np.zeros(len(clock), bool), nonexistent="NaT")
    edges = in_zone(clock, starts.tz).unique().union(again.dropna())
    # Each interval is cut to start where those before it ended, so that none overlap.
    order = starts.argsort()
    until = np.maximum.accumulate(ends.asi8[order])
    since = np.maximum(starts.asi8[order], np.append(starts.asi8.min(), until[:-1]))
    knots, times = np.column_stack([since, until]).ravel() - since[0], edges.asi8 - since[0]
    totals = np.repeat(np.append(0, np.cumsum(until - since)), 2)[1:-1]
    covered = np.diff(np.interp(times, knots, totals))

    gaps = np.concatenate([[0], since[1:] - until[:-1], [0]])
    silent = (covered == 0) & (gaps[np.searchsorted(until, edges.asi8[:-1], "right")] > DAY.value)
    within = (times[1:] > 0) & (times[:-1] < knots[-1])
    minutes = np.round(covered / pd.Timedelta(minutes=1).value).astype(int)
    columns = {name: covered >= np.diff(times) / 2, f"{name}_minutes": minutes}
    return pd.DataFrame(columns, edges[:-1])[within & ~silent]


def _times(table: pd.DataFrame, column: str) -> pd.DatetimeIndex:
    if column not in table:
        raise ValueError(
            f"The intervals need a column {column!r}, but have {list(table)}. Name yours with "
            "start= and end=."
        )
    if table.empty:
        raise ValueError("There are no intervals.")
    if not pd.api.types.infer_dtype(table[column]).startswith("datetime"):
        raise ValueError(f"{column!r} must hold datetimes. Convert it with pandas.to_datetime.")
    times = pd.DatetimeIndex(table[column]).as_unit("ns")
    if times.hasnans:
        raise ValueError(f"Row {times.isna().argmax()} has no time in {column!r}. Drop it.")
    return times
