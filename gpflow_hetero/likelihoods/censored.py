"""A likelihood some of whose values are only limits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..storage import saved
from . import cumulative, encoding, quadrature
from .arrays import Array, as_array, as_tensor
from .base import Moments, reject
from .wrapping import Wrapper

_FLAG = (str, type(None))


@saved(left=_FLAG, right=_FLAG)
class Censored(Wrapper):
    """Values of which some are limits, as survival times and readings at a detection limit are.

    A flag is a column of Y that is true where the value is a limit. In an array, flags follow the
    outputs' columns, `left` first. Predictions are of the value itself, and need no flags.

    :param likelihood: that of the values themselves, ours or GPflow's.
    :param left: the name of the flag for "at most this".
    :param right: the name of the flag for "at least this".
    """

    def __init__(
        self,
        likelihood: gpflow.likelihoods.Likelihood,
        *,
        left: str | None = None,
        right: str | None = None,
    ) -> None:
        super().__init__(likelihood, extra_functions=0)
        if not (isinstance(left, _FLAG) and isinstance(right, _FLAG)):
            raise ValueError(
                "left= and right= take the name of a column of Y that is true on the censored "
                "rows. The limits themselves go in the output's own column."
            )
        if left == right:
            raise ValueError(
                "Censored needs left=, right= or both, each the name of a different column of Y."
            )
        if not self.inner.has_tails:
            raise ValueError(
                f"{self.inner.family_name} has no differentiable distribution function, so it "
                "cannot be censored. A likelihood of your own gets one by defining _log_tail."
            )
        self.left, self.right = left, right
        self.observation_dim = 1 + len(self.censoring_flags)

    @property
    def censoring_flags(self) -> dict[str, int]:
        return {name: side for name, side in ((self.left, -1), (self.right, 1)) if name is not None}

    # What the flags change. Each is `[N]`, ordered as `censoring_flags`. With none, y is exact.

    def expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor, *flags: tf.Tensor
    ) -> tf.Tensor:
        X, mean, cov, y = map(as_tensor, (X, mean, cov, y))

        def tail(limit: tf.Tensor, upper: bool) -> tf.Tensor:
            return quadrature.expect(lambda F: self.log_tail(X, F, limit, upper), mean, cov)

        return self._by_side(super().expected_log_prob(X, mean, cov, y), tail, y, flags)

    def predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor, *flags: tf.Tensor
    ) -> tf.Tensor:
        exact = super().predictive_log_prob(X, mean, cov, y)
        return self._by_side(exact, partial(self.predictive_log_tail, X, mean, cov), y, flags)

    def conditional_log_prob(self, X: Any, F: Any, y: Any, *flags: tf.Tensor) -> tf.Tensor:
        exact = super().conditional_log_prob(X, F, y)
        return self._by_side(exact, partial(self.log_tail, X, F), y, flags)

    def _by_side(
        self,
        exact: tf.Tensor,
        tail: Callable[[tf.Tensor, bool], tf.Tensor],
        y: tf.Tensor,
        flags: tuple[tf.Tensor, ...],
    ) -> tf.Tensor:
        """`exact`, with `tail(y, upper)` on the rows that are flagged."""
        if not flags:
            return exact
        marks = [as_tensor(flag) for flag in flags]
        result, count = exact, tf.add_n(marks)
        for mark, side in zip(marks, self.censoring_flags.values(), strict=True):
            limit = tf.where(mark == 1, as_tensor(y), as_tensor(self.safe_value))
            result = tf.where(mark == 1, tail(limit, side > 0), result)
        # Inside tf.function nothing has checked the flags, and a bad one must not pass for false.
        valid = tf.reduce_all([(each == 0) | (each == 1) for each in (*marks, count)], 0)
        return result * tf.where(valid, as_tensor(1.0), as_tensor(np.nan))

    def check(self, X: Array, y: Array, *flags: Array) -> None:
        super().check(X, y)
        y = as_array(y)
        if len(flags) == 2:
            remedy = f"Only one of {self.left!r} and {self.right!r} may be true on a row."
            both = (flags[0] == 1) & (flags[1] == 1) & ~np.isnan(y)
            reject(both, y, "one flag", remedy, "both flags on the value")
        if flags and self.left is not None and self.kind == "continuous":
            empty = (flags[0] == 1) & (y <= self.support[0]) & ~np.isin(y, self.atoms)
            remedy = "Give the limit that the value lies below."
            reject(empty, y, f"one above {self.support[0]:g}", remedy, "the upper limit")

    # Everything else is as for the values themselves.

    @property
    def family_name(self) -> str:
        return self.inner.family_name

    @property
    def starts_with_location(self) -> bool:
        return self.inner.starts_with_location

    @property
    def heavy_tailed(self) -> bool:  # type: ignore[override]
        return self.inner.heavy_tailed

    @property
    def atoms(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.inner.atoms

    @property
    def labels(self) -> encoding.Labels | None:  # type: ignore[override]
        return self.inner.labels

    @property
    def codes(self) -> Array:
        """The codes of the classes, if there are any."""
        return self.inner.codes  # type: ignore[attr-defined]

    @property
    def num_classes(self) -> int:
        """The number of classes, if there are any."""
        return self.inner.num_classes  # type: ignore[attr-defined]

    @property
    def safe_value(self) -> float:
        return self.inner.safe_value

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self.inner.conditional_log_prob(X, F, y)

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        return self.inner.log_tail(X, F, y, upper)

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        return self.inner._moments(X, F)  # noqa: SLF001

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self.inner.expected_log_prob(X, mean, cov, y)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return self.inner.predictive_log_prob(X, mean, cov, y)

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        return self.inner.predictive_moments(X, mean, cov)

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        return self.inner.sample(X, F, rng)

    def _predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        return self.inner.predictive_cdf(X, mean, cov)

    def location_weights(self, X: Array, mean: Array) -> Array:
        return self.inner.location_weights(X, mean)

    def adopt_labels(self, series: pd.Series) -> None:
        self.inner.adopt_labels(series)

    def encode(self, series: pd.Series) -> Array:
        return self.inner.encode(series)

    def decode(self, values: Array) -> Array:
        return self.inner.decode(values)

    def _check(self, X: Array, y: Array) -> None:
        self.inner.check(X, y)

    def possible(self, y: Array) -> Array:
        return self.inner.possible(y)

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return self.inner.function_start(X, y)

    def _adapt(self, X: Array, y: Array) -> None:
        self.inner.adapt(X, y)
