"""Laying out a model's exact cells, and solving for their sites and for every q."""

import math

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.cell_posterior import residual_prior
from ..core.cells import Layout
from ..core.marginals import Marginals
from ..core.partition import depth_for, partition
from ..core.points import first_and_repeats
from ..core.prior import LatentPrior
from ..core.view import SparseGP
from .places import Places
from .regression import Belief, ExactLatents, LevelLatents
from .row_sites import RowPrior, SiteRefiner

_NUMBERS_HELD, _NUMBERS_AT_ONCE = 4e7, 1_000_000
_MOST_ROUNDS, _SETTLED = 30, 1e-3


def solve_cells(gp: SparseGP, refiner: SiteRefiner, data: Batch) -> tuple[float, Marginals]:
    """Give the model its best q for these rows, at its present parameters, and return the bound
    and the marginals at the rows.

    A large table is taken in parts, each of cells from all over it. Each part starts from what
    those before it have said of the inducing values.
    """
    assert gp.cells is not None
    prior, (M, Q) = gp.prior(), gp.model.q_mu.shape
    first, owners = first_and_repeats(data.X[:, list(gp.cells.columns)])
    distinct = np.asarray(data.X[first])
    layout = _layout(gp, distinct, Q)
    members = layout.tree.members
    (C, S), points = members.shape, distinct[np.where(members < 0, members[:, :1], members)]
    slots = np.argsort(members.ravel(), kind="stable")[-len(distinct) :][owners]

    beliefs = [Belief.prior(Q, M), *(Belief.prior(*level.q().mean.shape) for level in gp.levels)]
    W = np.hstack([prior.W, *(level.loadings() for level in gp.levels)]).astype(float)
    count = min(C, math.ceil(2 * Q * C * S * (S + M) / _NUMBERS_HELD))
    sites, bound = np.empty((2, C, Q, S)), 0.0
    mean, variance = (np.empty((len(data.X), size), data.X.dtype) for size in W.shape)
    for cells in np.array_split(np.random.default_rng(0).permutation(C), count):
        positions = np.full(C, -1)
        positions[cells] = range(len(cells))
        rows = np.flatnonzero(positions[slots // S] >= 0)
        batch = data.take(rows)
        X, own = tf.constant(batch.X), S * positions[slots[rows] // S] + slots[rows] % S
        A, R = _residual_priors(prior, points[cells])
        exact = ExactLatents(R, A, beliefs[0], own)
        pairs = zip(gp.levels, beliefs[1:], strict=True)
        local = [LevelLatents(level.conditional(X), before) for level, before in pairs]
        latents: list[ExactLatents | LevelLatents] = [exact, *local]
        offset = np.broadcast_to(prior.mean_function(X), (len(rows), len(W)))
        part = RowPrior(batch, latents, W, offset)
        found = refiner.settle(part, refiner.first(batch), _SETTLED, _MOST_ROUNDS)
        mean[rows], variance[rows] = offset + found.posterior.mean @ W.T, found.posterior.variance
        moves = found.posterior.moves
        sites[:, cells], bound = exact.sites(moves[0]), bound + found.bound
        beliefs = [each.after(move) for each, move in zip(latents, moves, strict=True)]
    gp.cells.hold((data.X, data.Y), layout, points, sites)
    gp.assign_all_q([belief.q(prior.W.dtype) for belief in beliefs])
    return bound, Marginals(mean, variance, W.astype(mean.dtype))


def _layout(gp: SparseGP, points: np.ndarray, latents: int) -> Layout:
    depth, places = depth_for(len(points), latents), Places(gp, points)
    projection = places.projection()
    return Layout(projection, partition(places.of(points, projection), depth))


def _residual_priors(prior: LatentPrior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (C, S, _), (Q, M) = points.shape, prior.chol.shape[:2]
    A, R = np.empty((Q, C, S, M)), np.empty((Q, C, S, S), points.dtype)
    step = 1 + _NUMBERS_AT_ONCE // (Q * S * (S + M))
    for at in (slice(start, start + step) for start in range(0, C, step)):
        A[:, at], R[:, at], _ = residual_prior(prior, tf.constant(points[at]))
    return A, R
