"""One likelihood for a whole table, made of one for each column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.likelihoods import Likelihood

from ..storage import FLAG, INTEGER, saved
from ..structure import overridden
from ..tables.data import naming_output
from ..tables.flags import flag_names
from .base import OutputLikelihood
from .stock import as_output, by_column

Outputs = Mapping[str, Likelihood] | Sequence[Likelihood] | Likelihood
Blocks = Sequence[tuple[tf.Tensor, tf.Tensor]]

# GPflow's methods, which see no covariances, and the hooks of an output that take their place.
_HOOKS = {
    "variational_expectations": "_expected_log_prob",
    "log_prob": "_log_density",
    "predict_log_density": "_predictive_log_prob",
    "predict_mean_and_var": "_predictive_moments",
    "conditional_mean": "_moments",
    "conditional_variance": "_moments",
}
PREDICTION_METHODS = tuple(_HOOKS)[1:]


@saved(outputs={str: OutputLikelihood}, functions={str: [INTEGER]}, named=FLAG)
class HeterogeneousLikelihood(Likelihood):
    """A likelihood for Y [N, P] whose columns differ in type. NaN in Y means not observed.

    Each output takes the next `latent_dim` parameter functions, in order. `functions` says which.
    The flags of censored outputs are further columns of Y, after those of the outputs.

    :param outputs: a likelihood for each column, ours or GPflow's, in a list or by name.
    :param shared: lists of outputs, by name or position, that observe the same function, such as
        `[["reading", "alarm"]]`. A list shares as many leading functions as its smallest has.
    """

    latent_dim: int
    observation_dim: int

    def __init__(self, outputs: Outputs, *, shared: Sequence[Sequence[str | int]] = ()) -> None:
        by_name = {name: _as_output(name, item) for name, item in name_outputs(outputs).items()}
        functions = _assign_functions({n: out.latent_dim for n, out in by_name.items()}, shared)
        num_functions = 1 + max(max(own) for own in functions.values())
        flags = flag_names(by_name.values())
        if both := [name for name in flags if name in by_name]:
            raise ValueError(
                f"{both[0]!r} is both an output and a censoring flag. Leave it out of the outputs."
            )
        width = len(by_name) + len(flags)
        super().__init__(input_dim=None, latent_dim=num_functions, observation_dim=width)
        self.outputs: dict[str, OutputLikelihood] = by_name
        self.functions: dict[str, tuple[int, ...]] = functions
        self.named = isinstance(outputs, Mapping)

    @classmethod
    def of(cls, likelihood: Likelihood, num_functions: int) -> "HeterogeneousLikelihood":
        """`likelihood` if it is one of these, or else one that has it for each column of Y."""
        if isinstance(likelihood, HeterogeneousLikelihood):
            return likelihood
        return cls(by_column(likelihood, max(num_functions // (likelihood.latent_dim or 1), 1)))

    @property
    def function_indices(self) -> list[tuple[int, ...]]:
        """The functions of each output, in the order of Y's columns."""
        return [tuple(self.functions[name]) for name in self.outputs]

    @property
    def column_names(self) -> list[str]:
        """The columns of an encoded Y: the outputs, and then their censoring flags."""
        return [*self.outputs, *flag_names(self.outputs.values())]

    @property
    def columns(self) -> list[list[int]]:
        """For each output, its column of an encoded Y and then those of its flags.

        :meta private:
        """
        position = {name: k for k, name in enumerate(self.column_names)}
        return [
            [position[k] for k in (name, *out.censoring_columns)]
            for name, out in self.outputs.items()
        ]

    def values(self, Y: Any) -> Any:
        """The outputs' own columns [N, P] of an encoded Y, without any flags."""
        return Y if self.observation_dim == len(self.outputs) else Y[..., : len(self.outputs)]

    def censoring(self, Y: np.ndarray) -> np.ndarray:
        """For each cell [N, P] of an encoded Y: −1 if it is "at most", +1 if "at least", or 0."""
        Y = np.asarray(Y)
        self._require_width(Y)
        sides = np.zeros(self.values(Y).shape, int)
        for output, (p, *flags) in zip(self.outputs.values(), self.columns, strict=True):
            for name, role in output.censoring_times.items():
                if role == "since":
                    sides[Y[:, self.column_names.index(name)] < Y[:, p], p] = -1
            for side, k in zip(output.censoring_flags.values(), flags, strict=False):
                sides[(Y[:, k] == 1) & ~np.isnan(Y[:, p]), p] = side
        return sides

    def uncensored(self, values: np.ndarray) -> np.ndarray:
        """The encoded Y in which all the `values` [N, P] are exact."""
        Y = np.full((len(values), self.observation_dim), np.nan, values.dtype)
        Y[:, : len(self.outputs)] = values
        for output, (p, *flags) in zip(self.outputs.values(), self.columns, strict=True):
            Y[np.ix_(~np.isnan(values[:, p]), flags[: len(output.censoring_flags)])] = 0.0
        return Y

    def observations(self, Y: tf.Tensor) -> list[list[tf.Tensor]]:
        """For each output, y and any flags as its methods take them, with no NaN.

        :meta private:
        """
        columns = tf.unstack(Y, num=self.observation_dim, axis=1)
        pairs = zip(self.outputs.values(), self.columns, strict=True)
        return [output.filled(*(columns[k] for k in own)) for output, own in pairs]

    def expected_log_probs(self, X: tf.Tensor, blocks: Blocks, Y: tf.Tensor) -> tf.Tensor:
        """E[log p(y | f)] [N, P], from the mean and joint covariance of each output's functions."""
        self.refuse_overrides("variational_expectations", "log_prob")
        return self._by_cell("expected_log_prob", X, blocks, Y)

    def predictive_log_probs(self, X: tf.Tensor, blocks: Blocks, Y: tf.Tensor) -> tf.Tensor:
        """log E[p(y | f)] [N, P]. As in `expected_log_probs`, an unobserved cell gives zero."""
        self.refuse_overrides("predict_log_density", "log_prob")
        return self._by_cell("predictive_log_prob", X, blocks, Y)

    def predictive_moments(self, X: tf.Tensor, blocks: Blocks) -> MeanAndVariance:
        """The mean and variance of y: a column for each output, or for each class of one."""
        self.refuse_overrides("predict_mean_and_var", "conditional_mean", "conditional_variance")
        pairs = zip(self.outputs.values(), blocks, strict=True)
        return _side_by_side([output.predictive_moments(X, *block) for output, block in pairs])

    def function_start(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best constant value of each function, and a plausible spread about it, both [J]."""
        location, scale = np.zeros(self.latent_dim), np.ones(self.latent_dim)
        each = zip(self.outputs.values(), self.function_indices, self.values(Y).T, strict=True)
        # Of the outputs that share a function, a measurement says most about its units.
        columns = sorted(each, key=lambda c: (np.isfinite(c[2]).any(), c[0].kind == "continuous"))
        for output, indices, y in columns:
            seen = ~np.isnan(y)
            location[list(indices)], scale[list(indices)] = output.function_start(X[seen], y[seen])
        return location, scale

    def refuse_overrides(self, *methods: str) -> None:
        """Raise if a subclass has replaced one of GPflow's methods that the caller goes around.

        :meta private:
        """
        nested = (each for out in self.outputs.values() for each in out.nested_likelihoods)
        for likelihood in (self, *nested):
            for name in overridden(likelihood, methods):
                raise TypeError(
                    f"{type(likelihood).__name__} overrides GPflow's {name}, which this package "
                    f"does not call. Override {_HOOKS[name.lstrip('_')]} in an output's likelihood "
                    "instead."
                )

    def _by_cell(self, method: str, X: tf.Tensor, blocks: Blocks, Y: tf.Tensor) -> tf.Tensor:
        cells = zip(self.outputs.values(), blocks, self.observations(Y), strict=True)
        terms = [getattr(output, method)(X, *block, *y) for output, block, y in cells]
        return tf.where(tf.math.is_nan(self.values(Y)), tf.zeros((), Y.dtype), tf.stack(terms, 1))

    def _require_width(self, Y: TensorType) -> None:
        if Y.shape[-1] not in (None, self.observation_dim):
            raise ValueError(
                f"Y has shape {Y.shape}, but it needs a column for each of {self.column_names}."
            )

    def _each(self, method: str, X: TensorType, *F: TensorType, Y: TensorType = None) -> list:
        """Call a method of GPflow's interface on each output, with its own part of F and Y."""
        if Y is not None:
            self._require_width(Y)
        if F[0].shape[-1] not in (None, self.latent_dim):
            raise ValueError(
                f"The model gives {F[0].shape[-1]} functions, but these outputs need "
                f"{self.latent_dim}. Give it that many latents, or rows of W."
            )
        results = []
        for (name, output), own in zip(self.outputs.items(), self.columns, strict=True):
            parts = [tf.gather(f, tuple(self.functions[name]), axis=-1) for f in F]
            y = [] if Y is None else [tf.gather(Y, own, axis=-1)]
            results.append(getattr(output, method)(X, *parts, *y))
        return results

    def _log_prob(self, X: TensorType, F: TensorType, Y: TensorType) -> tf.Tensor:
        return tf.add_n(self._each("log_prob", X, F, Y=Y))

    def _variational_expectations(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType, Y: TensorType
    ) -> tf.Tensor:
        return tf.add_n(self._each("variational_expectations", X, Fmu, Fvar, Y=Y))

    def _predict_log_density(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType, Y: TensorType
    ) -> tf.Tensor:
        return tf.add_n(self._each("predict_log_density", X, Fmu, Fvar, Y=Y))

    def _predict_mean_and_var(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType
    ) -> MeanAndVariance:
        return _side_by_side(self._each("predict_mean_and_var", X, Fmu, Fvar))

    def _conditional_mean(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.concat(self._each("conditional_mean", X, F), -1)

    def _conditional_variance(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.concat(self._each("conditional_variance", X, F), -1)


def name_outputs(outputs: Outputs) -> dict[str, Likelihood]:
    """The likelihoods by name. Those of a list are called "y0", "y1", ..."""
    if isinstance(outputs, Mapping):
        by_name = {str(name): likelihood for name, likelihood in outputs.items()}
    else:
        listed = outputs if isinstance(outputs, Sequence) else [outputs]
        by_name = {f"y{p}": likelihood for p, likelihood in enumerate(listed)}
    if not by_name:
        raise ValueError("There are no outputs. Give a likelihood for each column of Y.")
    return by_name


def _as_output(name: str, likelihood: Likelihood) -> OutputLikelihood:
    if not isinstance(likelihood, Likelihood):
        raise TypeError(
            f"Output {name!r} needs a likelihood object, such as Gaussian(), not {likelihood!r}."
        )
    with naming_output(name):
        return as_output(likelihood)


def _assign_functions(
    sizes: Mapping[str, int], shared: Sequence[Sequence[str | int]]
) -> dict[str, tuple[int, ...]]:
    names = list(sizes)
    # A slot is an output's name and the position of one of its functions.
    owner = {(name, k): (name, k) for name in names for k in range(sizes[name])}
    listed: set[str] = set()
    for together in shared:
        if isinstance(together, str | int):
            raise ValueError(f"shared takes groups of outputs, as in [['a', 'b']], not {shared!r}.")
        members = [names[m] if m in range(len(names)) else str(m) for m in together]  # type: ignore[index]
        for name in members:
            if name not in sizes:
                raise ValueError(f"shared names the output {name!r}, but the outputs are {names}.")
            if name in listed:
                raise ValueError(f"shared names {name!r} twice. Put it in a single list.")
            listed.add(name)
        for k in range(min((sizes[name] for name in members), default=0)):
            owner.update({(name, k): (members[0], k) for name in members})
    position = {slot: j for j, slot in enumerate(dict.fromkeys(owner.values()))}
    return {name: tuple(position[owner[name, k]] for k in range(sizes[name])) for name in names}


def _side_by_side(moments: Sequence[MeanAndVariance]) -> MeanAndVariance:
    means, variances = zip(*moments, strict=True)
    return tf.concat(means, -1), tf.concat(variances, -1)
