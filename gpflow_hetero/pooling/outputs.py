"""An output's values as a small regression on the inputs, and what that leaves."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..initialise.evidence import best_ridge
from ..sites.neighbourhoods import People
from ..storage import INTEGER, NUMERIC, saved
from .people import unusual, vary_widely
from .quantiles import Quantiles

ROWS_PER_PARAMETER = 3
_RIDGE = 1e-6
_CLEAR = 1.0  # The nats that waves must gain, as they otherwise only blur the lines.


class Design(NamedTuple):
    """Some rows' straight features [N, F], kernel with a few points [N, S], and `waves`."""

    lines: np.ndarray
    curves: np.ndarray
    waves: np.ndarray

    def take(self, rows: np.ndarray) -> "Design":
        return Design(*(each[rows] for each in self))

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The curve that has these weights for its first waves, and then for the points."""
        waves = len(weights) - self.curves.shape[1]
        return np.asarray(self.waves[:, :waves] @ weights[:waves] + self.curves @ weights[waves:])


@saved(position=INTEGER, slopes=NUMERIC, weights=NUMERIC, residuals=Quantiles, log_mean=NUMERIC)
class Regression(NamedTuple):
    """Of the values that are no class of their own, on the real line.

    The straight part has no prior. So stand-in rows can have the least-squares effects of the real.
    Known variances do not weigh the rows, as the fit would then give a precise row's value away.

    :ivar position: of its output in the module.
    :ivar slopes: of the lines, which is zero for any that too few people tell of.
    :ivar log_mean: of counts, whose logs alone would not keep their total. It is otherwise zero.
    """

    position: int
    slopes: np.ndarray
    weights: np.ndarray
    residuals: Quantiles
    log_mean: float

    @classmethod
    def of(
        cls,
        position: int,
        design: Design,
        prior: np.ndarray,
        y: np.ndarray,
        people: People,
        is_count: bool,
    ) -> "Regression":
        """:param prior: the kernel between the points."""
        slopes, weights = np.zeros(design.lines.shape[1]), np.zeros(len(prior))
        if not people.are_enough:
            nothing = Quantiles(np.arange(2.0), np.zeros(2), False)
            return cls(position, slopes, weights, nothing, 0.0)
        is_common = vary_widely(design.lines, people)
        used = is_common & (ROWS_PER_PARAMETER * is_common.sum() <= people.number)
        # The other labels together would single out a rare one, so its rows take no part.
        is_rare = unusual(design.lines)[:, ~is_common].any(axis=1)
        rows = ~(is_rare & used.any())
        if people.take(rows).number >= max(people.fewest, 2 * used.sum()):
            own = design._replace(lines=design.lines[:, used]).take(rows)
            room = people.number // ROWS_PER_PARAMETER - used.sum()
            weights = _curve(own, prior, y[rows], y.var(), room)
            slopes[used] = _slopes(own.lines, (y - design.times(weights))[rows])
        residuals = Quantiles.of(y - design.times(weights) - design.lines @ slopes, people)
        total = round(float(special.logsumexp(y) - np.log(len(y))), 2) if is_count else 0.0
        return cls(position, slopes, weights, residuals._replace(whole=False), total)

    def fit(self, design: Design) -> np.ndarray:
        return np.asarray(design.times(self.weights) + design.lines @ self.slopes)

    def values(self, design: Design, residuals: np.ndarray) -> np.ndarray:
        """With residuals that, like the real ones, have no straight effect left."""
        left = _without(design.lines[:, self.slopes != 0], residuals)
        y = self.fit(design) + residuals.mean() + left * residuals.std() / (left.std() or 1.0)
        return y + self.log_mean - special.logsumexp(y) + np.log(len(y)) if self.log_mean else y


def _curve(
    design: Design, prior: np.ndarray, y: np.ndarray, variance: float, room: int
) -> np.ndarray:
    """The weights for `Design.times` that fit what the lines leave. Up to `room` are not zero."""
    waves, left = _without(design.lines, design.waves[:, :room]), _without(design.lines, y)
    count = waves.shape[1] * (best_ridge(waves, left[:, None], len(left))[1] > _CLEAR)
    points = np.random.default_rng(0).permutation(len(prior))[: room - count]
    weights, own = np.zeros(count + len(prior)), np.r_[:count, count + points]
    # A wave is a point of its own, with the variance of any other.
    size = prior.diagonal().mean() or 1.0
    prior = linalg.block_diag(size * np.eye(count), prior[np.ix_(points, points)])
    if left.std() > 0 and prior.any():
        units = np.where(own < count, size, 1.0)
        bends = np.c_[design.waves[:, :count], design.curves][:, own] * units
        bends = _without(design.lines, bends)
        weights[own] = units * _posterior_weights(bends, prior, left, variance)
    return weights


def _without(lines: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What least squares leaves of the values [N, ...]."""
    left = values - lines @ _slopes(lines, values - values.mean(axis=0))
    return np.asarray(left - left.mean(axis=0))


def _slopes(lines: np.ndarray, y: np.ndarray) -> np.ndarray:
    lines = lines - lines.mean(axis=0)
    gram = lines.T @ lines + _RIDGE * len(y) * np.eye(lines.shape[1])
    return np.asarray(np.linalg.solve(gram, lines.T @ y))


def _posterior_weights(
    curves: np.ndarray, prior: np.ndarray, y: np.ndarray, variance: float
) -> np.ndarray:
    """Those of a sparse GP that has this variance, and whose noise is what its fit leaves."""
    values, vectors = np.linalg.eigh(prior)
    kept = values > 1e-9 * values[-1]
    root = vectors[:, kept] / np.sqrt(values[kept] * prior.diagonal().mean())
    features = curves @ root
    gram, weights = features.T @ features, np.zeros(root.shape[1])
    for _ in range(4):
        noise = np.var(y - features @ weights) / variance + _RIDGE
        weights = np.linalg.solve(gram + noise * np.eye(len(gram)), features.T @ y)
    return np.asarray(root @ weights)
