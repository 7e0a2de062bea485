"""Finding the best q for fixed hyperparameters, which collapses the bound."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .bound import Bound, Rows
from .conditional import Whitened
from .natural import joint_curvature, natural_root, newton_move, positive_part, weighted_gram
from .sites import SiteTerm

_MAX_ITERATIONS = 60
_SMALLEST_SIZE = 1e-9


class _Direction(NamedTuple):
    """Where to go from a q, and the nats that a full step should gain."""

    move: tf.Tensor
    gained: tf.Tensor
    lost: tf.Tensor
    promise: tf.Tensor


class _Search(NamedTuple):
    best: Whitened
    value: tf.Tensor
    direction: _Direction
    size: tf.Tensor
    candidate: Whitened


def settle(
    bound: Bound,
    rows: Rows | None,
    sites: SiteTerm | None,
    start: Whitened,
    tolerance: float = 1e-3,
) -> Whitened:
    """Maximise the bound over q by Newton steps for the mean and natural steps for the covariance.

    One step is exact for sites and Gaussian likelihoods. A step that lowers the bound is retried
    smaller. The search ends by taking a step that promises less than `tolerance` nats.
    """
    if rows is None:
        assert sites is not None
        return _closed_form(sites, start)
    dtype = start.mean.dtype
    rounding = 100 * np.finfo(dtype.as_numpy_dtype).eps
    known = (0.0, 0.0) if sites is None else (sites.gained, sites.curvature())

    def advance(search: _Search) -> tuple[_Search]:
        q = search.candidate
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(q)
            fit = bound.expectation(rows, q)
            value = fit.value if sites is None else fit.value + sites.value(q)
        slopes = tape.gradient(
            value,
            (q.mean, fit.latent_variance, [cov for _, cov in fit.blocks]),
            unconnected_gradients="zero",
        )
        value -= q.kl()
        gain = value - search.value
        better = (gain >= -rounding * tf.abs(value)) & _finite(value, slopes)
        best, value, direction = tf.cond(
            better,
            lambda: (q, value, _direction(bound, rows, known, q, *slopes)),
            lambda: search[:3],
        )
        # A step that gains far less than it promised is bouncing between the sides of the optimum.
        steady = gain > 0.25 * search.size * search.direction.promise
        size = tf.minimum(search.size * tf.where(better & steady, tf.cast(2, dtype), 0.35), 1.0)
        root = natural_root(best.root, direction.gained, size, direction.lost)
        candidate = Whitened(best.mean + size * direction.move, root)
        return (_Search(best, value, direction, size, candidate),)

    def unsettled(search: _Search) -> tf.Tensor:
        return (search.direction.promise > tolerance) & (search.size > _SMALLEST_SIZE)

    zeros, lowest = tf.zeros_like(start.root), tf.constant(-np.inf, dtype)
    nowhere = _Direction(tf.zeros_like(start.mean), zeros, zeros, tf.constant(1.0, dtype))
    first = _Search(start, lowest, nowhere, tf.constant(1.0, dtype), start)
    (search,) = tf.while_loop(unsettled, advance, (first,), maximum_iterations=_MAX_ITERATIONS)
    settled = search.direction.promise <= tolerance
    return Whitened(
        *(tf.where(settled, *pair) for pair in zip(search.candidate, search.best, strict=True))
    )


def _closed_form(sites: SiteTerm, like: Whitened) -> Whitened:
    identity = tf.eye(like.mean.shape[1], batch_shape=like.mean.shape[:1], dtype=like.mean.dtype)
    prior = Whitened(tf.zeros_like(like.mean), identity)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(prior.mean)
        value = sites.value(prior)
    slope = tape.gradient(value, prior.mean, unconnected_gradients="zero")
    return Whitened(
        newton_move(slope, sites.curvature()), natural_root(identity, sites.gained, 1.0)
    )


def _finite(*tensors: object) -> tf.Tensor:
    return tf.math.is_finite(tf.add_n([tf.reduce_sum(t) for t in tf.nest.flatten(tensors)]))


def _direction(
    bound: Bound,
    rows: Rows,
    from_sites: tuple[tf.Tensor, tf.Tensor],
    q: Whitened,
    by_mean: tf.Tensor,
    by_variance: tf.Tensor,
    by_covariances: list[tf.Tensor],
) -> _Direction:
    # By Price's theorem, -2 ∂E/∂Σ is also the curvature of E in the mean.
    row_curvature = []
    for group, by_covariance in zip(bound.groups, by_covariances, strict=True):
        W = tf.gather(rows.W, group)
        pairs = tf.reshape(W[:, None, :, None] * W[None, :, None, :], [len(group) ** 2, -1])
        curvature = tf.reshape(positive_part(-2.0 * by_covariance), [-1, len(group) ** 2])
        row_curvature.append(tf.matmul(curvature, pairs))
    Q, M = q.mean.shape
    curvature = joint_curvature(rows.A, tf.reshape(tf.add_n(row_curvature), [-1, Q, Q]))

    slope = by_mean - q.mean
    move = newton_move(slope, curvature + from_sites[1])
    gained = weighted_gram(rows.A, tf.nn.relu(-2.0 * by_variance)) + from_sites[0]
    lost = weighted_gram(rows.A, tf.nn.relu(2.0 * by_variance))

    identity = tf.eye(M, dtype=slope.dtype)
    target = tf.matmul(q.root, tf.matmul(identity + gained - lost, q.root), transpose_a=True)
    # The gain in S is ½ Σ (t - 1 - log t) over the eigenvalues t of `target`: about ¼ Σ (t - 1)²
    # near the optimum, and no more than ½ Σ |t - 1| far above it.
    distance = tf.norm(target - identity)
    promise = 0.5 * tf.reduce_sum(slope * move) + 0.25 * distance * tf.minimum(distance, 1.0)
    return _Direction(move, gained, lost, promise)
