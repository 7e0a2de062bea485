"""The predictive distribution of one output."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..memory import require_room_for_draws, slices
from . import cumulative
from .arrays import Array, as_array
from .base import reject
from .stock import as_output

_CLASS_KINDS = ("binary", "ordinal", "categorical")
_ROWS_AT_ONCE = 20_000


class Predictive:
    """The distribution of one output at N rows, with its functions integrated out.

    Rows are treated one by one, so samples are independent between them. Results are NumPy
    arrays, and classes appear in them as their codes: `likelihood.decode` gives the labels.

    :param X: the inputs `[N, D]`, for exposures and trials.
    :param mean: the mean `[N, J]` of the likelihood's functions.
    :param cov: their covariance `[N, J, J]`.
    :param index: the pandas index of the rows. A Series of values that has the same labels in
        another order is aligned with it. Any other values go by position.
    """

    def __init__(
        self,
        likelihood: gpflow.likelihoods.Likelihood,
        X: Array,
        mean: Array,
        cov: Array,
        *,
        index: pd.Index | None = None,
    ) -> None:
        self.likelihood = as_output(likelihood)
        self.kind = self.likelihood.kind
        self.labels = self.likelihood.labels
        self.index = index
        self._X, self._mean, self._cov = as_array(X), as_array(mean), as_array(cov)
        rows, dim = len(self._X), self.likelihood.latent_dim
        if (self._X.ndim, self._mean.shape, self._cov.shape) != (2, (rows, dim), (rows, dim, dim)):
            raise ValueError(
                f"Expected X [N, D], mean [N, {dim}] and cov [N, {dim}, {dim}], but got "
                f"{self._X.shape}, {self._mean.shape} and {self._cov.shape}."
            )
        self.likelihood.check_inputs(self._X)

    def __len__(self) -> int:
        return len(self._X)

    def __repr__(self) -> str:
        return f"Predictive({type(self.likelihood).__name__}, {len(self)} rows)"

    @property
    def functions(self) -> tuple[Array, Array, Array]:
        """X, and the mean and covariance of the functions.

        :meta private:
        """
        return self._X, self._mean, self._cov

    @cached_property
    def codes(self) -> Array:
        """The number that stands for each class, in the order of `probabilities`."""
        return as_array(getattr(self.likelihood, "codes", [0.0, 1.0]))

    @cached_property
    def has_mean(self) -> bool:
        """Whether `mean`, `variance` and `stddev` are defined."""
        return self.likelihood.has_mean

    @cached_property
    def has_cdf(self) -> bool:
        """Whether `cdf` and `quantile` are defined."""
        return self.likelihood.has_cdf

    def take(self, rows: Any) -> "Predictive":
        """The distribution at some of the rows, chosen by positions, a mask or a slice."""
        arrays = self._X[rows], self._mean[rows], self._cov[rows]
        index = None if self.index is None else self.index[rows]
        return Predictive(self.likelihood, *arrays, index=index)

    def mean(self) -> Array:
        """The mean `[N]`, or the class probabilities `[N, K]` of a categorical output."""
        return self._moments[0].copy()

    def variance(self) -> Array:
        """The variance, noise included, in the shape of `mean`."""
        return self._moments[1].copy()

    def stddev(self) -> Array:
        """The square root of `variance`."""
        return np.asarray(np.sqrt(self.variance()))

    def log_prob(self, y: Any, censoring: Any = 0) -> Array:
        """The log density or mass `[N]` of one value, or of one per row. NaN gives NaN.

        :param censoring: for all rows or each, by position: −1 gives log P(Y ≤ y), and +1 gives
            log P(Y ≥ y). Such a limit must be a value that the output can take.
        """
        y, sides = self._encode(y), np.broadcast_to(censoring, len(self))
        if sides.dtype == bool or not np.isin(sides, (-1, 0, 1)).all():
            raise ValueError(
                "censoring must be −1 for at most y, 0 for exact or +1 for at least y."
            )
        result, possible = np.where(np.isnan(y), np.nan, -np.inf), self.likelihood.possible(y)
        remedy = "Use cdf for other limits."
        reject((sides != 0) & ~possible & ~np.isnan(y), y, "a possible value", remedy, "the limit")
        for side in (-1, 0, 1):
            rows = np.flatnonzero(possible & (sides == side))
            result[rows] = self._log_prob(rows, y[rows], side)
        return result

    def cdf(self, y: Any) -> Array:
        """P(Y ≤ y) as `[N]`, for one value or one per row. NaN gives NaN.

        A single row also takes many values, and gives its curve.
        """
        self._require_order("cdf")
        if len(self) == 1 < np.size(y):
            values = np.ravel(np.asarray(y, object)).tolist()
            return self.take(np.zeros(len(values), int)).cdf(values)
        y = self._encode(y)
        if self.kind in _CLASS_KINDS:
            # Labels may be listed in decreasing order, so a class is located by its position.
            matches = y[:, None] == self.codes
            up_to = np.cumsum(matches[:, ::-1], axis=1)[:, ::-1] > 0
            below = np.where(matches.any(1, keepdims=True), up_to, self.codes <= y[:, None])
            return np.where(np.isnan(y), np.nan, np.sum(self._probabilities * below, axis=1))
        return self.cdf_at(np.arange(len(self)), y)

    def quantile(self, p: Any) -> Array:
        """The least y with `cdf(y)` ≥ p: `[N]` for one probability, `[Q, N]` for a list of Q."""
        self._require_order("quantiles")
        levels = as_array(p)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError(f"A quantile needs probabilities from 0 to 1, but got {p!r}.")
        results = [self._quantile(level) for level in levels.ravel()]
        return np.reshape(results, (*levels.shape, len(self)))

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Array:
        """`n` draws for each row, as `[n, N]`."""
        require_room_for_draws(n, *self._mean.shape)
        rng = np.random.default_rng(seed)
        noise = rng.standard_normal((n, *self._mean.shape))
        F = self._mean + np.einsum("njk,snk->snj", cumulative.symmetric_root(self._cov), noise)
        return self.likelihood.sample(self._X, F, rng)

    def probabilities(self, max_count: int | None = None) -> Array:
        """The probability of each class, or of each count from 0 to `max_count`, as `[N, K]`.

        :param max_count: for counts only. It defaults to the largest 99.9% quantile of any row.
        """
        self._require_discrete("probabilities")
        if self.kind in _CLASS_KINDS:
            if max_count is not None:
                raise ValueError(f"max_count is for counts, but this output is {self.kind}.")
            return self._probabilities.copy()
        if max_count is None:
            max_count = int(self.quantile(0.999).max(initial=0))
            if max_count * len(self) > 1e7:
                raise ValueError(
                    f"Counts reach {max_count}, too many to list for {len(self)} rows. "
                    "Pass max_count, or use log_prob or cdf."
                )
        return self._masses(np.arange(max_count + 1.0))

    def mode(self) -> Array:
        """The most probable class or count, as `[N]`."""
        self._require_discrete("mode")
        if self.kind in _CLASS_KINDS:
            return np.asarray(self.codes[self._probabilities.argmax(1)])
        # Bisect for the peak among the positive counts. Zero may be a second one.
        low, high = np.ones(len(self)), np.maximum(self.quantile(0.99), 1.0)
        high = np.minimum(high, 2.0**52)
        while len(rows := np.flatnonzero(low < high)):
            middle = np.floor((low[rows] + high[rows]) / 2)
            rising = self._log_prob(rows, middle + 1) > self._log_prob(rows, middle)
            low[rows[rising]], high[rows[~rising]] = middle[rising] + 1, middle[~rising]
        return np.where(self.log_prob(0.0) >= self.log_prob(low), 0.0, low)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        moments = self.likelihood.predictive_moments(self._X, self._mean, self._cov)
        mean, variance = map(as_array, moments)
        return (mean, variance) if self.kind == "categorical" else (mean[:, 0], variance[:, 0])

    @cached_property
    def _probabilities(self) -> Array:
        masses = self._moments[0] if self.kind == "categorical" else self._masses(self.codes)
        return np.asarray(masses / masses.sum(1, keepdims=True))

    @cached_property
    def _inner_cdf(self) -> Callable[[Array, Array], Array]:
        return self.likelihood.predictive_cdf(self._X, self._mean, self._cov)

    def _masses(self, values: Array) -> Array:
        rows = np.repeat(np.arange(len(self)), len(values))
        log_masses = self._log_prob(rows, np.tile(values, len(self)))
        return np.asarray(np.exp(log_masses).reshape(len(self), len(values)))

    def _log_prob(self, rows: Array, y: Array, side: int = 0) -> Array:
        if len(rows) == 0:
            return np.empty(0)
        arguments = self._X[rows], self._mean[rows], self._cov[rows], y
        if side:
            return as_array(self.likelihood.predictive_log_tail(*arguments, upper=side > 0))
        return as_array(self.likelihood.predictive_log_prob(*arguments))

    def cdf_at(self, rows: Array, y: Array) -> Array:
        """`cdf` for numbers and counts, at rows that may repeat.

        :meta private:
        """
        low, high = self.likelihood.support
        y = np.floor(y) if self.kind == "count" else y
        inside = (y >= low if self.kind == "count" else y > low) & (y < high) & np.isfinite(y)
        inside |= np.isin(y, self.likelihood.atoms)
        result = np.where(np.isnan(y), np.nan, y >= high)
        rows, y, repeats = rows[inside], y[inside], np.arange(inside.sum())
        if self.kind == "count" and len(rows) > len(self):  # Many draws ask about few counts.
            distinct, repeats = np.unique(rows + 1j * y, return_inverse=True)
            rows, y = distinct.real.astype(int), distinct.imag
        result[inside] = self._inner_cdf(rows, y)[repeats]
        return result

    def cdf_below(self, rows: Array, y: Array) -> Array:
        """P(Y < y), for numbers and counts.

        :meta private:
        """
        return self.cdf_at(rows, np.nextafter(y.astype(float), -np.inf))

    def _quantile(self, p: float) -> Array:
        if self.kind in _CLASS_KINDS:
            below = self._probabilities.cumsum(1)[:, :-1]
            return np.asarray(self.codes[np.sum(below < p, axis=1)])
        if p == 0 or len(self) == 0:
            return np.full(len(self), self.likelihood.support[0])
        if p == 1:
            return self.likelihood.largest_value(self._X)
        if len(self) > _ROWS_AT_ONCE:
            parts = map(self.take, slices(len(self), _ROWS_AT_ONCE))
            return np.concatenate([part.quantile(p) for part in parts])
        return self.quantile_at(np.arange(len(self)), np.full(len(self), p))

    def quantile_at(self, rows: Array, levels: Array) -> Array:
        """`quantile` for numbers and counts, at rows that may repeat, each with its own level.

        :meta private:
        """
        result = np.full(len(rows), self.likelihood.support[0], float)
        # The search cannot reach a point mass at an end of the support.
        above = self.cdf_at(rows, result) < levels
        if (high := self.likelihood.support[1]) in self.likelihood.atoms:
            at_top = self.cdf_below(rows, np.full(len(rows), high)) < levels
            result[at_top], above = high, above & ~at_top
        if above.any():
            result[above] = self._search(rows[above], levels[above])
        return result

    def _search(self, rows: Array, levels: Array) -> Array:
        """Invert the cdf, starting from a few draws."""
        whole, atoms = self.kind == "count", self.likelihood.atoms
        ends = (-np.inf, np.inf) if whole else self.likelihood.support
        if self.likelihood.has_samples:
            # Where the functions are known, the cdf is cheap, and a good start saves little.
            draws = self.sample(64 if self._cov.any() else 4, seed=0)
            # An atom at the lower end would lie infinitely far out. The least other draw stands in.
            others = np.ma.masked_where(np.isin(draws, atoms), draws)
            least = others.min(axis=0).filled(self.likelihood.safe_value)
            pilot = cumulative.to_real_line(np.where(others.mask, least, draws), *ends)
        else:
            pilot = np.outer([0.0, 2.0], np.ones(len(self)))
        pilot, last = np.sort(pilot, axis=0), len(pilot) - 1
        guess = pilot[np.round(levels * last).astype(int), rows]
        spread = pilot[round(0.84 * last), rows] - pilot[round(0.16 * last), rows]
        step = np.maximum(spread / 2, 1.0 if whole or atoms else np.spacing(np.abs(guess)))

        def cdf(some: Array, t: Array) -> Array:
            return self.cdf_at(rows[some], cumulative.from_real_line(t, *ends))

        return cumulative.from_real_line(cumulative.invert(cdf, levels, guess, step, whole), *ends)

    def _encode(self, y: Any) -> Array:
        if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
            y = y.iloc[:, 0]
        if isinstance(y, pd.Series):
            y = self._align(y)
        else:
            y = y.numpy() if hasattr(y, "numpy") else y
            values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
            if values.ndim > 1 and values.shape[1:] != (1,):
                raise ValueError(f"Expected one value per row, but got the shape {values.shape}.")
            y = pd.Series(values.ravel()).infer_objects()
        if len(y) not in (1, len(self)):
            raise ValueError(f"Expected 1 value or {len(self)}, one per row, but got {len(y)}.")
        return np.broadcast_to(self.likelihood.encode(y), len(self))

    def _align(self, y: pd.Series) -> pd.Series:
        index = self.index
        if index is None or index.equals(y.index) or Counter(index) != Counter(y.index):
            return y
        if not index.is_unique:
            raise ValueError(
                "The values have the index of X in another order, and its labels repeat, so rows "
                "cannot be matched. Put them in the order of X, or pass an array."
            )
        return y.reindex(index)

    def _require_order(self, what: str) -> None:
        if self.kind == "categorical":
            raise ValueError(
                f"A categorical output has no {what}, since its classes have no order. "
                "Use probabilities(), or model it as Ordinal."
            )

    def _require_discrete(self, what: str) -> None:
        if self.kind == "continuous":
            raise ValueError(
                f"A continuous output has no {what}(). Use log_prob, cdf or quantile instead."
            )
