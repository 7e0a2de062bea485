"""Expectations of a softmax over J Gaussian logits and one more that is fixed at zero."""

import numpy as np
import tensorflow as tf

from . import quadrature
from .arrays import as_tensor

_BLUR = 0.02


def with_reference(F: tf.Tensor) -> tf.Tensor:
    """All K = J + 1 logits."""
    return tf.concat([F, tf.zeros_like(F[..., :1])], axis=-1)


def expected_log_normaliser(mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    """E log(1 + Σ exp fⱼ), as `[N]`."""
    dim = cov.shape[-1]
    if dim == 1:
        return quadrature.expect_scalar(tf.nn.softplus, mean[:, 0], cov[:, 0, 0])
    if dim == 2:
        return quadrature.expect(lambda F: tf.reduce_logsumexp(with_reference(F), -1), mean, cov)

    # Quasi-random nodes have unbounded gradients at a singular covariance. So add b·I to it,
    # which also secures the Cholesky factor, and undo that to first order in the integrand g:
    # E g(f) ≈ E (g − b/2 · Δg)(f + blur), where Δg = Σ pⱼ (1 − pⱼ).
    rounding = 10 * np.finfo(cov.dtype.as_numpy_dtype).eps
    blur = _BLUR + rounding * tf.abs(tf.linalg.trace(cov))
    symmetric = 0.5 * (cov + tf.linalg.matrix_transpose(cov))
    root = tf.linalg.cholesky(symmetric + blur[:, None, None] * as_tensor(np.eye(dim)))
    nodes, weights = quadrature.hermite_rule(3, 6) if dim == 3 else quadrature.sobol_rule(dim, 256)
    F = mean[:, :, None] + tf.einsum("njk,sk->njs", root, as_tensor(nodes))
    top = tf.stop_gradient(tf.maximum(tf.reduce_max(F, 1), 0.0))
    odds = tf.exp(F - top[:, None])
    free = tf.reduce_sum(odds, 1)
    total = free + tf.exp(-top)
    laplacian = (free - tf.reduce_sum(tf.square(odds), 1) / total) / total
    values = top + tf.math.log(total) - 0.5 * blur[:, None] * laplacian
    return tf.reduce_sum(values * as_tensor(weights), 1)


def log_class_probabilities(mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    """log E softmax(f), as `[N, K]`."""
    nodes, weights = quadrature.prediction_rule(cov.shape[-1])
    F = quadrature.place_nodes(nodes, mean, quadrature.covariance_root(cov))
    log_weights = as_tensor(np.log(weights)[:, None, None])
    return tf.reduce_logsumexp(tf.nn.log_softmax(with_reference(F)) + log_weights, 0)
