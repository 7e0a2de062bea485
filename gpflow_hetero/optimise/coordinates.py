"""A model's trainable variables as one vector, in which a unit step means the same in any units."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..structure import variable_of
from ..transforms import value_of

# The typical size of a change in some variables, by `variable.ref()`.
Scales = Mapping[object, Any]


class Coordinates:
    """Maps θ to the unconstrained variables of some Parameters or Variables.

    Positive parameters are `origin exp(θ)`, since GPflow's softplus is linear for large values.
    The others are `origin + scale θ`.
    """

    def __init__(self, leaves: Sequence[Any]) -> None:
        self.variables = list(map(variable_of, leaves))
        self._sizes = [variable.shape.num_elements() for variable in self.variables]
        positive = [is_softplus(getattr(leaf, "transform", None)) for leaf in leaves]
        self._logarithmic = np.repeat(np.array(positive, bool), self._sizes)
        self._dtype = gpflow.default_float()

    @property
    def size(self) -> int:
        return len(self._logarithmic)

    def mask(self, leaves: Iterable[Any]) -> np.ndarray:
        """Which elements of θ belong to these Parameters or Variables."""
        refs = {variable_of(leaf).ref() for leaf in leaves if tf.is_tensor(leaf)}
        return np.repeat(np.array([v.ref() in refs for v in self.variables], bool), self._sizes)

    def axes(self, scales: Scales) -> tf.Tensor:
        """The origin and the scale, [2, size], under which the present values are at θ = 0."""
        origin = concatenated([variable.numpy() for variable in self.variables])
        origin[self._logarithmic] = np.logaddexp(0.0, origin[self._logarithmic])
        scale = [np.broadcast_to(scales.get(v.ref(), 1.0), v.shape) for v in self.variables]
        return tf.constant(np.stack([origin, concatenated(scale)]), self._dtype)

    def assign(self, axes: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        """Set the variables from θ, and return the derivative of each element by its θ."""
        origin, scale = tf.unstack(axes, 2)
        positive = origin * tf.exp(theta)
        sigmoid = -tf.math.expm1(-positive)
        flat = tf.where(self._logarithmic, positive + tf.math.log(sigmoid), origin + scale * theta)
        parts = tf.split(flat, self._sizes) if self.variables else []
        for variable, part in zip(self.variables, parts, strict=True):
            variable.assign(tf.cast(tf.reshape(part, variable.shape), variable.dtype))
        return tf.where(self._logarithmic, positive / sigmoid, scale)


def flattened(tensors: Sequence[Any]) -> tf.Tensor:
    """Tensors of any shapes, end to end."""
    dtype = gpflow.default_float()
    parts = [tf.cast(tf.reshape(value_of(each), [-1]), dtype) for each in tensors]
    return tf.concat([tf.zeros(0, dtype), *parts], 0)


def concatenated(arrays: Sequence[Any]) -> np.ndarray:
    """As `flattened`, in NumPy."""
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def is_softplus(transform: Any) -> bool:
    """Whether this is `gpflow.utilities.positive()`, with or without a lower bound."""
    if isinstance(transform, tfp.bijectors.Chain) and transform.bijectors:
        transform = transform.bijectors[-1]
    return isinstance(transform, tfp.bijectors.Softplus)
