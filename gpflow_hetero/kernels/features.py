"""The coordinates in which a `TableKernel` compares rows."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import FLAG, INTEGER, NUMERIC, saved
from .dates import positions_among
from .learnt import LearntInputs

DAY, WEEK, YEAR = 1.0, 7.0, 365.25
_NAMES = {DAY: "daily season", WEEK: "weekly season", YEAR: "yearly season"}

# Saved models depend on this. Beyond so many standard deviations, linear effects grow as a log.
_LINEAR_RANGE = 30.0
_HALF_RECORD = math.sqrt(3)  # In standard deviations of even times.


@saved(
    column=INTEGER,
    trend=FLAG,
    periods=[NUMERIC],
    cyclic=FLAG,
    dated=FLAG,
    clock=NUMERIC,
    damped=FLAG,
)
class TimeAxis(gpflow.Module):
    """An input that may have a trend and seasons.

    :param column: its position among the kernel's active columns.
    :param cyclic: whether only its phase matters, as for the number of a month.
    :param dated: whether it is in days since 1970.
    :param clock: [2, C], the times from which a local clock is ahead of UTC, and by how many days.
    :param damped: whether its trend grows only as a logarithm beyond the record. Under a log link,
        an exponential then becomes a power.
    """

    def __init__(
        self,
        column: int,
        trend: bool,
        periods: Sequence[float],
        cyclic: bool = False,
        dated: bool = False,
        clock: np.ndarray | None = None,
        damped: bool = False,
    ) -> None:
        super().__init__()
        self.column, self.trend, self.cyclic, self.dated = column, trend, cyclic, dated
        self.periods, self.damped = tuple(map(float, periods)), damped
        self.clock = state_variable(np.zeros((2, 1)) if clock is None else clock)

    @property
    def has_weekends(self) -> bool:
        """Whether its daily season may differ on Saturdays and Sundays."""
        return self.dated and DAY in self.periods and WEEK in self.periods

    def name_of(self, period: float) -> str:
        return season_name(period, self.dated)

    def local(self, times: tf.Tensor) -> tf.Tensor:
        """What the local clock reads."""
        if self.clock.shape[1] == 1:
            return times + self.clock[1, 0]
        return times + tf.gather(self.clock[1], positions_among(self.clock[0, 1:], times))

    def elapsed(self, standard: tf.Tensor) -> tf.Tensor:
        """Standardised times, as the trend sees them."""
        if not self.damped:
            return standard
        within = tf.clip_by_value(standard, -_HALF_RECORD, _HALF_RECORD)
        return within + tf.asinh(standard - within)

    def phases(self, times: tf.Tensor) -> list[tf.Tensor]:
        """A point on the unit circle for each season, and then any flag for weekends."""
        local = self.local(times)
        angles = [2 * math.pi / period * local for period in self.periods]
        found = [turn(angle) for angle in angles for turn in (tf.cos, tf.sin)]
        return [*found, tf.cast(is_weekend(local), times.dtype)] if self.has_weekends else found


def season_name(period: float, dated: bool) -> str:
    if not dated:
        return f"season of {period:g}"
    return _NAMES.get(period, f"season of {period:g} days")


def is_weekend(days: Any) -> Any:
    """The third day of 1970 was a Saturday."""
    return (days - 2.0) % WEEK < 2.0


@saved(
    labels=[INTEGER],
    centres=NUMERIC,
    scales=NUMERIC,
    warps=NUMERIC,
    linear=[INTEGER],
    axes=[TimeAxis],
    bent=NUMERIC,
    learnt=LearntInputs | None,
)
class Features(gpflow.Module):
    """What maps a kernel's D active columns to `Coordinates`. Only `learnt` is trained.

    :param labels: for each column, the number of its labels, or zero if it holds numbers.
    :param centres: the columns' typical values [D], and `scales` their spreads.
    :param warps: [3, D]. The smooth terms see a number x as `a asinh((x - b) / c)`, which pulls in
        a long tail. A vast c leaves the number as it is.
    :param linear: the columns that have a linear effect.
    :param bent: those of them whose effect is linear in the warp, where their centres then lie.
    """

    learnt: LearntInputs | None = None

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
        flags = [d for d, count in enumerate(self.labels) for _ in range(count)]
        return np.array(self.numbers + flags, int)

    @property
    def seasonal_owners(self) -> np.ndarray:
        """For each seasonal coordinate its column, or D plus the number of its season or flag."""
        owners, D = list(self.smooth_owners), len(self.labels)
        seasons, flags = itertools.count(D), itertools.count(D + len(self.seasons))
        for axis in self.axes:
            for _ in axis.periods:
                owners += 2 * [next(seasons)]
            if axis.has_weekends:
                owners.append(next(flags))
        return np.array(owners, int)

    @property
    def numbers(self) -> list[int]:
        """The columns that are smooth coordinates as they stand."""
        cyclic = {axis.column for axis in self.axes if axis.cyclic}
        return [d for d, count in enumerate(self.labels) if not (count or d in cyclic)]

    def axis(self, column: int) -> TimeAxis:
        return next(axis for axis in self.axes if axis.column == column)

    def make_room(self, counts: Sequence[int]) -> None:
        """Tell this many labels of each category apart, if that is more than before."""
        pairs = zip(self.labels, counts, strict=True)
        self.labels = tuple(old and max(old, int(new)) for old, new in pairs)


class Coordinates:
    """Rows X [..., N, D] in the forms that terms use, none of which has units.

    :param lengthscales: the kernel's.
    """

    def __init__(self, features: Features, X: tf.Tensor, lengthscales: tf.Tensor) -> None:
        self.features, self.X, self.lengthscales = features, X, lengthscales

    @cached_property
    def warped(self) -> tf.Tensor:
        gain, anchor, knee = tf.unstack(self.features.warps, 3)
        return gain * tf.asinh((self.X - anchor) / knee)

    @cached_property
    def standard(self) -> tf.Tensor:
        """Each column, with a mean of zero and a spread of one."""
        centres, scales, bent = self.features.centres, self.features.scales, self.features.bent
        return tf.where(bent > 0, self.warped - centres, (self.X - centres) / scales)

    @cached_property
    def numbers(self) -> tf.Tensor:
        return _columns(self.warped, self.features.numbers)

    @cached_property
    def flags(self) -> tf.Tensor:
        return self._flags(range(len(self.features.labels)))

    @cached_property
    def ramps(self) -> tf.Tensor:
        """Those of `LearntInputs`, less their means."""
        return self._learnt.ramps(self.numbers) - self._learnt.means

    @cached_property
    def steps(self) -> tf.Tensor:
        """Each number's ramps in turn, standardised, and then the labels."""
        return tf.concat([self.ramps * self._learnt.gains, self.flags], -1)

    @cached_property
    def basis(self) -> tf.Tensor:
        """Fixed coordinates in which every learnt warp is linear."""
        return tf.concat([self.numbers, self.ramps, self.flags], -1)

    @cached_property
    def smooth(self) -> tf.Tensor:
        """The numbers and then the labels, as far as the kernel has learnt them."""
        numbers, flags, learnt = self.numbers, self.flags, self.features.learnt
        if learnt is not None:
            numbers = learnt.warp(numbers, self.ramps)
            flags *= learnt.label_scales(self.features.labels)
        return tf.concat([numbers, flags], -1)

    @cached_property
    def linear(self) -> tf.Tensor:
        own, labels = self.features.linear, self.features.labels
        numbers = _columns(self.standard, [d for d in own if not labels[d]])
        parts = _LINEAR_RANGE * tf.asinh(numbers / _LINEAR_RANGE), tf.ones_like(self.X[..., :1])
        return tf.concat([*parts, self._flags(own)], -1) / (1 + len(own)) ** 0.5

    @cached_property
    def seasonal(self) -> tf.Tensor:
        axes = self.features.axes
        phases = [
            each[..., None] for axis in axes for each in axis.phases(self.X[..., axis.column])
        ]
        return tf.concat([self.smooth, *phases], -1)

    def local(self, column: int) -> tf.Tensor:
        """[..., N, 1], an axis's times by its local clock."""
        return self.features.axis(column).local(self.X[..., column, None])

    def elapsed(self, column: int) -> tf.Tensor:
        """[..., N, 1]. See `TimeAxis.elapsed`. A user may give a slope to any other column too."""
        standard, is_axis = self.standard[..., column, None], column in self.features.trends
        return self.features.axis(column).elapsed(standard) if is_axis else standard

    @property
    def _learnt(self) -> LearntInputs:
        assert self.features.learnt is not None
        return self.features.learnt

    def _flags(self, columns: Sequence[int]) -> tf.Tensor:
        """A coordinate for each label of these columns, so that any two are one unit apart."""
        labels = self.features.labels
        owners = [d for d in columns for _ in range(labels[d])]
        codes = np.array([code for d in columns for code in range(labels[d])], float)
        return tf.cast(_columns(tf.round(self.X), owners) == codes, self.X.dtype) * 0.5**0.5


def _columns(X: tf.Tensor, columns: list[int]) -> tf.Tensor:
    if columns == list(range(X.shape[-1])):
        return X
    return tf.gather(X, np.array(columns, np.int32), axis=-1)
