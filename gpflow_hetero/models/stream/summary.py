"""What old rows said about likelihood parameters that have no sufficient statistics."""

from collections.abc import Callable

import gpflow
import numpy as np
import tensorflow as tf

from ...likelihoods.heterogeneous import HeterogeneousLikelihood
from ...state import state_variable
from ...structure import anatomy
from .memory import gaussian_noise

_STEP = 0.02


class ParameterSummary(gpflow.Module):
    """A quadratic in each unconstrained parameter, such as a dispersion or a cut point.

    Without it those parameters would be learnt from the last batch alone.
    """

    def __init__(self, likelihood: HeterogeneousLikelihood) -> None:
        super().__init__()
        values = _flat(_parameters(likelihood)).numpy()
        self.centre = state_variable(values)
        self.slope = state_variable(0 * values)
        self.curvature = state_variable(0 * values)

    def log_value(self, likelihood: HeterogeneousLikelihood) -> tf.Tensor:
        gap = _flat(_parameters(likelihood)) - self.centre
        return tf.reduce_sum(gap * (self.slope - 0.5 * self.curvature * gap))

    def absorb(self, likelihood: HeterogeneousLikelihood, expected: Callable[[], float]) -> None:
        """Add a batch, given its expected log likelihood at the parameters' present values."""
        parameters = _parameters(likelihood)
        if not any(parameter.trainable for parameter in parameters):
            return
        here, sides = expected(), []
        for parameter in parameters:
            variable = parameter.unconstrained_variable
            start = variable.numpy()
            for nudge in _STEP * np.eye(start.size, dtype=start.dtype):
                for sign in (1, -1):
                    variable.assign(start + sign * nudge.reshape(start.shape))
                    sides.append(expected() - here)
            variable.assign(start)
        above, below = np.reshape(sides, (-1, 2)).T
        now = _flat(parameters)
        moved = self.slope - self.curvature * (now - self.centre)
        # One row's curvature may be negative. Clipping each would bias the sum upwards.
        self.curvature.assign(tf.nn.relu(self.curvature - (above + below) / _STEP**2))
        # Far from its top the likelihood is nearly straight, and a quadratic would run away.
        slope = moved + (above - below) / (2 * _STEP)
        self.slope.assign(tf.clip_by_value(slope, -self.curvature, self.curvature))
        self.centre.assign(now)

    def fade(self, factor: float) -> None:
        self.slope.assign(factor * self.slope)
        self.curvature.assign(factor * self.curvature)


def _parameters(likelihood: HeterogeneousLikelihood) -> list[gpflow.Parameter]:
    others = [output for output in likelihood.outputs.values() if gaussian_noise(output) is None]
    return [leaf for leaf in anatomy(others).leaves if isinstance(leaf, gpflow.Parameter)]


def _flat(parameters: list[gpflow.Parameter]) -> tf.Tensor:
    parts = [tf.reshape(parameter.unconstrained_variable, [-1]) for parameter in parameters]
    return tf.concat([tf.zeros(0, gpflow.default_float()), *parts], 0)
