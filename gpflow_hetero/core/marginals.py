"""What q says about the functions at each row.

With A = L⁻¹ K(Z, X), each latent has the mean Aᵀm and the variance k(x, x) + diag(Aᵀ(S - I)A).
`Conditional` computes that plainly, `fused_marginals` for a training step and `Precomputed` for
repeated predictions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .natural import weighted_gram
from .prior import LatentPrior
from .variational import Whitened

# The mean [N, K] and joint covariance [N, K, K] of each output's functions.
Blocks = Sequence[tuple[tf.Tensor, tf.Tensor]]
# The latents' means and variances, each [Q, N].
Moments = tuple[tf.Tensor, tf.Tensor]


class Marginals(NamedTuple):
    """q(f) row by row: mean [N, J], and covariance W diag(latent_variance [N, Q]) Wᵀ.

    :ivar spread: [N, J, K], a root of the further covariance that missing inputs cause.
    """

    mean: tf.Tensor
    latent_variance: tf.Tensor
    W: tf.Tensor
    spread: tf.Tensor | None = None

    @classmethod
    def mix(cls, W: tf.Tensor, offset: tf.Tensor, latents: Moments) -> "Marginals":
        """f = W u + offset [N, J]."""
        mean = tf.matmul(latents[0], W, transpose_a=True, transpose_b=True)
        return cls(mean + offset, tf.transpose(latents[1]), W)

    @classmethod
    def sum(cls, terms: Sequence["Marginals"]) -> "Marginals":
        """The marginals of a sum of independent terms."""
        if len(terms) == 1:
            return terms[0]
        means, variances, loadings, _ = zip(*terms, strict=True)
        return cls(tf.add_n(means), tf.concat(variances, 1), tf.concat(loadings, 1))

    def take(self, rows: Any) -> "Marginals":
        """Some of the rows of complete inputs."""
        own = (np.asarray(each)[rows] for each in self[:2])
        return Marginals(*map(tf.constant, (*own, self.W)))

    def variance(self) -> tf.Tensor:
        variance = tf.matmul(self.latent_variance, tf.square(self.W), transpose_b=True)
        return variance if self.spread is None else variance + tf.reduce_sum(self.spread**2, -1)

    def moments(self, full_output_cov: bool) -> tuple[tf.Tensor, tf.Tensor]:
        everything = range(self.W.shape[0])
        return self.mean, self.block(everything)[1] if full_output_cov else self.variance()

    def root(self) -> tf.Tensor:
        """[N, J, R], whose product with its transpose is the covariance."""
        root = self.W * tf.sqrt(self.latent_variance)[:, None]
        return root if self.spread is None else tf.concat([root, self.spread], -1)

    def block(self, functions: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean [N, K] and joint covariance [N, K, K] of K of the functions."""
        size = len(functions)
        # A product with a selection matrix has a dense gradient, unlike a gather.
        select = tf.constant(np.eye(self.W.shape[0])[list(functions)], self.W.dtype)
        W = tf.matmul(select, self.W)
        pairs = tf.reshape(W[:, None] * W, [size * size, -1])
        cov = tf.reshape(tf.matmul(self.latent_variance, pairs, transpose_b=True), [-1, size, size])
        if self.spread is not None:
            spread = tf.gather(self.spread, list(functions), axis=1)
            cov += tf.matmul(spread, spread, transpose_b=True)
        return tf.matmul(self.mean, select, transpose_b=True), cov

    def blocks(self, function_indices: Sequence[Sequence[int]]) -> Blocks:
        return [self.block(indices) for indices in function_indices]


# AutoGraph skips constructors and a NamedTuple's methods, and a user's mean function may need it.
@dataclass(frozen=True)
class Conditional:
    """The prior's p(f(X) | u) at some rows, which turns any q into marginals.

    :ivar shift: what exact cells add to each latent's mean.
    """

    A: tf.Tensor
    prior_variance: tf.Tensor
    W: tf.Tensor
    offset: tf.Tensor
    shift: Any = 0.0

    @classmethod
    def at(cls, prior: LatentPrior, X: tf.Tensor) -> "Conditional":
        return cls(prior.project(X), prior.kernels.diagonal(X), prior.W, prior.mean_function(X))

    def __call__(self, q: Whitened) -> Marginals:
        return Marginals.mix(self.W, self.offset, self.latents(q))

    def latents(self, q: Whitened) -> Moments:
        return self.latents_under(q.mean, q.excess())

    def latents_under(self, mean: tf.Tensor, excess: tf.Tensor) -> Moments:
        """For a q of this mean, whose covariance is the identity plus `excess`."""
        mean, change = _linear_and_quadratic(self.A, mean, excess)
        return mean + self.shift, not_negative(self.prior_variance + change)

    def linear(self, mean: tf.Tensor) -> tf.Tensor:
        """W u [N, J] for whitened values [Q, M]."""
        latents = tf.matmul(mean[:, None], self.A)[:, 0]
        return tf.matmul(latents, self.W, transpose_a=True, transpose_b=True)

    def adjoint(self, slope: tf.Tensor) -> tf.Tensor:
        """The transpose of `linear`."""
        return tf.linalg.matvec(self.A, tf.transpose(tf.matmul(slope, self.W)))

    def gram(self, weights: tf.Tensor) -> tf.Tensor:
        """A diag(weights) Aᵀ [Q, M, M] for weights [N, Q]."""
        return weighted_gram(self.A, weights)

    def residual_variance(self) -> tf.Tensor:
        """Each latent's prior variance that its inducing points do not explain, [Q, N]."""
        return self.prior_variance - tf.reduce_sum(tf.square(self.A), 1)


class Precomputed(NamedTuple):
    """α = L⁻ᵀm and B = L⁻ᵀ(S - I)L⁻¹, which spare each prediction its triangular solve.

    A product with B would lose as many digits as K(Z, Z)'s condition number has. So values come
    from B = Gᵀ diag(spectrum) G, which loses half as many, and B only carries the gradients.
    """

    alpha: tf.Tensor
    B: tf.Tensor
    G: tf.Tensor
    spectrum: tf.Tensor

    @classmethod
    def of(cls, prior: LatentPrior, q: Whitened) -> "Precomputed":
        identity, excess = tf.eye(q.mean.shape[1], dtype=q.mean.dtype), q.excess()
        inverse = tf.linalg.triangular_solve(prior.chol, identity)
        B = tf.matmul(inverse, tf.matmul(excess, inverse), transpose_a=True)
        spectrum, basis = tf.linalg.eigh(tf.stop_gradient(excess))
        G = tf.matmul(basis, inverse, transpose_a=True)
        return cls(tf.linalg.matvec(inverse, q.mean, transpose_a=True), B, G, spectrum)

    def latents(self, prior: LatentPrior, X: tf.Tensor) -> Moments:
        scale, unscaled = prior.scaled_cross(X)
        scale, K = scale[..., 0], prior.masked(unscaled)
        mean, change = tf.matmul(self.alpha[:, None], K)[:, 0], _factored_quadratic(K, *self[1:])
        return scale * mean, not_negative(prior.kernels.diagonal(X) + tf.square(scale) * change)


def fused_marginals(
    prior: LatentPrior, X: tf.Tensor, m: tf.Tensor, S: tf.Tensor
) -> tuple[Marginals, Conditional]:
    """The marginals under q's mean m and covariance S, and a conditional whose A has no gradient.

    Automatic differentiation of `Conditional` and a natural step need six products of size
    M x M x N between them. This needs three, as the gradients in K(Z, Z) and in S share one.
    """
    # Scaling K(Z, Z) in place of K(Z, X) gives the same A, and saves passes over [Q, M, N].
    scale, unscaled = prior.scaled_cross(X)
    mean, change, A = _fused(prior.covariance() / tf.square(scale), prior.masked(unscaled), m, S)
    at = Conditional(A, prior.kernels.diagonal(X), prior.W, prior.mean_function(X))
    return Marginals.mix(at.W, at.offset, (mean, not_negative(at.prior_variance + change))), at


def mean_at(prior: LatentPrior, q: Whitened, X: np.ndarray) -> np.ndarray:
    """The functions' mean [N, J] under the global latents."""
    return Conditional.at(prior, tf.constant(X))(q).mean.numpy()


def joint_latents(prior: LatentPrior, q: Whitened, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each latent's mean [Q, N] and covariance K(X, X) + Aᵀ(S - I)A [Q, N, N]."""
    A = prior.project(X)
    cov = prior.kernels.matrix(X[None]) + tf.matmul(A, tf.matmul(q.excess(), A), transpose_a=True)
    return tf.matmul(q.mean[:, None, :], A)[:, 0], cov


def not_negative(variance: tf.Tensor) -> tf.Tensor:
    """Rounding can leave a variance just below zero, where its gradient is still wanted."""
    return variance + tf.stop_gradient(tf.nn.relu(-variance))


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


@tf.custom_gradient
def _factored_quadratic(
    K: tf.Tensor, B: tf.Tensor, G: tf.Tensor, spectrum: tf.Tensor
) -> tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor | None, ...]]]:
    """diag(KᵀBK), where B = Gᵀ diag(spectrum) G."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        weighted = K * upstream[:, None]
        return 2.0 * tf.matmul(B, weighted), tf.matmul(weighted, K, transpose_b=True), None, None

    return tf.matmul(spectrum[:, None], tf.square(tf.matmul(G, K)))[:, 0], gradient


@tf.custom_gradient
def _fused(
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
