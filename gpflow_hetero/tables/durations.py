"""Reads a length of time in days, the unit that datetime inputs are encoded in."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

Duration = datetime.timedelta | np.timedelta64 | pd.offsets.BaseOffset

_DAY = pd.Timedelta(days=1)
_FIXED_UNITS = {
    *("weeks", "days", "hours", "minutes", "seconds"),
    *("milliseconds", "microseconds", "nanoseconds"),
}


def duration_in_days(value: Any) -> float:
    """A timedelta or a pandas offset of fixed length in days. A number is returned as it is."""
    if isinstance(value, pd.offsets.BaseOffset):
        return float(_length_of(value) / _DAY)
    try:
        return float(pd.Timedelta(value) / _DAY if isinstance(value, Duration) else value)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{value!r} is not a number or a fixed length of time. Give a number or a Timedelta."
        ) from error


def _length_of(offset: pd.offsets.BaseOffset) -> pd.Timedelta:
    fixed = (
        isinstance(offset, pd.offsets.Tick | pd.offsets.Day)
        or (isinstance(offset, pd.offsets.Week) and offset.weekday is None)
        or (type(offset) is pd.DateOffset and offset.kwds.keys() <= _FIXED_UNITS)
    )
    if not fixed or offset.normalize:
        raise ValueError(
            f"The offset {offset!r} has no fixed length. Give a Timedelta, such as "
            "pd.Timedelta(days=30)."
        )
    start = pd.Timestamp(0)
    return start + offset - start
