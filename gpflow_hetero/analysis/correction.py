"""What an effect would be, and how uncertain, if it were estimated as a mixed model's is.

A model that is made to predict understates both. Its priors hold a weak effect near zero, and are
then sure of that. And q knows a treatment's effect as well as if each patient's own level were
certain. So the joint precision P of all the latents is built again from the rows, with a further
curve in the input: a line or a step for each label, whose prior is wide, and a few gentle waves.
From the fit, one Newton step P⁻¹s moves an effect with gradient g by gᵀP⁻¹s, where s is the pull of
the data on that curve. Its variance is gᵀP⁻¹g, of which q has only the part that remains when the
rest is known. The results with no, faint and clear waves are averaged, each by its evidence.
"""

import dataclasses

import numpy as np
import tensorflow as tf
from scipy import linalg, sparse, special
from scipy.sparse.linalg import splu

from ..core.level import Level, groupings_of
from ..core.points import input_scales, kernel_columns
from ..core.view import SparseGP
from ..sites.gradients import HALF_WAVES, InputGradients, curve_features, input_gradients
from ..sites.probe import Probe
from .means import linearised

# The line's prior standard deviation, in standard deviations of the output for one of the input.
_WIDE = 2.5
_BEND = 0.4  # That of the longest wave. Shorter ones are smaller in proportion.
_SIZES_OF_WAVES = 0.0, 0.4, 1.0
_ROWS_WITHOUT_LEVELS = 3000


def correction(
    gp: SparseGP, X: np.ndarray, d: int, points: np.ndarray, contrasts: sparse.spmatrix
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to G contrasts of C means, and to their variances. Both are [G, C].

    :param X: complete rows, in a random order. With local latents, they are the training rows.
    :param contrasts: [G, R], of the means at `points` [R, D], which differ in the input `d`.
    """
    gradients = _gradients(gp, len(X))
    if gp.levels and gp.held is not None:
        X = (gp.cells if gp.cells and gp.has_cells() else gp.held).X.numpy()
    if not gp.levels:
        is_few = 2 * len(X) < min(gradients.counts.max(), _ROWS_WITHOUT_LEVELS)
        X = gp.input_distribution().sample(_ROWS_WITHOUT_LEVELS, X.shape[1]) if is_few else X
        X = X[:_ROWS_WITHOUT_LEVELS].astype(points.dtype)
    rows, prior, N = np.vstack([X, points]), gp.prior(), len(X)
    F = gp.mean_at(rows)
    directions, slopes = linearised(gp, rows, F)
    # The change in f that moves each mixture by one.
    moves = directions / np.maximum(np.square(directions).sum(axis=1, keepdims=True), 1e-300)
    curvatures = _curvatures(gp, X, F[:N], moves)
    weights = curvatures * _observed_shares(gp, X, gradients)
    noise = 1 / np.maximum(curvatures.mean(axis=0), 1e-300)
    spreads = np.sqrt(np.var(F[:N] @ directions.T, axis=0) + noise)

    features = curve_features(gp.schema.columns[d], rows[:, d].astype(float), gradients.ends[d])
    root = _prior_root(gp, features[:N], d)
    curve, pulls = features @ root, (root.T @ gradients.by_input[d] @ moves.T) * spreads
    is_number = root.shape[1] > 1 and not gp.schema.columns[d].labels
    waves = len(HALF_WAVES) if is_number else 0
    A, designs = prior.project(tf.constant(rows)).numpy(), [_design(v, rows) for v in gp.levels]
    design = sparse.hstack([*designs, sparse.csr_matrix((len(rows), 1))])
    # An effect is the population's, so it has no part in any one group's latents.
    in_cells = [[not v.groupings] * v.num_cells * v.num_inducing for v in gp.levels]
    found = []
    for c, direction in enumerate(directions):
        shared = np.vstack(A * (direction @ prior.W.numpy())[:, None, None]).T
        dense = np.hstack([shared, spreads[c] * curve])
        scales = np.concatenate([*(_deviations(v, direction) for v in gp.levels), [0.0]])
        local = (design @ sparse.diags(scales)).tocsr()
        at_rows = sparse.diags(weights[:, c] ** 0.5)
        at_points = contrasts @ sparse.diags(slopes[N:, c])
        by_local = (at_points @ local[N:]).toarray() * np.concatenate([*in_cells, [0]])
        parts = at_rows @ dense[:N], at_rows @ local[:N], (at_points @ dense[N:]).T, by_local.T
        found.append(_newton_step(*parts, pulls[:, c], waves))
    shift, variance = np.transpose(found, (1, 2, 0))
    return shift, np.maximum(variance, 0.0)


def _newton_step(
    dense: np.ndarray,
    local: sparse.spmatrix,
    by_dense: np.ndarray,
    by_local: np.ndarray,
    pull: np.ndarray,
    waves: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The shifts and the added variances, for P = I + DᵀD with D = [dense, local].

    :param by_dense: the contrasts' gradients in those columns, and `by_local` likewise.
    :param pull: on the curve, whose columns are the last of `dense`.
    :param waves: how many of those, at the end, are waves.
    """
    alone, cross = np.eye(dense.shape[1]) + dense.T @ dense, local.T @ dense
    precision = sparse.identity(local.shape[1]) + local.T @ local
    response = splu(precision.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve(cross)
    gradients, joint = by_dense - response.T @ by_local, alone - cross.T @ response
    own, pull = slice(len(joint) - len(pull)), np.pad(pull, (len(joint) - len(pull), 0))
    as_q = linalg.lu_solve(linalg.lu_factor(alone[own, own]), by_dense[own])

    def step(size: float) -> tuple[float, np.ndarray, np.ndarray]:
        """The log evidence, shifts and variances, if the waves are scaled by `size`."""
        scales = np.r_[np.ones(len(joint) - waves), np.full(waves, size)]
        factor = linalg.lu_factor(np.outer(scales, scales) * joint + np.diag(1 - scales**2))
        slope, slopes = scales * pull, scales[:, None] * gradients
        move, jointly = (linalg.lu_solve(factor, each) for each in (slope, slopes))
        evidence = (slope @ move - np.log(np.abs(factor[0].diagonal())).sum()) / 2
        return evidence, move @ slopes, np.sum(slopes * jointly, axis=0)

    sizes = _SIZES_OF_WAVES if waves else [1.0]
    evidence, shifts, variances = map(np.array, zip(*map(step, sizes), strict=True))
    weights = special.softmax(evidence)
    shift = weights @ shifts
    variance = weights @ (variances + np.square(shifts - shift))
    return shift, variance - np.sum(by_dense[own] * as_q, axis=0)


def _gradients(gp: SparseGP, rows: int) -> InputGradients:
    """Those that `fit` kept, or else those of the sites. Without either, there is no pull."""
    found = gp.model.input_gradients or input_gradients(gp, *gp.no_rows())
    pairs = zip(found.counts, gp.counts(), strict=True)
    counts = [own or declared or rows for own, declared in pairs]
    return dataclasses.replace(found, counts=np.array(counts))


def _curvatures(gp: SparseGP, X: np.ndarray, F: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The information [N, C] about each mixture that a value at each row gives."""
    found: list[np.ndarray] = []
    for output, indices in gp.outputs_and_functions():
        curvature = Probe.of(output, np.zeros((len(indices),) * 2), X, F[:, indices]).curvature
        own = moves[len(found) :][: output.moment_dim, indices]
        found += list(np.einsum("ck,nkl,cl->cn", own, curvature, own))
    return np.transpose(found).clip(0.0)


def _observed_shares(gp: SparseGP, X: np.ndarray, gradients: InputGradients) -> np.ndarray:
    """[N, C]: how many of an output's values each row stands for, as X does not show Y's gaps."""
    shares = np.ones((len(X), len(gp.output_names)))
    for grouping, counts in zip(groupings_of(gp.levels), gradients.by_group, strict=True):
        groups, known = (np.ravel(each) for each in grouping.locate(tf.constant(X)))
        if counts.any() and known.any():
            own = counts[groups] / np.maximum(np.bincount(groups, known)[groups, None], 1)
            shares = np.minimum(shares, np.where(known[:, None] > 0, own, 1.0))
    shares *= gradients.counts / np.maximum(shares.sum(axis=0), 1e-300)
    return np.repeat(shares, [output.moment_dim for output in gp.outputs], axis=1)


def _prior_root(gp: SparseGP, features: np.ndarray, d: int) -> np.ndarray:
    """The map from an input's `curve_features` to centred columns whose weights are N(0, 1)."""
    matrix = np.eye(features.shape[1])
    matrix[0, 1:] = -features[:, 1:].mean(axis=0)
    if d not in kernel_columns(gp.schema, gp.likelihood):
        return _WIDE * matrix[:, :1]  # An exposure acts through the likelihood alone.
    if gp.schema.columns[d].labels:
        return _WIDE * matrix
    slope = _WIDE / input_scales(features[:, [1]])
    return matrix * np.r_[_WIDE, slope, _BEND * HALF_WAVES[0] / HALF_WAVES]


def _design(level: Level, X: np.ndarray) -> sparse.csr_matrix:
    """[N, C M], which maps the whitened values of one of the level's latents to the rows."""
    members, M = level.members(tf.constant(X)), level.num_inducing
    A = level.project(tf.constant(X), members).numpy()
    values = M * members.cells.numpy()[:, None, None] + np.arange(M)
    places = members.rows.numpy()[..., None], values
    rows, columns = (np.broadcast_to(each, A.shape).ravel() for each in places)
    return sparse.csr_matrix((A.ravel(), (rows, columns)), (len(X), level.num_cells * M), float)


def _deviations(level: Level, direction: np.ndarray) -> np.ndarray:
    """For each column of the design, the prior's standard deviation in a mixture of f."""
    loadings, scales = direction @ level.loadings().numpy(), level.value_scales()
    scales = np.ones((len(loadings), level.num_inducing)) if scales is None else scales.numpy()
    return np.tile(np.sqrt(np.square(loadings) @ np.square(scales)), level.num_cells)
