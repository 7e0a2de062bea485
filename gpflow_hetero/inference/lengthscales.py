"""A quick search for a starting lengthscale.

Gradient ascent from a lengthscale that is far too long explains the signal as noise, and stays.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

_MOST_ROWS = 1000
_LENGTHSCALES = 2.0 ** np.arange(1, -8, -1)
_NOISE_RATIOS = np.geomspace(1e-3, 3.0, 12)[:, None]
# A shorter lengthscale must earn this many nats, so that pure noise does not choose one.
_EVIDENCE = 2.0


def best_lengthscale(
    points: np.ndarray, y: np.ndarray, centres: np.ndarray, ordered: bool, rng: np.random.Generator
) -> float:
    """The lengthscale at which a sparse Gaussian regression on y's ranks has the best bound.

    Ranks make one search serve every likelihood. Unordered classes go in as indicators.
    """
    rows = rng.permutation(len(y))[:_MOST_ROWS]
    y = y[rows]
    targets = ndtri(rankdata(y) / (len(y) + 1))[:, None] if ordered else y[:, None] == np.unique(y)
    targets = targets - targets.mean(axis=0) if len(y) else targets
    candidates = _LENGTHSCALES * np.sqrt(max(centres.var(axis=0).sum(), 1.0))
    if len(np.unique(y)) < 2:
        return float(candidates[1])

    among, across = cdist(centres, centres), cdist(centres, points[rows])
    bounds = np.array(
        [_bound(matern32(among / each), matern32(across / each), targets) for each in candidates]
    )
    return float(candidates[np.argmax(bounds >= bounds.max() - _EVIDENCE)])


def matern32(distance: np.ndarray) -> np.ndarray:
    """The Matérn 3/2 correlation at a distance in lengthscales."""
    r = np.sqrt(3.0) * distance
    return (1.0 + r) * np.exp(-r)


def _bound(Kuu: np.ndarray, Kuf: np.ndarray, targets: np.ndarray) -> float:
    """The bound of Titsias (2009) up to a constant, at the best signal variance and noise ratio."""
    chol = cholesky(Kuu + 1e-6 * np.eye(len(Kuu)), lower=True)
    A = solve_triangular(chol, Kuf, lower=True)
    spectrum, basis = np.linalg.eigh(A @ A.T)
    projected = np.square(basis.T @ (A @ targets)).sum(axis=1)
    rows, columns = targets.shape
    residual = np.square(targets).sum() - (projected / (spectrum + _NOISE_RATIOS)).sum(axis=1)
    log_determinant = np.log1p(spectrum / _NOISE_RATIOS).sum(axis=1)
    unexplained = (rows - spectrum.sum()) / _NOISE_RATIOS[:, 0]
    return -0.5 * columns * np.min(rows * np.log(residual) + log_determinant + unexplained)
