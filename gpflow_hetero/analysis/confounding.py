"""The uncertainty in an effect that q leaves out, by treating its levels as independent.

A patient's own level and the effect of their treatment explain the same rows. q knows each as well
as if the other were certain, which makes the treatment's interval several times too narrow. So the
joint precision P is built again from the rows, as a mixed model's is, and an effect with gradient g
gains the variance gᵀP⁻¹g less what it has when the levels are independent of the global latents.
"""

import numpy as np
import tensorflow as tf
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from ..core.groups import GroupLevel
from ..core.level import Level
from ..core.view import SparseGP
from .means import linearised


def confounded_variance(
    gp: SparseGP, X: np.ndarray, points: np.ndarray, contrasts: sparse.spmatrix
) -> np.ndarray:
    """The variance [G, C] to add to some contrasts [G, R] of the means at `points` [R, D].

    :param X: the training rows.
    """
    rows, prior = np.vstack([X, points]), gp.prior()
    F = gp.predictor().marginals(tf.constant(rows)).mean.numpy()
    directions, slopes = linearised(gp.likelihood, rows, F)
    noise = gp.likelihood.conditional_variance(X, F[: len(X)]).numpy()
    # The working weights of a generalised linear model.
    weights = np.square(slopes[: len(X)]) / np.where(noise > 0, noise, np.inf)
    A = prior.project(tf.constant(rows)).numpy()
    designs = [_design(level, rows) for level in gp.levels]
    # An effect is the population's, so it has no part in any one group's latents.
    in_cells = np.repeat(
        [not isinstance(level, GroupLevel) for level in gp.levels], [B.shape[1] for B in designs]
    )
    found = []
    for direction, weight, slope in zip(directions, weights.T, slopes[len(X) :].T, strict=True):
        shared = np.vstack(A * (direction @ prior.W.numpy())[:, None, None]).T
        scales = np.concatenate([_deviations(level, direction) for level in gp.levels])
        local = (sparse.hstack(designs) @ sparse.diags(scales)).tocsr()
        at_rows, at_points = sparse.diags(weight**0.5), contrasts @ sparse.diags(slope)
        found.append(
            _added_variance(
                at_rows @ shared[: len(X)],
                at_rows @ local[: len(X)],
                (at_points @ shared[len(X) :]).T,
                ((at_points @ local[len(X) :]).toarray() * in_cells).T,
            )
        )
    return np.maximum(np.transpose(found), 0.0)


def _added_variance(
    shared: np.ndarray, local: sparse.spmatrix, by_shared: np.ndarray, by_local: np.ndarray
) -> np.ndarray:
    """For P = I + DᵀD with D = [shared, local], and gradients that are split the same way."""
    alone, cross = np.eye(shared.shape[1]) + shared.T @ shared, local.T @ shared
    precision = sparse.identity(local.shape[1]) + local.T @ local
    response = splu(precision.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve(cross)
    jointly = _quadratic(alone - cross.T @ response, by_shared - response.T @ by_local)
    return jointly - _quadratic(alone, by_shared)


def _quadratic(precision: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    return np.sum(gradients * linalg.lu_solve(linalg.lu_factor(precision), gradients), axis=0)


def _design(level: Level, X: np.ndarray) -> sparse.csr_matrix:
    """[N, C M], which maps the whitened values of one of the level's latents to the rows."""
    members, M = level.members(tf.constant(X)), level.num_inducing
    A = level.project(tf.constant(X), members).numpy()
    places = (
        members.rows.numpy()[..., None],
        M * members.cells.numpy()[:, None, None] + np.arange(M),
    )
    rows, columns = (np.broadcast_to(each, A.shape).ravel() for each in places)
    return sparse.csr_matrix((A.ravel(), (rows, columns)), (len(X), level.num_cells * M), float)


def _deviations(level: Level, direction: np.ndarray) -> np.ndarray:
    """For each column of the design, the prior's standard deviation in a mixture of f."""
    loadings, scales = direction @ level.loadings().numpy(), level.value_scales()
    scales = np.ones((len(loadings), level.num_inducing)) if scales is None else scales.numpy()
    return np.tile(np.sqrt(np.square(loadings) @ np.square(scales)), level.num_cells)
