"""Where days fall in the calendar. Times are local, and in days since 1970."""

from collections.abc import Mapping, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import NUMERIC, saved

# Years start in March here, so that a leap day does not renumber the days after it.
_MONTHS = np.arange("1676-03", "2263-03", dtype="datetime64[M]")
MONTH_STARTS = _MONTHS.astype("datetime64[D]").astype(float)
_YEAR_STARTS = np.repeat(MONTH_STARTS[::12], 12)

# The columns of `Calendar.fields`. Each holiday has one after these.
DAY_OF_MONTH, DAYS_LEFT, DAY_OF_YEAR, FIRST_HOLIDAY = range(4)
_APART = 1e6


def month_of(times: tf.Tensor) -> tf.Tensor:
    """The positions in `MONTH_STARTS`."""
    return positions_among(tf.constant(MONTH_STARTS[1:-1], times.dtype), times)


def weekday_of(days: Any) -> Any:
    """Monday is zero. The first day of 1970 was a Thursday."""
    return (days + 3) % 7


@saved(names=[str], holidays=NUMERIC)
class Calendar(gpflow.Module):
    """:param holidays: the days of each, by name.
    :ivar holidays: all those days in order, once each holiday is moved far beyond the one before.
    """

    def __init__(self, holidays: Mapping[str, Sequence[float]] = {}) -> None:
        super().__init__()
        moved = [day + h * _APART for h, days in enumerate(holidays.values()) for day in days]
        self.names, self.holidays = tuple(holidays), state_variable(sorted(moved), np.float64)

    def fields(self, days: tf.Tensor) -> tf.Tensor:
        """[..., F] for whole days [...]. A holiday's is the days since its nearest, or until it."""
        ends = np.c_[MONTH_STARTS - 1, np.roll(MONTH_STARTS, -1), _YEAR_STARTS]
        found = tf.abs(days[..., None] - tf.gather(tf.constant(ends, days.dtype), month_of(days)))
        if not self.names:
            return found
        moved = tf.cast(days[..., None], tf.float64) + _APART * np.arange(len(self.names))
        nearest = positions_among((self.holidays[1:] + self.holidays[:-1]) / 2, moved)
        since = tf.cast(moved - tf.gather(self.holidays, nearest), days.dtype)
        return tf.concat([found, since], -1)


def positions_among(edges: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """How many of the sorted edges are at or below each of some values of any shape."""
    found = tf.searchsorted(edges, tf.reshape(values, [-1]), side="right")
    return tf.ensure_shape(tf.reshape(found, tf.shape(values)), values.shape)
