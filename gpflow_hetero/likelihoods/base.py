"""The contract of a likelihood for one column of a table."""

import abc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from check_shapes.exceptions import ShapeMismatchError

from ..deviations import Deviations
from ..memory import in_chunks
from . import columns, cumulative, encoding, marginal, quadrature
from .arrays import Array, as_array, as_tensor

Moments = tuple[tf.Tensor, tf.Tensor]
Start = tuple[Array, Array]


class LeftOut(NamedTuple):
    """A value's log density when its row is left out, and its site about that prediction."""

    log_density: tf.Tensor
    slope: tf.Tensor
    precision: tf.Tensor


class OutputLikelihood(gpflow.likelihoods.Likelihood):
    """The distribution of one observed column, given J = `latent_dim` parameter functions.

    Methods take inputs `X [N, D]`, observations `y [N]`, and either function values
    `F [..., N, J]` or their joint Gaussian, `mean [N, J]` and `cov [N, J, J]`.

    A subclass must define `_log_density` and `_start`. It needs `_moments` for means, `sample` for
    draws and `_cdf` for quantiles. Expectations come from quadrature, until it overrides them.
    A subclass that overrides its parent's density inherits nothing that was derived from it.
    """

    latent_dim: int
    kind: str = "continuous"
    """One of "continuous", "count", "binary", "ordinal" and "categorical"."""
    moment_dim: int = 1
    """The width C of the moments: the number of classes if they have no order, or else 1."""
    labels: encoding.Labels | None = None
    support: tuple[float, float] = (-np.inf, np.inf)
    """The ends of the range of y."""
    atoms: tuple[float, ...] = ()
    """The point masses of a continuous output. At one, the density is a probability."""

    link: str | None = None
    """The scale on which the first function measures y: "identity", "log" or "logit". None for
    classes, whose function has no units, and where it is unknown."""
    heavy_tailed: bool = False
    """Whether the noise is Student's t."""
    spread_needs_both: bool = False
    """Whether the first two functions must rise together to change the spread alone.

    :meta private:
    """

    _sources: tuple[str, ...] = ()  # The attributes that may refer to a column of X.
    _hooks_from_density: tuple[str, ...] = (
        *("_expected_log_prob", "_predictive_log_prob", "_log_tail", "sample"),
        *("_moments", "_predictive_moments", "_cdf", "predictive_cdf"),
    )

    def __init_subclass__(cls, **options: Any) -> None:
        """Put the general hooks in place of those that hold only for a parent's density."""
        super().__init_subclass__(**options)
        general = next(base for base in cls.__mro__ if _lacks_density(base))
        for hook in cls._hooks_from_density:
            owner = next(base for base in cls.__mro__ if hook in vars(base))
            if not hasattr(owner, "_log_density") or _lacks_density(owner):
                continue
            premises = ["_log_density"]
            if hook == "_predictive_moments":
                premises.append("_moments")
            if any(getattr(cls, name) is not getattr(owner, name, None) for name in premises):
                setattr(cls, hook, getattr(general, hook))

    def __init__(self, latent_dim: int) -> None:
        super().__init__(input_dim=None, latent_dim=latent_dim, observation_dim=1)

    @property
    def safe_value(self) -> float:
        """A value inside the support on every row, to stand in for missing ones."""
        low, high = self.support
        if self.kind != "continuous":
            return low if np.isfinite(low) else 0.0
        return float(cumulative.from_real_line(np.zeros(()), low, high))

    # What callers may ask, in place of testing the type.

    @property
    def family_name(self) -> str:
        """The name of the distribution, such as "Poisson" or "gpflow.Poisson"."""
        return type(self).__name__

    @property
    def censoring_flags(self) -> dict[str, int]:
        """The columns of Y that mark censored values, each with −1 for left or +1 for right."""
        return {}

    @property
    def censoring_times(self) -> dict[str, str]:
        """The columns of Y that hold times before the value, each with "entry" or "since"."""
        return {}

    @property
    def censoring_columns(self) -> list[str]:
        """The flags and then the times, which follow y wherever a method takes it."""
        return [*self.censoring_flags, *self.censoring_times]

    @property
    def nested_likelihoods(self) -> tuple["OutputLikelihood", ...]:
        """This likelihood, and any that it is built around."""
        return (self,)

    @property
    def starts_with_location(self) -> bool:
        """Whether the first function is a location, whatever functions follow it."""
        return self.latent_dim == 1

    @property
    def has_mean(self) -> bool:
        """Whether `predictive_moments` is defined."""
        return self._defines(lambda X, F, cov: self.predictive_moments(X, F, cov))

    @property
    def has_cdf(self) -> bool:
        """Whether predictions have a cdf and quantiles."""
        if self.kind not in ("continuous", "count"):
            return self.kind != "categorical"
        rows, y = np.arange(1), np.full(1, self.safe_value)
        return self._defines(lambda X, F, cov: self.predictive_cdf(X, F, cov)(rows, y))

    @property
    def has_tails(self) -> bool:
        """Whether `log_tail` is defined, which censoring needs."""
        y = np.full(1, self.safe_value)
        return self._defines(lambda X, F, cov: self.log_tail(X, F, y, upper=True))

    @property
    def has_samples(self) -> bool:
        """Whether `sample` is defined."""
        return self._defines(lambda X, F, cov: self.sample(X, F, np.random.default_rng(0)))

    def gaussian_noise(self) -> tf.Tensor | None:
        """The variance, if y or its logarithm is N(f, a constant).

        It is None for a subclass.
        """
        return None

    def left_out(
        self, X: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, y: tf.Tensor
    ) -> LeftOut | None:
        """For an output that judges each value by what the other rows predict of f, [N].

        :meta private:
        """
        return None

    def deviations(self) -> list[Deviations]:
        """:meta private:"""
        return []

    def default_log_prior(self) -> Any:
        """:meta private:"""
        return 0.0

    def noise_in_function_units(self) -> tf.Tensor | None:
        """Any parameter that says how far y strays, as a variance in the first function's units."""
        return None

    def portable(self) -> "OutputLikelihood":
        """The form in which equal likelihoods are merged. It shares this one's Parameters."""
        return self

    def _defines(self, method: Callable[[Array, Array, Array], Any]) -> bool:
        """Whether `method(X, mean, cov)` is implemented, which only calling it can show."""
        X, dim = np.ones((1, max(self.input_columns, default=0) + 1)), self.latent_dim
        try:
            with tf.init_scope():
                method(X, np.full((1, dim), 0.5), 0.01 * np.eye(dim)[None])
        except NotImplementedError:
            return False
        except (ValueError, IndexError, tf.errors.InvalidArgumentError, ShapeMismatchError):
            pass  # It is implemented, and reads columns that this X lacks.
        return True

    # Expectations, in TensorFlow.

    def conditional_log_prob(self, X: Any, F: Any, y: Any) -> tf.Tensor:
        """log p(y|F), as `[..., N]`. `y` must hold no NaN."""
        return self._log_density(*map(as_tensor, (X, F, y)))

    def expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """E log p(y|f), as `[N]`. `y` must hold no NaN."""
        return self._expected_log_prob(*map(as_tensor, (X, mean, cov, y)))

    def predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """log E p(y|f), as `[N]`. `y` must hold no NaN."""
        return self._log_expect(self._log_density, self._predictive_log_prob, X, mean, cov, y)

    def log_tail(self, X: Any, F: Any, y: Any, upper: bool) -> tf.Tensor:
        """log P(Y ≥ y | F) if `upper`, or else log P(Y ≤ y | F), as `[..., N]`."""
        return self._log_tail(as_tensor(X), as_tensor(F), as_tensor(y), upper)

    def predictive_log_tail(self, X: Any, mean: Any, cov: Any, y: Any, upper: bool) -> tf.Tensor:
        """The logarithm of that tail's expected probability, as `[N]`. `y` must be possible."""
        log_tail = partial(self._log_tail, upper=upper)

        def adaptive(X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
            return marginal.log_expect_step(
                lambda F: log_tail(X, F, y), lambda F: self._misfit(X, F, y), mean, cov
            )

        return tf.minimum(self._log_expect(log_tail, adaptive, X, mean, cov, y), 0.0)

    def predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        """The mean and variance of y, each `[N, C]`."""
        both = in_chunks(
            lambda *chunk: tf.stack(self._predictive_moments(*chunk), axis=1),
            self._chunk_size,
            *map(as_tensor, (X, mean, cov)),
        )
        average, variance = tf.unstack(both, 2, axis=1)
        return average, variance

    def _log_expect(
        self, log_g: Callable[..., tf.Tensor], adaptive: Callable[..., tf.Tensor], *rows: Any
    ) -> tf.Tensor:
        """log E g(X, f, y) for `rows` = X, mean, cov, y, which `adaptive` computes from them."""
        tensors, chunked = map(as_tensor, rows), partial(in_chunks, adaptive, self._chunk_size)
        # The adaptive rules for two functions are slow, and most rows of a good fit are easy.
        if self.latent_dim == 2 and self.kind in ("continuous", "count") and tf.executing_eagerly():
            return marginal.log_expect_if_easy(log_g, chunked, *tensors)
        return chunked(*tensors)

    @property
    def _chunk_size(self) -> int:
        return {1: 4096, 2: 512}.get(self.latent_dim, 64)

    @abc.abstractmethod
    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """log p(y|F), as `[..., N]`."""

    def _moments(self, X: tf.Tensor, F: tf.Tensor) -> Moments:
        """The mean and variance of y given F, each `[..., N, C]`."""
        raise NotImplementedError(
            f"{type(self).__name__} defines its own density but not its mean and variance. "
            "Define _moments."
        )

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return quadrature.expect(lambda F: self._log_density(X, F, y), mean, cov)

    def _predictive_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        return marginal.log_expect(
            lambda F: self._log_density(X, F, y), lambda F: self._misfit(X, F, y), mean, cov
        )

    def _log_tail(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor, upper: bool) -> tf.Tensor:
        """`log_tail`, for y that is possible. It must stay finite far from the mean."""
        if self.kind not in ("binary", "ordinal"):
            raise NotImplementedError(
                f"{type(self).__name__} has no differentiable distribution function, so its "
                "values cannot be censored. Define _log_tail."
            )
        codes = getattr(self, "codes", [0.0, 1.0])
        terms, reached = [], tf.zeros_like(y, tf.bool)
        for code in codes if upper else codes[::-1]:
            reached |= y == code
            log_p = self._log_density(X, F, tf.zeros_like(y) + code)
            terms.append(tf.where(reached, log_p, as_tensor(-np.inf)))
        return tf.reduce_logsumexp(terms, 0)

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        """A rough residual and its variance, each `[..., N]`, which guide the quadrature."""
        try:
            mean, variance = self._moments(X, F)
        except NotImplementedError:
            return tf.zeros_like(F[..., 0]), tf.ones_like(F[..., 0])
        return y - mean[..., 0], variance[..., 0]

    def _predictive_moments(self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor) -> Moments:
        nodes, weights = quadrature.prediction_rule(self.latent_dim)
        F = quadrature.place_nodes(nodes, mean, quadrature.covariance_root(cov))
        return quadrature.mix_moments(weights, *self._moments(X, F))

    # Samples, distribution functions and quantiles, in NumPy.

    def sample(self, X: Array, F: Array, rng: np.random.Generator) -> Array:
        """One encoded draw of y for each set of function values, as `[..., N]`."""
        raise NotImplementedError(
            f"{type(self).__name__} defines its own density but not how to draw y. Define sample."
        )

    def predictive_cdf(self, X: Array, mean: Array, cov: Array) -> cumulative.RowFunction:
        """The function (rows, y) ↦ P(Y ≤ y) at those rows, for y inside the support."""
        return cumulative.average_cdf(
            lambda rows, F, y: self._cdf(X[rows], F, y), mean, cov, self.location_weights(X, mean)
        )

    def _cdf(self, X: Array, F: Array, y: Array) -> Array:
        """P(Y ≤ y | F) as `[..., N]`, for y inside the support."""
        raise NotImplementedError(
            f"{type(self).__name__} has no distribution function, so it has no cdf or quantiles. "
            "Define _cdf, or estimate them from samples."
        )

    def location_weights(self, X: Array, mean: Array) -> Array:
        """The combination `[N, J]` of the functions that shifts y, rather than reshaping it.

        :meta private:
        """
        return np.broadcast_to(np.eye(self.latent_dim)[0], mean.shape)

    def largest_value(self, X: Array) -> Array:
        """The upper end of the support on each row.

        :meta private:
        """
        return np.full(len(X), self.support[1])

    # Data.

    @property
    def input_columns(self) -> tuple[int, ...]:
        """The columns of X that it reads. Names count once they are bound."""
        return self.amount_columns

    @property
    def amount_columns(self) -> tuple[int, ...]:
        """Those of the `input_columns` that must be zero or more, such as exposures."""
        sources = (getattr(self, role) for role in self._sources)
        return tuple(source.position for source in sources if isinstance(source, columns.Column))

    def bind_inputs(self, names: Sequence[str]) -> None:
        """Resolve the column names that this likelihood was given, from the names of X's."""
        for role in self._sources:
            setattr(self, role, columns.bind(getattr(self, role), names, role))

    def filled(self, y: tf.Tensor, *flags: tf.Tensor) -> list[tf.Tensor]:
        """`y [N]` and its flags, with an exact `safe_value` where it is missing.

        Masking a result is not enough, since a NaN that went in would still reach the gradient.
        """
        missing = tf.math.is_nan(y)
        safe = tf.where(missing, tf.constant(self.safe_value, y.dtype), y)
        return [safe, *(tf.where(missing, tf.zeros_like(flag), flag) for flag in flags)]

    def adopt_labels(self, series: pd.Series) -> None:
        """Take class labels from a text or category column, if none were given."""

    def encode(self, series: pd.Series) -> Array:
        """The column as floats, with NaN for missing values. Encoding twice changes nothing."""
        return encoding.encode_numbers(
            pd.Series(series),
            "Convert the column with pandas.to_numeric, or use Bernoulli, Categorical or "
            "Ordinal if it holds labels.",
        )

    def decode(self, values: Array) -> Array:
        """The inverse of `encode`, for an array of any shape."""
        return np.asarray(values)

    def check(self, X: Array, y: Array) -> None:
        """Raise a ValueError for the first row that cannot be observed. NaN is not observed."""
        y = as_array(y)
        reject(np.isinf(y), y, "a finite number", "Use NaN for a value that was not observed.")
        self._check(as_array(X), y)

    def check_inputs(self, X: Array) -> None:
        """Raise a ValueError if this likelihood cannot use X, as with a negative exposure."""
        for column in self.amount_columns:
            amounts, remedy = X[:, column], "Correct it, or leave the row out."
            reject(amounts < 0, amounts, "zero or more", remedy, f"column {column} of X")

    def possible(self, y: Array) -> Array:
        """Whether each value is in the support, as far as that does not depend on X."""
        low, high = self.support
        if self.kind == "continuous":
            return (y > low) & (y < high) | np.isin(y, self.atoms)
        return np.isfinite(y) & (y >= low) & (y <= high) & (y == np.floor(y))

    def function_start(self, X: Array, y: Array) -> Start:
        """Each function's best constant value `[J]`, and a plausible deviation from it `[J]`."""
        location, scale = self._start(*_observed(X, y))
        return as_array(location), as_array(scale)

    def adapt(self, X: Array, y: Array) -> None:
        """Set noise floors, and start the parameters that the user neither set nor froze."""
        X, y = _observed(X, y)
        if len(y):
            self._adapt(X, y)

    def restart(self, X: Array, y: Array) -> None:
        """As `adapt`, also for the parameters that have been learnt.

        :meta private:
        """
        # `adapt` skips parameters that are set, so clear them, and restore those that it leaves.
        variables = [parameter.unconstrained_variable for parameter in self.trainable_parameters]
        learnt = [variable.numpy() for variable in variables]
        for variable in variables:
            variable.assign(tf.zeros_like(variable))
        self.adapt(X, y)
        for variable, value in zip(variables, learnt, strict=True):
            if not variable.numpy().any():
                variable.assign(value)

    def _check(self, X: Array, y: Array) -> None:
        """Reject finite values outside the support."""
        number = "a number" if self.kind == "continuous" else "a whole number"
        expected = f"{number} between {self.support[0]:g} and {self.support[1]:g}"
        remedy = "Correct it, set it to NaN, or choose another likelihood."
        reject(~np.isnan(y) & ~self.possible(y), y, expected, remedy)

    @abc.abstractmethod
    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        """`function_start`, given the observed rows, of which there may be none."""

    def _adapt(self, X: Array, y: Array) -> None:
        """`adapt`, given at least one observed row."""

    # GPflow's interface, which has independent functions and any leading axes.

    def _log_prob(self, X: Any, F: Any, Y: Any) -> tf.Tensor:
        return self._where_observed(self.conditional_log_prob, X, F, Y)

    def _variational_expectations(self, X: Any, Fmu: Any, Fvar: Any, Y: Any) -> tf.Tensor:
        return self._where_observed(_independent(self.expected_log_prob), X, Fmu, Fvar, Y)

    def _predict_log_density(self, X: Any, Fmu: Any, Fvar: Any, Y: Any) -> tf.Tensor:
        return self._where_observed(_independent(self.predictive_log_prob), X, Fmu, Fvar, Y)

    def _predict_mean_and_var(self, X: Any, Fmu: Any, Fvar: Any) -> Moments:
        batch, (X, Fmu, Fvar) = self._merge_batch(X, [Fmu, Fvar])
        mean, variance = self.predictive_moments(X, Fmu, tf.linalg.diag(Fvar))
        return self._split_batch(batch, mean), self._split_batch(batch, variance)

    def _conditional_mean(self, X: Any, F: Any) -> tf.Tensor:
        batch, flat = self._merge_batch(X, [F])
        return self._split_batch(batch, self._moments(*flat)[0])

    def _conditional_variance(self, X: Any, F: Any) -> tf.Tensor:
        batch, flat = self._merge_batch(X, [F])
        return self._split_batch(batch, self._moments(*flat)[1])

    def _where_observed(self, term: Callable[..., tf.Tensor], X: Any, *rest: Any) -> tf.Tensor:
        batch, (*flat, Y) = self._merge_batch(X, rest[:-1], rest[-1])
        missing, values = tf.math.is_nan(Y[:, 0]), term(*flat, *self.filled(*tf.unstack(Y, axis=1)))
        return tf.reshape(tf.where(missing, tf.zeros_like(values), values), batch)

    def _merge_batch(
        self, X: Any, functions: Sequence[Any], Y: Any = None
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Broadcast the leading axes of all arguments, and merge them into one."""
        if X is None and self.input_columns:
            raise ValueError(f"{type(self).__name__} reads columns of X, which is None.")
        # GPflux gives its likelihoods no inputs.
        X = as_tensor(np.zeros(0) if X is None else X)
        parts = [(X, "X", X.shape[-1])] + [(as_tensor(F), "F", self.latent_dim) for F in functions]
        if Y is not None:
            parts.append((as_tensor(Y), "Y", 1 + len(self.censoring_columns)))
        batch = tf.shape(X)[:-1]
        for tensor, name, width in parts[1:]:
            if tensor.shape[-1] not in (None, width):
                raise ValueError(
                    f"{type(self).__name__} expects {name} of shape [..., {width}], but got "
                    f"{tensor.shape}. It takes one column of Y, then any censoring flags, and a "
                    f"model with num_latent_gps={self.latent_dim}."
                )
            batch = tf.broadcast_dynamic_shape(batch, tf.shape(tensor)[:-1])
        flat = []
        for tensor, _, width in parts:
            last = tf.shape(tensor)[-1] if width is None else width
            full = tf.broadcast_to(tensor, tf.concat([batch, [last]], 0))
            flat.append(tf.reshape(full, [tf.reduce_prod(batch), last]))
        return batch, flat

    def _split_batch(self, batch: tf.Tensor, moment: tf.Tensor) -> tf.Tensor:
        return tf.reshape(moment, tf.concat([batch, [self.moment_dim]], 0))


def reject(bad: Array, values: Array, expected: str, remedy: str, what: str = "the value") -> None:
    """Raise a ValueError that describes the first of the `bad` rows, if there is one."""
    if np.any(bad):
        row = int(np.argmax(bad))
        raise ValueError(
            f"row {row} has {what} {values[row]:.12g}, but {expected} was expected. {remedy}"
        )


def _independent(term: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """`term`, taking variances in place of the covariance."""
    return lambda X, mean, variance, *y: term(X, mean, tf.linalg.diag(variance), *y)


def _lacks_density(cls: type) -> bool:
    return getattr(getattr(cls, "_log_density", None), "__isabstractmethod__", False)


def _observed(X: Array, y: Array) -> tuple[Array, Array]:
    X, y = as_array(X), as_array(y)
    return X[~np.isnan(y)], y[~np.isnan(y)]
