"""Shrinking a noisy correlation matrix towards the part of it that stands out from chance."""

import numpy as np

from .matrices import at_least, correlation_of, on_eigenvalues

# The target counts as this many rows, and one more for each correlation.
_TARGET_ROWS = 30


def shrunk(correlation: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The target is a few factors plus the pairs that they miss (Fan, Liao and Mincheva, 2013).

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
