"""Likelihoods for real values."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from ..storage import FLAG, NUMERIC, saved
from ..transforms import value_of
from . import columns, cumulative, marginal, parameters, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject
from .marginal import LOG_2PI, normal_log_density


@saved(
    variance=NUMERIC,
    floor=NUMERIC,
    _variance_given=FLAG,
    known_variance=(*columns.SAVED, type(None)),
)
class Gaussian(OutputLikelihood):
    """y ~ N(f, variance + floor + known_variance).

    :param variance: the noise variance to start from. By default `adapt` chooses it.
    :param known_variance: each row's further variance, such as a squared standard error. It is a
        number, the name of a column of X, or a `Column`.
    """

    link = "identity"
    _sources = ("known_variance",)

    __metadata__ = ("_variance_given",)

    def __init__(
        self, variance: float | None = None, *, known_variance: columns.Source | None = None
    ) -> None:
        super().__init__(latent_dim=1)
        self.variance = parameters.positive_parameter(variance, "variance")
        self.floor = parameters.zero_floor()
        self._variance_given = variance is not None
        if known_variance is not None:
            known_variance = columns.as_source(known_variance, "known_variance")
        self.known_variance = known_variance

    @property
    def noise_variance(self) -> tf.Tensor:
        """The variance of the noise, with the floor but without any known variance."""
        return value_of(self.variance) + self.floor

    def gaussian_noise(self) -> tf.Tensor | None:
        return self._constant_noise() if type(self) is Gaussian else None

    def _constant_noise(self) -> tf.Tensor | None:
        return tf.reshape(self.noise_variance, []) if self.known_variance is None else None

    def _row_noise(self, X: Any) -> tf.Tensor:
        """The whole variance of the noise: `[N]`, or one number for all the rows."""
        if self.known_variance is None:
            return self.noise_variance
        known = columns.read(self.known_variance, as_tensor(X), "known_variance")
        # Rows without an observation may hold anything, and must stay finite.
        return self.noise_variance + tf.where(known > 0.0, known, tf.zeros_like(known))

    def noise_in_function_units(self) -> tf.Tensor | None:
        return value_of(self.variance)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return normal_log_density(y - F[..., 0], self._row_noise(X))

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return F, tf.zeros_like(F) + self._row_noise(X)[..., None]

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        noise = self._row_noise(X)
        squares = tf.math.squared_difference(y, mean[:, 0]) + cov[:, 0, 0]
        return -0.5 * (LOG_2PI + tf.math.log(noise) + squares / noise)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return normal_log_density(y - mean[:, 0], cov[:, 0, 0] + self._row_noise(X))

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return mean, cov[:, 0] + self._row_noise(X)[..., None]

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.asarray(F[..., 0] + np.sqrt(self._row_noise(X)) * rng.normal(size=F.shape[:-1]))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.ndtr((y - F[..., 0]) / np.sqrt(self._row_noise(X)))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.normal((y - F[..., 0]) * tf.math.rsqrt(self._row_noise(X)), upper)

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        spread = np.sqrt(cov[:, 0, 0] + as_array(self._row_noise(X)))
        return lambda rows, y: special.ndtr((y - mean[rows, 0]) / spread[rows])

    def _check(self, X: Array, y: Array) -> None:
        if self.known_variance is not None:
            known = columns.read_array(self.known_variance, X, "known_variance")
            bad = ~np.isnan(y) & ~((known >= 0) & np.isfinite(known))
            remedy = "Correct it, or set the row's value to NaN."
            reject(bad, known, "a number of at least 0", remedy, "the known variance")

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [parameters.centre(y)], [parameters.spread(y)]

    def _adapt(self, X: Array, y: Array) -> None:
        self._adapt_to_variance(parameters.spread(y) ** 2)

    def _adapt_to_variance(self, total: float) -> None:
        if not self._variance_given and parameters.is_untouched(self.variance):
            self.variance.assign(as_tensor(0.25 * total))
        else:  # The floor must not swamp a small variance that the user chose.
            total = min(total, float(as_array(self.variance)))
        if self.variance.trainable:
            self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR * total))


@saved(floor=NUMERIC)
class HetGaussian(OutputLikelihood):
    """y ~ N(f₁, σ²) with σ = exp(f₂): noise that varies with the input.

    Training adds `floor` to each squared residual, so σ² gains nothing by going below it.
    """

    link = "identity"
    starts_with_location = True

    def __init__(self) -> None:
        super().__init__(latent_dim=2)
        self.floor = parameters.zero_floor()

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return -0.5 * (LOG_2PI + tf.square((y - F[..., 0]) * tf.exp(-F[..., 1]))) - F[..., 1]

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return F[..., :1], tf.exp(2.0 * F[..., 1:])

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        m1, m2 = tf.unstack(mean, 2, axis=1)
        v1, c12, c21, v2 = tf.unstack(tf.reshape(cov, [-1, 4]), axis=1)
        # Weighting by exp(−2 f₂) moves the mean of f₁ by −2 cov(f₁, f₂).
        squares = tf.square(y - m1 + c12 + c21) + v1 + self.floor
        return -0.5 * (LOG_2PI + squares * tf.exp(2.0 * (v2 - m2))) - m2

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        # Given f₂, y is Gaussian.
        deviation = tf.sqrt(quadrature.padded(cov[:, 1, 1]))
        slope = quadrature.cross_covariance(cov) / deviation
        rest = tf.maximum(cov[:, 0, 0] - tf.square(slope), 0.0)

        def misfit(z: tf.Tensor) -> Moments:
            return y - mean[:, 0] - slope * z, rest + tf.exp(2.0 * (mean[:, 1] + deviation * z))

        return marginal.log_expect_spike(lambda z: normal_log_density(*misfit(z)), misfit, y, 256)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return mean[:, :1], cov[:, 0, :1] + tf.exp(2.0 * (mean[:, 1:] + cov[:, 1, 1:]))

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(F[..., 0], np.exp(F[..., 1])))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.ndtr((y - F[..., 0]) * np.exp(-F[..., 1]))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.normal((y - F[..., 0]) * tf.exp(-F[..., 1]), upper)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        spread = parameters.spread(y)
        return [parameters.centre(y), math.log(spread)], [spread, 0.5]

    def _adapt(self, X: Array, y: Array) -> None:
        self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR * parameters.spread(y) ** 2))


@saved(scale=NUMERIC, df=NUMERIC, floor=NUMERIC, _scale_given=FLAG)
class StudentT(OutputLikelihood):
    """y = f + σ t with σ² = scale² + floor: noise with outliers.

    :param scale: the scale to start from. By default `adapt` chooses it.
    :param df: the degrees of freedom of t, fixed unless you make them trainable. The variance of
        y is infinite when they are 2 or fewer.
    """

    link = "identity"
    heavy_tailed = True

    __metadata__ = ("_scale_given",)

    def __init__(self, scale: float | None = None, df: float = 4.0) -> None:
        super().__init__(latent_dim=1)
        self.scale = parameters.positive_parameter(scale, "scale")
        self.df = parameters.positive_parameter(df, "df", trainable=False)
        self.floor = parameters.zero_floor()
        self._scale_given = scale is not None

    @property
    def noise_scale(self) -> tf.Tensor:
        """The scale of the noise, floor included."""
        return tf.sqrt(tf.square(value_of(self.scale)) + self.floor)

    def noise_in_function_units(self) -> tf.Tensor | None:
        return tf.square(value_of(self.scale))

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        df = as_tensor(self.df)
        width = df * tf.square(self.noise_scale)
        return _student_log_density(tf.math.log1p(tf.square(y - F[..., 0]) / width), width, df)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        noise = tf.square(self.noise_scale) * self.df / tf.maximum(self.df - 2.0, 0.0)
        return F, tf.zeros_like(F) + noise

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        df = as_tensor(self.df)
        width = df * (tf.square(value_of(self.scale)) + self.floor)
        log_term = _expected_log1p_square(tf.square(y - mean[:, 0]) / width, cov[:, 0, 0] / width)
        return _student_log_density(log_term, width, df)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        scale = self.noise_scale
        residual, variance = (y - mean[:, 0]) / scale, cov[:, 0, 0] / tf.square(scale)
        standard = marginal.log_student_normal(residual, variance, as_tensor(self.df))
        return standard - tf.math.log(scale)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return mean, cov[:, 0] + self._moments(X, mean)[1]

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_t(as_array(self.df), F.shape[:-1])
        return np.asarray(F[..., 0] + as_array(self.noise_scale) * noise)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.stdtr(as_array(self.df), (y - F[..., 0]) / as_array(self.noise_scale))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.student((y - F[..., 0]) / self.noise_scale, as_tensor(self.df), upper)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [np.median(y) if len(y) else 0.0], [_robust_spread(y)]

    def _adapt(self, X: Array, y: Array) -> None:
        spread = _robust_spread(y)
        if not self._scale_given and parameters.is_untouched(self.scale):
            self.scale.assign(as_tensor(0.5 * spread))
        else:
            spread = min(spread, float(as_array(self.scale)))
        if self.scale.trainable:
            self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR * spread**2))


def _student_log_density(log_term: tf.Tensor, width: tf.Tensor, df: tf.Tensor) -> tf.Tensor:
    """The log density, from `log_term` = log(1 + residual² / width) with `width` = df σ²."""
    power = 0.5 * (df + 1.0)
    normaliser = tf.math.lgamma(power) - tf.math.lgamma(0.5 * df)
    return normaliser - 0.5 * tf.math.log(math.pi * width) - power * log_term


def _expected_log1p_square(squared_mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """E log(1 + r²) for a Gaussian r, however wide.

    With s = E r², it is log(1 + s) + ∫ exp(−t) (exp(−t s) − E exp(−t r²)) d log t. The inner
    expectation has a closed form, and the integrand is smooth in log t.
    """
    total = squared_mean + variance
    at_mean = tf.math.log1p(total)
    count, top = 28, 2.8
    span = top + 7.5 + at_mean
    t = tf.exp(top - span * as_tensor(np.linspace(0.0, 1.0, count)[:, None]))
    stretch = 1.0 + t * (2.0 * variance)
    exact = tf.exp(-t * (1.0 + squared_mean / stretch)) * tf.math.rsqrt(stretch)
    return at_mean + tf.reduce_sum(tf.exp(-t * (1.0 + total)) - exact, 0) * span / (count - 1)


def _robust_spread(y: Array) -> float:
    """A standard deviation from the median absolute deviation, which outliers do not move."""
    deviation = 1.4826 * float(np.median(np.abs(y - np.median(y)))) if len(y) else 0.0
    return deviation or parameters.spread(y)
