"""The step that `fit` takes, for a loop of the user's own."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..autograph import converted_only_for_user_code
from ..core.batch import Batch
from ..core.minibatch import minibatch_step
from ..core.optimal_q import all_finite
from ..core.sources import view_for_training


@converted_only_for_user_code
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
    gp = view_for_training(model) if isinstance(model, gpflow.models.SVGP) else None
    if gp is None or not gp.has_standard_bound():
        raise ValueError(
            "Natural gradients need an SVGP with the standard bound, inducing points, q_diag=False "
            "and no prior on q. Minimise this model's training_loss with an ordinary optimiser."
        )
    if isinstance(gamma, int | float | np.number) and not 0 < gamma <= 1:
        raise ValueError(f"gamma must be above 0 and at most 1, not {gamma!r}.")
    dtype = gpflow.default_float()
    X, Y = gp.tensors(gp.no_rows() if data is None and not gp.needs_rows else data)

    own = {parameter.unconstrained_variable.ref() for parameter in gp.variational_parameters()}
    others = [v for v in model.trainable_variables if optimizer is not None and v.ref() not in own]
    qs = gp.all_q(gp.prior())
    size = tf.cast(tf.convert_to_tensor(gamma, dtype_hint=dtype), dtype)
    weight = gp.row_weight(X)
    batch = gp.with_past(Batch.of(X, Y, weight))
    value, gradients, moved = minibatch_step(
        gp, model.log_prior_density, others, qs, batch, weight, size
    )
    finite = all_finite(moved, gradients)
    if others:
        descents = [tf.where(finite, -gradient, tf.zeros_like(gradient)) for gradient in gradients]
        optimizer.apply_gradients(zip(descents, others, strict=True))
    gp.assign_all_q(tf.nest.map_structure(lambda new, old: tf.where(finite, new, old), moved, qs))
    return -value
