"""Gaussian and log-normal outputs whose noise is uneven, and has heavy tails."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special
from scipy.spatial.distance import cdist

from ..deviations import Deviations
from ..state import state_variable
from ..storage import NUMERIC, saved
from ..structure import attributes, copied
from ..transforms import value_of
from . import cumulative, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import LeftOut, Moments
from .marginal import normal_log_density
from .noise_profile import NoiseProfile
from .positive import LogNormal
from .real import Gaussian

WILD_CHANCE = 1e-6
_FENCE = 5.0  # Times the range of the middle 80% of the values.
_FAR_ROWS_TO_CHECK = 50
# The variance of y grows as exp of that of log y, so one outlier could otherwise make it absurd.
_MOST_ADDED_TO_A_LOG = 2.0


class Normals(NamedTuple):
    """The parts of the noise: their log chances [K], and their centres and variances [N, K]."""

    log_chances: Any
    centres: Any
    variances: Any


@saved(profile=NoiseProfile, wild=NUMERIC)
class VaryingGaussian(Gaussian):
    """A `Gaussian` whose variance is multiplied by a `profile`, as `from_data` makes it.

    One value in a million may also be wild: a draw from a Cauchy distribution that ignores f.
    Only densities allow for that, so a typing error neither bends the fit nor widens its intervals.

    :param plain: the likelihood whose Parameters it takes over.
    :ivar variance: that of a typical row's noise, without the heavy tails.
    :ivar wild: the log chance of a wild value, and the centre and the scale of such values.
    """

    def __init__(self, plain: Gaussian, profile: NoiseProfile) -> None:
        super().__init__()
        for name, value in attributes(plain).items():
            setattr(self, name, value)
        self.profile, self.wild = profile, state_variable([-np.inf, 0.0, 1.0])

    @property
    def family_name(self) -> str:
        return "LogNormal" if self.link == "log" else "Gaussian"

    def portable(self) -> Gaussian:
        plain = LogNormal() if self.link == "log" else Gaussian()
        for name in attributes(plain):
            setattr(plain, name, getattr(self, name))
        return plain

    def averaged(self, X: Array) -> Gaussian:
        """The plain likelihood whose noise has the mean variance of this one's at some rows."""
        plain, variance = self.portable(), np.mean(self._mean_noise(X)) - float(self.floor)
        plain.variance = copied(self.variance)
        plain.variance.assign(as_tensor(variance))
        return plain

    def hold_if_frozen(self) -> None:
        """A variance that was frozen before any fit is meant as the noise of every row."""
        if not (self.variance.trainable or self.profile.is_learnt()):
            self.profile.switch_off()

    @contextlib.contextmanager
    def held_constant(self) -> Iterator[None]:
        """A block in which it is the plain likelihood. What made the noise uneven is forgotten."""
        levels, wild = self.profile.levels.numpy(), self.wild.numpy()
        self.profile.rises.assign(tf.zeros_like(self.profile.rises))
        self.profile.levels.assign(0 * levels)
        self.wild[0].assign(-np.inf)
        try:
            yield
        finally:
            self.profile.levels.assign(levels)
            self.wild.assign(wild)

    def deviations(self) -> list[Deviations]:
        return [Deviations(self.profile.rises)]

    def default_log_prior(self) -> Any:
        return self.profile.default_log_prior()

    def left_out(self, X: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, y: tf.Tensor) -> LeftOut:
        noise = self._normals(X)
        misfits, totals = (y - mean)[:, None] - noise.centres, noise.variances + variance[:, None]
        terms = noise.log_chances + normal_log_density(misfits, totals)
        log_density = self._or_wild(terms, y)
        # The site moves f as far as the mixture does. It is the usual one for a single normal.
        weights = tf.exp(terms - log_density[:, None]) / totals
        wild_share = tf.exp(self._log_wild(y) - log_density)
        scale = wild_share + tf.reduce_sum(weights * noise.variances, 1)
        slope, precision = tf.reduce_sum(weights * misfits, 1), tf.reduce_sum(weights, 1)
        return LeftOut(log_density, slope / scale, precision / scale)

    def weights(self, X: Array, mean: Array, variance: Array, y: Array) -> Array:
        """How much each value counts beside one that has the narrowest noise, given f's moments."""
        precision = self.left_out(*map(as_tensor, (X, mean, variance, y))).precision
        return as_array(precision * self._normals(X).variances[:, 0])

    def _normals(self, X: Any) -> Normals:
        X, variance = as_tensor(X), value_of(self.variance)
        if X.shape[-1] not in (None, len(self.profile.counts)):
            raise ValueError(
                f"This noise varies over {len(self.profile.counts)} inputs, but X has "
                f"{X.shape[-1]}. For another table, use likelihood.portable()."
            )
        changes = variance * tf.math.expm1(self.profile.log_factors(X))
        if self.link == "log":
            changes = tf.minimum(changes, _MOST_ADDED_TO_A_LOG)
        log_chances, variances = self.profile.log_chances(), self._row_noise(X)[..., None] + changes
        centres = value_of(self.profile.skew) * tf.sqrt(variance + self.floor + changes)
        # The profile leaves the mean of y alone.
        if self.link == "log":
            centres -= 0.5 * changes + tf.reduce_logsumexp(log_chances + centres, -1, keepdims=True)
        else:
            centres -= tf.reduce_sum(tf.exp(log_chances) * centres, -1, keepdims=True)
        return Normals(log_chances, centres, variances)

    def _log_wild(self, y: tf.Tensor) -> tf.Tensor:
        log_chance, centre, scale = tf.unstack(self.wild, 3)
        return log_chance - tf.math.log(math.pi * scale * (1.0 + tf.square((y - centre) / scale)))

    def _or_wild(self, terms: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        wild = self._log_wild(y)[..., None] + tf.zeros_like(terms[..., :1])
        return tf.reduce_logsumexp(tf.concat([terms, wild], -1), -1)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        noise = self._normals(X)
        terms = normal_log_density(y[..., None] - F - noise.centres, noise.variances)
        return self._or_wild(noise.log_chances + terms, y)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """A lower bound, in which the part of the noise is independent of f."""
        noise = self._normals(X)
        terms = normal_log_density(y[:, None] - mean - noise.centres, noise.variances)
        return self._or_wild(noise.log_chances + terms - 0.5 * cov[:, 0] / noise.variances, y)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        noise = self._normals(X)
        terms = normal_log_density(y[:, None] - mean - noise.centres, noise.variances + cov[:, 0])
        return self._or_wild(noise.log_chances + terms, y)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return F, tf.zeros_like(F) + self._mean_noise(X)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return mean, cov[:, 0] + self._mean_noise(X)

    def _mean_noise(self, X: tf.Tensor) -> tf.Tensor:
        noise = self._normals(X)
        squares = noise.variances + tf.square(noise.centres)
        return tf.reduce_sum(tf.exp(noise.log_chances) * squares, -1, keepdims=True)

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        noise = self._normals(X)
        z = (y[..., None] - F - noise.centres) * tf.math.rsqrt(noise.variances)
        return tf.reduce_logsumexp(noise.log_chances + tails.normal(z, upper), -1)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        log_chances, centres, variances = map(as_array, self._normals(X))
        z, rows = rng.normal(size=F.shape[:-1]), np.arange(len(centres))
        part = np.searchsorted(np.exp(log_chances).cumsum()[:-1], 1 - rng.random(z.shape))
        return np.asarray(F[..., 0] + centres[rows, part] + np.sqrt(variances[rows, part]) * z)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return _mixture_cdf(y - F[..., 0], *map(as_array, self._normals(X)))

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        log_chances, centres, variances = map(as_array, self._normals(X))
        centres, variances = centres + mean, variances + cov[:, 0]
        return lambda rows, y: _mixture_cdf(y, log_chances, centres[rows], variances[rows])

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        tame = ~is_wild(X, self.on_link_scale(y))
        return self.portable()._start(X[tame], y[tame])  # noqa: SLF001 (it is of the parent class)

    def _adapt(self, X: Array, y: Array) -> None:
        (centre,), (spread,) = self._start(X, y)
        self._adapt_to_variance(spread**2)
        self.wild.assign(as_tensor([math.log(WILD_CHANCE), centre, spread]))

    def on_link_scale(self, y: Array) -> Array:
        return np.log(y) if self.link == "log" else y


@saved()
class VaryingLogNormal(LogNormal, VaryingGaussian):
    """A `LogNormal` whose log is a `VaryingGaussian`."""

    def left_out(self, X: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, y: tf.Tensor) -> LeftOut:
        return super().left_out(X, mean, variance, tf.math.log(y))

    def _moments_under(self, X: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> Moments:
        noise = self._normals(X)
        average = quadrature.expected_exp(mean, (variance + self._row_noise(X))[..., None])
        logs = 2.0 * (noise.centres + noise.variances) + (variance - self._row_noise(X))[..., None]
        excess = tf.exp(noise.log_chances) * tf.math.expm1(logs)
        return average, tf.square(average) * tf.reduce_sum(excess, -1, keepdims=True)

    _start, _adapt = VaryingGaussian._start, VaryingGaussian._adapt  # noqa: SLF001 (a parent's)


def with_varying_noise(plain: Gaussian, profile: NoiseProfile) -> VaryingGaussian:
    return (VaryingLogNormal if plain.link == "log" else VaryingGaussian)(plain, profile)


def _mixture_cdf(y: Array, log_chances: Array, centres: Array, variances: Array) -> Array:
    z = (np.asarray(y)[..., None] - centres) / np.sqrt(variances)
    return np.asarray(special.ndtr(z) @ np.exp(log_chances))


def beyond_the_fence(y: Array) -> Array:
    if not len(y):
        return np.zeros(0, bool)
    low, high = np.quantile(y, 0.1, method="higher"), np.quantile(y, 0.9, method="lower")
    return np.asarray((np.abs(y - np.median(y)) > _FENCE * (high - low)) & (high > low))


def is_wild(X: Array, y: Array) -> Array:
    """The values far beyond the others, unless they lie together in X, as those of a peak do."""
    far = beyond_the_fence(y)
    if not len(rows := np.flatnonzero(far)[:_FAR_ROWS_TO_CHECK]):
        return far
    points = np.nan_to_num(X / np.maximum(np.nanstd(X, axis=0), 1e-300))
    nearest = [np.argpartition(cdist(points[[row]], points)[0], 1)[:2] for row in rows]
    return far & (far[nearest].all(axis=1).mean() < 0.5)
