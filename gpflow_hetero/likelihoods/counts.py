"""Likelihoods for counts."""

import abc
import math
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from ..storage import FLAG, NUMERIC, saved, saved_base
from . import columns, marginal, parameters, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject

_LEAST_EXPOSURE = 1e-30  # Rows without an observation may have none, and must stay finite.


@saved_base(exposure=columns.SAVED)
class RateLikelihood(OutputLikelihood):
    """Counts whose expected value is a rate times an exposure."""

    link = "log"
    kind = "count"
    support = (0.0, np.inf)
    _sources = ("exposure",)

    def __init__(self, latent_dim: int, exposure: columns.Source) -> None:
        super().__init__(latent_dim)
        self.exposure = columns.as_source(exposure, "exposure")

    def _log_exposure(self, X: tf.Tensor) -> tf.Tensor:
        if isinstance(self.exposure, float):
            return as_tensor(math.log(self.exposure))
        return tf.math.log(tf.maximum(columns.read(self.exposure, X, "exposure"), _LEAST_EXPOSURE))

    def _exposures(self, X: Array) -> Array:
        return np.maximum(columns.read_array(self.exposure, X, "exposure"), _LEAST_EXPOSURE)

    def _check(self, X: Array, y: Array) -> None:
        remedy = "Model a rate as its count with exposure=, and other amounts with Gamma."
        reject(~np.isnan(y) & ~self.possible(y), y, "a whole number of at least 0", remedy)
        exposure = columns.read_array(self.exposure, X, "exposure")
        bad = ~np.isnan(y) & ~((exposure > 0) & np.isfinite(exposure))
        remedy = "Correct it, or set the row's count to NaN."
        reject(bad, exposure, "a positive number", remedy, what="the exposure")

    def _log_rate_start(self, X: Array, y: Array) -> tuple[float, float]:
        """The overall log rate, and the deviation that would explain the excess variance."""
        if len(y) == 0:
            return 0.0, 1.0
        exposure = self._exposures(X)
        rate = max(y.sum(), 0.5) / exposure.sum()
        return math.log(rate), math.sqrt(math.log1p(_excess_variance(y, rate * exposure)))

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        location, scale = self._log_rate_start(X, y)
        return [location], [scale]


class PoissonSum(RateLikelihood):
    """y ~ Poisson(exposure · Σ exp(fⱼ))."""

    @abc.abstractmethod
    def _log_rate(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        """The logarithm of y's mean, as `[..., N]`."""

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        log_rate = self._log_rate(X, F)
        return y * log_rate - tf.exp(log_rate) - tf.math.lgamma(y + 1.0)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        rate = tf.exp(self._log_rate(X, F))[..., None]
        return rate, rate

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        log_rates = mean + self._log_exposure(X)[..., None]
        rates = quadrature.expected_exp(log_rates, tf.linalg.diag_part(cov))
        between = tf.einsum("ni,nij,nj->n", rates, tf.math.expm1(cov), rates)
        total = tf.reduce_sum(rates, axis=1, keepdims=True)
        return total, total + between[:, None]

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return _draw_poisson(self._exposures(X) * np.exp(F).sum(-1), rng)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return special.gammaincc(y + 1, self._exposures(X) * np.exp(F).sum(-1))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.poisson(y, self._log_rate(X, F), upper)


@saved()
class Poisson(PoissonSum):
    """y ~ Poisson(exposure · exp(f)).

    :param exposure: a number, the name of a column of X, or a `Column`.
    """

    def __init__(self, exposure: columns.Source = 1.0) -> None:
        super().__init__(1, exposure)

    def _log_rate(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return F[..., 0] + self._log_exposure(X)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return _expected_poisson(mean[:, 0] + self._log_exposure(X), cov[:, 0, 0], y)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        core = marginal.log_poisson_normal(y, mean[:, 0] + self._log_exposure(X), cov[:, 0, 0], 128)
        return core - tf.math.lgamma(y + 1.0)


@saved()
class ChainedPoisson(PoissonSum):
    """y ~ Poisson(exposure · (exp(f₁) + exp(f₂))): events from two sources that add up.

    :param exposure: a number, the name of a column of X, or a `Column`.
    """

    def __init__(self, exposure: columns.Source = 1.0) -> None:
        super().__init__(2, exposure)

    def _log_rate(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return tf.reduce_logsumexp(F, -1) + self._log_exposure(X)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        m1, m2 = tf.unstack(mean + self._log_exposure(X)[..., None], 2, axis=1)
        v1, c12, c21, v2 = tf.unstack(tf.reshape(cov, [-1, 4]), axis=1)
        # log(exp f₁ + exp f₂) = f₂ + softplus(f₁ − f₂), which needs one dimension only.
        excess = quadrature.expect_scalar(tf.nn.softplus, m1 - m2, v1 + v2 - c12 - c21)
        return _expected_poisson(m2, v2, y) + y * excess - quadrature.expected_exp(m1, v1)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        # Given f₁ − f₂, the log rate is Gaussian.
        mix = as_tensor([[1.0, -1.0], [0.0, 1.0]])
        root = quadrature.covariance_root(mix @ cov @ tf.transpose(mix))
        level = mean[:, 1] + self._log_exposure(X)

        def given_difference(z: tf.Tensor) -> tf.Tensor:
            excess = tf.nn.softplus(mean[:, 0] - mean[:, 1] + root[:, 0, 0] * z)
            log_rate = level + root[:, 1, 0] * z + excess
            return marginal.log_poisson_normal(y, log_rate, tf.square(root[:, 1, 1]), 32)

        # Either source may explain a count, so there can be two narrow humps.
        total = marginal.log_expect_humps(given_difference, self._slowest(mean, root), 48)
        return total - tf.math.lgamma(y + 1.0)

    @staticmethod
    def _slowest(mean: tf.Tensor, root: tf.Tensor) -> tf.Tensor:
        """The z at which the log rate is least, or a point far out if it is monotonic."""
        share = tf.clip_by_value(-root[:, 1, 0] / root[:, 0, 0], 1e-6, 1 - 1e-6)
        logit = tf.math.log(share / (1.0 - share))
        return (logit - mean[:, 0] + mean[:, 1]) / root[:, 0, 0]

    def location_weights(self, X: Array, mean: Array) -> Array:
        return special.softmax(mean, axis=1)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        location, scale = self._log_rate_start(X, y)
        # Unequal shares, or the two functions could stay alike for ever.
        return location + np.log([0.6, 0.4]), [scale, scale]


@saved(dispersion=NUMERIC, _dispersion_given=FLAG)
class NegativeBinomial(RateLikelihood):
    """Counts with mean μ = exposure · exp(f) and variance μ + dispersion · μ².

    :param exposure: a number, the name of a column of X, or a `Column`.
    :param dispersion: the dispersion to start from. By default `adapt` chooses it.
    """

    __metadata__ = ("_dispersion_given",)

    def __init__(self, exposure: columns.Source = 1.0, dispersion: float | None = None) -> None:
        super().__init__(1, exposure)
        self.dispersion = parameters.positive_parameter(dispersion, "dispersion")
        self._dispersion_given = dispersion is not None

    def noise_in_function_units(self) -> tf.Tensor | None:
        return as_tensor(self.dispersion)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        size, logit = self._size_and_logit(X, F[..., 0])
        return log_arrangements(y, size) + y * logit - (y + size) * tf.nn.softplus(logit)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        rate = tf.exp(F + self._log_exposure(X)[..., None])
        return rate, rate + self.dispersion * tf.square(rate)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        size, logit = self._size_and_logit(X, mean[:, 0])
        softplus = quadrature.expect_scalar(tf.nn.softplus, logit, cov[:, 0, 0])
        return log_arrangements(y, size) + y * logit - (y + size) * softplus

    def _size_and_logit(self, X: tf.Tensor, f: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = 1.0 / self.dispersion
        return size, f + (self._log_exposure(X) - tf.math.log(size))

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        rate = quadrature.expected_exp(mean + self._log_exposure(X)[..., None], cov[:, 0])
        excess = tf.math.expm1(cov[:, 0]) + self.dispersion * tf.exp(cov[:, 0])
        return rate, rate + tf.square(rate) * excess

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        dispersion = as_array(self.dispersion)
        rate = self._exposures(X) * np.exp(F[..., 0])
        return _draw_poisson(rng.gamma(1 / dispersion, dispersion * rate), rng)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        dispersion = as_array(self.dispersion)
        odds = dispersion * self._exposures(X) * np.exp(F[..., 0])
        return special.betainc(1 / dispersion, y + 1, 1 / (1 + odds))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.negative_binomial(y, *self._size_and_logit(X, F[..., 0]), upper)

    def _adapt(self, X: Array, y: Array) -> None:
        if not self._dispersion_given:
            # The function is left to explain most of the excess variance.
            parameters.start_at(self.dispersion, 0.25 * self._log_rate_start(X, y)[1] ** 2)


def _expected_poisson(mean: tf.Tensor, variance: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return y * mean - quadrature.expected_exp(mean, variance) - tf.math.lgamma(y + 1.0)


def log_arrangements(y: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """log C(y + size − 1, y), in double precision because its terms nearly cancel."""
    k, r = tf.cast(y, tf.float64), tf.cast(size, tf.float64)
    return tf.cast(tf.math.lgamma(k + r) - tf.math.lgamma(r) - tf.math.lgamma(k + 1.0), y.dtype)


def _excess_variance(y: Array, expected: Array) -> float:
    """The squared relative variation of the rate, kept above what chance alone would show."""
    excess = np.sum((y - expected) ** 2 - expected) / np.sum(expected**2)
    return float(max(excess, 0.25 / (1 + expected.mean())))


def _draw_poisson(rate: Array, rng: np.random.Generator) -> Array:
    # NumPy refuses rates near 2⁶³, where the noise is negligible anyway.
    return np.where(rate < 1e18, rng.poisson(np.minimum(rate, 1e18)), rate)
