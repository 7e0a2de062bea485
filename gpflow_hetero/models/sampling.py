"""Draws from the posterior of the parameter functions."""

import tensorflow as tf

from ..inference.conditional import Whitened, joint_latents, latent_moments
from ..inference.prior import LatentPrior, jittered_cholesky
from .posterior import require_room


def sample_functions(
    prior: LatentPrior, q: Whitened, X: tf.Tensor, noise: tf.Tensor, joint_rows: bool = True
) -> tf.Tensor:
    """Turn standard normal noise [S, Q, N] into draws of f(X) [S, N, J].

    The latents are drawn first and then mixed, which keeps the functions coupled.
    """
    if joint_rows:
        require_room(X, prior.W.shape[1])
        mean, cov = joint_latents(prior, q, X)
        spread = tf.einsum("qnm,sqm->sqn", jittered_cholesky(cov), noise)
    else:
        mean, variance = latent_moments(prior.project(X), prior.kernels.diagonal(X), q)
        spread = tf.sqrt(variance) * noise
    return tf.einsum("jq,sqn->snj", prior.W, mean + spread) + prior.mean_function(X)
