"""Finding the best q for fixed hyperparameters, which collapses the bound."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .bound import Bound
from .marginals import Conditional
from .natural import natural_root
from .newton import Expansion, Quadratic, direct_move
from .variational import Whitened

_MAX_ITERATIONS = 60
_SMALLEST_SIZE = 1e-9
_TOLERANCE = 1e-3  # In nats.


class _Direction(NamedTuple):
    """A full step from some q, and the nats that it should gain."""

    move: tf.Tensor
    added_precision: tf.Tensor
    removed_precision: tf.Tensor
    expected_gain: tf.Tensor


class _Search(NamedTuple):
    best: Whitened
    value: tf.Tensor
    direction: _Direction
    size: tf.Tensor
    candidate: Whitened


def optimal_q(bound: Bound, conditional: Conditional, start: Whitened) -> Whitened:
    """Maximise the bound over q by Newton steps for the mean and natural steps for the covariance.

    One step is exact for sites and Gaussian likelihoods. A step that lowers the bound is retried
    smaller. The search ends by taking a step whose expected gain is negligible.

    :param conditional: at the bound's rows.
    """
    dtype = start.mean.dtype
    rounding = 100 * np.finfo(dtype.as_numpy_dtype).eps
    site_curvature = bound.sites.curvature()

    def advance(search: _Search) -> tuple[_Search]:
        q = search.candidate
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(q)
            f = conditional(q)
            blocks = f.blocks(bound.gp.function_indices)
            value = bound(q, blocks)
        sources = q.mean, [cov for _, cov in blocks]
        slopes = tape.gradient(value, sources, unconnected_gradients="zero")
        gain = value - search.value
        better = (gain >= -rounding * tf.abs(value)) & all_finite(value, slopes)
        best, value, direction = tf.cond(
            better,
            lambda: (q, value, _direction(bound, conditional, site_curvature, q, *slopes)),
            lambda: search[:3],
        )
        # A step that gains far less than expected is bouncing between the sides of the optimum.
        steady = gain > 0.25 * search.size * search.direction.expected_gain
        size = tf.minimum(search.size * tf.where(better & steady, tf.cast(2, dtype), 0.35), 1.0)
        root = natural_root(best.root, direction.added_precision, size, direction.removed_precision)
        candidate = Whitened(best.mean + size * direction.move, root)
        return (_Search(best, value, direction, size, candidate),)

    def unfinished(search: _Search) -> tf.Tensor:
        return (search.direction.expected_gain > _TOLERANCE) & (search.size > _SMALLEST_SIZE)

    zeros, one = tf.zeros_like(start.root), tf.constant(1.0, dtype)
    unknown = _Direction(tf.zeros_like(start.mean), zeros, zeros, one)
    first = _Search(start, tf.constant(-np.inf, dtype), unknown, one, start)
    (search,) = tf.while_loop(unfinished, advance, (first,), maximum_iterations=_MAX_ITERATIONS)
    converged = search.direction.expected_gain <= _TOLERANCE
    pairs = zip(search.candidate, search.best, strict=True)
    return Whitened(*(tf.where(converged, *pair) for pair in pairs))


def optimal_q_for_sites(bound: Bound) -> Whitened:
    """The best q for a bound without rows, which is one full step from the prior."""
    Q, M = bound.prior.chol.shape[:2]
    identity = tf.eye(M, batch_shape=[Q], dtype=bound.prior.chol.dtype)
    slope = bound.sites.slope(tf.zeros_like(identity[:, 0]))
    root = natural_root(identity, bound.sites.added_precision, 1.0)
    return Whitened(direct_move(slope, bound.sites.curvature()), root)


def all_finite(*tensors: object) -> tf.Tensor:
    return tf.math.is_finite(tf.add_n([tf.reduce_sum(t) for t in tf.nest.flatten(tensors)]))


def _direction(
    bound: Bound,
    conditional: Conditional,
    site_curvature: tf.Tensor,
    q: Whitened,
    slope: tf.Tensor,
    by_covariances: list[tf.Tensor],
) -> _Direction:
    expansion = Expansion.of(None, None, by_covariances)
    rows = Quadratic(expansion, bound.gp.function_indices, [conditional])
    move = direct_move(slope, rows.matrix() + site_curvature)
    along = rows.latent_curvature(conditional)
    added = conditional.gram(tf.nn.relu(along)) + bound.sites.added_precision
    removed = conditional.gram(tf.nn.relu(-along))

    identity = tf.eye(slope.shape[1], dtype=slope.dtype)
    target = tf.matmul(q.root, tf.matmul(identity + added - removed, q.root), transpose_a=True)
    # The gain in S is ½ Σ (t - 1 - log t) over the eigenvalues t of `target`: about ¼ Σ (t - 1)²
    # near the optimum, and no more than ½ Σ |t - 1| far above it.
    distance = tf.norm(target - identity)
    gain = 0.5 * tf.reduce_sum(slope * move) + 0.25 * distance * tf.minimum(distance, 1.0)
    return _Direction(move, added, removed, gain)
