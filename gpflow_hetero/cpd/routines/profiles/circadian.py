"""The circadian covariance of Eqs. 2.7 and 2.8."""

import math
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType
from gpflow.utilities import positive

from ....storage import NUMERIC, saved


@saved("cpd.Circadian", period=NUMERIC, variance=NUMERIC, lengthscale=NUMERIC, coefficients=NUMERIC)
class Circadian(gpflow.kernels.Kernel):
    """A periodic kernel on one input, whose amplitude changes through the period.

    k(t, t') = s(t) s(t') · variance · exp(-2 sin²(π (t - t') / period) / lengthscale²), where
    s(t) = (a₀ / 2 + Σ aₖ cos(2π k t / period) + bₖ sin(2π k t / period))².

    :param period: a day in the input's units: 24 for hours, or 1 for a datetime column.
    :param coefficients: a₀, a₁ ... a_C, b₁ ... b_C. By default C = `order`, and s is one.
    """

    def __init__(
        self,
        period: float = 24.0,
        order: int = 3,
        variance: TensorType = 1.0,
        lengthscale: TensorType = 1.0,
        coefficients: TensorType | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        coefficients = 2.0 * np.eye(2 * order + 1)[0] if coefficients is None else coefficients
        if np.ndim(coefficients) != 1 or not len(coefficients) % 2 or not period > 0:
            raise ValueError("Circadian needs a positive period and an odd number of coefficients.")
        self.period = float(period)
        self.variance = gpflow.Parameter(variance, transform=positive())
        self.lengthscale = gpflow.Parameter(lengthscale, transform=positive())
        self.coefficients = gpflow.Parameter(coefficients)

    def K(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        angle = self._angle(X)
        if X2 is None:
            return self.variance * covariance(angle, angle, self.lengthscale, self.coefficients)
        other = self._angle(X2)
        left, right = (tf.reshape(each, [-1]) for each in (angle, other))
        K = self.variance * covariance(left, right, self.lengthscale, self.coefficients)
        return tf.reshape(K, tf.concat([tf.shape(angle), tf.shape(other)], 0))

    def K_diag(self, X: TensorType) -> tf.Tensor:
        return self.variance * tf.square(_amplitude(self._angle(X), self.coefficients))

    def _angle(self, X: TensorType) -> tf.Tensor:
        if X.shape[-1] not in (1, None):
            raise ValueError("Circadian takes one input. Choose it with active_dims=[column].")
        return 2 * math.pi * tf.math.floormod(tf.convert_to_tensor(X)[..., 0] / self.period, 1.0)


def covariance(angle: Any, other: Any, lengthscale: Any, coefficients: Any) -> tf.Tensor:
    """The kernel at unit variance, between angles [..., N] and [..., M].

    The parameters may have leading axes too: `lengthscale` [...] and `coefficients` [..., 2C + 1].
    """
    sines = tf.sin(0.5 * (angle[..., :, None] - other[..., None, :]))
    periodic = tf.exp(-2.0 * tf.square(sines / tf.convert_to_tensor(lengthscale)[..., None, None]))
    left, right = (_amplitude(each, coefficients) for each in (angle, other))
    return left[..., :, None] * right[..., None, :] * periodic


def _amplitude(angle: Any, coefficients: Any) -> tf.Tensor:
    coefficients = tf.convert_to_tensor(coefficients)
    waves = angle[..., None] * tf.range(1, coefficients.shape[-1] // 2 + 1, dtype=angle.dtype)
    basis = tf.concat([0.5 * tf.ones_like(angle[..., None]), tf.cos(waves), tf.sin(waves)], -1)
    return tf.square(tf.reduce_sum(basis * coefficients[..., None, :], -1))
