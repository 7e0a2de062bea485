"""Operations on covariance matrices."""

from collections.abc import Callable

import numpy as np

_SWEEPS = 5
# The target of `shrunk` counts as this many rows, and one more for each correlation.
_TARGET_ROWS = 30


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


def shrunk(correlation: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A noisy correlation matrix, shrunk towards the part of it that stands out from chance.

    The target is a few factors plus the pairs that they miss (Fan, Liao and Mincheva, 2013).

    :param information: for each entry, the number of complete rows that would say as much.
    """
    S, others = len(correlation), ~np.eye(len(correlation), dtype=bool)
    pairs, informed = S * (S - 1) / 2, others & (information > 0)
    if not informed.any():
        return correlation
    # The variance of each entry under independence. One that no row has observed stays as it is.
    noise = informed / (information + 1.0)
    load = noise.sum(axis=1).mean()
    largest_by_chance = (1 + (load + 3 * noise.sum() / informed.sum()) ** 0.5) ** 2

    def factor_variances(values: np.ndarray) -> np.ndarray:
        return np.where(values > largest_by_chance, values - 1.0 - load, 0.0)

    common = on_eigenvalues(factor_variances, correlation)
    rest = correlation - common
    own = np.maximum(rest.diagonal(), 0.0)
    clear = np.square(rest) > (4 + 2 * np.log(pairs)) * noise * np.outer(own, own)
    pull = (_TARGET_ROWS + pairs) / (_TARGET_ROWS + pairs + information)
    result = correlation - np.where(clear, 0.0, pull * rest)
    # Keep the variance in every direction above what sampling error could explain.
    return correlation_of(at_least(result, correlation / largest_by_chance))
