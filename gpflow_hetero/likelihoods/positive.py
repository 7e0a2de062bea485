"""Likelihoods for positive values and for proportions."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from ..storage import FLAG, NUMERIC, saved
from . import cumulative, marginal, parameters, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject
from .marginal import LOG_2PI
from .real import Gaussian

_TINY = float(np.finfo(float).tiny)
_ZEROS_REMEDY = (
    "For amounts with exact zeros, put Hurdle around this likelihood. If zero means too small to "
    "measure, put the limit in its place and censor it on the left. Or use Gaussian."
)
_GUMBEL_VARIANCE = math.pi**2 / 6


@saved(floor=NUMERIC)
class Exponential(OutputLikelihood):
    """y ~ Exponential with rate exp(−f), so that f is the logarithm of the mean.

    Training counts an exact zero as `floor`, since a run of zeros would drive the mean to nothing.
    """

    link = "log"
    support = (0.0, np.inf)

    def __init__(self) -> None:
        super().__init__(latent_dim=1)
        self.floor = parameters.zero_floor()

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return -F[..., 0] - y * tf.exp(-F[..., 0])

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return tf.exp(F), tf.exp(2.0 * F)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        log_rate, y = -mean[:, 0], tf.where(y > 0.0, y, self.floor)
        return log_rate - y * quadrature.expected_exp(log_rate, cov[:, 0, 0])

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        m, v = mean[:, 0], cov[:, 0, 0]
        log_y = tf.math.log(tf.where(y > 0.0, y, tf.ones_like(y)))
        positive = marginal.log_poisson_normal(tf.ones_like(y), log_y - m, v, 96) - log_y
        return tf.where(y > 0.0, positive, 0.5 * v - m)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        average = quadrature.expected_exp(mean, cov[:, 0])
        return average, tf.square(average) * (2.0 * tf.exp(cov[:, 0]) - 1.0)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.exponential(np.exp(F[..., 0])))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return np.asarray(-np.expm1(-y * np.exp(-F[..., 0])))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.exponential(tf.math.log(y) - F[..., 0], upper)

    def _check(self, X: Array, y: Array) -> None:
        reject(y < 0, y, "a number of at least 0", "Correct it, set it to NaN, or use Gaussian.")

    def possible(self, y: Array) -> Array:
        return (y >= 0) & (y < np.inf)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [math.log(parameters.centre(y) or 1.0)], [1.0]

    def _adapt(self, X: Array, y: Array) -> None:
        # A zero usually stands for an amount too small to record.
        self.floor.assign(as_tensor(0.5 * y[y > 0].min() if y.any() else parameters.RELATIVE_FLOOR))


@saved()
class LogNormal(Gaussian):
    """log y ~ N(f, variance + floor), so that exp(f) is the median.

    :param variance: the noise variance of log y to start from. By default `adapt` chooses it.
    :param known_variance: as for `Gaussian`, and also of log y.
    """

    link = "log"
    support = (0.0, np.inf)

    def gaussian_noise(self) -> tf.Tensor | None:
        return self._constant_noise() if type(self) is LogNormal else None

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        log_y = tf.math.log(y)
        return super()._log_density(X, F, log_y) - log_y

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return self._moments_under(X, F, tf.zeros_like(F[..., 0]))

    def _moments_under(self, X: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> Moments:
        total = (variance + self._row_noise(X))[..., None]
        average = quadrature.expected_exp(mean, total)
        return average, tf.square(average) * tf.math.expm1(total)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        log_y = tf.math.log(y)
        return super()._expected_log_prob(X, mean, cov, log_y) - log_y

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        log_y = tf.math.log(y)
        return super()._predictive_log_prob(X, mean, cov, log_y) - log_y

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return self._moments_under(X, mean, cov[:, 0, 0])

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.exp(super().sample(X, F, rng)))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return super()._cdf(X, F, np.log(y))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return super()._log_tail(X, F, tf.math.log(y), upper)

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return tf.math.log(y) - F[..., 0], tf.zeros_like(F[..., 0]) + self._row_noise(X)

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        of_logarithm = super().predictive_cdf(X, mean, cov)
        return lambda rows, y: of_logarithm(rows, np.log(y))

    def _check(self, X: Array, y: Array) -> None:
        reject(y <= 0, y, "a positive number", _ZEROS_REMEDY)
        super()._check(X, y)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [parameters.centre(np.log(y))], [parameters.log_spread(np.log(y))]

    def _adapt(self, X: Array, y: Array) -> None:
        self._adapt_to_variance(parameters.log_spread(np.log(y)) ** 2)


@saved(shape=NUMERIC, floor=NUMERIC, _shape_given=FLAG)
class Weibull(OutputLikelihood):
    """P(Y > y) = exp(−(y / exp f)ᵏ), for lifetimes. The log hazard is −k f plus a function of y.

    1 / k² = 1 / shape² + floor. The hazard rises with y if k > 1, and falls if k < 1.

    :param shape: the shape to start from. By default `adapt` chooses it.
    """

    link = "log"
    support = (0.0, np.inf)

    __metadata__ = ("_shape_given",)

    def __init__(self, shape: float | None = None) -> None:
        super().__init__(latent_dim=1)
        self.shape = parameters.positive_parameter(shape, "shape")
        self.floor = parameters.zero_floor()
        self._shape_given = shape is not None

    @property
    def _k(self) -> tf.Tensor:
        return tf.math.rsqrt(as_tensor(self.shape) ** -2 + self.floor)

    def noise_in_function_units(self) -> tf.Tensor | None:
        return _GUMBEL_VARIANCE / tf.square(as_tensor(self.shape))

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self._expected(F[..., 0], 0.0, y)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return self._moments_under(F, 0.0)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self._expected(mean[:, 0], cov[:, 0, 0], y)

    def _expected(self, mean: tf.Tensor, variance: Any, y: tf.Tensor) -> tf.Tensor:
        k = self._k
        z = k * (tf.math.log(y) - mean)
        return tf.math.log(k / y) + z - tails.bounded_exp(z + 0.5 * tf.square(k) * variance)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        k = self._k
        z, variance = k * (tf.math.log(y) - mean[:, 0]), tf.square(k) * cov[:, 0, 0]
        return tf.math.log(k / y) + marginal.log_poisson_normal(tf.ones_like(y), z, variance, 96)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return self._moments_under(mean, cov[:, 0])

    def _moments_under(self, mean: tf.Tensor, variance: Any) -> Moments:
        first, second = (tf.math.lgamma(1.0 + power / self._k) for power in (1.0, 2.0))
        average = quadrature.expected_exp(mean + first, variance)
        return average, tf.square(average) * tf.math.expm1(variance + second - 2.0 * first)

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return tf.math.log(y) - F[..., 0], tf.zeros_like(F[..., 0]) + self._k**-2

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        draws = np.exp(F[..., 0]) * rng.weibull(as_array(self._k), F.shape[:-1])
        return np.asarray(np.maximum(draws, _TINY))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(as_array(self._k) * (np.log(y) - F[..., 0]))))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.exponential(self._k * (tf.math.log(y) - F[..., 0]), upper)

    def _check(self, X: Array, y: Array) -> None:
        reject(y <= 0, y, "a positive number", _ZEROS_REMEDY)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        spread = parameters.log_spread(np.log(y))
        # The mean of log y lies γ / k below f.
        offset = np.euler_gamma * spread / math.sqrt(_GUMBEL_VARIANCE)
        return [parameters.centre(np.log(y)) + offset], [spread]

    def _adapt(self, X: Array, y: Array) -> None:
        # All of the spread starts as noise, as a shape that is too large costs exponentially.
        shape = math.sqrt(_GUMBEL_VARIANCE) / parameters.log_spread(np.log(y))
        if not self._shape_given:
            parameters.start_at(self.shape, shape)
        if self.shape.trainable:
            largest = max(shape, float(as_array(self.shape)))
            self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR / largest**2))


@saved(floor=NUMERIC)
class Gamma(OutputLikelihood):
    """y ~ Gamma with shape exp(f₁) and rate exp(f₂).

    Training subtracts `floor` · shape / 2, so the shape gains nothing by exceeding 1 / `floor`.
    """

    support, spread_needs_both = (0.0, np.inf), True

    def __init__(self) -> None:
        super().__init__(latent_dim=2)
        self.floor = parameters.zero_floor()

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        shape, log_y = tf.exp(F[..., 0]), tf.math.log(y)
        scaled = F[..., 1] + log_y
        return shape * scaled - tf.exp(scaled) - tf.math.lgamma(shape) - log_y

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return tf.exp(F[..., :1] - F[..., 1:]), tf.exp(F[..., :1] - 2.0 * F[..., 1:])

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        m1, m2 = tf.unstack(mean, 2, axis=1)
        v1, c12, c21, v2 = tf.unstack(tf.reshape(cov, [-1, 4]), axis=1)
        log_y = tf.math.log(y)
        scaled = m2 + log_y
        # The leading part of log Γ(a), a (log a − 1), is integrated exactly. The rest is small.
        remainder = quadrature.expect_scalar(_log_gamma_remainder, m1, v1)
        factor = scaled - m1 - v1 + 1.0 + 0.5 * (c12 + c21 - self.floor)
        shape = quadrature.expected_exp(m1, v1)
        return shape * factor - quadrature.expected_exp(scaled, v2) - remainder - log_y

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        root, log_y = quadrature.covariance_root(cov), tf.math.log(y)

        def given_shape(z: tf.Tensor) -> tf.Tensor:
            shape = tf.exp(mean[:, 0] + root[:, 0, 0] * z)
            scaled = mean[:, 1] + log_y + root[:, 1, 0] * z
            core = marginal.log_poisson_normal(shape, scaled, tf.square(root[:, 1, 1]), 32)
            return _unless_huge(shape, core - tf.math.lgamma(shape))

        def misfit(z: tf.Tensor) -> Moments:
            f1, f2 = mean[:, 0] + root[:, 0, 0] * z, mean[:, 1] + root[:, 1, 0] * z
            return log_y - f1 + f2, tf.exp(-f1) + tf.square(root[:, 1, 1])

        return marginal.log_expect_spike(given_shape, misfit, y, 56) - log_y

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        m1, m2, v1, v2 = mean[:, 0], mean[:, 1], cov[:, 0, 0], cov[:, 1, 1]
        c = quadrature.cross_covariance(cov)
        log_variance = v1 - 2.0 * c + v2
        average = quadrature.expected_exp(m1 - m2, log_variance)
        between = tf.square(average) * tf.math.expm1(log_variance)
        within = quadrature.expected_exp(m1 - 2.0 * m2, v1 - 4.0 * c + 4.0 * v2)
        return average[:, None], (within + between)[:, None]

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.maximum(rng.gamma(np.exp(F[..., 0]), np.exp(-F[..., 1])), _TINY))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.gammainc(np.exp(F[..., 0]), y * np.exp(F[..., 1]))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.gamma(tf.exp(F[..., 0]), F[..., 1] + tf.math.log(y), upper)

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return tf.math.log(y) - F[..., 0] + F[..., 1], tf.exp(-F[..., 0])

    def location_weights(self, X: Array, mean: Array) -> Array:
        return np.broadcast_to([1.0, -1.0], mean.shape)

    def _check(self, X: Array, y: Array) -> None:
        reject(y <= 0, y, "a positive number", _ZEROS_REMEDY)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        average = parameters.centre(y) or 1.0
        gap = -parameters.centre(np.log(y / average))
        # Within 1.5% of the maximum-likelihood shape.
        shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap) if gap > 1e-12 else 1
        # The mean moves with both functions, so neither should vary much more than log y.
        scale = min(parameters.log_spread(np.log(y)), 1.0)
        return [math.log(shape), math.log(shape / average)], [0.5 * scale, scale]

    def _adapt(self, X: Array, y: Array) -> None:
        variance = parameters.log_spread(np.log(y)) ** 2
        self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR * min(variance, 1.0)))


@saved(floor=NUMERIC)
class Beta(OutputLikelihood):
    """y ~ Beta(a, b) with a = exp(f₁) and b = exp(f₂), for proportions strictly inside (0, 1).

    Training subtracts `floor` · (a + b) / 2, so a + b gains nothing by exceeding 1 / `floor`.
    """

    support, spread_needs_both = (0.0, 1.0), True

    def __init__(self) -> None:
        super().__init__(latent_dim=2)
        self.floor = parameters.zero_floor()

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        a, b = tf.unstack(tf.exp(F), 2, axis=-1)
        normaliser = tf.math.lgamma(a + b) - tf.math.lgamma(a) - tf.math.lgamma(b)
        return (a - 1.0) * tf.math.log(y) + (b - 1.0) * tf.math.log1p(-y) + normaliser

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        logit = F[..., :1] - F[..., 1:]
        total = tf.reduce_sum(tf.exp(F), axis=-1, keepdims=True)
        return tf.sigmoid(logit), tf.sigmoid(logit) * tf.sigmoid(-logit) / (total + 1.0)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        total = tf.reduce_sum(quadrature.expected_exp(mean, tf.linalg.diag_part(cov)), axis=1)
        return super()._expected_log_prob(X, mean, cov, y) - 0.5 * self.floor * total

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        def log_g(F: tf.Tensor) -> tf.Tensor:
            larger = tf.exp(tf.maximum(F[..., 0], F[..., 1]))
            return _unless_huge(larger, self._log_density(X, F, y))

        return marginal.log_expect(log_g, lambda F: self._misfit(X, F, y), mean, cov)

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return tf.math.log(y / (1.0 - y)) - F[..., 0] + F[..., 1], tf.reduce_sum(tf.exp(-F), -1)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        draws = rng.beta(np.exp(F[..., 0]), np.exp(F[..., 1]))
        return np.asarray(np.clip(draws, _TINY, np.nextafter(1.0, 0.0)))

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.betainc(np.exp(F[..., 0]), np.exp(F[..., 1]), y)

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        logit = tf.math.log(y) - tf.math.log1p(-y)
        return tails.beta(tf.exp(F[..., 0]), tf.exp(F[..., 1]), logit, upper)

    def location_weights(self, X: Array, mean: Array) -> Array:
        return np.broadcast_to([1.0, -1.0], mean.shape)

    def _check(self, X: Array, y: Array) -> None:
        remedy = (
            "Divide percentages by 100, and move exact 0s and 1s inwards, as in "
            "(y * (n - 1) + 0.5) / n for n rows. Use Binomial for successes out of trials."
        )
        reject((y <= 0) | (y >= 1), y, "a number strictly between 0 and 1", remedy)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        average = parameters.centre(y) or 0.5
        varies = len(y) > 1 and float(np.std(y)) > 1e-12 * average
        total = max(average * (1 - average) / float(np.var(y)) - 1, 0.01) if varies else 2.0
        scale = 0.7 * min(parameters.log_spread(special.logit(y)), 1.0)
        return np.log([average * total, (1 - average) * total]), [scale, scale]

    def _adapt(self, X: Array, y: Array) -> None:
        total = np.exp(self._start(X, y)[0]).sum()
        self.floor.assign(as_tensor(parameters.RELATIVE_FLOOR / (total + 1)))


def _unless_huge(shape: tf.Tensor, log_density: tf.Tensor) -> tf.Tensor:
    """Drop the nodes whose shape is so large that their density is all rounding error."""
    limit = 0.1 / np.finfo(shape.dtype.as_numpy_dtype).eps
    return tf.where(shape < limit, log_density, as_tensor(-np.inf))


def _log_gamma_remainder(f: tf.Tensor) -> tf.Tensor:
    """log Γ(a) − a (log a − 1) at a = exp(f), by Stirling's series where the two would cancel."""
    switch = 8.0 if f.dtype == tf.float64 else 4.0
    small = tf.minimum(f, switch)
    a = tf.exp(small)
    direct = tf.math.lgamma(a + 1.0) - small - a * (small - 1.0)
    return tf.where(f < switch, direct, 0.5 * (LOG_2PI - f) + tf.exp(-tf.abs(f)) / 12.0)
