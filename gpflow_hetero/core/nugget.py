"""The nugget: local latents at their prior, which streams and ensembles take for noise in f.

The functions are f = g + ε, with ε ~ N(0, nugget nuggetᵀ) drawn afresh for every row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..likelihoods import OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..likelihoods.quadrature import covariance_root
from .marginals import Blocks
from .natural import positive_part

_NEWTON_STEPS, _LONGEST_STEP = 8, 1.5  # The step is in standard deviations of ε.


def root_of(covariance: np.ndarray) -> np.ndarray:
    """A square root of a covariance that may be singular, whatever the units of its functions."""
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))[:, None]
    values, vectors = np.linalg.eigh(covariance / scale / scale.T)
    return scale * vectors * np.sqrt(np.maximum(values, 0.0))


def integrate_nugget(
    likelihood: HeterogeneousLikelihood, nugget: Any, X: tf.Tensor, blocks: Blocks, Y: tf.Tensor
) -> tf.Tensor:
    """`expected_log_probs` [N, P], with each output's ε integrated out by itself."""
    columns, covariance = [], tf.matmul(nugget, nugget, transpose_b=True)
    outputs = zip(likelihood.outputs.values(), likelihood.observations(Y), strict=True)
    for (output, y), indices, block in zip(
        outputs, likelihood.function_indices, blocks, strict=True
    ):
        own = tf.gather(tf.gather(covariance, indices), indices, axis=1)
        expected = _at_rows(output, X, y)
        columns.append(with_nugget(expected, *block, covariance_root(own[None])[0]))
    missing = tf.math.is_nan(likelihood.values(Y))
    return tf.where(missing, tf.zeros((), Y.dtype), tf.stack(columns, 1))


def _at_rows(output: OutputLikelihood, X: tf.Tensor, y: list[tf.Tensor]) -> Callable:
    return lambda mean, cov: output.expected_log_prob(X, mean, cov, *y)


def with_nugget(
    expected: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    mean: tf.Tensor,
    cov: tf.Tensor,
    nugget: tf.Tensor,
) -> tf.Tensor:
    """A lower bound [N] on E log ∫ p(y | g + ε) p(ε) dε, which is exact for a Gaussian likelihood.

    Adding ε's variance to g's would count it as an error in place of noise. So each row gets the
    best Gaussian q(ε | g), found by Newton steps.

    :param expected: E log p(y | f) [N], from f's mean [N, K] and covariance [N, K, K].
    :param nugget: [K, K].
    """
    identity = tf.eye(nugget.shape[1], dtype=mean.dtype)

    def bound(mean: tf.Tensor, cov: tf.Tensor, shift: tf.Tensor, curvature: tf.Tensor) -> tuple:
        # In whitened terms, q(ε | g) = N(shift - gain (g - mean), S).
        pull = tf.matmul(nugget, curvature, transpose_a=True)
        chol = tf.linalg.cholesky(identity + pull @ nugget)
        S = tf.linalg.cholesky_solve(chol, identity + tf.zeros_like(chol))
        gain = S @ pull
        kept = identity - nugget @ gain
        left = tf.matmul(kept @ cov, kept, transpose_b=True)
        added = tf.matmul(nugget @ S, nugget, transpose_b=True)
        f = mean + tf.matmul(shift, nugget, transpose_b=True), left + added
        squares = tf.square(shift) + tf.linalg.diag_part(S) + tf.reduce_sum(gain @ cov * gain, -1)
        kl = tf.reduce_sum(0.5 * (squares - 1.0) + tf.math.log(tf.linalg.diag_part(chol)), -1)
        return f, kl

    def improve(shift: tf.Tensor, curvature: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        f, _ = bound(tf.stop_gradient(mean), tf.stop_gradient(cov), shift, curvature)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(f)
            value = expected(*f)
        slope, by_cov = tape.gradient(value, f, unconnected_gradients="zero")
        curvature = positive_part(-2.0 * by_cov)
        precision = identity + tf.matmul(nugget, curvature @ nugget, transpose_a=True)
        pull = (slope @ nugget - shift)[..., None]
        move = tf.linalg.cholesky_solve(tf.linalg.cholesky(precision), pull)[..., 0]
        return shift + tf.clip_by_norm(move, _LONGEST_STEP, axes=1), curvature

    start = tf.zeros_like(mean), tf.zeros_like(cov)
    best = tf.while_loop(lambda *_: True, improve, start, maximum_iterations=_NEWTON_STEPS)
    f, kl = bound(mean, cov, *map(tf.stop_gradient, best))
    return expected(*f) - kl
