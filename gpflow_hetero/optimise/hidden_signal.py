"""Noticing a peak that a fit has taken for noise.

The evidence may favour that, since one kernel suits a flat stretch and a sharp peak badly. But
noise is independent between rows, so large errors that neighbours share are signal.
"""

import numpy as np
from scipy.spatial import KDTree

from ..core.batch import Batch
from ..core.points import first_and_repeats
from ..core.view import SparseGP
from ..likelihoods.varying import VaryingGaussian

_MOST_ROWS = 3000
# Of the squared error that neighbours share, and in standard errors of that.
_SHARE, _DEVIATIONS = 0.5, 1.8


def hiding_outputs(gp: SparseGP, data: Batch, mean: np.ndarray) -> list[VaryingGaussian]:
    """Those whose noise hides signal, given the functions' mean [N, J] at the rows."""
    found, step = [], 1 + len(data.X) // _MOST_ROWS
    X, Y, mean = data.X[::step], data.Y[::step], mean[::step]
    for y, (output, own) in zip(Y.T, gp.outputs_and_functions(), strict=False):
        if isinstance(output, VaryingGaussian) and output.profile.trainable_parameters:
            rows = np.flatnonzero(~np.isnan(y))
            points = gp.kernel_space(X[rows]) if len(rows) else X[rows]
            first = first_and_repeats(points)[0]
            errors = output.on_link_scale(y[rows]) - mean[rows, own[0]]
            if len(first) > 1 and _are_shared(points[first], errors[first]):
                found.append(output)
    return found


def _are_shared(points: np.ndarray, errors: np.ndarray) -> bool:
    products = errors * errors[KDTree(points).query(points, 2)[1][:, 1]]
    least = _SHARE * errors @ errors, _DEVIATIONS * np.linalg.norm(products)
    return bool(products.sum() > max(least))
