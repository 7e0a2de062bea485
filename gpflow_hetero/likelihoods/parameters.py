"""Likelihood parameters whose starting values and floors come from the data."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..state import state_variable
from .arrays import Array, as_array, as_tensor

RELATIVE_FLOOR = 1e-6
"""The least noise variance, as a fraction of the data's variance."""


def positive_parameter(value: float | None, name: str, trainable: bool = True) -> gpflow.Parameter:
    """A Parameter with no lower bound but zero. None gives 1, a placeholder for `adapt`."""
    if isinstance(value, str):
        raise ValueError(f"{name} must be a number, but got {value!r}. Name columns by keyword.")
    start = as_array(1.0 if value is None else value)
    if start.size != 1:
        raise ValueError(
            f"{name} must be one number, but got {start.size}. This likelihood models one column "
            "of Y, so give each output a likelihood of its own."
        )
    if not np.all((start > 0) & np.isfinite(start)):
        raise ValueError(f"{name} must be positive and finite, but got {value!r}.")
    return log_scale_parameter(start, trainable)


def log_scale_parameter(start: Array, trainable: bool = True) -> gpflow.Parameter:
    """A Parameter of any shape that is optimised through its logarithm."""
    return gpflow.Parameter(as_tensor(start), transform=tfp.bijectors.Exp(), trainable=trainable)


def zero_floor() -> tf.Variable:
    """A floor that has no effect until `adapt` sets it."""
    return state_variable(0.0)


def is_untouched(parameter: gpflow.Parameter) -> bool:
    """Whether `parameter` is trainable and still holds its placeholder, 0 when unconstrained."""
    return bool(parameter.trainable and not np.any(parameter.unconstrained_variable.numpy()))


def start_at(parameter: gpflow.Parameter, value: Any) -> None:
    """Assign `value`, unless the user has set or frozen the parameter."""
    if is_untouched(parameter):
        parameter.assign(as_tensor(value))


def spread(y: Array) -> float:
    """The standard deviation of `y`; failing that its size, and failing that 1."""
    if len(y) == 0:
        return 1.0
    size, deviation = float(np.max(np.abs(y))), float(np.std(y))
    return deviation if deviation > 1e-13 * size else size or 1.0


def log_spread(log_y: Array) -> float:
    """The standard deviation of logarithms. Their size depends on units, so it is no fallback."""
    deviation = float(np.std(log_y)) if len(log_y) else 0.0
    return deviation if deviation > 1e-12 else 1.0


def centre(y: Array) -> float:
    """The mean of `y`, or 0 if it is empty."""
    return float(np.mean(y)) if len(y) else 0.0
