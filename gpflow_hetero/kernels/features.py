"""The fixed coordinates in which a `TableKernel` compares rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import FLAG, INTEGER, NUMERIC, saved

DAY, WEEK, YEAR = 1.0, 7.0, 365.25
_NAMES = {DAY: "daily season", WEEK: "weekly season", YEAR: "yearly season"}

# Saved models depend on this. Beyond so many standard deviations, linear effects grow as a log.
_LINEAR_RANGE = 30.0


@saved(column=INTEGER, trend=FLAG, periods=[NUMERIC], cyclic=FLAG, dated=FLAG, clock=NUMERIC)
class TimeAxis(gpflow.Module):
    """An input that may have a trend and seasons.

    :param column: its position among the kernel's active columns.
    :param cyclic: whether only its phase matters, as for the number of a month.
    :param dated: whether it is in days since 1970.
    :param clock: [2, C], the times from which a local clock is ahead of UTC, and by how many days.
    """

    def __init__(
        self,
        column: int,
        trend: bool,
        periods: Sequence[float],
        cyclic: bool = False,
        dated: bool = False,
        clock: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.column, self.trend, self.cyclic, self.dated = column, trend, cyclic, dated
        self.periods = tuple(map(float, periods))
        self.clock = state_variable(np.zeros((2, 1)) if clock is None else clock)

    @property
    def has_weekends(self) -> bool:
        """Whether its daily season may differ on Saturdays and Sundays."""
        return self.dated and DAY in self.periods and WEEK in self.periods

    def name_of(self, period: float) -> str:
        if not self.dated:
            return f"season of {period:g}"
        return _NAMES.get(period, f"season of {period:g} days")

    def local(self, times: tf.Tensor) -> tf.Tensor:
        """What the local clock reads."""
        if self.clock.shape[1] == 1:
            return times + self.clock[1, 0]
        changes = tf.searchsorted(self.clock[0, 1:], tf.reshape(times, [-1]), side="right")
        return times + tf.reshape(tf.gather(self.clock[1], changes), tf.shape(times))

    def phases(self, times: tf.Tensor) -> list[tf.Tensor]:
        """A point on the unit circle for each season, and then any flag for weekends."""
        local = self.local(times)
        angles = [2 * math.pi / period * local for period in self.periods]
        found = [turn(angle) for angle in angles for turn in (tf.cos, tf.sin)]
        return found + [tf.cast(is_weekend(local), times.dtype)] * self.has_weekends


def is_weekend(days: Any) -> Any:
    """The third day of 1970 was a Saturday."""
    return (days - 2.0) % WEEK < 2.0


class Coordinates(NamedTuple):
    """Rows, as each kind of term sees them. Each is [..., N, its own width]."""

    smooth: tf.Tensor
    linear: tf.Tensor
    times: tf.Tensor
    seasonal: tf.Tensor


@saved(
    labels=[INTEGER],
    centres=NUMERIC,
    scales=NUMERIC,
    warps=NUMERIC,
    linear=[INTEGER],
    axes=[TimeAxis],
    bent=NUMERIC,
)
class Features(gpflow.Module):
    """Maps a kernel's D active columns to coordinates that have no units. None of it is trained.

    :param labels: for each column, the number of its labels, or zero if it holds numbers.
    :param centres: the columns' typical values [D], and `scales` their spreads.
    :param warps: [3, D]. The smooth terms see a number x as `a asinh((x - b) / c)`, which pulls in
        a long tail. A vast c leaves the number as it is.
    :param linear: the columns that have a linear effect.
    :param bent: those of them whose effect is linear in the warp, where their centres then lie.
    """

    def __init__(
        self,
        labels: Sequence[int],
        centres: np.ndarray,
        scales: np.ndarray,
        warps: np.ndarray,
        linear: Sequence[int],
        axes: Sequence[TimeAxis] = (),
        bent: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.labels, self.linear = tuple(map(int, labels)), tuple(map(int, linear))
        self.centres, self.scales, self.warps = map(state_variable, (centres, scales, warps))
        self.axes, self.bent = list(axes), state_variable(np.isin(range(len(labels)), bent))

    @property
    def trends(self) -> list[int]:
        return [axis.column for axis in self.axes if axis.trend]

    @property
    def seasons(self) -> list[tuple[int, float]]:
        """The column and the period of each."""
        return [(axis.column, period) for axis in self.axes for period in axis.periods]

    @property
    def smooth_owners(self) -> np.ndarray:
        """The column of each smooth coordinate: the numbers come first, and then each label."""
        return np.array(
            self._numbers + [d for d, n in enumerate(self.labels) for _ in range(n)], int
        )

    @property
    def seasonal_owners(self) -> np.ndarray:
        """For each seasonal coordinate its column, or D plus the number of its season or flag."""
        owners, season, flag = (
            list(self.smooth_owners),
            len(self.labels),
            len(self.labels) + len(self.seasons),
        )
        for axis in self.axes:
            owners += [season + k // 2 for k in range(2 * len(axis.periods))]
            owners += [flag] * axis.has_weekends
            season, flag = season + len(axis.periods), flag + axis.has_weekends
        return np.array(owners, int)

    @property
    def _numbers(self) -> list[int]:
        cyclic = {axis.column for axis in self.axes if axis.cyclic}
        return [d for d, count in enumerate(self.labels) if not (count or d in cyclic)]

    def make_room(self, counts: Sequence[int]) -> None:
        """Tell this many labels of each category apart, if that is more than before."""
        pairs = zip(self.labels, counts, strict=True)
        self.labels = tuple(old and max(old, int(new)) for old, new in pairs)

    def __call__(self, X: tf.Tensor) -> Coordinates:
        standard = (X - self.centres) / self.scales
        gain, anchor, knee = tf.unstack(self.warps, 3)
        warped = gain * tf.asinh((X - anchor) / knee)
        flags = self._flags(X, range(len(self.labels)))
        smooth = tf.concat([_columns(warped, self._numbers), flags], -1)
        standard = tf.where(self.bent > 0, warped - self.centres, standard)

        numbers = _columns(standard, [d for d in self.linear if not self.labels[d]])
        linear = [_LINEAR_RANGE * tf.asinh(numbers / _LINEAR_RANGE), tf.ones_like(X[..., :1])]
        linear.append(self._flags(X, self.linear))
        phases = [
            each[..., None] for axis in self.axes for each in axis.phases(X[..., axis.column])
        ]
        return Coordinates(
            smooth,
            tf.concat(linear, -1) / (1 + len(self.linear)) ** 0.5,
            _columns(standard, self.trends),
            tf.concat([smooth, *phases], -1),
        )

    def _flags(self, X: tf.Tensor, columns: Sequence[int]) -> tf.Tensor:
        """A coordinate for each label of these columns, so that any two are one unit apart."""
        owners = [d for d in columns for _ in range(self.labels[d])]
        codes = np.array([code for d in columns for code in range(self.labels[d])], float)
        return tf.cast(_columns(tf.round(X), owners) == codes, X.dtype) * 0.5**0.5


def _columns(X: tf.Tensor, columns: list[int]) -> tf.Tensor:
    if columns == list(range(X.shape[-1])):
        return X
    return tf.gather(X, np.array(columns, np.int32), axis=-1)
