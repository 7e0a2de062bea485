"""Learning a default model's parameters from the exact evidence of one block of rows at a time."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.view import SparseGP
from ..kernels.cityblock import calling_scipy
from .coordinates import flattened
from .objectives import Frame, Objective
from .places import Places
from .regression import ExactLatents
from .row_sites import RowPrior, SiteRefiner, Sites

_STEPS_PER_METRIC = 8
_MOST_ROUNDS = 8
# In nats a row. Where blocks share most of their rows, each step goes on refining the sites.
_SETTLED, _SETTLED_FOR_ALL = 0.002, 0.02


class Blocks:
    """A block is one row's neighbours among a random share of the rows, or some whole groups.

    So blocks show the long distances as well as the short ones.

    :param X: rows in a random order.
    """

    def __init__(self, gp: SparseGP, X: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self._X, self._size, self._rng, self._count = X, size, rng, 0
        if len(X) > size:
            self._places = Places(gp, X)
            cells = (level.locate(tf.constant(X))[0][:, 0].numpy() for level in gp.levels)
            self._cells = [
                (np.unique(own, return_inverse=True)[1], any(g.columns for g in level.groupings))
                for own, level in zip(cells, gp.levels, strict=True)
            ]

    def __call__(self) -> np.ndarray:
        N, size, rng = len(self._X), self._size, self._rng
        if size >= N:
            return np.arange(N)
        # The metric changes ever more slowly, so it is found again as the count doubles.
        if self._count % _STEPS_PER_METRIC == 0 and self._count & (self._count - 1) == 0:
            self._points = self._places.of(self._X, self._places.projection()).astype(np.float32)
        self._count += 1
        count = max(size, int(size * (N / size) ** min(1.0, 1.5 * rng.random())))
        pool = (rng.integers(N) + np.arange(count)) % N
        if self._cells and self._count % 2:
            cells, has_curves = self._cells[self._count // 2 % len(self._cells)]
            # Curves show best where all the rows of a few groups lie side by side.
            pool = np.arange(N) if has_curves else pool
            ranks = rng.random(cells.max() + 1)[cells[pool]]
            count = min(size * 2 ** rng.integers(4), N) if has_curves else size
            pool = pool[np.argpartition(ranks, count - 1)[:count]]
        offsets = self._points.take(pool, axis=0) - self._points[pool[0]]
        distances = np.einsum("nd,nd->n", offsets, offsets)
        return pool[np.argpartition(distances, size - 1)[:size]]


class BlockEvidence:
    """The bound of a block at its best q, as a function of θ. Each row keeps its sites."""

    def __init__(
        self,
        objective: Objective,
        compiler: Compiler,
        refiner: SiteRefiner,
        frame: Frame,
        data: Batch,
    ) -> None:
        self._objective, self._run, self._refiner = objective, compiler.run, refiner
        self._frame, self._data = frame, data
        self._sites, self._are_first = refiner.first(data), np.ones(len(data.X), bool)

    def __call__(
        self, theta: np.ndarray, rows: np.ndarray, share: float
    ) -> tuple[float, np.ndarray]:
        """With `share` of the log priors. Both it and its gradient are NaN if θ is too wild."""
        batch, dtype = self._data.take(rows), self._data.X.dtype
        at = self._objective, self._frame, tf.constant(theta, dtype)
        X = tf.constant(batch.X)
        K, W, offset = (each.numpy() for each in self._run(_prior_at, *at, data=(X,)))
        sites = Sites(*(array[rows] for array in self._sites))
        tolerance = max(_SETTLED, _SETTLED_FOR_ALL * len(rows) / len(self._data.X))
        latents = ExactLatents(K[:, None])
        settle = functools.partial(self._refiner.settle, RowPrior(batch, [latents], W, offset))
        try:
            found = settle(sites, tolerance, _MOST_ROUNDS, self._are_first[rows].mean() > 0.5)
            # Sites from another block may be too far off to recover.
            if not found.change < 1.0:
                found = settle(self._refiner.first(batch), tolerance, 2 * _MOST_ROUNDS)
        except np.linalg.LinAlgError:
            return math.nan, math.nan * theta
        weights = found.posterior.moves[0].weights
        by_K = latents.inverses[:, 0]
        by_K -= weights[:, :, None] * weights[:, None]
        slopes = (tf.constant(np.asarray(each, dtype)) for each in (found.by_W, share))
        data = X, *(tf.constant(np.asarray(each, dtype)) for each in (by_K, found.by_offset))
        log_prior, gradient = self._run(_gradient, *at, found.gradient, *slopes, data=data)
        if np.isfinite(found.change + np.sum(gradient)):
            kept = found.sites if found.change <= _SETTLED_FOR_ALL else found.given
            for array, own in zip(self._sites, kept, strict=True):
                array[rows] = own
            self._are_first[rows] = False
        return found.bound + share * float(log_prior), gradient.numpy()


@calling_scipy()
def _prior(gp: SparseGP, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The covariances [Q, N, N] and loadings of the global and the local latents, and the mean."""
    prior, N = gp.prior(), tf.shape(X)[0]
    covariances, loadings = [prior.kernels.matrix(X[None])], [prior.W]
    for level in gp.levels:
        covariances.append(tf.broadcast_to(level.prior_covariance(X), [level.W.shape[-1], N, N]))
        loadings.append(level.loadings())
    offset = tf.broadcast_to(prior.mean_function(X), [N, prior.W.shape[0]])
    K, W = tf.concat(covariances, 0), tf.concat(loadings, 1)
    if W.shape[0] == 1 < W.shape[1]:
        # The latents of a lone function add up to one GP, whose posterior has no need to split.
        return tf.einsum("fq,qnm->fnm", tf.square(W), K), tf.ones([1, 1], W.dtype), offset
    return K, W, offset


def _prior_at(objective: Objective, frame: Frame, theta: tf.Tensor, data: Any) -> Any:
    objective.coordinates.assign(frame.axes, theta)
    return _prior(objective.gp, *data)


def _gradient(
    objective: Objective,
    frame: Frame,
    theta: tf.Tensor,
    by_likelihood: tf.Tensor,
    by_W: tf.Tensor,
    share: tf.Tensor,
    data: Any,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The log priors, and the gradient in θ from those in `_prior`. K's is given times -2."""
    (X, by_K, by_offset), coordinates = data, objective.coordinates
    jacobian = coordinates.assign(frame.axes, theta)
    with tf.GradientTape() as tape:
        log_prior = objective.user_log_prior() + objective.shrinkage_log_prior(frame)
        results = [*_prior(objective.gp, X), log_prior]
    slopes = [-0.5 * by_K, by_W, by_offset, share]
    gradients = tape.gradient(results, coordinates.variables, slopes, "zero")
    return log_prior, jacobian * (by_likelihood + flattened(gradients))
