"""Choosing how to pull in the long tail of each skewed input."""

import numpy as np

from ..core.points import input_scales, winsorised

_MOST_VALUES = 2000
_MOST_SKEWNESS = 1.0
_KNEES = 10.0 ** np.arange(0.5, -8.0, -0.25)  # In standard deviations, from the mildest.
_STRAIGHT = 1e6


def no_warps(X: np.ndarray) -> np.ndarray:
    """The warps [3, D] that only standardise. See `Features`."""
    return np.stack(
        [np.full(X.shape[1], _STRAIGHT), np.median(X, axis=0), _STRAIGHT * input_scales(X)]
    )


def choose_warps(X: np.ndarray, columns: list[int]) -> np.ndarray:
    """Warps [3, D]. Each skewed one of the `columns` has the mildest that makes it symmetric."""
    warps, X = no_warps(X), X[:: 1 + len(X) // _MOST_VALUES]
    for d in columns:
        # Repeated values, such as many zeros, would look skewed under any warp.
        x = np.unique(X[:, d])
        if len(x) < 10 or abs(lean := _skewness(winsorised(x))) < _MOST_SKEWNESS:
            continue
        anchor = x[0] if lean > 0 else x[-1]
        knees = np.maximum(_KNEES * x.std(), np.quantile(np.abs(x - anchor), 0.02, method="higher"))
        leans = np.sign(lean) * _skewness(np.arcsinh((x - anchor)[:, None] / knees))
        knee = knees[np.maximum(leans, 0.1).argmin()]
        warps[:, d] = 1 / np.arcsinh((X[:, d] - anchor) / knee).std(), anchor, knee
    return warps


def warped(X: np.ndarray, warps: np.ndarray) -> np.ndarray:
    return np.asarray(warps[0] * np.arcsinh((X - warps[1]) / warps[2]))


def _skewness(x: np.ndarray) -> np.ndarray:
    """SciPy's own warns of values that are close beside their size."""
    z = (x - x.mean(axis=0)) / np.ptp(x, axis=0)
    return np.asarray(np.mean(z**3, axis=0) / np.mean(z**2, axis=0) ** 1.5)
