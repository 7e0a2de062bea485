"""The training step on a minibatch."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .bound import Bound, Data
from .marginals import fused_marginals
from .natural import natural_step, weighted_gram
from .variational import Whitened
from .view import SparseGP


def minibatch_step(
    gp: SparseGP,
    log_prior: Callable[[], Any],
    variables: Sequence[tf.Variable],
    q: Whitened,
    batch: Data,
    weight: tf.Tensor,
    size: tf.Tensor,
) -> tuple[tf.Tensor, list[tf.Tensor], Whitened]:
    """The bound plus log prior, its gradients, and q after a natural step of `size`.

    Each row counts `weight` times. One backward pass serves both the variables and q.
    """
    S = q.covariance()
    with tf.GradientTape() as tape:
        tape.watch((q.mean, S))
        bound = Bound(gp, batch, weight)
        f, A = fused_marginals(bound.prior, batch[0], q.mean, S)
        value = bound(q, f.blocks(gp.groups)) + log_prior()
    gradients, slope, by_variance, by_S = tape.gradient(
        value, (list(variables), q.mean, f.latent_variance, S), unconnected_gradients="zero"
    )
    added = _added_precision(A, by_variance, by_S) + bound.sites.added_precision
    return value, gradients, natural_step(q, slope, added, size)


def _added_precision(A: tf.Tensor, by_variance: tf.Tensor, by_S: tf.Tensor) -> tf.Tensor:
    """A diag(max(-2 ∂E/∂v, 0)) Aᵀ, which is -2 ∂E/∂S less the rows of negative curvature.

    Dropping those rows keeps S positive definite whatever a batch draws. They are few.
    """
    rows = tf.where(tf.reduce_max(by_variance, 1) > 0)[:, 0]
    excess = tf.nn.relu(tf.gather(by_variance, rows))
    return 2.0 * (weighted_gram(tf.gather(A, rows, axis=2), excess) - by_S)
