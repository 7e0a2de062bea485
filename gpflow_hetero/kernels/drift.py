"""The term for passing changes of a season."""

import math
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..storage import NUMERIC, OPTIONAL, saved
from ..tables import InputSchema
from ..transforms import is_free, value_of
from .features import Coordinates, Features
from .profiles import log_cauchy, matern12_between, matern32_profile, squared_distances
from .term import Term

_CYCLES = 5.0


@saved(period=NUMERIC, shape=OPTIONAL, swing=OPTIONAL)
class Drift(Term):
    """A random walk of a season's shape, which fades within some cycles.

    Among hours it is the weather of a few days. Among months it lets recent years count for more.

    :ivar shape: the logs of how long a change lasts, over five cycles, and of how far round the
        circle it reaches.
    :ivar swing: the log of its size round the circle, as a cosine's and a sine's coefficients.
    """

    kind = "drift"
    weight = 0.03
    grows = True

    def __init__(self, column: Any, period: float) -> None:
        super().__init__(column)
        self.period = float(period)
        self.shape, self.swing = gpflow.Parameter(np.zeros(2)), gpflow.Parameter(np.zeros(2))

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        cycles = rows.local(self.columns[0]) / self.period
        circle = tf.concat([turn(2 * math.pi * cycles) for turn in (tf.cos, tf.sin)], -1)
        fading, sharpness = tf.split(tf.exp(-value_of(self.shape)), 2, -1)
        size = tf.exp(tf.reduce_sum(circle * value_of(self.swing), -1, keepdims=True))
        return tf.concat([size, cycles * fading / _CYCLES, math.sqrt(3) * sharpness * circle], -1)

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        sizes = tf.matmul(left[..., :1], right[..., :1], transpose_b=True)
        season = matern32_profile(squared_distances(left[..., 2:], right[..., 2:]))
        return sizes * season * matern12_between(left[..., 1:2], right[..., 1:2])

    def variance(self, points: tf.Tensor) -> Any:
        return tf.square(points[..., 0])

    def log_prior(self, features: Features) -> Any:
        pairs = (self.shape, 1.0), (self.swing, 0.25)
        return sum(log_cauchy(value_of(each) / width) for each, width in pairs if is_free(each))

    def inherited(self) -> None:
        """Only exact cells can resolve it."""

    def title(self, schema: InputSchema) -> str:
        return "seasons that drift"

    def __repr__(self) -> str:
        return f"Drift({self.columns[0]!r}, {self.period:g})"
