"""The training step on a minibatch, with a backward pass derived by hand.

Automatic differentiation of `latent_moments` and the natural step need six products of size
M x M x N between them. These need three, as the gradients in K(Z, Z) and in S share one.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .bound import Bound
from .conditional import Whitened, mix
from .natural import natural_step, weighted_gram
from .prior import LatentPrior


class Moments(NamedTuple):
    """The latents' means and variances [Q, N], and A = L⁻¹ K(Z, X), which has no gradient."""

    mean: tf.Tensor
    variance: tf.Tensor
    A: tf.Tensor


def minibatch_step(
    bound: Bound,
    log_prior: Callable[[], Any],
    variables: Sequence[tf.Variable],
    q: Whitened,
    batch: tuple[tf.Tensor, tf.Tensor],
    weight: tf.Tensor,
    size: tf.Tensor,
) -> tuple[tf.Tensor, list[tf.Tensor], Whitened]:
    """The bound plus log prior, its gradients, and q after a natural step of `size`.

    Each row counts `weight` times. One backward pass serves both the variables and q.
    """
    (X, Y), S = batch, q.covariance()
    with tf.GradientTape() as tape:
        tape.watch((q.mean, S))
        prior = bound.prior()
        moments = minibatch_moments(prior, X, q.mean, S)
        blocks = bound.blocks(mix(prior.W, prior.mean_function(X), *moments[:2]))
        value = weight * tf.reduce_sum(bound.expected_log_likelihood(X, blocks, Y))
        sites = bound.site_term(prior)
        value += log_prior() + (0.0 if sites is None else sites.value(q))
    gradients, slope, by_variance, by_S = tape.gradient(
        value, (list(variables), q.mean, moments.variance, S), unconnected_gradients="zero"
    )
    gained = gained_precision(moments.A, by_variance, by_S)
    gained += 0.0 if sites is None else sites.gained
    return value - q.kl(), gradients, natural_step(q, slope - q.mean, gained, size)


def minibatch_moments(prior: LatentPrior, X: tf.Tensor, m: tf.Tensor, S: tf.Tensor) -> Moments:
    """As `latent_moments`, for a whitened q with mean m [Q, M] and covariance S [Q, M, M]."""
    # Scaling K(Z, Z) in place of K(Z, X) gives the same A, and saves passes over [Q, M, N].
    scale, unscaled = prior.kernels.scaled_matrix(prior.Z, X)
    Kuu = prior.covariance() / tf.square(scale)
    mean, change, A = _conditional(Kuu, prior.masked(unscaled), m, S)
    variance = prior.kernels.diagonal(X) + change
    return Moments(mean, variance + tf.stop_gradient(tf.nn.relu(-variance)), A)


def gained_precision(A: tf.Tensor, by_variance: tf.Tensor, by_S: tf.Tensor) -> tf.Tensor:
    """A diag(max(-2 ∂E/∂v, 0)) Aᵀ, from ∂E/∂S = A diag(∂E/∂v) Aᵀ and the few rows it overcounts.

    Dropping negative curvature keeps S positive definite whatever rows a batch draws.
    """
    rows = tf.where(tf.reduce_max(by_variance, 0) > 0)[:, 0]
    excess = tf.nn.relu(tf.gather(tf.transpose(by_variance), rows))
    return 2.0 * (weighted_gram(tf.gather(A, rows, axis=2), excess) - by_S)


@tf.custom_gradient
def _conditional(
    Kuu: tf.Tensor, Kuf: tf.Tensor, m: tf.Tensor, S: tf.Tensor
) -> tuple[tuple[tf.Tensor, ...], Callable[..., tuple[tf.Tensor, ...]]]:
    """Aᵀm, diag(AᵀCA) and A, where C = S - I, A = L⁻¹ Kuf and L Lᵀ = Kuu."""
    identity = tf.eye(m.shape[1], dtype=m.dtype)
    chol, C = tf.linalg.cholesky(Kuu), S - identity
    inverse, A = (tf.linalg.triangular_solve(chol, right) for right in (identity, Kuf))
    D = tf.matmul(tf.matmul(inverse, C, transpose_a=True), A)

    def gradient(g: tf.Tensor, w: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        by_m, by_S = tf.linalg.matvec(A, g), tf.matmul(A * w[:, None], A, transpose_b=True)
        alpha = tf.matmul(inverse, m[..., None], transpose_a=True)
        by_Kuf = D * (2.0 * w[:, None]) + tf.matmul(alpha, g[:, None])
        # With T = (∂E/∂A) Aᵀ, the gradient in Kuu is -L⁻ᵀ Φ(T) L⁻¹, where Φ keeps the lower
        # triangle and halves the diagonal. Kuu is symmetric, so this need not be.
        T = 2.0 * tf.matmul(C, by_S) + m[..., None] * by_m[:, None]
        lower = T * (0.5 * identity - tf.linalg.band_part(tf.ones_like(identity), -1, 0))
        by_Kuu = tf.matmul(inverse, tf.matmul(lower, inverse), transpose_a=True)
        return by_Kuu, by_Kuf, by_m, by_S

    return (tf.matmul(m[:, None], A)[:, 0], tf.reduce_sum(Kuf * D, 1), A), gradient
