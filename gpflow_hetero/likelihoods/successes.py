"""Likelihoods for the number of successes in some trials."""

from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

from ..storage import NUMERIC, saved
from . import columns, parameters, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject
from .counts import log_arrangements

# The steps of a rule in sinh of the standard score, since a Beta's logit has long tails.
_STEPS = np.linspace(-3.6, 3.6, 33)
_USUAL_DISPERSION = 0.05


@saved(trials=columns.SAVED)
class Binomial(OutputLikelihood):
    """The number of successes in `trials` attempts, each with probability sigmoid(f).

    :param trials: a number, the name of a column of X, or a `Column`.
    """

    link = "logit"
    kind = "count"
    support = (0.0, np.inf)
    _sources = ("trials",)

    def __init__(self, trials: columns.Source) -> None:
        super().__init__(latent_dim=1)
        self.trials = columns.as_source(trials, "trials")
        if isinstance(self.trials, float) and not self.trials.is_integer():
            raise ValueError(f"trials must be a whole number, but got {trials!r}.")

    def _trials(self, X: tf.Tensor) -> tf.Tensor:
        return tf.maximum(columns.read(self.trials, X, "trials"), 0.0)

    def _trials_array(self, X: Array) -> Array:
        return np.maximum(columns.read_array(self.trials, X, "trials"), 0.0)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        n, f = self._trials(X), F[..., 0]
        return log_arrangements(y, n - y + 1.0) + y * f - n * tf.nn.softplus(f)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        average = self._trials(X)[..., None] * tf.sigmoid(F)
        return average, average * tf.sigmoid(-F)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        n, m = self._trials(X), mean[:, 0]
        softplus = quadrature.expect_scalar(tf.nn.softplus, m, cov[:, 0, 0])
        return log_arrangements(y, n - y + 1.0) + y * m - n * softplus

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        trials = self._trials_array(X).astype(np.int64)
        return np.asarray(rng.binomial(trials, special.expit(F[..., 0])), dtype=float)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        failures = self._trials_array(X) - y
        below = special.betainc(np.maximum(failures, 1), y + 1, special.expit(-F[..., 0]))
        return np.where(failures > 0, below, 1.0)

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return tails.binomial(y, self._trials(X), F[..., 0], upper)

    def largest_value(self, X: Array) -> Array:
        return self._trials_array(X)

    def _check(self, X: Array, y: Array) -> None:
        observed, trials = ~np.isnan(y), columns.read_array(self.trials, X, "trials")
        whole = "a whole number of at least 0"
        remedy = "Give the number of successes, not their share, or use Beta for proportions."
        reject(observed & ~self.possible(y), y, whole, remedy)
        remedy = "Correct it, or set the row's successes to NaN."
        reject(observed & ~self.possible(trials), trials, whole, remedy, "the number of trials")
        if np.any(y > trials):
            limit = f"a count of at most its {trials[np.argmax(y > trials)]:.12g} trials"
            reject(y > trials, y, limit, "Check trials=, or set the row's successes to NaN.")

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [special.logit((y.sum() + 0.5) / (self._trials_array(X).sum() + 1))], [1.0]


@saved(dispersion=NUMERIC)
class BetaBinomial(Binomial):
    """Successes in `trials` attempts, whose chance varies between rows about sigmoid(f).

    That chance is Beta(a, b) with a + b = 1 / dispersion. So two attempts of one row have the
    correlation dispersion / (1 + dispersion), and a small dispersion gives a `Binomial`.

    :param trials: a number, the name of a column of X, or a `Column`.
    :param dispersion: the dispersion to start from.
    """

    def __init__(self, trials: columns.Source, dispersion: float | None = None) -> None:
        super().__init__(trials)
        start = _USUAL_DISPERSION if dispersion is None else dispersion
        self.dispersion = parameters.positive_parameter(start, "dispersion")

    def noise_in_function_units(self) -> tf.Tensor | None:
        return 4.0 * as_tensor(self.dispersion)

    def _shapes(self, F: Any) -> tuple[tf.Tensor, tf.Tensor]:
        f = tf.clip_by_value(as_tensor(F)[..., 0], -60.0, 60.0)
        return tf.sigmoid(f) / self.dispersion, tf.sigmoid(-f) / self.dispersion

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        n, (a, b) = self._trials(X), self._shapes(F)
        return log_arrangements(y, a) + log_arrangements(n - y, b) - log_arrangements(n, a + b)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        mean, variance = super()._moments(X, F)
        excess = (self._trials(X)[..., None] - 1.0) * self.dispersion / (1.0 + self.dispersion)
        return mean, variance * (1.0 + excess)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        chances = rng.beta(*map(as_array, self._shapes(F)))
        return np.asarray(rng.binomial(self._trials_array(X).astype(np.int64), chances), float)

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        """A sum over the counts, so censoring takes time in proportion to the trials."""
        n = self._trials(X) + tf.zeros_like(y)
        counts = tf.reshape(tf.range(tf.reduce_max(n) + 1.0), [-1, *[1] * (F.shape.rank - 1)])
        is_inside = (counts <= n) & (counts >= y if upper else counts <= y)
        terms = self._log_density(X, F, tf.minimum(counts, n))
        return tf.reduce_logsumexp(tf.where(is_inside, terms, as_tensor(-np.inf)), 0)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        """There are at most y successes if the chance is below a draw of Beta(y + 1, n - y)."""
        failures = self._trials_array(X) - y
        shapes = *map(as_array, self._shapes(F)), y + 1, np.maximum(failures, 1)
        return np.where(failures > 0, _chance_below(*np.broadcast_arrays(*shapes)), 1.0)


def _chance_below(a: Array, b: Array, c: Array, d: Array) -> Array:
    """P(Beta(a, b) < Beta(c, d)), by averaging the wider one's cdf over the narrower one."""
    swap = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = (np.where(swap, *pair) for pair in ((d, a), (c, b), (b, c), (a, d)))
    steps = _STEPS.reshape(-1, *[1] * a.ndim)
    logits = np.log(c / d) + np.sqrt(1 / c + 1 / d) * np.sinh(steps)
    logs = c * logits - (c + d) * np.logaddexp(0, logits) + np.log(np.cosh(steps))
    chances = special.betainc(a, b, special.expit(logits))
    return np.asarray(np.sum(special.softmax(logs, axis=0) * chances, axis=0))
