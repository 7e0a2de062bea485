"""Turning timestamped rows into days of slots."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..storage import saved
from ..tables.durations import Duration, duration_in_days
from ..tables.frames import as_foreign, to_pandas
from .series import as_rows, reject_cells

Slots: TypeAlias = str | Duration | Sequence[float]

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
_MOST_DAYS = 20_000


@saved("cpd.Days", index=pd.Index, values=dict, kinds=dict, hours=np.ndarray)
@dataclass(frozen=True, eq=False)
class Days:
    """Consecutive days, cut into slots.

    :ivar values: for each feature, [T, S] with NaN where nothing was recorded.
    :ivar kinds: for each feature, "count", "binary" or "real".
    :ivar hours: the hour of the day at which each slot starts. In a day that starts at noon, they
        run from 12 to below 36.
    """

    index: pd.Index
    values: dict[str, np.ndarray]
    kinds: dict[str, str]
    hours: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    @property
    def observed(self) -> np.ndarray:
        """Whether each day has any value."""
        return ~np.isnan(np.hstack(list(self.values.values()))).all(axis=1)

    @property
    def weekdays(self) -> np.ndarray:
        """From 0 for Monday. 1 January 1970 was a Thursday."""
        return (self.index.to_numpy().astype("datetime64[D]").astype(int) + 3) % 7

    def take(self, days: Any) -> "Days":
        values = {name: each[days] for name, each in self.values.items()}
        return Days(self.index[days], values, self.kinds, self.hours)

    def blanked(self, cells: dict[str, np.ndarray]) -> "Days":
        """Without some of each feature's values. The cells are broadcast to [T, S]."""
        values = {name: np.where(cells[name], np.nan, each) for name, each in self.values.items()}
        return Days(self.index, values, self.kinds, self.hours)

    @classmethod
    def joined(cls, parts: Sequence["Days"]) -> "Days":
        first, *others = parts
        values = {name: np.vstack([part.values[name] for part in parts]) for name in first.values}
        return cls(first.index.append([p.index for p in others]), values, first.kinds, first.hours)


def kinds_of(counts: Sequence[str], binary: Sequence[str], real: Sequence[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, names in (("count", counts), ("binary", binary), ("real", real)):
        for name in [names] if isinstance(names, str) else names:
            if name in kinds:
                raise ValueError(f"The column {name!r} is listed twice.")
            kinds[name] = kind
    if not kinds:
        raise ValueError("Name at least one column in counts=, binary= or real=.")
    return kinds


def slot_hours(slots: Slots) -> np.ndarray:
    if isinstance(slots, str | Duration):
        # A pandas frequency may leave out its number, as "h" does.
        given = f"1{slots}" if str(slots).isalpha() else slots
        days = duration_in_days(pd.Timedelta(given) if isinstance(given, str) else given)
        length = (days * DAY).round("us")
        if length < pd.Timedelta(minutes=5) or DAY % length:
            raise ValueError(
                f"Slots must last five minutes or more and fill a day, unlike {slots!r}."
            )
        return np.arange(DAY // length) * 24 / (DAY // length)
    hours = np.array(slots, float)
    if hours.ndim != 1 or not len(hours) or hours[0] or not np.all(np.diff([*hours, 24]) > 0):
        raise ValueError(f"Slots must start at rising hours from 0 to below 24, unlike {slots!r}.")
    return hours


def start_hour(day_start: float | str | datetime.time) -> float:
    """The hour at which a day starts, given as 12, "12:00" or a time."""
    try:
        given = datetime.time.fromisoformat(day_start) if isinstance(day_start, str) else day_start
        hour = given.hour + given.minute / 60 if isinstance(given, datetime.time) else float(given)
    except (TypeError, ValueError):
        hour = np.nan
    if not 0 <= hour < 24:
        raise ValueError(f"day_start must be an hour such as 12 or '04:30', not {day_start!r}.")
    return hour


def slot_lengths(hours: np.ndarray) -> np.ndarray:
    return np.diff(hours, append=hours[0] + 24)


def slot_starts(dates: pd.DatetimeIndex, hours: np.ndarray) -> pd.DatetimeIndex:
    """What the clock shows at the start of each slot of these days."""
    offsets = pd.to_timedelta(hours, unit="h").round("s").to_numpy()
    return pd.DatetimeIndex((dates.to_numpy()[:, None] + offsets).ravel())


def indexed_by_time(records: Any) -> Any:
    """A polars or Arrow table as a DataFrame indexed by its column of times. Others are kept."""
    if (foreign := as_foreign(records)) is None:
        return records
    frame = to_pandas(foreign)
    times = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith("date")]
    if len(times) != 1:
        raise ValueError(
            f"Records without an index need exactly one column of datetimes, but these have "
            f"{times or 'none'}. Select or convert the one that says when each row was recorded."
        )
    return frame.set_index(pd.DatetimeIndex(frame.pop(times[0])))


def as_floats(frame: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    """The named columns, which must suit their kinds."""
    frame = indexed_by_time(frame)
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        raise ValueError(
            "Records must be a DataFrame with a DatetimeIndex. Use set_index(column), after "
            "pandas.to_datetime if the times are text. If the index names people too, pass by=."
        )
    if frame.index.hasnans:
        raise ValueError(f"Row {frame.index.isna().argmax()} has no time. Drop it.")
    for name in kinds:
        if list(frame.columns).count(name) != 1:
            raise ValueError(
                f"The records need one column {name!r}, but have {list(frame.columns)}."
            )
    table, kind = frame[list(kinds)], np.array(list(kinds.values()))
    rows = as_rows(table)
    reject_cells(
        (kind == "count") & ((rows < 0) | (rows % 1 > 0)),
        rows,
        "a whole number of at least 0. Round a count, or name a measurement in real=",
        table,
    )
    reject_cells(
        (kind == "binary") & ~np.isnan(rows) & (rows != 0) & (rows != 1), rows, "0 or 1", table
    )
    return pd.DataFrame(rows, frame.index.as_unit("ns"), list(kinds))


def in_order(records: pd.DataFrame) -> pd.DataFrame:
    """In time order, and without exact repeats."""
    # Sorting by value too makes sums the same to the last bit, whatever order the rows came in.
    records = records.iloc[np.lexsort((*records.to_numpy().T, records.index.asi8))]
    return records[
        ~pd.DataFrame(records.to_numpy()).assign(time=records.index).duplicated().to_numpy()
    ]


def dates_of(times: Any, day_start: float = 0.0) -> Any:
    """The days of some times, by their own clock."""
    return (times.tz_localize(None) - (day_start * HOUR).round("s")).normalize()


def slots_of(times: pd.DatetimeIndex, hours: np.ndarray) -> np.ndarray:
    """The slot of its day that each time falls in, by its own clock."""
    hour = (times.tz_localize(None) - dates_of(times, hours[0])) / HOUR
    return np.searchsorted(hours, np.asarray(hour) + 1e-9, "right") - 1


def in_zone(clock: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """The first moment at which a zone's clocks show each time, or have jumped past it."""
    return clock.tz_localize(zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")


def require_span(first: pd.Timestamp, last: pd.Timestamp) -> None:
    if (last - first).days >= _MOST_DAYS:
        raise ValueError(
            f"The records run from {first.date()} to {last.date()}, and the limit is "
            f"{_MOST_DAYS:,} days. Look for a wrong timestamp."
        )


def cut(
    records: pd.DataFrame,
    kinds: dict[str, str],
    hours: np.ndarray,
    first: Any = None,
    last: Any = None,
) -> Days:
    """The days from `first` to `last`, which default to those of the records."""
    clock, dates = records.index.tz_localize(None), dates_of(records.index, hours[0])
    first, last = dates.min() if first is None else first, dates.max() if last is None else last
    require_span(first, last)
    index = pd.date_range(first, last)
    slot = slots_of(records.index, hours)
    cells = np.asarray((dates - first).days) * len(hours) + slot
    # When the clocks go back, a short slot happens twice. Its count is the mean of the two.
    twice = slot_lengths(hours)[slot] <= 1
    passes = twice * (clock.asi8 - records.index.asi8)

    values = {}
    for name, kind in kinds.items():
        groups = records[name].groupby([cells, passes] if kind == "count" else cells)
        if kind == "count":
            found = groups.sum(min_count=1).groupby(level=0).mean()
        else:
            found = groups.max() if kind == "binary" else groups.mean()
        values[name] = (
            found.reindex(range(len(index) * len(hours))).to_numpy(float).reshape(-1, len(hours))
        )
    return Days(index, values, kinds, hours)
