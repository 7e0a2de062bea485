"""Predictions of the parameter functions, in GPflow's four covariance forms."""

from collections.abc import Callable

import gpflow
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.posteriors import AbstractPosterior, PrecomputedValue

from ..inference.conditional import (
    Folded,
    Marginals,
    Whitened,
    joint_latents,
    latent_moments,
    mix,
    whitened_q,
)
from ..inference.prior import LatentPrior
from ..memory import in_chunks, require_room

_ROWS_AT_ONCE = 2048


def marginals_in_chunks(
    prior: LatentPrior, q: Whitened, X: tf.Tensor, folded: Folded | None = None
) -> Marginals:
    """`marginals`, without ever holding K(Z, X) for more than a few thousand rows."""
    # Factorise here, since a tensor made inside the loop could not be used after it.
    prior.chol = tf.identity(prior.chol)

    def moments(rows: tf.Tensor) -> tf.Tensor:
        if folded is None:
            both = latent_moments(prior.project(rows), prior.kernels.diagonal(rows), q)
        else:
            both = folded.moments(prior, rows)
        return tf.transpose(tf.stack(both))

    mean, variance = tf.unstack(tf.transpose(in_chunks(moments, _ROWS_AT_ONCE, X)), 2)
    return mix(prior.W, prior.mean_function(X), mean, variance)


def require_joint_room(X: tf.Tensor, matrices: int) -> None:
    """Refuse to build `matrices` covariances over the rows of X, if they would be vast."""
    rows = X.shape[0] or 0
    require_room(
        f"The joint covariance of {rows:,} rows",
        rows**2 * matrices,
        "Ask for fewer rows, or for each row's own distribution, as predict_outputs gives.",
    )


def predict_functions(
    prior: LatentPrior,
    q: Whitened,
    X: tf.Tensor,
    full_cov: bool,
    full_output_cov: bool,
    folded: Folded | None = None,
) -> MeanAndVariance:
    """The mean [..., N, J] of f at X [..., N, D], and its covariance in the form asked for."""
    if X.shape.rank > 2:
        prior.chol = tf.identity(prior.chol)
        return tf.map_fn(
            lambda rows: predict_functions(prior, q, rows, full_cov, full_output_cov, folded),
            X,
            fn_output_signature=(X.dtype, X.dtype),
        )

    W = prior.W
    if not full_cov:
        f = marginals_in_chunks(prior, q, X, folded)
        return f.mean, f.block(range(W.shape[0]))[1] if full_output_cov else f.variance()

    require_joint_room(X, max(W.shape[1], W.shape[0] ** (2 if full_output_cov else 1)))
    mean, cov = joint_latents(prior, q, X)
    mean = tf.einsum("jq,qn->nj", W, mean) + prior.mean_function(X)
    if full_output_cov:
        return mean, tf.einsum("jkq,qnm->njmk", W[:, None] * W, cov)
    return mean, tf.einsum("jq,qnm->jnm", tf.square(W), cov)


class LatentPosterior(AbstractPosterior):
    """What `model.posterior()` returns: a predictor that can keep the factorised prior."""

    def __init__(
        self,
        model: gpflow.models.SVGP,
        prior: Callable[[], LatentPrior],
        encode: Callable[[TensorType], tf.Tensor],
    ) -> None:
        super().__init__(model.kernel, model.inducing_variable, mean_function=model.mean_function)
        self.model = model
        self._prior = prior
        self._encode = encode

    # The mean is part of `predict_functions`, and X may be a table, so these two skip GPflow's.
    def fused_predict_f(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        return self._conditional_fused(self._encode(Xnew), full_cov, full_output_cov)

    def predict_f(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        if self.cache is None:
            raise ValueError("There is no cache. Call update_cache first, or use fused_predict_f.")
        X = self._encode(Xnew)
        return self._conditional_with_precompute(self.cache, X, full_cov, full_output_cov)

    def _precompute(self) -> tuple[PrecomputedValue, ...]:
        prior = self._prior()
        q = whitened_q(self.model, prior)
        values = (prior.chol, *q, *Folded.of(prior, q))
        return tuple(PrecomputedValue(value, (False,) * value.shape.rank) for value in values)

    def _conditional_fused(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        prior = self._prior()
        q = whitened_q(self.model, prior)
        return predict_functions(prior, q, Xnew, full_cov, full_output_cov)

    def _conditional_with_precompute(
        self,
        cache: tuple[tf.Tensor, ...],
        Xnew: TensorType,
        full_cov: bool = False,
        full_output_cov: bool = False,
    ) -> MeanAndVariance:
        chol, mean, root, alpha, B = (tf.convert_to_tensor(value) for value in cache)
        prior = self._prior()
        prior.chol = chol
        q, folded = Whitened(mean, root), Folded(alpha, B)
        return predict_functions(prior, q, Xnew, full_cov, full_output_cov, folded)
