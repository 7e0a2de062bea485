"""Draws from the posterior of the parameter functions."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..inference.conditional import Whitened, joint_latents
from ..inference.prior import LatentPrior, jittered_cholesky
from ..memory import require_room
from .posterior import marginals_in_chunks, require_joint_room


def sample_functions(
    prior: LatentPrior,
    q: Whitened,
    X: tf.Tensor,
    count: int,
    normal: Callable[[list[Any]], tf.Tensor],
    joint_rows: bool = True,
) -> tf.Tensor:
    """Draws of f(X) [count, N, J], given a source of standard normal noise of any shape.

    The latents are drawn first and then mixed, which keeps the functions coupled.
    """
    Q, rows = prior.W.shape[1], X.shape[0]
    if joint_rows:
        require_joint_room(X, Q)
    if rows is not None and not tf.is_tensor(count):
        numbers = int(count) * rows * max(prior.W.shape)
        require_room(f"{count:,} draws at {rows:,} rows", numbers, "Ask for fewer at a time.")

    noise = normal([count, Q, tf.shape(X)[0] if rows is None else rows])
    if joint_rows:
        mean, cov = joint_latents(prior, q, X)
        spread = tf.einsum("qnm,sqm->sqn", jittered_cholesky(cov), noise)
        return tf.einsum("jq,sqn->snj", prior.W, mean + spread) + prior.mean_function(X)
    f = marginals_in_chunks(prior, q, X)
    return f.mean + tf.einsum(
        "jq,sqn->snj", prior.W, tf.sqrt(tf.transpose(f.latent_variance)) * noise
    )
