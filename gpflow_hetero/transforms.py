"""Reading and writing Parameters quickly.

TFP looks every transform up in a cache, which takes ten times as long as the transform itself. So
GPflow's usual transforms are applied here directly, and any other is left to TFP.
"""

from typing import Any

import gpflow
import tensorflow as tf
import tensorflow_probability as tfp

_bijectors = tfp.bijectors


def value_of(quantity: Any) -> tf.Tensor:
    """A Parameter, or anything else that `tf.convert_to_tensor` takes, as a tensor."""
    if type(quantity) is not gpflow.Parameter:
        return tf.convert_to_tensor(quantity)
    return _forward(quantity.transform, quantity.unconstrained_variable.read_value())


def assign(parameter: gpflow.Parameter, value: tf.Tensor) -> None:
    """As `Parameter.assign`, without its checks."""
    transform: Any = parameter.transform
    if type(transform) is _bijectors.FillTriangular:
        value = tfp.math.fill_triangular_inverse(value, **_side(transform))
    elif type(transform) is not _bijectors.Identity:
        value = transform.inverse(value)
    parameter.unconstrained_variable.assign(value)


def is_free(parameter: Any) -> bool:
    """Whether this is a Parameter that is trained, and has no prior of its own."""
    return (
        isinstance(parameter, gpflow.Parameter) and parameter.trainable and parameter.prior is None
    )


def _forward(transform: Any, x: tf.Tensor) -> tf.Tensor:
    kind = type(transform)
    if kind is _bijectors.Identity:
        return x
    if kind is _bijectors.Exp:
        return tf.exp(x)
    if kind is _bijectors.Softplus and transform.hinge_softness is transform.low is None:
        return tf.nn.softplus(x)
    if kind is _bijectors.Shift:
        return x + transform.shift
    if kind is _bijectors.FillTriangular:
        return tfp.math.fill_triangular(x, **_side(transform))
    if kind is _bijectors.Chain:
        for part in reversed(transform.bijectors):
            x = _forward(part, x)
        return x
    return transform.forward(x)


def _side(transform: Any) -> dict[str, bool]:
    return {"upper": transform.parameters["upper"]}
