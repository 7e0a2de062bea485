"""The scores of a row, given its cells, by expectation propagation (Minka, 2001).

Each interval is replaced by a Gaussian factor that gives the same mean and variance. This is exact
for continuous values. For intervals the moments are close, and the skew is lost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .intervals import Intervals
from .matrices import diagonal
from .normal import NARROW, truncated_moments

EXACT = 1e8  # The precision of a value that is known.
DAMPING, _MOST_SWEEPS = 0.8, 40
# The multiplications that a row may take for each sweep of `given_the_others`.
_WORK = 1e6


class Factors(NamedTuple):
    """exp(shift · d - precision · d² / 2) for each of the `Intervals.differences` d, [N, S]."""

    precision: np.ndarray
    shift: np.ndarray

    @classmethod
    def matching(cls, cells: Intervals, mean: np.ndarray, variance: np.ndarray) -> "Factors":
        """Those that act on N(mean, variance) as the intervals do."""
        sd = np.sqrt(variance)
        move, kept = truncated_moments((cells.low - mean) / sd, (cells.high - mean) / sd)
        total = 1.0 / np.maximum(kept * variance, 1 / EXACT)
        precision = np.maximum(total - 1 / variance, 0.0)
        return cls(precision, precision * mean + total * sd * move)


class Conditioned(NamedTuple):
    """The scores' mean [N, S] and covariance [N, S, S]."""

    mean: np.ndarray
    cov: np.ndarray
    factors: Factors


def condition(
    cov: np.ndarray, cells: Intervals, start: Factors | None = None, tolerance: float = 1e-4
) -> Conditioned:
    """:param cov: the prior covariance [N or 1, S, S], whose mean is zero."""
    cov = cells.differences_of_cov(cov)
    inverse = np.linalg.inv(cov)
    precision, shift = map(np.copy, start or Factors.matching(cells, np.zeros(1), diagonal(cov)))
    loose = cells.seen & (cells.high - cells.low >= NARROW)
    mean, spread = _combine(inverse, precision, shift)

    rows = np.flatnonzero(loose.any(axis=1))
    for _ in range(_MOST_SWEEPS):
        if not len(rows):
            break
        within, scores = np.nonzero(loose[rows])
        at, before = (rows[within], scores), mean[rows]
        rest = _cavity(mean[at], diagonal(spread)[at], precision[at], shift[at])
        better = Factors.matching(cells.take(at), *rest)
        precision[at] += DAMPING * (better.precision - precision[at])
        shift[at] += DAMPING * (better.shift - shift[at])
        own = inverse if len(inverse) == 1 else inverse[rows]
        mean[rows], spread[rows] = _combine(own, precision[rows], shift[rows])
        rows = rows[np.abs(mean[rows] - before).max(axis=1) > tolerance]
    moments = cells.differences(mean, -1.0), cells.differences_of_cov(spread, -1.0)
    return Conditioned(*moments, Factors(precision, shift))


def given_the_others(
    cov: np.ndarray, cells: Intervals, spans: Sequence[slice]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The mean [N, K] and covariance [N, K, K] of each output's scores, given all but its own cell.

    The other cells' factors must be found without it too. So each output is hidden in turn, or a
    fold of them where that would take too long. Within a fold, each factor is matched only once.
    """
    S = cells.low.shape[1]
    found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    single = [span.start for span in spans if span.stop - span.start == 1]
    all_exact = not np.any(cells.seen & (cells.high > cells.low))
    count = min(1 if all_exact else max(int(_WORK / S**3), 2), len(single))
    for fold in (single[k::count] for k in range(count)):
        rest = condition(cov, cells.without(np.isin(np.arange(S), fold)))
        mean, spread = rest.mean[:, fold], rest.cov[:, fold][..., fold]
        own = Factors.matching(cells.take(np.s_[:, fold]), mean, diagonal(spread))
        inverse = np.linalg.inv(spread)
        mean, spread = _combine(inverse, own.precision, own.shift + _times(inverse, mean))
        means, variances = _cavity(mean, diagonal(spread), *own)
        found |= {s: (means[:, k, None], variances[:, k, None, None]) for k, s in enumerate(fold)}
    for span in (span for span in spans if span.stop - span.start > 1):
        rest = condition(cov, cells.without(np.isin(np.arange(S), np.r_[span])))
        found[span.start] = rest.mean[:, span], rest.cov[:, span, span]
    return [found[span.start] for span in spans]


def conditioned_draws(
    cov: np.ndarray, cells: Intervals, draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Turn draws [N, S, count] from N(0, cov) into draws given the cells, by Matheron's rule."""
    posterior = condition(cov, cells)
    noise = np.sqrt(posterior.factors.precision)[..., None] * rng.normal(size=draws.shape)
    pull = np.linalg.inv(cells.differences_of_cov(cov)) @ cells.differences(draws) + noise
    moves = cells.differences(cells.differences_of_cov(posterior.cov) @ pull, -1.0)
    return np.asarray(posterior.mean[..., None] + moves)


def _combine(
    inverse: np.ndarray, precision: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cov = np.linalg.inv(inverse + precision[..., None] * np.eye(precision.shape[1]))
    return _times(cov, shift), cov


def _cavity(
    mean: np.ndarray, variance: np.ndarray, precision: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A score's mean and variance without its own factor."""
    rest = 1.0 / np.maximum(1.0 / variance - precision, 1 / EXACT)
    return rest * (mean / variance - shift), rest


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.asarray((matrix @ vector[..., None])[..., 0])
