"""What a routine leads us to expect of the next day, as standard scores of its measures."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from .autocorrelation import correlation_of, correlation_posterior, forecast, spread_inflation
from .records.days import Days
from .records.measures import ASPECTS, UsualDay, seen_mean
from .records.slots import WEEK

# No day counts for more than this many standard deviations, so one odd day is no change.
LARGEST_SCORE = 2.5

_LARGEST_RESIDUAL = 3.0  # In standard deviations. Larger ones are clipped in fits and forecasts.
_RECENT_DAYS = 14


class Baseline(NamedTuple):
    """Each of D measures is a weekday's mean plus noise that may be autocorrelated.

    :ivar centre: [7, D], from Monday.
    :ivar spread: [7, D], the standard deviation of a new day about it.
    :ivar correlation_posterior: [G, D], see the function of that name.
    :ivar dof: [D], the degrees of freedom of the spread. NaN if too few days were seen.
    """

    usual: dict[str, UsualDay]
    centre: np.ndarray
    spread: np.ndarray
    correlation_posterior: np.ndarray
    dof: np.ndarray

    @classmethod
    def fit(cls, days: Days, prior: np.ndarray | None = None) -> "Baseline":
        """:param prior: the `correlation_posterior` of the routine before, after a change."""
        usual = {n: UsualDay.fit(v, days.kinds[n], days.hours) for n, v in days.values.items()}
        measures = np.hstack([usual[n].measure(v, own=True) for n, v in days.values.items()])
        resolution = np.repeat([each.resolution for each in usual.values()], len(ASPECTS))
        weekday = days.weekdays
        # The latest days only move the mean, so that a recent change does not widen the spread.
        seen = np.cumsum(~np.isnan(measures), axis=0)
        # After a change, another may follow soon, so even a short routine leaves out a third.
        fewest = 2 * _RECENT_DAYS if prior is None else np.maximum(2 * seen[-1] // 3, WEEK)
        settled = seen <= np.maximum(seen[-1] - _RECENT_DAYS, np.minimum(fewest, 2 * _RECENT_DAYS))
        clipped = np.where(settled, measures, np.nan)
        for _ in range(2):
            centre, spread, dof = _by_weekday(clipped, weekday, resolution)
            limit = _LARGEST_RESIDUAL * spread[weekday]
            residuals = np.clip(measures - centre[weekday], -limit, limit)
            clipped = np.where(settled, centre[weekday] + residuals, np.nan)
        posterior = correlation_posterior(np.where(settled, residuals, np.nan), prior)
        spread = spread * spread_inflation(posterior, np.sum(~np.isnan(clipped), axis=0))
        return cls(usual, centre + seen_mean(residuals), spread, posterior, dof)

    @property
    def correlation(self) -> np.ndarray:
        """[8, D], between days that are up to a week apart."""
        return correlation_of(self.correlation_posterior, 1 + WEEK)

    def score(self, days: Days) -> np.ndarray:
        """The last day's measures [D] given its past week: standard normal if nothing changed."""
        days = days.take(slice(-1 - WEEK, None))
        measures = np.hstack([self.usual[n].measure(v) for n, v in days.values.items()])
        residuals = (measures - self.centre[days.weekdays]) / self.spread[days.weekdays]
        before, today = residuals[:-1], residuals[-1]
        clipped = np.clip(np.nan_to_num(before), -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        weights, variance = forecast(self.correlation, ~np.isnan(before))
        expected = np.sum(weights * clipped, axis=0)
        t_score = (today - expected) / np.sqrt(variance)
        return np.clip(ndtri(stdtr(self.dof, t_score)), -LARGEST_SCORE, LARGEST_SCORE)

    @property
    def unit(self) -> np.ndarray:
        """The lasting change [D] in each measure that moves its score by one."""
        weights, variance = forecast(self.correlation, np.ones((WEEK, len(self.dof)), bool))
        unit = self.spread.mean(axis=0) * np.sqrt(variance) / (1 - weights.sum(axis=0))
        return np.where(np.isnan(self.dof), np.nan, unit)


def _by_weekday(
    measures: np.ndarray, weekday: np.ndarray, resolution: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A one-way random-effects fit: weekdays keep their own means as far as they really differ."""
    seen, member = ~np.isnan(measures), np.eye(WEEK)[weekday].T
    counts, mean = member @ seen, seen_mean(measures)
    centred, number = np.nan_to_num(measures - mean), seen.sum(axis=0)
    offsets = member @ centred / np.maximum(counts, 1)
    total = np.sum(centred**2, axis=0) / np.maximum(number - 1, 1)
    # With few repeats of each weekday, shrink the noise variance towards the total variance.
    repeats = number - np.sum(counts > 0, axis=0)
    dof = np.maximum(repeats, 4)
    squares = np.sum(seen * (centred - offsets[weekday]) ** 2, axis=0)
    within = np.maximum((squares + (dof - repeats) * total) / dof, resolution**2)
    between = np.maximum(total - within, 0.0)
    weight = counts * between / (counts * between + within)
    variance = within * (1 + 1 / np.maximum(number, 1)) + (1 - weight) * between
    return mean + weight * offsets, np.sqrt(variance), np.where(number >= WEEK, dof, np.nan)
