"""The parts of the default kernel's inputs that are learnt, and that its latents share."""

from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..deviations import Deviations
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import value_of

RAMPS = 12
_LEAST_SPREAD = 0.1  # Of a ramp. One that only a few rows climb would give them a vast variance.
_MIXING = 0.5  # Saved models depend on this.


@saved(
    counts=[INTEGER],
    **dict.fromkeys(("knots", "means", "gains", "free", "slopes", "labels", "mixing"), NUMERIC),
)
class LearntInputs(gpflow.Module):
    """A rising warp of each number, a scale for each label, and a matrix that mixes the numbers.

    All are zero at first, which leaves the inputs as they are.

    :param numbers: rows [N, D] of the numbers, without units. The knots go at their quantiles.
    :param free: [D], whether each may be warped and mixed. A time is not.
    :param counts: the labels of each of the kernel's columns.
    :ivar slopes: [D, RAMPS], the log slope of each warp between its knots.
    :ivar labels: the log scale of each label.
    """

    def __init__(self, numbers: np.ndarray, free: Sequence[bool], counts: Sequence[int]) -> None:
        super().__init__()
        self.counts, D = tuple(map(int, counts)), numbers.shape[1]
        quantiles = np.quantile(numbers, np.linspace(0, 1, RAMPS + 1), axis=0, method="nearest")
        self.knots, self.free = state_variable(quantiles.T), state_variable(free)
        ramps = self.ramps(tf.constant(numbers, self.knots.dtype)).numpy()
        self.means = state_variable(ramps.mean(axis=0))
        spreads = np.maximum(ramps.std(axis=0), _LEAST_SPREAD)
        self.gains = state_variable(np.repeat(free, RAMPS) / spreads / RAMPS**0.5)
        self.slopes = gpflow.Parameter(np.zeros((D, RAMPS)))
        self.labels = gpflow.Parameter(np.zeros(sum(self.counts)))
        self.mixing = gpflow.Parameter(np.zeros((D, D)))

    def ramps(self, numbers: tf.Tensor) -> tf.Tensor:
        """[..., D RAMPS]. Each rises from zero at one knot to one at the next."""
        knots = value_of(self.knots)
        rates = tf.math.reciprocal_no_nan(knots[:, 1:] - knots[:, :-1])
        starts = tf.reshape(knots[:, :-1] * rates, [-1])
        return tf.clip_by_value(tf.matmul(numbers, _by_input(rates)) - starts, 0.0, 1.0)

    def warp(self, numbers: tf.Tensor, ramps: tf.Tensor) -> tf.Tensor:
        """:param ramps: less their `means`."""
        knots = value_of(self.knots)
        rises = tf.math.expm1(value_of(self.slopes)) * (knots[:, 1:] - knots[:, :-1])
        return numbers + tf.matmul(ramps, tf.transpose(_by_input(self.free[:, None] * rises)))

    def mix(self, numbers: tf.Tensor) -> tf.Tensor:
        gain = _MIXING / max(numbers.shape[-1], 1) ** 0.5
        matrix = gain * self.free[:, None] * self.free * value_of(self.mixing)
        return numbers + tf.matmul(numbers, matrix)

    def label_scales(self, counts: Sequence[int]) -> tf.Tensor:
        """For this many labels of each column. One that has come since has a scale of one."""
        pairs = zip(self.counts, counts, strict=True)
        known = np.array([code < own for own, n in pairs for code in range(n)], np.int32)
        scales = tf.pad(value_of(self.labels), [[1, 0]])
        return tf.exp(tf.gather(scales, known * known.cumsum()))

    def deviations(self) -> list[Deviations]:
        return [Deviations(each) for each in (self.slopes, self.labels, self.mixing)]


def _by_input(values: tf.Tensor) -> tf.Tensor:
    """Values [D, RAMPS] as a matrix [D, D RAMPS], since a product is faster than broadcasting."""
    identity = np.eye(values.shape[0], dtype=values.dtype.as_numpy_dtype)
    return np.repeat(identity, RAMPS, 1) * tf.reshape(values, [-1])
