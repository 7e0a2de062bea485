"""What the likelihoods that are built around another one share."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..storage import saved_base
from .arrays import Array
from .base import Moments, OutputLikelihood
from .stock import as_output

Tail = Callable[[tf.Tensor, bool], tf.Tensor]
"""log P(Y ≥ limit) if the bool is true, or else log P(Y ≤ limit)."""


def from_inner(name: str) -> Any:
    """A `Wrapper`'s attribute that is the same as its inner likelihood's."""
    return property(attrgetter(f"inner.{name}"))


@saved_base(inner=OutputLikelihood)
class Wrapper(OutputLikelihood):
    """A likelihood whose first functions, parameters and columns of X are those of `inner`."""

    link = from_inner("link")
    heavy_tailed = from_inner("heavy_tailed")
    starts_with_location = from_inner("starts_with_location")
    input_columns = from_inner("input_columns")
    amount_columns = from_inner("amount_columns")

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
    def nested_likelihoods(self) -> tuple[OutputLikelihood, ...]:
        return self, *self.inner.nested_likelihoods

    def bind_inputs(self, names: Sequence[str]) -> None:
        self.inner.bind_inputs(names)

    def check_inputs(self, X: Array) -> None:
        self.inner.check_inputs(X)

    def largest_value(self, X: Array) -> Array:
        return self.inner.largest_value(X)

    def location_weights(self, X: Array, mean: Array) -> Array:
        own = self.inner.latent_dim
        weights = self.inner.location_weights(X, mean[:, :own])
        return np.pad(weights, ((0, 0), (0, self.latent_dim - own)))

    def noise_in_function_units(self) -> tf.Tensor | None:
        return self.inner.noise_in_function_units()

    def _misfit(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> Moments:
        return self.inner._misfit(X, F[..., : self.inner.latent_dim], y)  # noqa: SLF001

    def _start(self, X: Array, y: Array) -> tuple[Any, Any]:
        return self.inner.function_start(X, y)

    def _adapt(self, X: Array, y: Array) -> None:
        self.inner.adapt(X, y)
