"""Rows that were loaded more than once, which an exact GP would take for proof of no noise."""

import numpy as np

from .points import first_and_repeats
from .view import SparseGP


def originals(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Which rows to keep, so that the repeats of the values at each input have no common factor.

    Only a continuous value can show a copy, and rounded ones also repeat by chance. So the whole
    table must be repeated, or every input that has several rows, or else most inputs have one row.
    """
    pairs = zip(gp.outputs, Y.T, strict=False)
    measured = [~np.isnan(y) & ~np.isin(y, o.atoms) for o, y in pairs if o.kind == "continuous"]
    first, repeats = first_and_repeats(np.hstack([X, Y]))
    if not np.any(measured) or len(first) == len(X):
        return np.ones(len(X), bool)
    counts, inputs = np.bincount(repeats), first_and_repeats(X[first])[1]
    factors = np.zeros(inputs.max() + 1, int)
    np.gcd.at(factors, inputs, np.where(np.any(measured, axis=0)[first], counts, 1))
    several, common = np.bincount(inputs, counts) > 1, np.gcd.reduce(counts)
    if common > 1 or not (several.mean() < 0.5 or np.all(factors[several] > 1)):
        factors[:] = common
    order = np.argsort(repeats, kind="stable")
    ranks = np.empty(len(X), int)
    ranks[order] = np.arange(len(X)) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(ranks < (counts // factors[inputs])[repeats])
