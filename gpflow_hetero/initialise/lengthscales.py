"""A quick search for a starting lengthscale.

Gradient ascent from a lengthscale that is far too long explains the signal as noise, and stays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

from ..core.points import matern32

_MOST_ROWS = 1000
_LENGTHSCALES = 2.0 ** np.arange(1, -8, -1)
_NOISE_RATIOS = np.geomspace(1e-3, 3.0, 12)[:, None]
# A shorter lengthscale must earn this many nats, so that pure noise does not choose one.
_EVIDENCE = 2.0
# The search ends once every column has fallen this many nats below its best.
_HOPELESS = 30.0


class Search(NamedTuple):
    """For each column of Y, the best lengthscale, the bound there, and the values it rests on."""

    lengthscales: np.ndarray
    bounds: np.ndarray
    counts: np.ndarray


def search_lengthscales(
    points: np.ndarray, Y: np.ndarray, ordered: Sequence[bool], centres: np.ndarray
) -> Search:
    """Try a sparse Gaussian regression on each column's ranks, at a range of lengthscales.

    Ranks make one search serve every likelihood. Unordered classes go in as indicators.
    """
    candidates = _LENGTHSCALES * np.sqrt(max(centres.var(axis=0).sum(), 1.0))
    found = Search(np.full(Y.shape[1], candidates[1]), *np.zeros((2, Y.shape[1])))
    order, among = np.random.default_rng(0).permutation(len(Y)), cdist(centres, centres)
    # Columns that are observed on the same rows share all the linear algebra.
    columns_of: dict[tuple[int, ...], list[int]] = {}
    for p, y in enumerate(Y.T):
        rows = order[~np.isnan(y[order])][:_MOST_ROWS]
        if len(np.unique(y[rows])) > 1:
            columns_of.setdefault(tuple(rows), []).append(p)

    for shared, columns in columns_of.items():
        rows = np.array(shared)
        targets = [_targets(Y[rows, p], ordered[p]) for p in columns]
        across, tried = cdist(centres, points[rows]), []
        for each in candidates:
            tried.append(_bounds(matern32(among / each), matern32(across / each), targets))
            if np.all(tried[-1] < np.max(tried, axis=0) - _HOPELESS):
                break
        best = np.max(tried, axis=0)
        found.lengthscales[columns] = candidates[np.argmax(tried >= best - _EVIDENCE, axis=0)]
        found.bounds[columns], found.counts[columns] = best, len(rows)
    return found


def _targets(y: np.ndarray, ordered: bool) -> np.ndarray:
    targets = ndtri(rankdata(y) / (len(y) + 1))[:, None] if ordered else y[:, None] == np.unique(y)
    return targets - targets.mean(axis=0)


def _bounds(Kuu: np.ndarray, Kuf: np.ndarray, targets: Sequence[np.ndarray]) -> np.ndarray:
    """The bound of Titsias (2009) up to a constant, at the best signal variance and noise ratio."""
    # NumPy alone, because SciPy has its own BLAS, and the two libraries' threads get in the way.
    A = np.linalg.inv(np.linalg.cholesky(Kuu + 1e-6 * np.eye(len(Kuu)))) @ Kuf
    spectrum, basis = np.linalg.eigh(A @ A.T)
    rows = Kuf.shape[1]
    log_determinant = np.log1p(spectrum / _NOISE_RATIOS).sum(axis=1)
    penalty = log_determinant + (rows - spectrum.sum()) / _NOISE_RATIOS[:, 0]
    bounds = []
    for each in targets:
        projected = np.square(basis.T @ (A @ each)).sum(axis=1)
        residual = np.square(each).sum() - (projected / (spectrum + _NOISE_RATIOS)).sum(axis=1)
        bounds.append(-0.5 * each.shape[1] * np.min(rows * np.log(residual) + penalty))
    return np.array(bounds)
