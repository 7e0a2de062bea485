"""GPflow's own likelihoods, behind the interface of `OutputLikelihood`."""

import math
import warnings
from typing import Any, cast

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import likelihoods as stock
from scipy import special

from . import cumulative, marginal, parameters, quadrature, softmax, tfp_support
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood
from .discrete import ClassLikelihood
from .one_column import OneColumn
from .real import Gaussian

_SUPPORTS = (
    (stock.Exponential | stock.Gamma | stock.Poisson, (0.0, np.inf)),
    (stock.Beta, (0.0, 1.0)),
)


def by_column(likelihood: stock.Likelihood, width: int) -> list[OutputLikelihood]:
    """An output for each of the `width` columns of Y that `likelihood` models."""
    if not isinstance(likelihood, stock.ScalarLikelihood):
        return [as_output(likelihood)] * width
    return [as_output(likelihood, (position, width)) for position in range(width)]


def as_output(likelihood: stock.Likelihood, column: tuple[int, int] = (0, 1)) -> OutputLikelihood:
    """`likelihood` itself if it is one of ours, or else a wrapper that keeps it as `.wrapped`."""
    if isinstance(likelihood, OutputLikelihood):
        return likelihood
    if not isinstance(likelihood, stock.Likelihood):
        hint = " Call the class to make one." if isinstance(likelihood, type) else ""
        raise ValueError(f"Expected a likelihood such as Gaussian(), but got {likelihood!r}.{hint}")
    several = likelihood.observation_dim not in (None, 1)
    if several or isinstance(likelihood, stock.SwitchedLikelihood):
        raise ValueError(
            f"{type(likelihood).__name__} models several columns of Y, but an output has one. "
            "List a likelihood for each column instead."
        )
    if isinstance(likelihood, stock.Softmax):
        return StockSoftmax(likelihood)
    if isinstance(likelihood, stock.MultiClass):
        return StockMultiClass(likelihood)
    if isinstance(likelihood, stock.Bernoulli | stock.Ordinal):
        return StockOrdered(likelihood)
    return StockNumeric(likelihood, column)


class Stock(OutputLikelihood):
    """What the wrappers of GPflow's likelihoods share."""

    wrapped: Any
    column: tuple[int, int] = (0, 1)
    """Which column of Y this is, and how many `wrapped` models."""

    @property
    def family(self) -> str:
        return f"gpflow.{type(self.wrapped).__name__}"

    @property
    def _own(self) -> Any:
        """The likelihood of this column."""
        scalar = isinstance(self.wrapped, stock.ScalarLikelihood)
        return OneColumn(self.wrapped, *self.column) if scalar else self.wrapped


class StockNumeric(Stock):
    """A GPflow likelihood for numbers, whether a stock one or the user's."""

    def __init__(self, wrapped: stock.Likelihood, column: tuple[int, int]) -> None:
        super().__init__(wrapped.latent_dim or 1)
        self.wrapped, self.column = wrapped, column
        for classes, support in _SUPPORTS:
            if isinstance(wrapped, classes):
                self.support = support
        if isinstance(wrapped, stock.Poisson):
            self.kind = "count"
        if isinstance(wrapped, stock.MultiLatentTFPConditional):
            # A model may first need the wrapper while it is being traced.
            with tf.init_scope():
                probes = (as_tensor([[f] * self.latent_dim]) for f in (0.3, 0.7))
                members = map(wrapped.conditional_distribution, probes)
                self.kind, self.support = tfp_support.describe(*members)

    @property
    def heavy_tailed(self) -> bool:  # type: ignore[override]
        return isinstance(self.wrapped, stock.StudentT)

    def gaussian_noise(self) -> tf.Tensor | None:
        if type(self.wrapped) is stock.Gaussian and isinstance(
            self.wrapped.variance, gpflow.Parameter
        ):
            return tf.reshape(self._own.select(self.wrapped.variance), [])
        return None

    def portable(self) -> OutputLikelihood:
        if self.gaussian_noise() is None or self.wrapped.variance.shape.rank:
            return self
        ours = Gaussian(self.wrapped.variance.numpy())
        ours.variance = self.wrapped.variance
        return ours

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return _wrapped_log_density(self._own, X, F, y)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        flat = _merge_rows(X, F), tf.reshape(F, [-1, self.latent_dim])
        mean = self._own.conditional_mean(*flat)
        variance = self._own.conditional_variance(*flat)
        return tf.reshape(mean, tf.shape(F[..., :1])), tf.reshape(variance, tf.shape(F[..., :1]))

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        # GPflow's own rules ignore correlations, or are random.
        if self.latent_dim > 1 or isinstance(self.wrapped, stock.MonteCarloLikelihood):
            return super()._expected_log_prob(X, mean, cov, y)
        variance = cov[:, 0] if self._is_gaussian else quadrature.padded(cov[:, 0])
        return self._own.variational_expectations(X, mean, variance, y[:, None])

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        if self._is_gaussian:
            noise = self._moments(X, mean)[1]
            return marginal.normal_log_density(y - mean[:, 0], (cov[:, 0] + noise)[:, 0])
        if isinstance(self.wrapped, stock.StudentT):
            scale = (self._own.select(self.wrapped._scale(X)) * tf.ones_like(mean))[:, 0]
            residual, variance = (y - mean[:, 0]) / scale, cov[:, 0, 0] / tf.square(scale)
            standard = marginal.log_student_normal(
                residual, variance, self._own.select(self.wrapped.df)[0]
            )
            return standard - tf.math.log(scale)
        return super()._predictive_log_prob(X, mean, cov, y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        if isinstance(self.wrapped, stock.Gaussian | stock.StudentT):
            return mean, cov[:, 0] + self._moments(X, mean)[1]
        return super()._predictive_moments(X, mean, cov)

    @property
    def _is_gaussian(self) -> bool:
        return type(self.wrapped) in (stock.Gaussian, stock.GaussianMC)

    def _given(self, X: Array, F: Array) -> Any:
        """The equivalent TFP distribution, with the batch shape `[..., N, 1]`."""
        wrapped, tfd = self.wrapped, tfp.distributions
        inputs, f = as_tensor(X), as_tensor(F)
        if isinstance(wrapped, stock.MultiLatentTFPConditional):
            return wrapped.conditional_distribution(f)
        if isinstance(wrapped, stock.Gaussian):
            return tfd.Normal(
                f, tf.sqrt(self._own.conditional_variance(inputs, f[(0,) * (f.ndim - 2)]))
            )
        if isinstance(wrapped, stock.StudentT):
            return tfd.StudentT(
                self._own.select(wrapped.df), f, self._own.select(wrapped._scale(inputs))
            )
        if isinstance(wrapped, stock.Poisson):
            return tfd.Poisson(wrapped.invlink(f) * self._own.select(wrapped.binsize))
        if isinstance(wrapped, stock.Exponential):
            return tfd.Exponential(1.0 / wrapped.invlink(f))
        if isinstance(wrapped, stock.Gamma):
            return tfd.Gamma(self._own.select(wrapped._shape(inputs)), 1.0 / wrapped.invlink(f))
        if isinstance(wrapped, stock.Beta):
            share, total = wrapped.invlink(f), self._own.select(wrapped._scale(inputs))
            return tfd.Beta(share * total, (1.0 - share) * total)
        raise NotImplementedError(
            f"{type(wrapped).__name__} does not say how to draw y or give its cdf, so it has no "
            "samples or quantiles. Use FromDistribution, or subclass OutputLikelihood."
        )

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return tfp_support.draw(self._given(X, F), rng)[..., 0]

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        return as_array(tfp_support.ask(self._given(X, F), "cdf", as_tensor(y[:, None])))[..., 0]

    def _predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        if not self._is_gaussian:
            return super()._predictive_cdf(X, mean, cov)
        deviation = np.sqrt(as_array(self.predictive_moments(X, mean, cov)[1]))[:, 0]
        return lambda rows, y: special.ndtr((y - mean[rows, 0]) / deviation[rows])

    def _possible(self, y: Array) -> Array:
        return np.asarray(
            super()._possible(y) | (y == 0) & isinstance(self.wrapped, stock.Exponential)
        )

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        wrapped, centre, spread = self.wrapped, parameters.centre(y), parameters.spread(y)
        if isinstance(wrapped, stock.Gaussian | stock.StudentT):
            return [centre], [spread]
        if isinstance(wrapped, stock.HeteroskedasticTFPConditional):
            low, middle = as_array(wrapped.scale_transform.inverse(as_tensor([0.6, 1.0]) * spread))
            return [centre, middle], [spread, abs(middle - low)]
        if self.latent_dim > 1 or len(y) == 0:
            return np.zeros(self.latent_dim), np.ones(self.latent_dim)
        # Whatever the link, the best constant is near one of these.
        log_size = math.log(abs(centre) or 0.5 / len(y))
        offsets = np.linspace(-6.0, 6.0, 121)
        unit_free = np.concatenate([offsets, log_size + offsets, offsets - log_size])
        candidates = np.append(unit_free, centre + spread * offsets / 6)
        stride = max(1, len(y) // 500)
        X, y = X[::stride], y[::stride]
        F = np.broadcast_to(candidates[:, None, None], (len(candidates), len(y), 1))
        fits = as_array(tf.reduce_mean(self._log_density(*map(as_tensor, (X, F, y))), 1))
        best = candidates[np.argmax(np.where(np.isfinite(fits), fits, -np.inf))]
        in_units = abs(best - centre) < spread and abs(best) > 10 + abs(log_size)
        return [best], [spread if in_units else 1.0]

    def _adapt(self, X: Array, y: Array) -> None:
        if isinstance(self.wrapped, stock.Gaussian | stock.StudentT):
            name, power = (
                ("variance", 2) if isinstance(self.wrapped, stock.Gaussian) else ("scale", 1)
            )
            noise = getattr(self.wrapped, name)
            # GPflow does not record whether a value was given, so its default of 1 is taken as not.
            if (
                isinstance(noise, gpflow.Parameter)
                and noise.trainable
                and np.allclose(noise.numpy(), 1)
            ):
                least = 2 * getattr(self.wrapped, f"{name}_lower_bound")
                start = max((0.5 * parameters.spread(y)) ** power, least)
                noise.assign(as_tensor(np.full(noise.shape, start)))
                if (0.03 * parameters.spread(y)) ** power < least:
                    kind = type(self.wrapped).__name__
                    warnings.warn(
                        f"GPflow's {kind} has a lower limit on its noise that is large for values "
                        f"this small. Use gpflow_hetero.likelihoods.{kind}, or larger units.",
                        stacklevel=2,
                    )


class StockOrdered(Stock, ClassLikelihood):
    """GPflow's `Bernoulli` or `Ordinal`."""

    def __init__(self, wrapped: stock.Bernoulli | stock.Ordinal) -> None:
        binary = isinstance(wrapped, stock.Bernoulli)
        super().__init__(1, 2 if binary else wrapped.num_bins, None)
        self.wrapped = wrapped
        self.kind = "binary" if binary else "ordinal"

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        if self.kind == "binary":
            return _wrapped_log_density(self._own, X, F, self._position(y))
        # GPflow's outer edges are infinite, where the erf of some TensorFlow builds gives NaN.
        edges = as_tensor(np.concatenate([[-1e9], self.wrapped.bin_edges, [1e9]]))
        position = tf.cast(self._position(y), tf.int32)
        low, high = (
            stock.utils.inv_probit((tf.gather(edges, i) - F[..., 0]) / self.wrapped.sigma)
            for i in (position, position + 1)
        )
        return tf.math.log(high - low + 1e-6)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        if self.kind == "ordinal":
            return super()._expected_log_prob(X, mean, cov, y)
        variance, Y = quadrature.padded(cov[:, 0]), self._position(y)[:, None]
        return self._own.variational_expectations(X, mean, variance, Y)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        edges = getattr(self.wrapped, "bin_edges", np.zeros(1))
        candidates = np.linspace(edges.min() - 3, edges.max() + 3, 601)
        inputs = as_tensor(np.zeros((len(candidates), X.shape[1])))
        p = as_array(self._class_probabilities(inputs, as_tensor(candidates[:, None])))
        fits = np.log(np.maximum(p, 1e-300)) @ self._frequencies(y)
        return [candidates[np.nanargmax(fits)]], [max(1.0, np.std(edges))]


class StockSoftmax(Stock, ClassLikelihood):
    """GPflow's `Softmax`, with deterministic expectations in place of its random ones."""

    kind = "categorical"

    def __init__(self, wrapped: stock.Softmax) -> None:
        count = cast(int, wrapped.num_classes)
        super().__init__(count, count, None)
        self.wrapped = wrapped
        self.moment_dim = self.num_classes

    def _relative(self, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        """The distribution of the other logits less the last one."""
        rows = cov[:, :-1] - cov[:, -1:]
        return mean[:, :-1] - mean[:, -1:], rows[:, :, :-1] - rows[:, :, -1:]

    def _class_probabilities(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(F)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self._select(tf.nn.log_softmax(F), y)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        normaliser = softmax.expected_log_normaliser(*self._relative(mean, cov))
        return self._select(mean, y) - mean[:, -1] - normaliser

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self._select(softmax.log_class_probabilities(*self._relative(mean, cov)), y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        p = tf.exp(softmax.log_class_probabilities(*self._relative(mean, cov)))
        return p, p * (1.0 - p)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        log_p = np.log(self._frequencies(y))
        return log_p - log_p.mean(), np.ones(self.num_classes)


class StockMultiClass(Stock, ClassLikelihood):
    """GPflow's `MultiClass`. Its expectations are GPflow's, which ignore correlations."""

    kind = "categorical"

    def __init__(self, wrapped: stock.MultiClass) -> None:
        super().__init__(wrapped.num_classes, wrapped.num_classes, None)
        self.wrapped = wrapped
        self.moment_dim = self.num_classes

    def _class_probabilities(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        link = self.wrapped.invlink
        largest = tf.one_hot(tf.argmax(F, -1), self.num_classes, dtype=F.dtype)
        return largest * (1.0 - link.epsilon) + (1.0 - largest) * link.eps_k1

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.math.log(self._select(self._class_probabilities(X, F), y))

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        variance, Y = tf.linalg.diag_part(cov), self._position(y)[:, None]
        return self._own.variational_expectations(X, mean, variance, Y)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        variance, Y = tf.linalg.diag_part(cov), self._position(y)[:, None]
        return self.wrapped._predict_log_density(X, mean, variance, Y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        moments = self.wrapped._predict_mean_and_var(X, mean, tf.linalg.diag_part(cov))
        p = tf.ensure_shape(moments[0], [None, self.num_classes])
        return p, p * (1.0 - p)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return special.ndtri(self._frequencies(y)), np.ones(self.num_classes)


def _merge_rows(values: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
    """Repeat `values [N, D]` to match `F [..., N, J]` once its leading axes are merged."""
    return tf.tile(values, [tf.reduce_prod(tf.shape(F)[:-2]), 1])


def _wrapped_log_density(
    wrapped: gpflow.likelihoods.Likelihood, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor
) -> tf.Tensor:
    # Not every likelihood broadcasts over leading axes, but all take matrices.
    flat = tf.reshape(F, [-1, F.shape[-1]])
    log_p = wrapped.log_prob(_merge_rows(X, F), flat, _merge_rows(y[:, None], F))
    return tf.reshape(log_p, tf.shape(F)[:-1])
