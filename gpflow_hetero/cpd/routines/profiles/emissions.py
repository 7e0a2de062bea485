"""How each class of day explains one feature, with the M-steps that fit them.

Values are [T, S] for T days of S slots, with NaN where missing. Weights are the days' class
probabilities [T, K]. Class means shrink towards the overall mean, so that none can collapse.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize
from scipy.special import gammaln, xlogy

from ....storage import NUMERIC, saved
from .circadian import Circadian, covariance

_PRIOR_DAYS = 0.5
_LEAST_NOISE = 0.01


def class_means(values: np.ndarray, weights: np.ndarray, fallback: float) -> np.ndarray:
    """Each class's mean [K, S], under a prior worth half a day at the slot's overall mean."""
    seen, filled = ~np.isnan(values), np.nan_to_num(values)
    overall = (filled.sum(axis=0) + fallback) / (seen.sum(axis=0) + 1)
    return (weights.T @ filled + _PRIOR_DAYS * overall) / (weights.T @ seen + _PRIOR_DAYS)


def _with_new_mean(values: np.ndarray, means: np.ndarray, prior: float = _PRIOR_DAYS) -> np.ndarray:
    """The class means [K, S] and that of a new class, under a prior worth some days at theirs."""
    total = np.nansum(values, axis=0) + prior * means.mean(axis=0)
    return np.vstack([means, total / (np.sum(~np.isnan(values), axis=0) + prior)])


@saved("cpd.BinaryEmission", mean=np.ndarray)
@dataclass(frozen=True, eq=False)
class BinaryEmission:
    """Independent Bernoulli slots."""

    mean: np.ndarray

    @classmethod
    def start(cls, values: np.ndarray, weights: np.ndarray) -> "BinaryEmission":
        return cls(class_means(values, weights, 0.5))

    @property
    def num_parameters(self) -> int:
        return self.mean.size

    def refit(self, values: np.ndarray, weights: np.ndarray) -> "BinaryEmission":
        return self.start(values, weights)

    def with_class(self, values: np.ndarray) -> "BinaryEmission":
        """With one more class, for these days."""
        return replace(self, mean=_with_new_mean(values, self.mean))

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Each slot's mean under each class, given the day's other slots, as [T or 1, K, S]."""
        return self.mean[None]

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        return (values == 1) @ np.log(self.mean).T + (values == 0) @ np.log1p(-self.mean).T

    def deviance(self, values: np.ndarray) -> np.ndarray:
        """Each day's deviance under each class [T, K]. The true class expects one for each slot."""
        entropy = -xlogy(self.mean, self.mean) - xlogy(1 - self.mean, 1 - self.mean)
        return ~np.isnan(values) @ (1.0 - 2.0 * entropy).T - 2.0 * self.log_likelihood(values)


@saved("cpd.CountEmission", mean=np.ndarray, size=NUMERIC)
@dataclass(frozen=True, eq=False)
class CountEmission:
    """Independent negative binomial slots, of variance mean + mean² / size."""

    mean: np.ndarray
    size: float

    @classmethod
    def start(cls, values: np.ndarray, weights: np.ndarray) -> "CountEmission":
        mean = class_means(values, weights, 0.5)

        def loss(log_size: float) -> float:
            return -np.sum(weights * cls(mean, np.exp(log_size)).log_likelihood(values))

        best = optimize.minimize_scalar(loss, bounds=(-4, 10), options={"xatol": 0.01})
        return cls(mean, float(np.exp(best.x)))

    @property
    def num_parameters(self) -> int:
        return self.mean.size + 1

    def refit(self, values: np.ndarray, weights: np.ndarray) -> "CountEmission":
        return self.start(values, weights)

    def with_class(self, values: np.ndarray) -> "CountEmission":
        # Use a weak prior: the old classes' large counts would swamp slots that are now quiet.
        return replace(self, mean=_with_new_mean(values, self.mean, 0.1 * _PRIOR_DAYS))

    def expected(self, values: np.ndarray) -> np.ndarray:
        return self.mean[None]

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        x, size = np.nan_to_num(values), self.size
        ways = gammaln(x + size) - gammaln(size) - gammaln(x + 1)
        return ways.sum(axis=1, keepdims=True) + self._fit(values)

    def deviance(self, values: np.ndarray) -> np.ndarray:
        x = np.nan_to_num(values)
        perfect = xlogy(x, x / (x + self.size)) - self.size * np.log1p(x / self.size)
        return 2.0 * (perfect.sum(axis=1, keepdims=True) - self._fit(values))

    def _fit(self, values: np.ndarray) -> np.ndarray:
        hits = np.nan_to_num(values) @ np.log(self.mean / (self.mean + self.size)).T
        return hits - ~np.isnan(values) @ (self.size * np.log1p(self.mean / self.size)).T


@saved(
    "cpd.RealEmission", mean=np.ndarray, shape=np.ndarray, log_noise=np.ndarray, hours=np.ndarray
)
@dataclass(frozen=True, eq=False)
class RealEmission:
    """N(mean, circadian covariance + noise) (Eq. 2.4). The noise differs by slot but not by class.

    :ivar shape: each class's log lengthscale and Fourier coefficients, in units of `scale`.
    :ivar log_noise: each slot's log noise variance above the floor, in those units too.
    """

    mean: np.ndarray
    shape: np.ndarray
    log_noise: np.ndarray
    hours: np.ndarray
    scale: float
    zero_mean: bool

    @classmethod
    def start(
        cls, values: np.ndarray, weights: np.ndarray, hours: np.ndarray, order: int, zero_mean: bool
    ) -> "RealEmission":
        observed = values[~np.isnan(values)]
        scale = (np.sqrt(np.mean(observed**2)) if zero_mean else observed.std()) or 1.0
        mean = class_means(values, weights, observed.mean())
        if zero_mean:
            mean = np.zeros_like(mean)
        shape = np.zeros((weights.shape[1], 2 * order + 2))
        shape[:, 1] = 1.3
        first = cls(mean, shape, np.full(len(hours), -1.0), hours, float(scale), zero_mean)
        return first.refit(values, weights)

    @property
    def num_parameters(self) -> int:
        return (0 if self.zero_mean else self.mean.size) + self.shape.size + self.log_noise.size

    def kernel(self, position: int) -> Circadian:
        """One class's covariance over the hours of the day, without the noise."""
        log_lengthscale, *coefficients = self.shape[position]
        return Circadian(24.0, 0, self.scale**2, np.exp(log_lengthscale), np.array(coefficients))

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        """[K, S, S], noise included."""
        return self.scale**2 * self._evaluate(self.shape, self.log_noise)[2]

    def with_class(self, values: np.ndarray) -> "RealEmission":
        """A few days cannot show a covariance, so the new class takes that of the largest."""
        mean = _with_new_mean(values, self.mean)
        if self.zero_mean:
            mean = np.zeros_like(mean)
        return replace(self, mean=mean, shape=np.vstack([self.shape, self.shape[0]]))

    def expected(self, values: np.ndarray) -> np.ndarray:
        return self.mean + np.einsum("kij,tkj->tki", self.covariance, self._solve(values)[1])

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        residuals, solved, log_determinant, _, _ = self._solve(values)
        slots = np.sum(~np.isnan(values), axis=1, keepdims=True)
        squares = np.sum(residuals * solved, axis=-1)
        return -0.5 * (squares + log_determinant + slots * np.log(2 * np.pi))

    def deviance(self, values: np.ndarray) -> np.ndarray:
        residuals, solved, *_ = self._solve(values)
        return np.sum(residuals * solved, axis=-1)

    def refit(self, values: np.ndarray, weights: np.ndarray) -> "RealEmission":
        """Missing slots enter through their conditional means and covariances."""
        _, solved, _, precision, pattern = self._solve(values)
        cov, days = self.covariance, weights.sum(axis=0)
        filled = self.mean + np.einsum("kij,tkj->tki", cov, solved, optimize=True)
        totals = np.einsum("tk,tki->ki", weights, filled)
        overall = totals.sum(axis=0) / days.sum()
        mean = (totals + _PRIOR_DAYS * overall) / (days + _PRIOR_DAYS)[:, None]
        if self.zero_mean:
            mean = np.zeros_like(mean)

        by_pattern = np.zeros(precision.shape[:2])
        np.add.at(by_pattern, pattern, weights)
        known = cov @ np.einsum("pk,pkij->kij", by_pattern, precision) @ cov
        unknown = days[:, None, None] * cov - known
        centred = (np.sqrt(weights)[:, :, None] * (filled - mean)).transpose(1, 0, 2)
        scatter = (centred.transpose(0, 2, 1) @ centred + unknown) / self.scale**2

        def unpack(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return theta[: self.shape.size].reshape(self.shape.shape), theta[self.shape.size :]

        theta = np.append(self.shape, self.log_noise)
        theta = optimize.minimize(
            lambda theta: self._evaluate(*unpack(theta), scatter, days)[:2],
            theta,
            jac=True,
            bounds=[(-6.0, 6.0)] * len(theta),
            options={"maxiter": 6},
        ).x
        shape, log_noise = unpack(theta)
        return replace(self, mean=mean, shape=shape, log_noise=log_noise)

    def _evaluate(
        self, shape: np.ndarray, log_noise: np.ndarray, scatter: Any = 0.0, days: Any = 1.0
    ) -> tuple[np.ndarray, ...]:
        K, S = len(shape), len(log_noise)
        scatter, days = scatter + np.zeros((K, S, S)), days + np.zeros(K)
        arrays = shape, log_noise, self.hours * np.pi / 12, scatter, days
        return tuple(t.numpy() for t in _compiled(shape.shape[1])(*map(tf.constant, arrays)))

    def _solve(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Residuals r, Σ⁻¹ r and log |Σ| by day and class, Σ⁻¹ by pattern, and each day's pattern.

        A pattern is a set of observed slots. Its precision Σ⁻¹ is zero for the other slots.
        """
        patterns, pattern = np.unique(~np.isnan(values), axis=0, return_inverse=True)
        both = (patterns[:, :, None] & patterns[:, None, :])[:, None]
        padded = np.where(both, self.covariance, np.eye(values.shape[1]))
        precision = np.linalg.inv(padded) * both
        residuals = np.nan_to_num(values[:, None] - self.mean)
        solved = np.empty_like(residuals)
        for each, inverse in enumerate(precision):
            days = pattern == each
            solved[days] = (residuals[days].transpose(1, 0, 2) @ inverse).transpose(1, 0, 2)
        return residuals, solved, np.linalg.slogdet(padded)[1][pattern], precision, pattern


@functools.cache
def _compiled(width: int) -> Callable[..., tuple[tf.Tensor, ...]]:
    """The loss of the covariances given the scatter matrices, its gradient, and the covariances."""
    shapes = [[None, width], [None], [None], [None, None, None], [None]]

    @tf.function(input_signature=[tf.TensorSpec(s, tf.float64) for s in shapes], autograph=False)
    def evaluate(shape: Any, log_noise: Any, angle: Any, scatter: Any, days: Any) -> tuple:
        with tf.GradientTape() as tape:
            tape.watch([shape, log_noise])
            noise = tf.linalg.diag(_LEAST_NOISE + tf.exp(log_noise))
            cov = covariance(angle, angle, tf.exp(shape[:, 0]), shape[:, 1:]) + noise
        chol, total = tf.linalg.cholesky(cov), tf.reduce_sum(days)
        identity = tf.ones_like(cov) * tf.eye(tf.shape(cov)[1], dtype=cov.dtype)
        precision = tf.linalg.cholesky_solve(chol, identity)
        half_log_determinant = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(chol)), 1)
        loss = tf.reduce_sum(days * half_log_determinant) + 0.5 * tf.reduce_sum(precision * scatter)
        by_cov = 0.5 * (days[:, None, None] * precision - precision @ scatter @ precision)
        by_shape, by_noise = tape.gradient(cov, [shape, log_noise], by_cov / total)
        return loss / total, tf.concat([tf.reshape(by_shape, [-1]), by_noise], 0), cov

    return evaluate
