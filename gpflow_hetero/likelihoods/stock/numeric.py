"""GPflow's likelihoods for numbers, and users' subclasses of them, as outputs."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import likelihoods as stock
from scipy import special

from ...storage import saved
from ...structure import overridden
from ...warning import UsageWarning, warn
from .. import cumulative, marginal, parameters, starting, tfp_support
from ..arrays import Array, as_array, as_tensor
from ..base import Moments, OutputLikelihood
from ..real import Gaussian
from . import known
from .wrapper import Stock, repeat_rows


@saved()
class StockNumeric(Stock):
    """A GPflow likelihood for numbers, whether a stock one or the user's."""

    def __init__(self, wrapped: stock.Likelihood, column: tuple[int, int]) -> None:
        super().__init__(wrapped.latent_dim or 1)
        self.wrapped, self.column = wrapped, column
        self.support = known.support(wrapped)
        for parameter in known.parameters(wrapped):
            if not callable(parameter):
                self._one_column.require_last_axis(np.shape(parameter))
        if isinstance(wrapped, stock.Poisson):
            self.kind = "count"
        if isinstance(wrapped, stock.MultiLatentTFPConditional):
            # A model may first need the wrapper while it is being traced.
            with tf.init_scope():
                probes = (as_tensor([[f] * self.latent_dim]) for f in (0.3, 0.7))
                members = map(wrapped.conditional_distribution, probes)
                self.kind, self.support = tfp_support.describe(*members)

    @property
    def link(self) -> str | None:  # type: ignore[override]
        if isinstance(self.wrapped, stock.Gaussian | stock.StudentT):
            return "identity"
        return "log" if getattr(self.wrapped, "invlink", None) is tf.exp else None

    @property
    def heavy_tailed(self) -> bool:  # type: ignore[override]
        return isinstance(self.wrapped, stock.StudentT)

    def gaussian_noise(self) -> tf.Tensor | None:
        noise = self._constant_variance()
        return None if noise is None else tf.reshape(self._one_column.select(noise), [])

    def portable(self) -> OutputLikelihood:
        noise = self._constant_variance()
        if noise is None or noise.shape.rank:
            return self
        ours = Gaussian(variance=1.0)
        ours.variance = noise
        return ours

    def _constant_variance(self) -> gpflow.Parameter | None:
        """The noise of an exact `gpflow.likelihoods.Gaussian`, unless it is a function of X."""
        noise = self.wrapped.variance if type(self.wrapped) is stock.Gaussian else None
        return noise if isinstance(noise, gpflow.Parameter) else None

    @property
    def _is_gaussian(self) -> bool:
        return type(self.wrapped) in (stock.Gaussian, stock.GaussianMC)

    @property
    def _is_additive(self) -> bool:
        """Whether y is f plus noise."""
        return isinstance(self.wrapped, stock.Gaussian | stock.StudentT) and self.keeps_density

    @property
    def _has_own_moments(self) -> bool:
        return bool(overridden(self.wrapped, ["conditional_mean", "conditional_variance"]))

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        if not self._has_own_moments and not self.keeps_density:
            raise NotImplementedError(
                f"{type(self.wrapped).__name__} defines its own density but not its mean and "
                "variance. Define _conditional_mean and _conditional_variance."
            )
        flat = repeat_rows(X, F), tf.reshape(F, [-1, self.latent_dim])
        mean, variance = self._own.conditional_mean(*flat), self._own.conditional_variance(*flat)
        return tf.reshape(mean, tf.shape(F[..., :1])), tf.reshape(variance, tf.shape(F[..., :1]))

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        if self._is_gaussian:
            noise = self._moments(X, mean)[1]
            return marginal.normal_log_density(y - mean[:, 0], (cov[:, 0] + noise)[:, 0])
        if self.heavy_tailed and self.keeps_density:
            given, select = self._given(X, mean), self._one_column.select
            scale, df = (select(given.scale) * tf.ones_like(mean))[:, 0], select(given.df)[..., 0]
            residual, variance = (y - mean[:, 0]) / scale, cov[:, 0, 0] / tf.square(scale)
            return marginal.log_student_normal(residual, variance, df) - tf.math.log(scale)
        return super()._predictive_log_prob(X, mean, cov, y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        # GPflow's method ignores correlations, so conditional moments are better for several f.
        integrate = self.latent_dim > 1 and (self._has_own_moments or self.keeps_density)
        if overridden(self.wrapped, ["predict_mean_and_var"]) and not integrate:
            return self._own.predict_mean_and_var(X, mean, tf.linalg.diag_part(cov))
        if self._is_additive and not self._has_own_moments:
            return mean, cov[:, 0] + self._moments(X, mean)[1]
        return super()._predictive_moments(X, mean, cov)

    def _given(self, X: Any, F: Any) -> Any:
        """The TFP distribution of all the columns that `wrapped` models, `[..., N, P]`."""
        F = self._one_column.repeat(as_tensor(F))
        return known.distribution(self.wrapped, as_tensor(X), F)

    def _require_distribution(self) -> None:
        if not self.keeps_density:
            raise NotImplementedError(
                f"{type(self.wrapped).__name__} defines its own density, and GPflow has no way to "
                "say how to draw y or give its cdf, so it has no samples or quantiles. Use "
                "FromDistribution, or subclass OutputLikelihood."
            )

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        self._require_distribution()
        return as_array(self._one_column.select(tfp_support.draw(self._given(X, F), rng)))[..., 0]

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        self._require_distribution()
        below = tfp_support.ask(self._given(X, F), "cdf", as_tensor(y[:, None]))
        return as_array(self._one_column.select(below))[..., 0]

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        self._require_distribution()
        tail = tfp_support.log_tail(self._given(X, F), y[:, None], upper, self.kind != "continuous")
        return self._one_column.select(tail)[..., 0]

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        self._require_distribution()
        if not self._is_gaussian:
            return super().predictive_cdf(X, mean, cov)
        deviation = np.sqrt(as_array(self.predictive_moments(X, mean, cov)[1]))[:, 0]
        return lambda rows, y: special.ndtr((y - mean[rows, 0]) / deviation[rows])

    def check_inputs(self, X: Array) -> None:
        for function in (each for each in known.parameters(self.wrapped) if callable(each)):
            self._one_column.require_last_axis(function(as_tensor(X[:1])).shape)

    def _check(self, X: Array, y: Array) -> None:
        self.check_inputs(X)
        super()._check(X, y)

    def possible(self, y: Array) -> Array:
        # A subclass with its own density may put mass on the ends, as zero inflation does.
        at_end = np.isfinite(y) & np.isin(y, self.support)
        takes_zero = isinstance(self.wrapped, stock.Exponential)
        closed = at_end.any() and (takes_zero or not self.keeps_density)
        return np.asarray(super().possible(y) | at_end & closed)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        centre, spread = parameters.centre(y), parameters.spread(y)
        if self._is_additive:
            return [centre], [spread]
        if isinstance(self.wrapped, stock.HeteroskedasticTFPConditional):
            if np.isfinite(self.support).any():  # The first function is not in the units of y.
                return starting.search_several(self, X, y, np.zeros(2, bool))
            link, scales = self.wrapped.scale_transform, np.array([0.6, 1.0]) * spread
            if isinstance(link, tfp.bijectors.Bijector):
                low, middle = as_array(link.inverse(as_tensor(scales)))
            else:
                low, middle = starting.invert_link(link, scales)
            return [centre, middle], [spread, abs(middle - low) or 1.0]
        if self.latent_dim > 1 or len(y) == 0:
            return np.zeros(self.latent_dim), np.ones(self.latent_dim)
        return starting.search_one(self, X, y)

    def _adapt(self, X: Array, y: Array) -> None:
        if not self._is_additive:
            return
        name, power = ("scale", 1) if self.heavy_tailed else ("variance", 2)
        noise, spread = getattr(self.wrapped, name), parameters.spread(y)
        # GPflow does not record whether a value was given, so its default of 1 is taken as not.
        if isinstance(noise, gpflow.Parameter) and noise.trainable and np.allclose(noise, 1):
            least = 2 * getattr(self.wrapped, f"{name}_lower_bound")
            noise.assign(as_tensor(np.full(noise.shape, max((0.5 * spread) ** power, least))))
            if (0.03 * spread) ** power < least:
                ours = "StudentT" if self.heavy_tailed else "Gaussian"
                warn(
                    f"GPflow's {ours} has a lower limit on its noise that is large for values "
                    f"this small. Use gpflow_hetero.likelihoods.{ours}, or larger units.",
                    UsageWarning,
                )
