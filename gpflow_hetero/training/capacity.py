"""Noticing when a fitted model has too few inducing points or latents for its data."""

import warnings
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from ..core.view import SparseGP
from ..sites.from_rows import observed_row_sites, row_sites
from ..tables.data import sample_rows

_MOST_ROWS, _FEWEST_PAIRS = 2000, 20
_CORRELATION, _DEVIATIONS = 0.3, 4.0


def warn_if_limited(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> None:
    """Warn of outputs whose errors are alike at neighbouring inputs, if a larger model may help.

    The bound cannot tell, since a model that is too small explains the signal as noise.
    """
    (M, Q), J = gp.model.q_mu.shape, gp.likelihood.latent_dim
    remedies = [f"num_inducing (now {M})"] * (len(X) > M and not gp.points_are_rows)
    remedies += [f"num_latent_gps (now {Q}, for {J} functions)"] * (Q < J)
    if not remedies or len(X) < 2 * _FEWEST_PAIRS:
        return
    X, Y = sample_rows(X, Y, _MOST_ROWS)
    space, by_output = gp.kernel_space(X), observed_row_sites(partial(row_sites, gp), X, Y)
    limited = [
        name
        for name, seen, rows in zip(gp.output_names, ~np.isnan(Y.T), by_output, strict=True)
        if _neighbours_agree(space[seen], rows.slope[..., 0])
    ]
    if limited:
        warnings.warn(
            f"The fit misses detail in {', '.join(map(repr, limited))}: neighbouring rows have "
            f"similar errors. To resolve more, raise {' or '.join(remedies)}.",
            stacklevel=3,
        )


def _neighbours_agree(points: np.ndarray, slopes: np.ndarray) -> bool:
    """Under a right model the slopes [N, K] of the rows' log likelihoods are independent."""
    points, first = np.unique(points, axis=0, return_index=True)
    if len(points) < 2 * _FEWEST_PAIRS:
        return False
    errors = slopes[first] - slopes[first].mean(axis=0)
    errors = np.clip(errors / np.maximum(errors.std(axis=0), np.finfo(errors.dtype).tiny), -3, 3)
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    a, b = np.unique(np.sort([np.arange(len(points)), nearest], axis=0), axis=1)
    products = errors[a] * errors[b]
    strong = products.mean(axis=0) > _CORRELATION * np.square(errors).mean(axis=0)
    sure = products.sum(axis=0) > _DEVIATIONS * np.linalg.norm(products, axis=0)
    return bool(np.any(strong & sure))
