"""Screening many inputs for those that matter, alone or in pairs.

A curved effect gives no gradient once its input's lengthscale is long, so it must be found first.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

_MOST_ROWS, _MOST_STEPS, _MOST_PAIRED = 3000, 10, 500
_WAVES, _PAIRED_WAVES = 6, 2
_LEVEL = 0.01  # The chance that a step picks something that does not matter.


def relevant_inputs(X: np.ndarray, y: np.ndarray, categories: Sequence[int]) -> set[int]:
    """Forward selection among X's columns and their pairs. NaN in y means not observed."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(y)))[:_MOST_ROWS]
    X, y = X[rows], y[rows] - y[rows].mean()
    bases = [_basis(x, d in categories) for d, x in enumerate(X.T)]
    padded = np.stack([np.pad(each, ((0, 0), (0, _WAVES)))[:, :_WAVES] for each in bases], 1)
    sizes = np.array([max(min(each.shape[1], _WAVES), 1) for each in bases])
    slow = padded[:, :_MOST_PAIRED, :_PAIRED_WAVES]
    first, second = np.triu_indices(slow.shape[1], 1)
    flat = slow.reshape(len(y), -1)

    found: set[int] = set()
    basis, left = np.ones((len(y), 1)), y
    for _ in range(_MOST_STEPS):
        noise = np.square(left).sum() / max(len(y) - basis.shape[1], 1)
        if noise <= 1e-12 * y.var():
            break
        alone = np.square(np.tensordot(left, padded, 1)).sum(axis=1) / len(y) / noise
        # Each product has its own error, since correlated inputs make some large.
        sums = (flat.T * left) @ flat
        products = np.square(sums) / np.maximum(np.square(flat.T * left) @ np.square(flat), 1e-12)
        paired = products.reshape(2 * slow.shape[1:]).sum(axis=(1, 3))[first, second]
        single = stats.chi2.sf(alone.max(), sizes[alone.argmax()]) * len(alone)
        if single < _LEVEL:
            new = [int(alone.argmax())]
            basis = np.hstack([basis, bases[new[0]]])
        elif len(paired) and stats.chi2.sf(paired.max(), _PAIRED_WAVES**2) * len(paired) < _LEVEL:
            new = [int(first[paired.argmax()]), int(second[paired.argmax()])]
            both = slow[:, new[0], :, None] * slow[:, new[1], None, :]
            basis = np.hstack([basis, both.reshape(len(y), -1)])
        else:
            break
        found.update(new)
        left = y - basis @ np.linalg.lstsq(basis, y, rcond=None)[0]
    return found


def _basis(x: np.ndarray, is_category: bool) -> np.ndarray:
    """Uncorrelated columns of mean zero and unit variance, the smoothest first."""
    values = np.unique(x)
    if is_category:
        columns = 1.0 * (x[:, None] == values[:-1])
    else:
        ranks = (stats.rankdata(x) - 0.5) / len(x)
        columns = np.cos(np.pi * np.outer(ranks, np.arange(1, min(len(values), _WAVES + 1))))
    return np.linalg.qr(columns - columns.mean(axis=0))[0] * np.sqrt(len(x))
