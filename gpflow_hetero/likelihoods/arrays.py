"""The array type of this package, and its conversions to and from TensorFlow."""

from typing import Any

import gpflow
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from ..transforms import value_of

Array = npt.NDArray[Any]


def as_tensor(values: Any) -> tf.Tensor:
    """A tensor of GPflow's float type. Python numbers are not rounded to float32 on the way."""
    dtype = gpflow.default_float()
    if tf.is_tensor(values) or isinstance(values, gpflow.Parameter):
        return tf.cast(value_of(values), dtype)
    return tf.constant(np.asarray(values, dtype=dtype))


def as_array(values: Any) -> Array:
    """A float64 array, from an array, an eager tensor or a Parameter."""
    return np.asarray(values.numpy() if hasattr(values, "numpy") else values, dtype=np.float64)
