"""The local clock of a column of times, which daily and weekly seasons follow."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from .contents import as_days


def zone_of(column: pd.Series) -> tzinfo | None:
    """The time zone of a column's first time."""
    return getattr(next(iter(column.dropna().iloc[:1]), None), "tzinfo", None)


def has_several_zones(column: pd.Series) -> bool:
    """Times that were read with their offsets have two, where the clocks change."""
    times = column.dropna() if column.dtype == object else ()
    return len({str(time.tzinfo) for time in times if hasattr(time, "tzinfo")}) > 1


def ends_of_months(column: pd.Series) -> set[str]:
    """Which of "start" and "end" the times are at by the local clock, if none is within a month."""
    times = pd.to_datetime(as_days(column.dropna()), unit="D", utc=True).round("s")
    times = times.tz_convert(zone_of(column) or "UTC")
    found = set(np.select([times.day == 1, times.is_month_end], ["start", "end"], "").tolist())
    return set() if "" in found else found


def clock_of(column: pd.Series) -> np.ndarray | None:
    """[2, C]: the times at which the column's zone changes its offset from UTC, and each offset.

    Both are in days. The first offset holds for all earlier times too. It is None without a zone.
    """
    zone = zone_of(column)
    if zone is None:
        return None

    def offsets(times: pd.DatetimeIndex) -> np.ndarray:
        local = times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        return ((local - times) / pd.Timedelta(days=1)).to_numpy()

    days = pd.date_range("1900", "2200", freq="D")
    changing = days[:-1][np.diff(offsets(days)) != 0]
    ticks = pd.timedelta_range("0D", "1D", freq="15min")  # Clocks change on the quarter hour.
    times = pd.DatetimeIndex(np.append(days[:1], np.add.outer(changing.values, ticks.values)))
    ahead = offsets(times)
    return np.stack([as_days(pd.Series(times)), ahead])[:, np.diff(ahead, prepend=np.inf) != 0]
