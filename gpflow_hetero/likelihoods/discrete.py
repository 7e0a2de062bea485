"""Likelihoods for a fixed set of classes."""

from collections.abc import Iterable
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import special

from ..storage import INTEGER, NUMERIC, OPTIONAL, saved, saved_base
from . import encoding, parameters, quadrature, softmax
from .arrays import Array, as_array, as_tensor
from .base import Moments, OutputLikelihood, reject


@saved_base(num_classes=INTEGER, labels=tuple | None)
class ClassLikelihood(OutputLikelihood):
    """One of `num_classes` classes, which y identifies by their `codes`."""

    _hooks_from_density = (*OutputLikelihood._hooks_from_density, "_class_probabilities")  # noqa: SLF001

    def __init__(self, latent_dim: int, num_classes: int, labels: encoding.Labels | None) -> None:
        super().__init__(latent_dim)
        self.num_classes = num_classes
        self.labels = labels

    @property
    def codes(self) -> Array:
        """The float that stands for each class: a numeric label itself, or else its position."""
        return encoding.class_codes(self.num_classes, self.labels)

    @property
    def safe_value(self) -> float:
        return float(self.codes[0])

    def _position(self, y: tf.Tensor) -> tf.Tensor:
        """The position of each y among the classes, as a float."""
        if np.array_equal(self.codes, np.arange(self.num_classes)):
            return y
        return tf.cast(tf.argmin(tf.abs(y[:, None] - as_tensor(self.codes)), axis=1), y.dtype)

    def _select(self, values: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """The entry of `values [..., N, K]` for each y, or 0 if `values` stops short of it."""
        position = tf.cast(self._position(y), tf.int32)
        return tf.reduce_sum(values * tf.one_hot(position, values.shape[-1], dtype=y.dtype), -1)

    def _matches(self, y: Array) -> Array:
        """Whether each y is each class, as `[..., K]`. Codes may have passed through float32."""
        y, codes = as_array(y)[..., None], self.codes
        exact = y == codes
        return np.where(exact.any(-1, keepdims=True), exact, y == codes.astype(np.float32))

    def _frequencies(self, y: Array) -> Array:
        """The share of each class, with half a row added so that none is zero."""
        counts = self._matches(y).sum(0) + 0.5
        return np.asarray(counts / counts.sum())

    def _class_probabilities(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        """The probabilities `[..., N, K]` given F."""
        rows = tf.ones(tf.shape(X)[:1], F.dtype)
        return tf.exp(tf.stack([self._log_density(X, F, c * rows) for c in self.codes], axis=-1))

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        p, codes = self._class_probabilities(X, F), as_tensor(self.codes)
        if self.kind == "categorical":
            return p, p * (1.0 - p)
        average = tf.reduce_sum(p * codes, -1, keepdims=True)
        return average, tf.reduce_sum(p * tf.square(codes - average), -1, keepdims=True)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        p = self._class_probabilities(as_tensor(X), as_tensor(F))
        below = as_array(p).cumsum(-1)
        draws = rng.random(below.shape[:-1])[..., None] * below[..., -1:]
        return np.asarray(self.codes[np.sum(below[..., :-1] <= draws, axis=-1)])

    def adopt_labels(self, series: pd.Series) -> None:
        if self.labels is None:
            ordered = self.kind == "ordinal"
            self.labels = encoding.find_labels(pd.Series(series), self.num_classes, ordered)

    def encode(self, series: pd.Series) -> Array:
        if self.labels is None:
            remedy = "Give the likelihood its list of labels."
            return encoding.encode_numbers(pd.Series(series), remedy)
        return encoding.encode_labels(pd.Series(series), self.labels)

    def decode(self, values: Array) -> Array:
        if self.labels is None:
            return np.asarray(values)
        flat = as_array(values).ravel()
        self._check(np.empty((len(flat), 0)), flat)
        missing = np.isnan(flat)
        table = pd.Series(self.labels).to_numpy()
        decoded = table[self._matches(flat).argmax(-1)]
        if missing.any():
            blank: Any = np.nan if table.dtype.kind in "iuf" else None
            decoded = np.where(missing, blank, decoded)
        return np.asarray(decoded).reshape(np.shape(values))

    def possible(self, y: Array) -> Array:
        return np.asarray(self._matches(y).any(-1))

    def _check(self, X: Array, y: Array) -> None:
        expected = "one of " + ", ".join(f"{code:.12g}" for code in self.codes)
        remedy = "Recode it, set it to NaN, or use a likelihood that lists the labels in use."
        reject(~np.isnan(y) & ~self.possible(y), y, expected, remedy)


@saved()
class Bernoulli(ClassLikelihood):
    """y is 1, or the second label, with probability sigmoid(f).

    :param labels: the negative label and the positive one, if they are not 0 and 1.
    """

    kind = "binary"

    def __init__(self, labels: Iterable[Any] | None = None) -> None:
        count, names = encoding.parse_classes(2 if labels is None else labels, "Bernoulli")
        if count != 2:
            raise ValueError(f"Bernoulli takes two labels, but got {count}. Use Categorical.")
        super().__init__(1, count, names)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return -tf.nn.softplus((1.0 - 2.0 * self._position(y)) * F[..., 0])

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        against = (1.0 - 2.0 * self._position(y)) * mean[:, 0]
        return -quadrature.expect_scalar(tf.nn.softplus, against, cov[:, 0, 0])

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [special.logit(self._frequencies(y)[1])], [1.5]


@saved(moment_dim=INTEGER)
class Categorical(ClassLikelihood):
    """K classes without an order: a softmax of K − 1 functions, and of 0 for the last class.

    :param classes: K, for the classes 0 to K − 1, or a list of labels.
    """

    kind = "categorical"

    def __init__(self, classes: int | Iterable[Any]) -> None:
        count, labels = encoding.parse_classes(classes, "Categorical")
        super().__init__(count - 1, count, labels)
        self.moment_dim = count

    def _class_probabilities(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(softmax.with_reference(F))

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self._select(tf.nn.log_softmax(softmax.with_reference(F)), y)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self._select(mean, y) - softmax.expected_log_normaliser(mean, cov)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self._select(softmax.log_class_probabilities(mean, cov), y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        p = tf.exp(softmax.log_class_probabilities(mean, cov))
        return p, p * (1.0 - p)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        log_p = np.log(self._frequencies(y))
        return log_p[:-1] - log_p[-1], np.full(self.latent_dim, 1.5)


@saved(centre=NUMERIC, gaps=OPTIONAL)
class Ordinal(ClassLikelihood):
    """K ordered classes: P(y is at most class k) = sigmoid(cₖ − f), with learnt cut points c.

    :param classes: K, for the classes 0 to K − 1, or a list of labels from lowest to highest.
    """

    kind = "ordinal"

    def __init__(self, classes: int | Iterable[Any]) -> None:
        count, labels = encoding.parse_classes(classes, "Ordinal")
        super().__init__(1, count, labels)
        self.centre = gpflow.Parameter(as_tensor(0.0))
        self.gaps = parameters.log_scale_parameter(np.ones(count - 2)) if count > 2 else None

    @property
    def cutpoints(self) -> tf.Tensor:
        """The K − 1 increasing cut points, whose mean is `centre`."""
        if self.gaps is None:
            return self.centre + as_tensor([0.0])
        steps = np.tri(self.num_classes - 1, self.num_classes - 2, -1)
        return self.centre + tf.reduce_sum(as_tensor(steps - steps.mean(0)) * self.gaps, 1)

    def _interval(self, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The cut points below and above each y. The outermost are as good as infinite."""
        edges = tf.concat([as_tensor([-1e30]), self.cutpoints, as_tensor([1e30])], 0)
        position = tf.cast(self._position(y), tf.int32)
        return tf.gather(edges, position), tf.gather(edges, position + 1)

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        # A difference of sigmoids, as a product that cannot cancel.
        (low, high), f = self._interval(y), F[..., 0]
        width = tf.math.log(-tf.math.expm1(low - high))
        return width - tf.nn.softplus(low - f) - tf.nn.softplus(f - high)

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return quadrature.expect_scalar(
            lambda f: self._log_density(X, f[..., None], y), mean[:, 0], cov[:, 0, 0]
        )

    def _empirical_cutpoints(self, y: Array) -> Array:
        return special.logit(np.cumsum(self._frequencies(y))[:-1])

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return [as_array(self.centre) - self._empirical_cutpoints(y).mean()], [1.5]

    def _adapt(self, X: Array, y: Array) -> None:
        if self.gaps is not None:
            parameters.start_at(self.gaps, np.diff(self._empirical_cutpoints(y)))
