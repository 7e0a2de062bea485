"""Laying out a model's exact cells, and solving for their sites and for every q."""

import math

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.bound import Bound
from ..core.cell_posterior import residual_prior
from ..core.cells import Layout
from ..core.compiled import Compiler
from ..core.marginals import Marginals
from ..core.optimal_q import optimal_q_for_sites
from ..core.partition import depth_for, partition
from ..core.points import first_and_repeats
from ..core.prior import LatentPrior
from ..core.unfinished import marks
from ..core.view import SparseGP
from ..memory import chunks
from .places import Places
from .regression import Belief, ExactLatents, LevelLatents
from .row_sites import Round, RowPrior, SiteRefiner

_NUMBERS_HELD = 4e7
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
    if gp.sites():
        beliefs[0] = Belief.of(optimal_q_for_sites(Bound(gp)))
    W = _loadings(gp, prior)
    count = min(C, math.ceil(2 * Q * C * S * (S + M) / _NUMBERS_HELD))
    sites, bound = np.empty((2, C, Q, S)), 0.0
    mean, variance = (np.empty((len(data.X), size), data.X.dtype) for size in W.shape)
    for cells in np.array_split(np.random.default_rng(0).permutation(C), count):
        positions = np.full(C, -1)
        positions[cells] = range(len(cells))
        rows = np.flatnonzero(positions[slots // S] >= 0)
        batch = data.take(rows)
        own = S * positions[slots[rows] // S] + slots[rows] % S
        A, R = _residual_priors(prior, points[cells])
        exact = ExactLatents(R, A, beliefs[0], own)
        offset = np.broadcast_to(prior.mean_function(tf.constant(batch.X)), (len(rows), len(W)))
        found, beliefs = _settle(gp, refiner, RowPrior(batch, [exact], W, offset), beliefs)
        mean[rows], variance[rows] = offset + found.posterior.mean @ W.T, found.posterior.variance
        sites[:, cells], bound = exact.sites(found.posterior.moves[0]), bound + found.bound
    gp.cells.hold(data, layout, points, sites)
    _keep(gp, beliefs)
    return bound, Marginals(mean, variance, W.astype(mean.dtype))


def add_to_cells(gp: SparseGP, compiler: Compiler, refiner: SiteRefiner, batch: Batch) -> None:
    """The present posterior is the prior of these rows, whose sites then join their own cells."""
    assert gp.cells is not None
    found = compiler.run(_posterior_at, gp, data=(tf.constant(batch.X),))
    A, means, R, offset, cells = (each.numpy() for each in found)
    prior = gp.prior()
    beliefs = list(map(Belief.of, gp.all_q(prior)))
    exact = ExactLatents(R[:, None], A.swapaxes(1, 2)[:, None], beliefs[0])
    rows = RowPrior(batch, [exact], _loadings(gp, prior), offset + means.T @ prior.W.numpy().T)
    settled, beliefs = _settle(gp, refiner, rows, beliefs)
    precisions, targets = exact.sites(settled.posterior.moves[0])[:, 0]
    gp.cells.add(batch, cells, precisions, targets + means)
    _keep(gp, beliefs)


def _keep(gp: SparseGP, beliefs: list[Belief]) -> None:
    assert gp.cells is not None
    gp.assign_all_q([belief.q(gp.model.q_mu.dtype) for belief in beliefs])
    gp.cells.marks.assign(marks(gp.model))


def _posterior_at(gp: SparseGP, data: tuple[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    (X,), prior, cells = data, gp.prior(), gp.cell_posterior()
    assert cells is not None
    prior.chol = tf.identity(prior.chol)  # Otherwise it is first made inside a loop.
    blend = cells.conditional(prior, X, joint=True)
    rest, offset = blend.rest_covariance(prior, X), prior.mean_function(X)
    return blend.A, blend.means, rest, offset, blend.cells[:, 0]


def _settle(
    gp: SparseGP, refiner: SiteRefiner, rows: RowPrior, beliefs: list[Belief]
) -> tuple[Round, list[Belief]]:
    """For some rows' exact latents and those of the levels, given what other rows have said."""
    X, pairs = tf.constant(rows.batch.X), zip(gp.levels, beliefs[1:], strict=True)
    latents = [*rows.latents, *(LevelLatents(v.conditional(X), old) for v, old in pairs)]
    rows = rows._replace(latents=latents)
    found = refiner.settle(rows, refiner.first(rows.batch), _SETTLED, _MOST_ROUNDS)
    return found, [a.after(move) for a, move in zip(latents, found.posterior.moves, strict=True)]


def _loadings(gp: SparseGP, prior: LatentPrior) -> np.ndarray:
    return np.hstack([prior.W, *(level.loadings() for level in gp.levels)]).astype(float)


def _layout(gp: SparseGP, points: np.ndarray, latents: int) -> Layout:
    depth, places = depth_for(len(points), latents), Places(gp, points)
    projection = places.projection()
    return Layout(projection, partition(places.of(points, projection), depth))


def _residual_priors(prior: LatentPrior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (C, S, _), (Q, M) = points.shape, prior.chol.shape[:2]
    A, R = np.empty((Q, C, S, M)), np.empty((Q, C, S, S), points.dtype)
    for at in chunks(C, Q * S * (S + M)):
        A[:, at], R[:, at], _ = residual_prior(prior, tf.constant(points[at]))
    return A, R
