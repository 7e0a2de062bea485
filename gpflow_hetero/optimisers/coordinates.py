"""A model's trainable variables as one vector, in which a unit step means the same in any units."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp


class Scale(NamedTuple):
    """A parameter's natural size, and its weight in `Coordinates.penalty`."""

    size: Any = 1.0
    shrinkage: float = 0.0


Scales = Mapping[object, Scale]  # By `variable.ref()`.

# The widths of the penalty, for a loading and for an inverse lengthscale of natural size one.
_SMALL_LOADING, _SMALL_RELEVANCE = 0.1, 0.05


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
            if is_softplus(parameter.transform)
        }
        self.logarithmic = np.repeat(
            np.array([v.ref() in positive for v in self.variables], bool), self._sizes
        )
        self.dtype = gpflow.default_float()
        # Variables, so that a compiled function serves again after another `reset`.
        self._origin = tf.Variable(np.zeros(self.size, self.dtype), trainable=False)
        self._scale = tf.Variable(np.ones(self.size, self.dtype), trainable=False)
        self._shrinkage = tf.Variable(np.zeros(self.size, self.dtype), trainable=False)

    @property
    def size(self) -> int:
        return len(self.logarithmic)

    def reset(self, scales: Scales) -> tf.Tensor:
        """Take the variables' present values as the origin, and return θ there."""
        if self.variables:
            origin = np.concatenate([v.numpy().ravel() for v in self.variables])
            origin[self.logarithmic] = np.logaddexp(0.0, origin[self.logarithmic])
            own = [(scales.get(v.ref(), Scale()), v.shape) for v in self.variables]
            sizes = np.concatenate([np.broadcast_to(s.size, shape).ravel() for s, shape in own])
            weights = np.repeat([s.shrinkage for s, _ in own], self._sizes)
            self._origin.assign(origin.astype(self.dtype))
            self._scale.assign(sizes.astype(self.dtype))
            self._shrinkage.assign(weights.astype(self.dtype))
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

    def penalty(self, theta: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Σ shrinkage · log(1 + u²), and its gradient in θ.

        u is a loading or an inverse lengthscale, relative to a small one. So each link that the
        model uses costs a few nats, and a strong one hardly more than a weak one.
        """
        relative = self._origin / self._scale
        loading = (relative + theta) / _SMALL_LOADING
        relevance = tf.exp(-theta) / (relative * _SMALL_RELEVANCE)
        u = tf.where(self.logarithmic, relevance, loading)
        u = tf.where(self._shrinkage > 0, u, tf.zeros_like(u))
        by_theta = tf.where(self.logarithmic, -u, tf.constant(1 / _SMALL_LOADING, self.dtype))
        value = tf.reduce_sum(self._shrinkage * tf.math.log1p(tf.square(u)))
        return value, 2.0 * self._shrinkage * by_theta * u / (1.0 + tf.square(u))

    def flatten(self, gradients: Sequence[tf.Tensor]) -> tf.Tensor:
        parts = [tf.cast(tf.reshape(gradient, [-1]), self.dtype) for gradient in gradients]
        return tf.concat([tf.zeros(0, self.dtype), *parts], 0)


def is_softplus(transform: tfp.bijectors.Bijector) -> bool:
    """Whether this is `gpflow.utilities.positive()`, with or without a lower bound."""
    if isinstance(transform, tfp.bijectors.Chain) and transform.bijectors:
        transform = transform.bijectors[-1]
    return isinstance(transform, tfp.bijectors.Softplus)
