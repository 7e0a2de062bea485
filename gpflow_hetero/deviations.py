"""Many parameters of one kind, whose prior lets the data say how much they differ."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .transforms import is_free, value_of

COST_OF_SPREAD = 15.0  # In nats, for deviations from zero whose root mean square is one.


class Deviations(NamedTuple):
    """A parameter whose elements are normal about a plain setting, with an unknown variance.

    Integrating that variance out gives a multivariate Student's t. Its mode says little, so `fit`
    keeps a Gaussian posterior over such a parameter.

    :ivar usual: for a positive parameter, what its logarithms are about on average.
    """

    parameter: Any
    usual: Any = None

    def values(self) -> tf.Tensor:
        values = value_of(self.parameter)
        return values if self.usual is None else tf.math.log(values) - self.usual

    def log_prior(self) -> tf.Tensor:
        values, count = self.values(), float(np.prod(self.parameter.shape))
        if self.usual is None:
            # The small constant rounds the cone's tip, and leaves the value there at zero.
            spread = tf.sqrt(tf.reduce_sum(tf.square(values)) / max(count, 1.0) + 1e-4) - 1e-2
            return _log_student(values, count) - COST_OF_SPREAD * spread
        mean = tf.reduce_mean(values)
        return _log_student(values - mean, count - 1) + _log_student(mean, 0.0)


def free(several: Iterable[Deviations]) -> list[Deviations]:
    """Those that are trained and have no prior of their own, each once."""
    return list({id(each.parameter): each for each in several if is_free(each.parameter)}.values())


def _log_student(values: tf.Tensor, count: float) -> tf.Tensor:
    return -(count / 2 + 1) * tf.math.log1p(tf.reduce_sum(tf.square(values)))
