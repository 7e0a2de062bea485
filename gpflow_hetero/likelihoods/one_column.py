"""One column of a GPflow likelihood whose parameters may differ between the columns of Y."""

from typing import Any

import numpy as np
import tensorflow as tf
from gpflow import likelihoods as stock

from . import quadrature
from .arrays import as_tensor


class OneColumn:
    """Column `position` of `width`, with the methods of a likelihood for `F` and `Y [N, 1]`.

    Only the likelihood knows which of its parameters belong to a column. So it is given the same
    values in every column, and one column of its answer is kept.
    """

    def __init__(self, whole: stock.ScalarLikelihood, position: int, width: int) -> None:
        self.whole, self.position, self.width = whole, position, width

    def select(self, values: Any) -> tf.Tensor:
        """This column `[..., 1]` of anything that broadcasts to `[..., width]`."""
        values = as_tensor(values)
        if values.shape.rank and values.shape[-1] not in (None, 1, self.width):
            raise ValueError(
                f"{type(self.whole).__name__} has parameters for {values.shape[-1]} columns of Y, "
                f"but is used for {self.width}. Give each output a likelihood of its own."
            )
        return self._repeat(values)[..., self.position, None]

    def log_prob(self, X: tf.Tensor, F: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        return self.select(self._log_probs(X, F, Y))[..., 0]

    def conditional_mean(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return self.select(self.whole.conditional_mean(X, self._repeat(F)))

    def conditional_variance(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return self.select(self.whole.conditional_variance(X, self._repeat(F)))

    def predict_mean_and_var(self, X: tf.Tensor, Fmu: tf.Tensor, Fvar: tf.Tensor) -> Any:
        moments = self.whole.predict_mean_and_var(X, self._repeat(Fmu), self._repeat(Fvar))
        return tuple(map(self.select, moments))

    def variational_expectations(
        self, X: tf.Tensor, Fmu: tf.Tensor, Fvar: tf.Tensor, Y: tf.Tensor
    ) -> tf.Tensor:
        if self.width == 1:
            self.log_prob(X, Fmu, Y)  # Refuses parameters for several columns.
            return self.whole.variational_expectations(X, Fmu, Fvar, Y)
        methods = "variational_expectations", "_variational_expectations"
        if all(getattr(type(self.whole), m) is getattr(stock.ScalarLikelihood, m) for m in methods):
            return self.whole.quadrature(
                lambda F, X, Y: self.log_prob(X, F, Y)[..., None], Fmu, Fvar, X=X, Y=Y
            )[..., 0]
        # A closed form gives only the sum over columns. So hold the other columns at f = y = ½,
        # which common links and supports allow, and subtract their log densities there.
        own, half = np.arange(self.width) == self.position, self._repeat(tf.ones_like(Fmu) / 2)
        held = half, quadrature.padded(0 * half), half
        mixed = (tf.where(own, *pair) for pair in zip((Fmu, Fvar, Y), held, strict=True))
        total, at_half = (self.whole.variational_expectations(X, *each) for each in (mixed, held))
        log_p = self._log_probs(X, half, half)
        share = at_half / self.width + log_p[..., self.position] - tf.reduce_mean(log_p, -1)
        return total - at_half + share

    def _repeat(self, values: tf.Tensor) -> tf.Tensor:
        return values + as_tensor(np.zeros(self.width))

    def _log_probs(self, X: tf.Tensor, F: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        # GPflow's public log_prob sums over the columns.
        return self.whole._scalar_log_prob(X, self._repeat(F), self._repeat(Y))  # noqa: SLF001, RUF100
