"""A model's trainable variables as one vector, in which a unit step means the same in any units."""

from collections.abc import Mapping, Sequence

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

# A typical change in each variable, by `variable.ref()`. The default is one.
Scales = Mapping[object, np.ndarray]


class Coordinates:
    """Maps θ to unconstrained variables.

    Positive parameters move in log space, since GPflow's softplus is linear for large values.
    The others are `origin + scale θ`. In both cases θ = 0 is where `reset` found them.
    """

    def __init__(self, model: gpflow.Module, exclude: Sequence[gpflow.Parameter] = ()) -> None:
        excluded = {parameter.unconstrained_variable.ref() for parameter in exclude}
        self.variables = [v for v in model.trainable_variables if v.ref() not in excluded]
        self._sizes = [v.shape.num_elements() for v in self.variables]
        positive = {
            parameter.unconstrained_variable.ref()
            for parameter in model.trainable_parameters
            if _is_softplus(parameter.transform)
        }
        self.logarithmic = np.repeat(
            np.array([v.ref() in positive for v in self.variables], bool), self._sizes
        )
        self.dtype = gpflow.default_float()
        # Variables, so that a compiled function serves again after another `reset`.
        self._origin = tf.Variable(np.zeros(self.size, self.dtype), trainable=False)
        self._scale = tf.Variable(np.ones(self.size, self.dtype), trainable=False)

    @property
    def size(self) -> int:
        return len(self.logarithmic)

    def reset(self, scales: Scales) -> tf.Tensor:
        """Take the variables' present values as the origin, and return θ there."""
        if self.variables:
            origin = np.concatenate([v.numpy().ravel() for v in self.variables])
            origin[self.logarithmic] = np.logaddexp(0.0, origin[self.logarithmic])
            steps = [np.broadcast_to(scales.get(v.ref(), 1.0), v.shape) for v in self.variables]
            self._origin.assign(origin.astype(self.dtype))
            self._scale.assign(np.concatenate([s.ravel() for s in steps]).astype(self.dtype))
        return tf.zeros(self.size, self.dtype)

    def assign(self, theta: tf.Tensor) -> tf.Tensor:
        """Set the variables from θ, and return the derivative of each element by its θ."""
        positive = self._origin * tf.exp(theta)
        sigmoid = -tf.math.expm1(-positive)
        flat = tf.where(
            self.logarithmic, positive + tf.math.log(sigmoid), self._origin + self._scale * theta
        )
        parts = tf.split(flat, self._sizes) if self.variables else []
        for variable, part in zip(self.variables, parts, strict=True):
            variable.assign(tf.cast(tf.reshape(part, variable.shape), variable.dtype))
        return tf.where(self.logarithmic, positive / sigmoid, self._scale)

    def flatten(self, gradients: Sequence[tf.Tensor]) -> tf.Tensor:
        parts = [tf.cast(tf.reshape(gradient, [-1]), self.dtype) for gradient in gradients]
        return tf.concat([tf.zeros(0, self.dtype), *parts], 0)


def _is_softplus(transform: tfp.bijectors.Bijector) -> bool:
    """Whether this is `gpflow.utilities.positive()`, with or without a lower bound."""
    if isinstance(transform, tfp.bijectors.Chain) and transform.bijectors:
        transform = transform.bijectors[-1]
    return isinstance(transform, tfp.bijectors.Softplus)
