"""Where times fall among days and their slots, by the clock of their own zone."""

import datetime
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ....tables.durations import Duration, duration_in_days

Slots: TypeAlias = str | Duration | Sequence[float]

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
WEEK = 7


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
