"""The variational distribution q, and what it says about the functions at new inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from .prior import LatentPrior


class Whitened(NamedTuple):
    """Each latent's q(v) = N(mean, root rootᵀ): mean [Q, M], lower triangular root [Q, M, M]."""

    mean: tf.Tensor
    root: tf.Tensor

    def kl(self) -> tf.Tensor:
        """KL[q ‖ N(0, I)] = ½ (|m|² + tr S - QM - log |S|)."""
        log_variances = tf.math.log(tf.square(tf.linalg.diag_part(self.root)))
        trace = tf.reduce_sum(tf.square(self.root))
        return 0.5 * (tf.reduce_sum(tf.square(self.mean) - 1.0 - log_variances) + trace)

    def covariance(self) -> tf.Tensor:
        return tf.matmul(self.root, self.root, transpose_b=True)


def whitened_q(model: gpflow.models.SVGP, prior: LatentPrior) -> Whitened:
    """Read a model's q, in whichever of GPflow's four forms it is kept."""
    mean = tf.transpose(model.q_mu)
    if len(model.q_sqrt.shape) == 2:
        root = tf.linalg.diag(tf.transpose(model.q_sqrt))
    else:
        root = tf.convert_to_tensor(model.q_sqrt)
    if not model.whiten:
        mean = tf.linalg.triangular_solve(prior.chol, mean[..., None])[..., 0]
        root = tf.linalg.triangular_solve(prior.chol, root)
    return Whitened(mean, root)


def assign_q(model: Any, q: Whitened) -> None:
    """Write a full q into a model. It skips the slow checks of `Parameter.assign`."""
    for parameter, value in ((model.q_mu, tf.transpose(q.mean)), (model.q_sqrt, q.root)):
        parameter.unconstrained_variable.assign(parameter.transform.inverse(value))


def assign_whitened(model: Any, prior: Callable[[], LatentPrior], q: Whitened) -> None:
    """As `assign_q`, for a model that may keep its q unwhitened."""
    if not model.whiten:
        chol = prior().chol
        q = Whitened(tf.linalg.matvec(chol, q.mean), tf.matmul(chol, q.root))
    assign_q(model, q)


class Marginals(NamedTuple):
    """q(f) row by row: mean [N, J], and covariance W diag(latent_variance [N, Q]) Wᵀ."""

    mean: tf.Tensor
    latent_variance: tf.Tensor
    W: tf.Tensor

    def variance(self) -> tf.Tensor:
        return tf.matmul(self.latent_variance, tf.square(self.W), transpose_b=True)

    def block(self, functions: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean [N, K] and joint covariance [N, K, K] of K of the functions."""
        size = len(functions)
        # A product with a selection matrix has a dense gradient, unlike a gather.
        select = tf.constant(np.eye(self.W.shape[0])[list(functions)], self.W.dtype)
        W = tf.matmul(select, self.W)
        pairs = tf.reshape(W[:, None] * W, [size * size, -1])
        cov = tf.matmul(self.latent_variance, pairs, transpose_b=True)
        return tf.matmul(self.mean, select, transpose_b=True), tf.reshape(cov, [-1, size, size])


def latent_moments(
    A: tf.Tensor, prior_variance: tf.Tensor, q: Whitened
) -> tuple[tf.Tensor, tf.Tensor]:
    """μ = Aᵀm and v = k(x, x) + diag(Aᵀ(S - I)A), both [Q, N]."""
    excess = q.covariance() - tf.eye(A.shape[1], dtype=A.dtype)
    mean, change = _linear_and_quadratic(A, q.mean, excess)
    variance = prior_variance + change
    # Rounding can leave a variance just below zero, where its gradient is still wanted.
    return mean, variance + tf.stop_gradient(tf.nn.relu(-variance))


class Folded(NamedTuple):
    """α = L⁻ᵀm and B = L⁻ᵀ(S - I)L⁻¹, which spare each prediction its triangular solve."""

    alpha: tf.Tensor
    B: tf.Tensor

    @classmethod
    def of(cls, prior: LatentPrior, q: Whitened) -> "Folded":
        identity = tf.eye(q.mean.shape[1], dtype=q.mean.dtype)
        inverse = tf.linalg.triangular_solve(prior.chol, identity)
        B = tf.matmul(inverse, tf.matmul(q.covariance() - identity, inverse), transpose_a=True)
        return cls(tf.linalg.matvec(inverse, q.mean, transpose_a=True), B)

    def moments(self, prior: LatentPrior, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """As `latent_moments`, at the rows of X."""
        scale, unscaled = prior.kernels.scaled_matrix(prior.Z, X)
        mean, change = _linear_and_quadratic(prior.masked(unscaled), *self)
        scale = scale[..., 0]
        return scale * mean, tf.nn.relu(prior.kernels.diagonal(X) + tf.square(scale) * change)


@tf.custom_gradient
def _linear_and_quadratic(
    A: tf.Tensor, m: tf.Tensor, C: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable[..., tuple[tf.Tensor, ...]]]:
    """Aᵀm and diag(AᵀCA). As C is symmetric, the gradient in A needs no further large product."""
    CA = tf.matmul(C, A)

    def gradient(by_linear: tf.Tensor, by_quadratic: tf.Tensor) -> tuple[tf.Tensor, ...]:
        weights = by_quadratic[:, None, :]
        by_A = CA * (2.0 * weights) + m[:, :, None] * by_linear[:, None, :]
        return by_A, tf.linalg.matvec(A, by_linear), tf.matmul(A * weights, A, transpose_b=True)

    return (tf.matmul(m[:, None, :], A)[:, 0], tf.reduce_sum(A * CA, 1)), gradient


def mix(W: tf.Tensor, offset: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> Marginals:
    """f = W u + offset [N, J], from the latents' means and variances [Q, N]."""
    mixed = tf.matmul(mean, W, transpose_a=True, transpose_b=True)
    return Marginals(mixed + offset, tf.transpose(variance), W)


def marginals(prior: LatentPrior, q: Whitened, X: tf.Tensor) -> Marginals:
    """q(f(x)) at each row of X [N, D]."""
    moments = latent_moments(prior.project(X), prior.kernels.diagonal(X), q)
    return mix(prior.W, prior.mean_function(X), *moments)


def joint_latents(prior: LatentPrior, q: Whitened, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each latent's mean [Q, N] and covariance K(X, X) + Aᵀ(S - I)A [Q, N, N]."""
    A = prior.project(X)
    excess = q.covariance() - tf.eye(A.shape[1], dtype=A.dtype)
    cov = prior.kernels.matrix(X[None]) + tf.matmul(A, tf.matmul(excess, A), transpose_a=True)
    return tf.matmul(q.mean[:, None, :], A)[:, 0], cov
