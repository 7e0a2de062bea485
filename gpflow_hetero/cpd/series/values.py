"""Segment models for real values, counts and binary values. Columns are independent."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from ...storage import saved
from ...tables.frames import collected
from ..validation import (
    as_rows,
    column_names,
    possible_values,
    require_finite,
    require_one_per_column,
    require_positive,
)
from ..wild import wild_cells
from .filter import SegmentModel


class ColumnModel(SegmentModel):
    """Its statistics have the column as their last axis.

    The context [4, D] holds each column's latest value, its latest step, the least that a step has
    differed from the one before, and whether the latest value was a repeat.
    """

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        """`observe` gets [4, D]: x, the two values before it, and the resolution shown so far."""
        last, step, finest, _ = np.full((4, len(x)), np.nan) if context is None else context
        seen, bend = ~np.isnan(x), np.abs(x - last - step)
        straight = bend <= 1e-12 * (1 + np.abs(x))
        after = (
            np.where(seen, x, last),
            np.where(seen, x - last, step),
            np.where(straight, finest, np.fmin(finest, bend)),
            np.where(seen, straight | (x == last), np.nan),
        )
        return np.array(after), np.array([x, last, last - step, finest])

    def unchanged(self, context: Any) -> np.ndarray | None:
        """Those that repeat their value or their step while another column moves.

        A long segment predicts a constant column ever better, which would outweigh any change.
        """
        repeats = context[3]
        return repeats == 1 if 1 in repeats and 0 in repeats else None

    def _anchors(self, first: np.ndarray) -> np.ndarray:
        """The first values that may lie anywhere. Without outliers, the prior is conjugate."""
        return first & bool(getattr(self, "outliers", 0))


@saved("cpd.Real", _columns=[str])
@dataclass(frozen=True, eq=False)
class Real(ColumnModel):
    """Gaussian noise of unknown size about a level, or about a level and a slope.

    The prior is normal-inverse-gamma. Each setting is a number, or one for each column.

    :param centre: the typical level.
    :param spread: how far the levels of segments usually lie from it.
    :param noise: the typical standard deviation within a segment.
    :param slope: whether segments may have a slope. Without one, a trend is cut into pieces.
    :param outliers: the share of values that belong to no segment.
    """

    centre: Any = 0.0
    spread: Any = 1.0
    noise: Any = 1.0
    slope: bool = True
    outliers: float = 0.01
    _columns: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        require_finite(centre=self.centre)
        require_positive(spread=self.spread, noise=self.noise)
        _require_share(self.outliers)

    @classmethod
    def from_data(cls, series: Any, *, slope: bool = True, outliers: float = 0.01) -> "Real":
        """A prior in the units of a series."""
        (series,) = collected(series)
        centre, spread, noise = scales(as_rows(series), reach=2)
        # Differences between neighbours miss slow drift, so move the noise towards the spread.
        return cls(centre, spread, np.sqrt(noise * spread), slope, outliers, column_names(series))

    def check(self, rows: np.ndarray) -> None:
        require_one_per_column(rows, centre=self.centre, spread=self.spread, noise=self.noise)

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        return super().read(context, ((x - self.centre) / self.spread).clip(-1e100, 1e100), time)

    def prior(self, x: np.ndarray) -> np.ndarray:
        """Level, slope, their covariance in units of the noise, and the noise's shape and rate."""
        statistics = np.zeros((7, x.shape[-1]))
        noise = np.square(np.divide(self.noise, self.spread))
        statistics[2], statistics[5], statistics[6] = 1.0 / noise, 1.0, noise
        if self.slope:
            # A slope of one prior standard deviation moves the level by `spread` in 20 steps.
            statistics[4] = 1.0 / (noise * 20.0**2)
        return statistics

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, slope, ll, ls, ss, shape, rate = statistics.transpose(1, 0, 2)
        seen, (x, last, before, finest) = ~np.isnan(x[0]), np.where(np.isnan(x), 0.0, x)
        # A new segment is expected near the latest two values, however far from the centre.
        first = self._anchors(seen & (shape == 1.0))
        near = level.clip(np.minimum(last, before) - 1, np.maximum(last, before) + 1)
        error = x - np.where(first, near, level)
        total, width = 1.0 + ll, rate
        if self.outliers:
            # Rounded values cannot show noise below their resolution, however many are equal.
            width = np.maximum(rate, shape * np.minimum(finest / 3, 1.0) ** 2)
        log_density = (
            gammaln(shape + 0.5)
            - gammaln(shape)
            - 0.5 * np.log(2 * math.pi * width * total)
            - (shape + 0.5) * np.log1p(0.5 * error * error / (total * width))
        )
        cauchy = -np.log(math.pi * 2.0 * (1.0 + 0.25 * (x - last) ** 2))
        log_density, weight = _with_outliers(log_density, cauchy, self.outliers, seen)
        # A segment's first value sets its level, however far off, and does not pass for noise.
        error, weight = np.where(first, error.clip(-2, 2), error), np.where(first, 1.0, weight)
        level, surprise = x - error, 0.5 * error * error / total

        # A Kalman update, weighted by the chance that x is no outlier, then a step along the slope.
        gain = weight / total
        slope, ss = slope + gain * ls * error, ss - gain * ls * ls
        level, kept = level + gain * ll * error, 1.0 - gain * ll
        ll, ls = ll * kept, ls * kept
        after = (
            level + slope,
            slope,
            ll + 2 * ls + ss,
            ls + ss,
            ss,
            shape + 0.5 * weight,
            rate + weight * surprise,
        )
        return log_density - (seen * np.log(self.spread)).sum(), np.array(after).transpose(1, 0, 2)


@saved("cpd.Counts", _columns=[str])
@dataclass(frozen=True, eq=False)
class Counts(ColumnModel):
    """Counts at a steady rate, which has an exponential-like prior about `mean`.

    :param dispersion: within a segment, the variance is rate + dispersion · rate². Zero is Poisson.
    :param outliers: the share of values that belong to no segment.
    """

    mean: Any = 1.0
    dispersion: Any = 0.0
    outliers: float = 0.01
    _columns: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        require_positive(mean=self.mean, dispersion=np.add(self.dispersion, 1e-300))
        _require_share(self.outliers)

    @classmethod
    def from_data(cls, series: Any, *, outliers: float = 0.01) -> "Counts":
        """The mean of a series, and the dispersion that its neighbouring values show."""
        (series,) = collected(series)
        settings = []
        for column in cls().usable(as_rows(series)).T:
            usable = ~np.isnan(column) & ~wild_cells(column[:, None], count=True)[:, 0]
            values = np.append(column[usable], 0.5)
            first, second = values[:-2], values[1:-1]
            # Leave out the largest 2% of the differences, as outliers would inflate the dispersion.
            excess = 0.5 * np.square(first - second) - 0.5 * (first + second)
            usual = np.argsort(excess)[: len(excess) - len(excess) // 50]
            dispersion = excess[usual].sum() / max((first * second)[usual].sum(), 1.0)
            settings.append((values.mean(), max(1.2 * dispersion, 0.0)))
        mean, dispersion = np.transpose(settings)
        return cls(mean, dispersion, outliers, column_names(series))

    def usable(self, rows: np.ndarray) -> np.ndarray:
        require_one_per_column(rows, mean=self.mean, dispersion=self.dispersion)
        return super().usable(possible_values(rows, np.inf, "a whole number of at least 0"))

    def prior(self, x: np.ndarray) -> np.ndarray:
        """The beta distribution of a negative binomial's probability."""
        a = 1.0 + self._size / np.asarray(self.mean) + np.zeros(x.shape[-1])
        return np.array([a, np.ones_like(a)])

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen, (x, last, *_), size = ~np.isnan(x[0]), np.nan_to_num(x), self._size
        a, b = statistics.transpose(1, 0, 2)
        log_density, weight = _with_outliers(
            self._log_mass(a, b, x), self._outlier(x, last), self.outliers, seen
        )
        # A segment's first value sets its rate, however far above the prior's mean.
        first = self._anchors(seen & (a == self.prior(x)[0]))
        a = np.where(first, np.minimum(a, 1.0 + 3 * size / (1.0 + x)), a)
        weight = np.where(first, 1.0, weight)
        return log_density, np.stack([a + weight * size, b + weight * x], axis=1)

    def _log_mass(self, a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
        size = self._size
        return betaln(a + size, b + x) - betaln(a, b) - betaln(size, x + 1) - np.log(size + x)

    def _outlier(self, x: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Its log mass. The tail is heavy: it is k or more with probability (m / (m + k))²."""
        m = 1.0 + last
        return np.log(2 * (m + x) + 1) + 2 * np.log(m / (m + x) / (m + x + 1))

    @property
    def _size(self) -> np.ndarray:
        """The negative binomial's, which is large enough to be Poisson without dispersion."""
        return 1.0 / np.maximum(self.dispersion, 1e-7)


@saved("cpd.Binary")
@dataclass(frozen=True, eq=False)
class Binary(ColumnModel):
    """Zeros and ones at a steady rate, whose prior is Beta(`strength`, `strength`)."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)

    def usable(self, rows: np.ndarray) -> np.ndarray:
        return super().usable(possible_values(rows, 1, "0 or 1"))

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.full((2, x.shape[-1]), float(self.strength))

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcome = np.array([x[0] == 0, x[0] == 1])
        chances = statistics / statistics.sum(axis=1, keepdims=True)
        return np.sum(outcome * np.log(chances), axis=(1, 2)), statistics + outcome


def _require_share(outliers: float) -> None:
    if not 0 <= outliers < 1:
        raise ValueError(f"outliers must be at least 0 and below 1, not {outliers!r}.")


def _with_outliers(
    own: np.ndarray, outlier: np.ndarray, share: float, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log density [R] of the seen columns, and the chance [R, D] that each is no outlier."""
    if not share:
        return own @ seen, seen * np.ones_like(own)
    own = own + math.log1p(-share)
    either = np.logaddexp(own, outlier + math.log(share))
    return either @ seen, seen * np.exp(own - either)


def scales(rows: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, spread, and noise from one step to the next. All resist outliers.

    :param reach: the largest spread, in units of how far the series usually drifts. So a huge jump
        does not set the scale on which the other changes are judged.
    """
    found = []
    for column in rows.T:
        values = column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1)
        values = values[~wild_cells(values[:, None], count=False)[:, 0]]
        low = np.quantile(values, 0.02, method="higher")
        high = np.quantile(values, 0.98, method="lower")
        clipped = np.clip(values, low, high) if low < high else values
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are constant.
        varies = np.ptp(clipped) > 8 * np.spacing(abs(clipped[0]))
        spread = clipped.std() if varies else max(abs(clipped[0]), 1.0)
        steps = np.diff(values) if len(values) > 1 else np.zeros(1)
        # The median absolute deviation of a difference of two Gaussians is 0.954 deviations.
        noise = np.median(np.abs(steps - np.median(steps))) / 0.954
        near, far = (_typical_move(values, lag) for lag in (1, np.clip(len(values) // 10, 1, 10)))
        if varies and far:
            # A series that drifts moves further in ten steps than in one, and as much again later.
            spread = np.clip(spread, 0.5 * near, reach * max(far * far / near, near))
        found.append((np.median(values), spread, np.clip(noise, 0.01 * spread, spread)))
    centre, spread, noise = np.array(found).T
    return centre, spread, noise


def _typical_move(values: np.ndarray, lag: int) -> float:
    """The median size of the differences over `lag` steps that are not zero."""
    moves = np.abs(values[lag:] - values[:-lag])
    return float(np.quantile(moves[moves > 0], 0.5, method="lower")) if moves.any() else 0.0
