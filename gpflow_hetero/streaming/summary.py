"""What old rows said about likelihood parameters that have no sufficient statistics."""

from collections.abc import Callable, Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..optimise.coordinates import flattened
from ..state import state_variable
from ..storage import NUMERIC, saved

_STEP = 0.02


@saved(centre=NUMERIC, slope=NUMERIC, curvature=NUMERIC)
class ParameterSummary(gpflow.Module):
    """A quadratic in each unconstrained parameter, such as a dispersion or a cut point.

    Without it those parameters would be learnt from the last batch alone.
    """

    def __init__(self, variables: list[tf.Variable]) -> None:
        super().__init__()
        values = flattened(variables).numpy()
        self.centre = state_variable(values)
        self.slope = state_variable(0 * values)
        self.curvature = state_variable(0 * values)

    def log_value(self, variables: list[tf.Variable]) -> tf.Tensor:
        gap = flattened(variables) - self.centre
        return tf.reduce_sum(gap * (self.slope - 0.5 * self.curvature * gap))

    def absorb(self, variables: list[tf.Variable], expected: Callable[[], float]) -> None:
        """Add a batch, given its expected log likelihood at the variables' present values."""
        if not any(variable.trainable for variable in variables):
            return
        here, sides = expected(), []
        for variable in variables:
            start = variable.numpy()
            for nudge in _STEP * np.eye(start.size, dtype=start.dtype):
                for sign in (1, -1):
                    variable.assign(start + sign * nudge.reshape(start.shape))
                    sides.append(expected() - here)
            variable.assign(start)
        above, below = np.reshape(sides, (-1, 2)).T
        now = flattened(variables)
        moved = self.slope - self.curvature * (now - self.centre)
        # One row's curvature may be negative. Clipping each would bias the sum upwards.
        self.curvature.assign(tf.nn.relu(self.curvature - (above + below) / _STEP**2))
        # Far from its maximum the likelihood is nearly linear, so the quadratic's is kept near.
        slope = moved + (above - below) / (2 * _STEP)
        self.slope.assign(tf.clip_by_value(slope, -self.curvature, self.curvature))
        self.centre.assign(now)

    def forget(self, variables: list[tf.Variable], some: Sequence[tf.Variable]) -> None:
        """Drop what is known about some of the variables."""
        gone = {variable.ref() for variable in some}
        self.fade(flattened([tf.ones_like(v) * (v.ref() not in gone) for v in variables]))

    def fade(self, factor: float | tf.Tensor) -> None:
        self.slope.assign(factor * self.slope)
        self.curvature.assign(factor * self.curvature)
