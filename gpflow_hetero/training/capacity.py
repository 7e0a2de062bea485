"""Noticing when a fitted model has too few inducing points or latents for its data."""

import warnings
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from ..core.sites import Sites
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
    coarse = len(X) > M and not gp.points_are_rows
    remedies = [f"raise num_inducing (now {M})"] * coarse
    remedies += ["name the inputs that have it in detail="] * (coarse and gp.needs_rows)
    remedies += [f"raise num_latent_gps (now {Q}, for {J} functions)"] * (Q < J)
    if not remedies or len(X) < 2 * _FEWEST_PAIRS:
        return
    X, Y = sample_rows(X, Y, _MOST_ROWS)
    space, by_output = gp.kernel_space(X), observed_row_sites(partial(row_sites, gp), X, Y)
    # No number of points would help a function that no latent moves.
    moves = gp.predictor().W.numpy().any(axis=1)
    outputs = zip(gp.output_names, gp.likelihood.groups, ~np.isnan(Y.T), by_output, strict=True)
    limited = [
        name
        for name, group, seen, rows in outputs
        if moves[list(group)].any() and _neighbours_agree(space[seen], rows)
    ]
    if limited:
        warnings.warn(
            f"The fit misses detail in {', '.join(map(repr, limited))}: neighbouring rows have "
            f"similar errors. To resolve more, {', or '.join(remedies)}.",
            stacklevel=3,
        )


def _neighbours_agree(points: np.ndarray, rows: Sites) -> bool:
    """Under a right model the rows' slopes are independent, and their variance is their curvature.

    Errors that are far smaller than that, as those of a constant output are, do not matter.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    if len(points) < 2 * _FEWEST_PAIRS:
        return False
    errors = rows.slope[first, :, 0] - rows.slope[first, :, 0].mean(axis=0)
    variance = np.maximum(
        errors.var(axis=0), np.einsum("nksks->k", rows.precision) / len(rows.slope)
    )
    errors = np.clip(errors / np.sqrt(np.maximum(variance, np.finfo(errors.dtype).tiny)), -3, 3)
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    a, b = np.unique(np.sort([np.arange(len(points)), nearest], axis=0), axis=1)
    products = errors[a] * errors[b]
    sure = products.sum(axis=0) > _DEVIATIONS * np.linalg.norm(products, axis=0)
    return bool(np.any(sure & (products.mean(axis=0) > _CORRELATION)))
