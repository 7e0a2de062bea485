"""Operations on covariance matrices."""

from collections.abc import Callable

import numpy as np

_SWEEPS = 5


def diagonal(cov: np.ndarray) -> np.ndarray:
    return np.einsum("...ii->...i", cov)


def outer(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector[..., :, None] * vector[..., None, :])


def correlation_of(cov: np.ndarray) -> np.ndarray:
    return np.asarray(cov / outer(np.sqrt(diagonal(cov))))


def on_eigenvalues(function: Callable[[np.ndarray], np.ndarray], cov: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(cov)
    return np.asarray(vectors * function(values)[..., None, :] @ np.swapaxes(vectors, -1, -2))


def power(cov: np.ndarray, exponent: float, floor: float = 1e-12) -> np.ndarray:
    return on_eigenvalues(lambda values: np.maximum(values, floor) ** exponent, cov)


def at_least(cov: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """`cov`, raised in the directions in which it has less variance than `floor`."""
    root, inverse = power(floor, 0.5), power(floor, -0.5)
    return np.asarray(root @ power(inverse @ cov @ inverse, 1.0, floor=1.0) @ root)


def repaired(cov: np.ndarray, floor: float) -> np.ndarray:
    """Raise eigenvalues to `floor`, or to minus the lowest, which measures the estimate's error."""
    return on_eigenvalues(lambda values: np.maximum(values, max(-values[0], floor)), cov)


def completed(cov: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each entry that is not `known` is set so that its pair is independent, given the rest."""
    cov, others = np.where(known, cov, 0.0), ~np.eye(len(cov), dtype=bool)
    for j in np.tile(np.flatnonzero(~known.all(axis=0) & (known & others).any(axis=0)), _SWEEPS):
        linked, free = known[j] & others[j], ~known[j]
        weights = np.linalg.lstsq(cov[np.ix_(linked, linked)], cov[linked, j], rcond=None)[0]
        cov[j, free] = cov[free, j] = cov[np.ix_(free, linked)] @ weights
    return cov
