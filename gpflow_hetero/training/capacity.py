"""Noticing when a fitted model has too few inducing points or latents for its data."""

import numpy as np
from scipy.spatial import KDTree

from ..core.batch import Batch
from ..core.sites import Sites
from ..core.view import SparseGP
from ..sites.from_rows import observed_row_sites
from ..tables.data import sample_rows
from ..warning import FitWarning, warn

_MOST_ROWS, _FEWEST_PAIRS = 2000, 20
_CORRELATION, _DEVIATIONS = 0.3, 4.0


def unlinked_outputs(gp: SparseGP) -> set[str]:
    """The outputs that no latent moves."""
    moved = np.hstack([gp.prior().W, *(level.loadings() for level in gp.levels)]).any(axis=1)
    pairs = zip(gp.output_names, gp.outputs_and_functions(), strict=True)
    return {name for name, (_, own) in pairs if not moved[own].any()}


def warn_if_limited(gp: SparseGP, X: np.ndarray, Y: np.ndarray, unlinked: set[str]) -> None:
    """Warn of outputs whose errors are alike at neighbouring inputs, if a larger model may help.

    The bound cannot tell, since a model that is too small explains the signal as noise.

    :param unlinked: the outputs that no latent moved before the fit.
    """
    (M, Q), J = gp.model.q_mu.shape, gp.likelihood.latent_dim
    coarse = len(X) > M and not (gp.points_are_rows or gp.has_cells())
    can_add_detail = gp.needs_rows and not any(level.detail_columns for level in gp.levels)
    remedies = [f"raise num_inducing (now {M})"] if coarse else []
    if coarse and can_add_detail:
        remedies.append("name the inputs that have it in detail=")
    if Q < J:
        remedies.append(f"raise num_latent_gps (now {Q}, for {J} functions)")
    if not (remedies or unlinked) or len(X) < 2 * _FEWEST_PAIRS:
        return
    chosen, Y = sample_rows(np.arange(len(X)), Y, _MOST_ROWS)
    X, f = X[chosen], gp.fitted and gp.fitted.take(chosen)
    space, by_output = gp.kernel_space(X), observed_row_sites(gp, Batch.of(X, Y), f=f)
    observed = ~np.isnan(gp.likelihood.values(Y).T)
    each = zip(gp.output_names, observed, by_output, strict=True)
    poor = [name for name, seen, rows in each if _neighbours_agree(space[seen], rows)]
    stuck = unlinked and unlinked & unlinked_outputs(gp)
    if (flat := [name for name in poor if name in stuck]) and gp.model.kernel.W.trainable:
        warn(
            f"The fit is flat in {', '.join(map(repr, flat))}, since W started at zero, where it "
            "has no gradient. Start it at other values, as from_data does.",
            FitWarning,
        )
    if (limited := [name for name in poor if name not in stuck]) and remedies:
        warn(
            f"The fit misses detail in {', '.join(map(repr, limited))}: neighbouring rows have "
            f"similar errors. To resolve more, {', or '.join(remedies)}.",
            FitWarning,
        )


def _neighbours_agree(points: np.ndarray, rows: Sites) -> bool:
    """Under a right model the rows' slopes are independent, and their variance is their curvature.

    Errors that are far smaller than that, as those of a constant output are, do not matter.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    if len(points) < 2 * _FEWEST_PAIRS:
        return False
    errors = rows.slope[first, :, 0] - rows.slope[first, :, 0].mean(axis=0)
    curvature = np.einsum("nksks->k", rows.precision) / len(rows.slope)
    variance = np.maximum(errors.var(axis=0), curvature)
    errors = np.clip(errors / np.sqrt(np.maximum(variance, np.finfo(errors.dtype).tiny)), -3, 3)
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    a, b = np.unique(np.sort([np.arange(len(points)), nearest], axis=0), axis=1)
    products = errors[a] * errors[b]
    sure = products.sum(axis=0) > _DEVIATIONS * np.linalg.norm(products, axis=0)
    return bool(np.any(sure & (products.mean(axis=0) > _CORRELATION)))
