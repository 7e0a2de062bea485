"""A likelihood whose values pile up at their limits."""

from functools import partial
from numbers import Real

import gpflow
import numpy as np
import tensorflow as tf

from ..storage import OPTIONAL, saved
from . import cumulative, quadrature, tails
from .arrays import Array, as_tensor
from .base import Moments
from .wrapping import Tail, Wrapper

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_REACH = 300.0  # In standard deviations, how far a tail is followed.


@saved(low=OPTIONAL, high=OPTIONAL)
class Bounded(Wrapper):
    """A value that stops at a limit, as a percentage does at 100: the Tobit model.

    y is the value that `likelihood` gives, moved to the nearer limit if it lies beyond one.
    Predictions are of y, so they stay within the limits, where those of `Censored` do not.

    :param likelihood: one for continuous values, such as `Gaussian()`.
    :param low: the least value, or None. Likewise `high`.
    """

    def __init__(
        self,
        likelihood: gpflow.likelihoods.Likelihood,
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        super().__init__(likelihood, extra_functions=0)
        if self.kind != "continuous" or self.inner.atoms or not self.inner.has_tails:
            raise ValueError(
                "Bounded takes a continuous likelihood that has a distribution function, such as "
                f"Gaussian(), which {self.inner.family_name} is not."
            )
        limits, (first, last) = [each for each in (low, high) if each is not None], self.support
        are_numbers = limits and all(isinstance(each, Real) for each in limits)
        if not (are_numbers and np.all(np.diff([first, *limits, last]) > 0)):
            raise ValueError(
                f"Bounded needs low, high or both, in that order and strictly between {first:g} "
                f"and {last:g}, but got {low!r} and {high!r}. Give None for a side with none."
            )
        self.low, self.high = (None if each is None else float(each) for each in (low, high))
        self.support = first if low is None else float(low), last if high is None else float(high)

    @property
    def family_name(self) -> str:
        return f"Bounded({self.inner.family_name})"

    @property
    def atoms(self) -> tuple[float, ...]:  # type: ignore[override]
        return tuple(limit for limit in (self.low, self.high) if limit is not None)

    def _at_limits(self, y: tf.Tensor, inside: tf.Tensor, tail: Tail) -> tf.Tensor:
        for limit in self.atoms:
            inside = tf.where(y == limit, tail(0.0 * y + limit, limit == self.high), inside)
        return inside

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        inside = self.inner.conditional_log_prob(X, F, y)
        return self._at_limits(y, inside, partial(self.inner.log_tail, X, F))

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        def tail(limit: tf.Tensor, upper: bool) -> tf.Tensor:
            return quadrature.expect(lambda F: self.inner.log_tail(X, F, limit, upper), mean, cov)

        return self._at_limits(y, self.inner.expected_log_prob(X, mean, cov, y), tail)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        inside = self.inner.predictive_log_prob(X, mean, cov, y)
        return self._at_limits(y, inside, partial(self.inner.predictive_log_tail, X, mean, cov))

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        is_certain = y <= self.support[0] if upper else y >= self.support[1]
        return tf.where(is_certain, as_tensor(0.0), self.inner.log_tail(X, F, y, upper))

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        moments = self.inner._moments(X, F)  # noqa: SLF001
        return self._clipped(*moments, partial(self.inner.log_tail, X, F))

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        if self.link != "identity" or self.inner.gaussian_noise() is None:
            return super()._predictive_moments(X, mean, cov)
        mean, variance = self.inner.predictive_moments(X, mean, cov)
        centre, spread = mean[:, 0], tf.sqrt(variance[:, 0])
        return self._clipped(mean, variance, lambda y, up: tails.normal((y - centre) / spread, up))

    def _clipped(self, mean: tf.Tensor, variance: tf.Tensor, log_tail: Tail) -> Moments:
        """The moments of y, by integrating each tail outwards from the mean without limits."""
        centre = tf.stop_gradient(tf.clip_by_value(mean[..., 0], *map(as_tensor, self.support)))
        spread = tf.stop_gradient(tf.sqrt(variance[..., 0]))
        spread = tf.where(tf.math.is_finite(spread), spread, tf.ones_like(spread))
        shape = (-1, *[1] * centre.shape.rank)
        nodes, weights = (as_tensor(each.reshape(shape) / 2) for each in (_NODES + 1, _WEIGHTS))
        shift = square = 0.0
        for side, limit in zip((-1.0, 1.0), self.support, strict=True):
            end = tf.asinh(tf.minimum(side * (limit - centre) / spread, _REACH))
            distances = spread * tf.sinh(end * nodes)
            chances = tf.exp(log_tail(centre + side * distances, side > 0))
            areas = weights * end * spread * tf.cosh(end * nodes) * chances
            shift += side * tf.reduce_sum(areas, 0)
            square += 2.0 * tf.reduce_sum(areas * distances, 0)
        return (centre + shift)[..., None], tf.nn.relu(square - tf.square(shift))[..., None]

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return np.clip(self.inner.sample(X, F, rng), *self.support)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return np.where(y < self.support[1], self.inner._cdf(X, F, y), 1.0)  # noqa: SLF001

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        unbounded = self.inner.predictive_cdf(X, mean, cov)
        return lambda rows, y: np.where(y < self.support[1], unbounded(rows, y), 1.0)

    def largest_value(self, X: Array) -> Array:
        return np.full(len(X), self.support[1])

    def _check(self, X: Array, y: Array) -> None:
        super()._check(X, y)
        self.inner.check(X, y)
