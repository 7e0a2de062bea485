"""The step that `fit` takes, for a loop of the user's own."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..inference.conditional import Whitened, assign_whitened, whitened_q
from ..inference.minibatch import minibatch_step
from ..models.ensemble import EnsembleSVGP
from ..models.heterogeneous import HeterogeneousSVGP
from .preparation import natural_bound


def natural_gradient_step(
    model: gpflow.models.SVGP, data: Any = None, gamma: Any = 0.1, optimizer: Any = None
) -> tf.Tensor:
    """Move q along its natural gradient, and return the `training_loss` from before the step.

    It takes the place of `gpflow.optimizers.NaturalGradient`, and is meant for `tf.function`.
    q moves whether or not it is marked as trainable, and stays put if the step is not finite.

    :param model: one of this package's models, or a stock `SVGP`.
    :param data: `(X, Y)`, or a minibatch if the model's `num_data` is set. An ensemble needs none.
    :param gamma: the step size, up to 1. With Q latents that share outputs, keep it below 1 / Q.
    :param optimizer: a Keras optimiser, which moves the other trainable variables by gradients
        from the same backward pass.
    """
    bound = natural_bound(model) if isinstance(model, gpflow.models.SVGP) else None
    if bound is None:
        raise ValueError(
            "Natural gradients need an SVGP with the standard bound, inducing points, q_diag=False "
            "and no prior on q. Minimise this model's training_loss with an ordinary optimiser."
        )
    if isinstance(gamma, int | float | np.number) and not 0 < gamma <= 1:
        raise ValueError(f"gamma must be above 0 and at most 1, not {gamma!r}.")
    dtype = gpflow.default_float()
    if data is None and isinstance(model, EnsembleSVGP):
        data = [tf.zeros((0, len(n)), dtype) for n in (model.input_names, model.output_names)]
    if isinstance(model, HeterogeneousSVGP):
        X, Y = model._data(data)
        total = model._stands_for(tf.cast(tf.shape(X)[0], dtype))
    else:
        X, Y = (tf.cast(part, dtype) for part in data)
        Y = Y[:, None] if Y.shape.rank == 1 else Y
        total = tf.cast(tf.shape(X)[0] if model.num_data is None else model.num_data, dtype)
    weight = tf.math.divide_no_nan(total, tf.cast(tf.shape(X)[0], dtype))

    own = {parameter.unconstrained_variable.ref() for parameter in (model.q_mu, model.q_sqrt)}
    others = [v for v in model.trainable_variables if optimizer is not None and v.ref() not in own]
    q = whitened_q(model, bound.prior())
    size = tf.cast(tf.convert_to_tensor(gamma, dtype_hint=dtype), dtype)
    value, gradients, moved = minibatch_step(
        bound, model.log_prior_density, others, q, (X, Y), weight, size
    )
    finite = tf.math.is_finite(tf.add_n([tf.reduce_sum(part) for part in (*moved, *gradients)]))
    if others:
        descents = [tf.where(finite, -gradient, tf.zeros_like(gradient)) for gradient in gradients]
        optimizer.apply_gradients(zip(descents, others, strict=True))
    kept = Whitened(*(tf.where(finite, new, old) for new, old in zip(moved, q, strict=True)))
    assign_whitened(model, bound.prior, kept)
    return -value
