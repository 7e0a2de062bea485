"""Segment models for real values, counts and binary values. Columns are independent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from ...storage import saved
from ..validation import (
    as_rows,
    reject_cells,
    require_finite,
    require_one_per_column,
    require_positive,
)
from .filter import SegmentModel


@saved("cpd.Real")
@dataclass(frozen=True, eq=False)
class Real(SegmentModel):
    """Gaussian noise of unknown size about a level, or about a level and a slope.

    The prior is normal-inverse-gamma. Each setting is a number, or one for each column.

    :param centre: the typical level.
    :param spread: how far the levels of segments lie from it.
    :param noise: the typical standard deviation within a segment.
    :param slope: whether segments may have a slope. Without one, a trend is cut into pieces.
    :param outliers: the share of values that belong to no segment.
    """

    centre: Any = 0.0
    spread: Any = 1.0
    noise: Any = 1.0
    slope: bool = True
    outliers: float = 0.01

    def __post_init__(self) -> None:
        require_finite(centre=self.centre)
        require_positive(spread=self.spread, noise=self.noise)
        _require_share(self.outliers)

    @classmethod
    def from_data(cls, series: Any, *, slope: bool = True, outliers: float = 0.01) -> "Real":
        """A prior in the units of a series."""
        centre, spread, noise = scales(as_rows(series))
        # Differences between neighbours miss slow drift, so move the noise towards the spread.
        return cls(centre, spread, np.sqrt(noise * spread), slope, outliers)

    def check(self, rows: np.ndarray) -> None:
        require_one_per_column(rows, centre=self.centre, spread=self.spread, noise=self.noise)

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        return context, ((x - self.centre) / self.spread).clip(-1e100, 1e100)

    def prior(self, x: np.ndarray) -> np.ndarray:
        """Level, slope, their covariance in units of the noise, and the noise's shape and rate."""
        statistics = np.zeros((7, len(x)))
        noise = np.square(np.divide(self.noise, self.spread))
        statistics[2], statistics[5], statistics[6] = 1.0 / noise, 1.0, noise
        if self.slope:
            # A slope of one prior standard deviation moves the level by `spread` in 20 steps.
            statistics[4] = 1.0 / (noise * 20.0**2)
        return statistics

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, slope, ll, ls, ss, shape, rate = statistics.transpose(1, 0, 2)
        seen = ~np.isnan(x)
        x = np.where(seen, x, 0.0)
        error, total = x - level, 1.0 + ll
        surprise = 0.5 * error * error / total
        log_density = (
            gammaln(shape + 0.5)
            - gammaln(shape)
            - 0.5 * np.log(2 * math.pi * rate * total)
            - (shape + 0.5) * np.log1p(surprise / rate)
        )
        cauchy = -np.log(math.pi * 2.0 * (1.0 + 0.25 * x * x))
        log_density, weight = _with_outliers(log_density, cauchy, self.outliers, seen)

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


@saved("cpd.Counts")
@dataclass(frozen=True, eq=False)
class Counts(SegmentModel):
    """Counts at a steady rate, which has an exponential-like prior about `mean`.

    :param dispersion: within a segment, the variance is rate + dispersion · rate². Zero is Poisson.
    :param outliers: the share of values that belong to no segment.
    """

    mean: Any = 1.0
    dispersion: Any = 0.0
    outliers: float = 0.01

    def __post_init__(self) -> None:
        require_positive(mean=self.mean, dispersion=np.add(self.dispersion, 1e-300))
        _require_share(self.outliers)

    @classmethod
    def from_data(cls, series: Any, *, outliers: float = 0.01) -> "Counts":
        """The mean of a series, and the dispersion that its neighbouring values show."""
        rows = as_rows(series)
        cls().check(rows)
        settings = []
        for column in rows.T:
            values = np.append(column[~np.isnan(column)], 0.5)
            first, second = values[:-2], values[1:-1]
            # Leave out the largest 2% of the differences, as outliers would inflate the dispersion.
            excess = 0.5 * np.square(first - second) - 0.5 * (first + second)
            usual = np.argsort(excess)[: len(excess) - len(excess) // 50]
            dispersion = excess[usual].sum() / max((first * second)[usual].sum(), 1.0)
            settings.append((values.mean(), max(1.2 * dispersion, 0.0)))
        mean, dispersion = np.transpose(settings)
        return cls(mean, dispersion, outliers)

    def check(self, rows: np.ndarray) -> None:
        require_one_per_column(rows, mean=self.mean, dispersion=self.dispersion)
        reject_cells((rows < 0) | (rows % 1 > 0), rows, "a whole number of at least 0")

    def prior(self, x: np.ndarray) -> np.ndarray:
        """The beta distribution of a negative binomial's probability."""
        a = 1.0 + self._size / np.asarray(self.mean) + np.zeros(len(x))
        return np.array([a, np.ones(len(x))])

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen, x, size = ~np.isnan(x), np.nan_to_num(x), self._size
        a, b = np.concatenate([statistics, self.prior(x)[None]]).transpose(1, 0, 2)
        log_mass = betaln(a + size, b + x) - betaln(a, b) - betaln(size, x + 1) - np.log(size + x)
        log_density, weight = _with_outliers(log_mass[:-1], log_mass[-1], self.outliers, seen)
        return log_density, statistics + np.stack([weight * size, weight * x], axis=1)

    @property
    def _size(self) -> np.ndarray:
        """The negative binomial's, which is large enough to be Poisson without dispersion."""
        return 1.0 / np.maximum(self.dispersion, 1e-7)


@saved("cpd.Binary")
@dataclass(frozen=True, eq=False)
class Binary(SegmentModel):
    """Zeros and ones at a steady rate, whose prior is Beta(`strength`, `strength`)."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)

    def check(self, rows: np.ndarray) -> None:
        reject_cells(~np.isnan(rows) & (rows != 0) & (rows != 1), rows, "0 or 1")

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.full((2, len(x)), float(self.strength))

    def observe(self, statistics: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcome = np.array([x == 0, x == 1])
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


def scales(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, spread, and noise from one step to the next. All resist outliers."""
    found = []
    for column in rows.T:
        values = column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1)
        low = np.quantile(values, 0.02, method="higher")
        high = np.quantile(values, 0.98, method="lower")
        clipped = np.clip(values, low, high) if low < high else values
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are constant.
        varies = np.ptp(clipped) > 8 * np.spacing(abs(clipped[0]))
        spread = clipped.std() if varies else max(abs(clipped[0]), 1.0)
        steps = np.diff(values) if len(values) > 1 else np.zeros(1)
        # The median absolute deviation of a difference of two Gaussians is 0.954 deviations.
        noise = np.median(np.abs(steps - np.median(steps))) / 0.954
        found.append((np.median(values), spread, np.clip(noise, 0.01 * spread, spread)))
    centre, spread, noise = np.array(found).T
    return centre, spread, noise
