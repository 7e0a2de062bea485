"""GPflow's likelihoods for classes, as outputs."""

from typing import Any

import numpy as np
import tensorflow as tf
from gpflow import likelihoods as stock
from scipy import special

from ...storage import INTEGER, saved
from .. import quadrature, softmax
from ..arrays import Array, as_array, as_tensor
from ..base import Moments
from ..discrete import ClassLikelihood
from .wrapper import Stock


@saved(kind=str, moment_dim=INTEGER)
class StockClasses(Stock, ClassLikelihood):
    """Any of them, through its density alone. The subclasses know more about GPflow's own."""

    def __init__(self, wrapped: Any, column: tuple[int, int]) -> None:
        if isinstance(wrapped, stock.Bernoulli):
            kind, count = "binary", 2
        elif isinstance(wrapped, stock.Ordinal):
            kind, count = "ordinal", wrapped.num_bins
        else:
            kind, count = "categorical", wrapped.num_classes
        super().__init__(wrapped.latent_dim or 1, count, None)
        self.wrapped, self.column, self.kind = wrapped, column, kind
        self.moment_dim = self.latent_dim

    def _as_Y(self, y: tf.Tensor) -> tf.Tensor:
        Y = self._position(y)[:, None]
        return tf.cast(Y, tf.int64) if isinstance(self.wrapped, stock.Softmax) else Y

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        if self.kind != "categorical":
            return super()._predictive_log_prob(X, mean, cov, y)
        # The adaptive rule needs a smooth density, and that of MultiClass has steps.
        return tf.math.log(self._select(self._predictive_moments(X, mean, cov)[0], y))

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        if isinstance(self.wrapped, stock.MultiClass):
            return special.ndtri(self._frequencies(y)), np.ones(self.num_classes)
        if isinstance(self.wrapped, stock.Softmax):
            log_p = np.log(self._frequencies(y))
            return log_p - log_p.mean(), np.ones(self.num_classes)
        edges = getattr(self.wrapped, "bin_edges", np.zeros(1))
        candidates = np.linspace(edges.min() - 3, edges.max() + 3, 601)
        inputs = as_tensor(np.zeros((len(candidates), X.shape[1])))
        p = as_array(self._class_probabilities(inputs, as_tensor(candidates[:, None])))
        fits = np.log(np.maximum(p, 1e-300)) @ self._frequencies(y)
        if np.isnan(fits).all():
            raise ValueError(
                f"{type(self.wrapped).__name__} gives NaN for a class at every f. GPflow's Ordinal "
                "does that with some builds of TensorFlow, whose erf is NaN at infinity. Use large "
                "finite outer edges in your density, or gpflow_hetero.likelihoods.Ordinal."
            )
        return [candidates[np.nanargmax(fits)]], [max(1.0, np.std(edges))]


@saved()
class StockOrdered(StockClasses):
    """GPflow's `Bernoulli` or `Ordinal`."""

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        if self.kind == "binary":
            return super()._log_density(X, F, y)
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
        if self.kind == "binary":
            return super()._expected_log_prob(X, mean, cov, y)
        return quadrature.expect(lambda F: self._log_density(X, F, y), mean, cov)


@saved()
class StockSoftmax(StockClasses):
    """GPflow's `Softmax`, with deterministic expectations in place of its random ones."""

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


@saved()
class StockMultiClass(StockClasses):
    """GPflow's `MultiClass`. Its expectations are GPflow's, which ignore correlations."""

    _expected_log_prob = Stock._expected_log_prob  # noqa: SLF001

    def _class_probabilities(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        link = self.wrapped.invlink
        largest = tf.one_hot(tf.argmax(F, -1), self.num_classes, dtype=F.dtype)
        return largest * (1.0 - link.epsilon) + (1.0 - largest) * link.eps_k1

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.math.log(self._select(self._class_probabilities(X, F), y))

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self.wrapped.predict_log_density(X, mean, tf.linalg.diag_part(cov), self._as_Y(y))

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        moments = self.wrapped.predict_mean_and_var(X, mean, tf.linalg.diag_part(cov))
        p = tf.ensure_shape(moments[0], [None, self.num_classes])
        return p, p * (1.0 - p)
