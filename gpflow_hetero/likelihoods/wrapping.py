"""What the likelihoods that are built around another one share."""

from collections.abc import Sequence

import gpflow
import tensorflow as tf

from ..storage import saved_base
from .arrays import Array
from .base import Moments, OutputLikelihood
from .stock import as_output


@saved_base(inner=OutputLikelihood)
class Wrapper(OutputLikelihood):
    """A likelihood whose first functions, parameters and columns of X are those of `inner`."""

    def __init__(self, likelihood: gpflow.likelihoods.Likelihood, extra_functions: int) -> None:
        inner = as_output(likelihood)
        if inner.censoring_columns:
            raise ValueError(
                f"{type(self).__name__} cannot take a likelihood that is censored already. Put one "
                "Censored around everything else, with both left= and right= if it needs them."
            )
        super().__init__(inner.latent_dim + extra_functions)
        self.inner = inner
        self.kind, self.support = inner.kind, inner.support

    @property
    def link(self) -> str | None:  # type: ignore[override]
        return self.inner.link

    @property
    def nested_likelihoods(self) -> tuple[OutputLikelihood, ...]:
        return self, *self.inner.nested_likelihoods

    @property
    def input_columns(self) -> tuple[int, ...]:
        return self.inner.input_columns

    def bind_inputs(self, names: Sequence[str]) -> None:
        self.inner.bind_inputs(names)

    def check_inputs(self, X: Array) -> None:
        self.inner.check_inputs(X)

    def largest_value(self, X: Array) -> Array:
        return self.inner.largest_value(X)

    def noise_in_function_units(self) -> tf.Tensor | None:
        return self.inner.noise_in_function_units()

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return self.inner._misfit(X, F[..., : self.inner.latent_dim], y)  # noqa: SLF001
