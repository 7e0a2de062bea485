"""A likelihood some of whose values are only limits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..storage import saved
from . import cumulative, quadrature
from .arrays import Array, as_array, as_tensor
from .base import Moments, reject
from .wrapping import Tail, Wrapper, from_inner

_FLAG = (str, type(None))


@saved(left=_FLAG, right=_FLAG, entry=_FLAG, since=_FLAG)
class Censored(Wrapper):
    """Values of which some are limits, as survival times and readings at a detection limit are.

    A flag is a column of Y that is true where the value is a limit. `entry` and `since` are columns
    of Y too, with gaps where they do not apply. In an array, all four follow the outputs' columns,
    in the order below. Predictions are of the value itself, and need none of them.

    :param likelihood: that of the values themselves, ours or GPflow's.
    :param left: the name of the flag for "at most this".
    :param right: the name of the flag for "at least this".
    :param entry: that of the time at which each row came under observation. One whose value was
        lower would never have been seen.
    :param since: that of the last time before the value at which the event had not happened. The
        value is then known only to lie between the two, unless `right` marks it.
    """

    def __init__(
        self,
        likelihood: gpflow.likelihoods.Likelihood,
        *,
        left: str | None = None,
        right: str | None = None,
        entry: str | None = None,
        since: str | None = None,
    ) -> None:
        super().__init__(likelihood, extra_functions=0)
        if not (isinstance(left, _FLAG) and isinstance(right, _FLAG)):
            raise ValueError(
                "left= and right= take the name of a column of Y that is true on the censored "
                "rows. The limits themselves go in the output's own column."
            )
        names = [name for name in (left, right, entry, since) if name is not None]
        if not all(isinstance(name, str) for name in names) or not 0 < len({*names}) == len(names):
            raise ValueError(
                "Censored needs left=, right= or both, or entry= or since=, each the name of a "
                "different column of Y."
            )
        if (entry or since) and (self.kind != "continuous" or len(self.inner.atoms)):
            raise ValueError(
                f"entry= and since= are for continuous values, which {self.inner.family_name}'s "
                "are not."
            )
        if not self.inner.has_tails:
            raise ValueError(
                f"{self.inner.family_name} has no differentiable distribution function, so it "
                "cannot be censored. A likelihood of your own gets one by defining _log_tail."
            )
        self.left, self.right, self.entry, self.since = left, right, entry, since
        self.observation_dim = 1 + len(names)

    @property
    def censoring_flags(self) -> dict[str, int]:
        return {name: side for name, side in ((self.left, -1), (self.right, 1)) if name is not None}

    @property
    def censoring_times(self) -> dict[str, str]:
        roles = (self.entry, "entry"), (self.since, "since")
        return {name: role for name, role in roles if name is not None}

    # What the `censoring_columns` change. Each is `[N]`. With none, y is exact.

    def expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor, *columns: tf.Tensor
    ) -> tf.Tensor:
        X, mean, cov, y = map(as_tensor, (X, mean, cov, y))

        def average(term: Callable[[Tail], tf.Tensor]) -> tf.Tensor:
            return quadrature.expect(lambda F: term(partial(self.log_tail, X, F)), mean, cov)

        return self._censored(super().expected_log_prob(X, mean, cov, y), average, y, columns)

    def predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor, *columns: tf.Tensor
    ) -> tf.Tensor:
        exact = super().predictive_log_prob(X, mean, cov, y)
        tail = partial(self.predictive_log_tail, X, mean, cov)
        return self._censored(exact, lambda term: term(tail), y, columns)

    def conditional_log_prob(self, X: Any, F: Any, y: Any, *columns: tf.Tensor) -> tf.Tensor:
        exact = super().conditional_log_prob(X, F, y)
        return self._censored(exact, lambda term: term(partial(self.log_tail, X, F)), y, columns)

    def _censored(
        self, exact: tf.Tensor, with_tail: Callable[..., tf.Tensor], y: Any, columns: Sequence[Any]
    ) -> tf.Tensor:
        """`exact`, or the log probability of a row's limits, less that of reaching its entry.

        :param with_tail: evaluates a function of a `Tail`.
        """
        if not columns:
            return exact
        y, safe, low = as_tensor(y), as_tensor(self.safe_value), as_tensor(self.support[0])
        given: Any = dict(zip(self.censoring_columns, map(as_tensor, columns), strict=True))
        left, right = (given.get(name, 0.0 * y) for name in (self.left, self.right))
        entry, since = (given.get(name, np.nan * y) for name in (self.entry, self.since))
        is_late, is_above = entry > low, right == 1
        is_below = (left == 1) | ((since < y) & ~is_above)
        start = tf.maximum(tf.where(is_late, entry, low), tf.where(since < y, since, low))
        is_between = is_below & (start > low)

        def term(tail: Tail) -> tf.Tensor:
            def where(rows: tf.Tensor, limit: tf.Tensor, upper: bool) -> tf.Tensor:
                return tf.where(rows, tail(tf.where(rows, limit, safe), upper), as_tensor(0.0))

            total: Any = where(is_above, y, True) if self.right else 0.0
            if self.left or self.since:
                below = where(is_below, y, False)
                if self.censoring_times:
                    tails = (where(is_between, t, up) for t in (start, y) for up in (True, False))
                    below = tf.where(is_between, _log_between(*tails), below)
                total += below
            return total - where(is_late, entry, True) if self.entry else total

        result = tf.where(is_above | is_below, as_tensor(0.0), exact) + with_tail(term)
        # Inside tf.function nothing has checked the columns, and a bad one must not pass for none.
        valid = tf.reduce_all(
            [(each == 0) | (each == 1) for each in (left, right, left + right)], 0
        )
        valid &= ~((entry > y) | (since > y))
        return result * tf.where(valid, as_tensor(1.0), as_tensor(np.nan))

    def check(self, X: Array, y: Array, *flags: Array) -> None:
        super().check(X, y)
        y = as_array(y)
        earlier = flags[len(self.censoring_flags) :]
        for name, times in zip(self.censoring_times, earlier, strict=False):
            remedy = "Both must be on one clock, such as age, and not a length of follow-up."
            reject(times > y, y, f"a time no earlier than its {name!r}", remedy)
        if flags and self.left and self.right:
            remedy = f"Only one of {self.left!r} and {self.right!r} may be true on a row."
            both = (flags[0] == 1) & (flags[1] == 1) & ~np.isnan(y)
            reject(both, y, "one flag", remedy, "both flags on the value")
        if flags and self.left is not None and self.kind == "continuous":
            empty = (flags[0] == 1) & (y <= self.support[0]) & ~np.isin(y, self.atoms)
            remedy = "Give the limit that the value lies below."
            reject(empty, y, f"one above {self.support[0]:g}", remedy, "the upper limit")

    # Everything else is as for the values themselves.

    family_name = from_inner("family_name")
    atoms = from_inner("atoms")
    labels = from_inner("labels")
    codes = from_inner("codes")
    num_classes = from_inner("num_classes")
    safe_value = from_inner("safe_value")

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

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        return self.inner.predictive_cdf(X, mean, cov)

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


def _log_between(above_start: Any, below_start: Any, above_end: Any, below_end: Any) -> tf.Tensor:
    """From the log tails at an interval's ends. The smaller pair keeps its digits."""
    is_high = above_start < below_end
    larger = tf.where(is_high, above_start, below_end)
    smaller = tf.where(is_high, above_end, below_start)
    gap = tf.minimum(smaller - larger, -np.finfo(larger.dtype.as_numpy_dtype).eps)
    return larger + tf.math.log(-tf.math.expm1(gap))
