"""One column of a GPflow likelihood whose parameters may differ between the columns of Y."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow import likelihoods as stock

from ...structure import overridden
from .. import quadrature
from ..arrays import as_tensor


class OneColumn:
    """Column `position` of `width`, with the methods of a likelihood for `F` and `Y [N, 1]`.

    Only the likelihood knows which of its parameters belong to a column. So it is given the same
    values in every column, and one column of its answer is kept.
    """

    def __init__(self, whole: stock.ScalarLikelihood, position: int, width: int) -> None:
        self.whole, self.position, self.width = whole, position, width

    def require_last_axis(self, shape: Sequence[int | None]) -> None:
        """Refuse a parameter or a result whose last axis is for another number of columns."""
        if len(shape) and shape[-1] not in (None, 1, self.width):
            raise ValueError(
                f"{type(self.whole).__name__} has parameters for {shape[-1]} columns of Y, but is "
                f"used for {self.width}. Give each output a likelihood with its own parameters."
            )

    def repeat(self, values: tf.Tensor) -> tf.Tensor:
        """`values [..., 1]` in every column."""
        return values + as_tensor(np.zeros(self.width))

    def select(self, values: Any) -> tf.Tensor:
        """This column `[..., 1]` of anything that broadcasts to `[..., width]`."""
        values = as_tensor(values)
        self.require_last_axis(values.shape)
        return self.repeat(values)[..., self.position, None]

    def log_prob(self, X: tf.Tensor, F: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        if overridden(self.whole, ["log_prob"]):
            return self._separate(self.whole.log_prob, X, F, Y)
        return self._scalar_log_prob(X, F, Y)[..., 0]

    def conditional_mean(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return self.select(self.whole.conditional_mean(X, self.repeat(F)))

    def conditional_variance(self, X: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
        return self.select(self.whole.conditional_variance(X, self.repeat(F)))

    def predict_mean_and_var(self, X: tf.Tensor, Fmu: tf.Tensor, Fvar: tf.Tensor) -> Any:
        moments = self.whole.predict_mean_and_var(X, self.repeat(Fmu), self.repeat(Fvar))
        return tuple(map(self.select, moments))

    def variational_expectations(
        self, X: tf.Tensor, Fmu: tf.Tensor, Fvar: tf.Tensor, Y: tf.Tensor
    ) -> tf.Tensor:
        closed = stock.Gaussian | stock.Poisson | stock.Gamma | stock.Exponential
        if isinstance(self.whole, closed) or overridden(self.whole, ["variational_expectations"]):
            return self._separate(self.whole.variational_expectations, X, Fmu, Y, Fvar)
        return self.whole.quadrature(
            lambda F, X, Y: self._scalar_log_prob(X, F, Y), Fmu, Fvar, X=X, Y=Y
        )[..., 0]

    def _separate(
        self,
        total: Callable[..., tf.Tensor],
        X: tf.Tensor,
        F: tf.Tensor,
        Y: tf.Tensor,
        *Fvar: tf.Tensor,
    ) -> tf.Tensor:
        """This column's term of `total(X, F, [Fvar], Y)`, a sum over columns.

        The other columns are held at f = y = ½, which common links and supports allow, and
        their log densities there are subtracted.
        """
        if self.width == 1:
            self._log_probs(X, F, Y)  # Refuses parameters for several columns.
            return total(X, F, *Fvar, Y)
        half = self.repeat(tf.ones_like(F) / 2)
        log_p = self._log_probs(X, half, half)
        held = [half, *(quadrature.padded(tf.zeros_like(half)) for _ in Fvar), half]
        own = np.arange(self.width) == self.position
        mixed = [tf.where(own, *pair) for pair in zip((F, *Fvar, Y), held, strict=True)]
        at_half = total(X, *held)
        # The terms add up to the total even if that is not the sum of the log densities.
        term = at_half / self.width + log_p[..., self.position] - tf.reduce_mean(log_p, -1)
        return total(X, *mixed) - at_half + term

    def _scalar_log_prob(self, X: tf.Tensor, F: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        return self._log_probs(X, self.repeat(F), self.repeat(Y))[..., self.position, None]

    def _log_probs(self, X: tf.Tensor, F: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
        # GPflow's public log_prob sums over the columns.
        log_p = self.whole._scalar_log_prob(X, F, Y)  # noqa: SLF001
        self.require_last_axis(log_p.shape)
        return log_p
