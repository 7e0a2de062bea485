"""Likelihoods that add exact zeros to another one."""

import abc
from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from scipy import special

from ..storage import saved
from . import columns, cumulative, marginal, quadrature, tails
from .arrays import Array, as_array, as_tensor
from .base import Moments, reject
from .counts import Poisson
from .wrapping import Wrapper, from_inner

_RAREST = 0.02  # The least share of either part to start from.


class ExtraZeros(Wrapper):
    """y is 0 with probability sigmoid(g), and otherwise follows `inner`. g is the last function."""

    starts_with_location = False

    def __init__(self, likelihood: gpflow.likelihoods.Likelihood) -> None:
        super().__init__(likelihood, extra_functions=1)

    @property
    def family_name(self) -> str:
        return f"{type(self).__name__}({self.inner.family_name})"

    @abc.abstractmethod
    def _with_zeros(
        self, y: tf.Tensor, log_zero: tf.Tensor, log_rest: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """log p(y), from the extra zeros' log probability and the other part as a function of y."""

    @abc.abstractmethod
    def _inner_rows(self, X: Array, y: Array) -> Array:
        """A mask of rows that could be those that `inner` gave."""

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        f, g = F[..., :-1], F[..., -1]
        return self._with_zeros(
            y,
            -tf.nn.softplus(-g),
            lambda y: self.inner.conditional_log_prob(X, f, y) - tf.nn.softplus(g),
        )

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        f, g = F[..., :-1], F[..., -1]

        def log_rest(y: tf.Tensor) -> tf.Tensor:
            return self.inner.log_tail(X, f, y, upper) - tf.nn.softplus(g)

        rest, log_zero = log_rest(self._positive(y)), -tf.nn.softplus(-g)
        if upper:
            return tf.where(y > 0.0, rest, as_tensor(0.0))
        return tf.where(y > 0.0, tails.log_add_exp(log_zero, rest), self._log_density(X, F, y))

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        mean, variance = self.inner._moments(X, F[..., :-1])  # noqa: SLF001
        return _thinned(mean, variance, F[..., -1:])

    def _expected_if_positive(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """E log p(y|f) on the rows where y > 0, where the two parts separate."""
        own = self.inner.expected_log_prob(X, mean[:, :-1], cov[:, :-1, :-1], self._positive(y))
        return own - quadrature.expect_scalar(tf.nn.softplus, mean[:, -1], cov[:, -1, -1])

    def _positive(self, y: tf.Tensor) -> tf.Tensor:
        """y, with something that `inner` takes in place of the zeros that it does not."""
        return tf.where(y > 0.0, y, as_tensor(self.inner.safe_value))

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        def log_rest(y: tf.Tensor) -> tf.Tensor:
            def given(z: tf.Tensor) -> tf.Tensor:
                g, rows = _given_last(z, X, mean, cov, y)
                own = tf.reshape(self.inner.predictive_log_prob(*rows), tf.shape(z))
                return own - tf.nn.softplus(g)

            return marginal.log_expect_standard(given, y, 32)

        return self._with_zeros(y, tf.math.log(_chance_of_zero(mean, cov)), log_rest)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        nodes, weights = quadrature.grid_rule(1, 65, 0.3)
        g, rows = _given_last(as_tensor(nodes) + tf.zeros_like(mean[:, 0]), X, mean, cov)
        moments = self.inner.predictive_moments(*rows)
        means, variances = (tf.reshape(each, [len(nodes), -1, 1]) for each in moments)
        return quadrature.mix_moments(weights, *_thinned(means, variances, g[..., None]))

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        draws = self.inner.sample(X, F[..., :-1], rng)
        return np.where(rng.random(draws.shape) < special.expit(F[..., -1]), 0.0, draws)

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        above = 1 - self.inner._cdf(X, F[..., :-1], y)  # noqa: SLF001
        return np.asarray(1 - special.expit(-F[..., -1]) * above)

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        cdf, location = self.inner._cdf, self.location_weights(X, mean)  # noqa: SLF001
        zero = as_array(_chance_of_zero(as_tensor(mean), as_tensor(cov)))
        below = cumulative.average_cdf(
            lambda rows, F, y: special.expit(-F[..., -1]) * cdf(X[rows], F[..., :-1], y),
            *(mean, cov, location),
        )
        # Dividing by what the same rule gives for the whole cancels most of its error in g.
        whole = cumulative.average_cdf(
            lambda rows, F, y: special.expit(-F[..., -1]), mean, cov, location
        )(np.arange(len(X)), zero)

        def averaged(rows: Array, y: Array) -> Array:
            share, inside = np.zeros(len(rows)), ~np.isin(y, self.atoms) & (whole[rows] > 0)
            share[inside] = below(rows[inside], y[inside]) / whole[rows[inside]]
            return np.asarray(zero[rows] + (1 - zero[rows]) * np.minimum(share, 1.0))

        return averaged

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        rows = self._inner_rows(X, y)
        location, scale = self.inner.function_start(X[rows], y[rows])
        share = np.clip(1 - rows.mean(), _RAREST, 1 - _RAREST) if len(y) else 0.5
        return [*location, special.logit(share)], [*scale, 1.0]

    def _adapt(self, X: Array, y: Array) -> None:
        rows = self._inner_rows(X, y)
        self.inner.adapt(X[rows], y[rows])


@saved()
class Hurdle(ExtraZeros):
    """An amount that is exactly 0 with probability sigmoid(g), as rain, claims and spending are.

    :param likelihood: that of the positive amounts, such as `Gamma()`. g follows its functions.
    """

    atoms = (0.0,)

    def __init__(self, likelihood: gpflow.likelihoods.Likelihood) -> None:
        super().__init__(likelihood)
        if self.kind != "continuous" or self.support[0] != 0 or self.inner.atoms:
            raise ValueError(
                "Hurdle takes a likelihood for positive amounts, such as Gamma() or LogNormal(), "
                f"which {self.inner.family_name} is not. For counts, use ZeroInflated."
            )

    def _with_zeros(
        self, y: tf.Tensor, log_zero: tf.Tensor, log_rest: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        return tf.where(y > 0.0, log_rest(self._positive(y)), log_zero)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        zero = -quadrature.expect_scalar(tf.nn.softplus, -mean[:, -1], cov[:, -1, -1])
        return tf.where(y > 0.0, self._expected_if_positive(X, mean, cov, y), zero)

    def _inner_rows(self, X: Array, y: Array) -> Array:
        return y > 0

    def _check(self, X: Array, y: Array) -> None:
        reject(y < 0, y, "a number of at least 0", "Correct it, set it to NaN, or use Gaussian.")
        self.inner.check(X, np.where(y > 0, y, np.nan))


@saved()
class ZeroInflated(ExtraZeros):
    """Counts that are 0 with probability sigmoid(g), and otherwise follow another likelihood.

    :param likelihood: one for counts, such as `NegativeBinomial()`. g follows its functions.
    """

    def __init__(self, likelihood: gpflow.likelihoods.Likelihood) -> None:
        super().__init__(likelihood)
        if self.kind != "count" or self.support[0] != 0:
            raise ValueError(
                "ZeroInflated takes a likelihood for counts from 0, such as NegativeBinomial(), "
                f"which {self.inner.family_name} is not. For amounts, use Hurdle."
            )

    def _with_zeros(
        self, y: tf.Tensor, log_zero: tf.Tensor, log_rest: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        counted = log_rest(y)
        return tf.where(y > 0.0, counted, tails.log_add_exp(log_zero, counted))

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        zero = quadrature.expect(lambda F: self._log_density(X, F, tf.zeros_like(y)), mean, cov)
        return tf.where(y > 0.0, self._expected_if_positive(X, mean, cov, y), zero)

    def _inner_rows(self, X: Array, y: Array) -> Array:
        """Expectation-maximisation, with each step's share of the zeros taken evenly."""
        rows = y > 0
        if not rows.any():
            return rows
        for _ in range(20):
            F = np.tile(self.inner.function_start(X[rows], y[rows])[0], (len(y), 1))
            odds = as_array(self.inner.conditional_log_prob(X, F, 0 * y))
            odds += special.logit(min(rows.mean(), 1 - _RAREST))
            counted = np.floor(np.cumsum(special.expit(odds) * (y == 0)))
            before, rows = rows, (y > 0) | (np.diff(counted, prepend=0) > 0)
            if rows.sum() == before.sum():
                break
        return rows

    def _check(self, X: Array, y: Array) -> None:
        self.inner.check(X, y)


@saved()
class ZeroInflatedPoisson(ZeroInflated):
    """y is 0 with probability sigmoid(f₂), and otherwise Poisson(exposure · exp(f₁)).

    :param exposure: a number, the name of a column of X, or a `Column`.
    """

    exposure = from_inner("exposure")

    def __init__(self, exposure: columns.Source = 1.0) -> None:
        super().__init__(Poisson(exposure))

    @property
    def family_name(self) -> str:
        return type(self).__name__


def _chance_of_zero(mean: tf.Tensor, cov: tf.Tensor) -> tf.Tensor:
    return quadrature.expected_sigmoid(mean[:, -1], cov[:, -1, -1])


def _thinned(mean: tf.Tensor, variance: tf.Tensor, g: tf.Tensor) -> Moments:
    """The moments of a variable that is replaced by 0 with probability sigmoid(g)."""
    kept = tf.sigmoid(-g)
    return kept * mean, kept * (variance + tf.sigmoid(g) * tf.square(mean))


def _given_last(
    z: tf.Tensor, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, *y: tf.Tensor
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """g at its standard scores `z [S, N]`, and S·N rows of X, the others' moments given g, y."""
    deviation = tf.sqrt(quadrature.padded(cov[:, -1, -1]))
    slope = cov[:, :-1, -1] / deviation[:, None]
    shifted = tf.reshape(mean[:, :-1] + z[..., None] * slope, [-1, slope.shape[-1]])
    rest = cov[:, :-1, :-1] - slope[:, :, None] * slope[:, None, :]
    rest = tf.linalg.set_diag(rest, tf.maximum(tf.linalg.diag_part(rest), 0.0))
    rows = tf.tile(tf.range(tf.shape(X)[0]), tf.shape(z)[:1])
    X, rest, *values = (tf.gather(each, rows) for each in (X, rest, *y))
    return mean[:, -1] + deviation * z, [X, shifted, rest, *values]
