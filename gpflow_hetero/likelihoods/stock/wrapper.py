"""What the wrappers of GPflow's likelihoods share."""

from typing import Any

import tensorflow as tf
from gpflow import likelihoods as stock

from ...storage import INTEGER, saved_base
from ...structure import overridden
from .. import quadrature
from ..base import OutputLikelihood
from . import known
from .one_column import OneColumn


@saved_base(wrapped=stock.Likelihood, column=[INTEGER])
class Stock(OutputLikelihood):
    """The density and the bound of `wrapped`, a GPflow likelihood, for one column of Y."""

    wrapped: Any
    column: tuple[int, int]
    """Which column of Y this is, and how many `wrapped` models."""

    @property
    def family_name(self) -> str:
        return f"gpflow.{type(self.wrapped).__name__}"

    @property
    def keeps_density(self) -> bool:
        """Whether `wrapped` has the density of the GPflow class that it derives from."""
        return not overridden(self.wrapped, ["log_prob", "scalar_log_prob"])

    @property
    def has_own_bound(self) -> bool:
        """Whether a subclass gives the bound its own term."""
        return bool(overridden(self.wrapped, ["variational_expectations"]))

    @property
    def _one_column(self) -> OneColumn:
        return OneColumn(self.wrapped, *self.column)

    @property
    def _own(self) -> Any:
        """GPflow's methods for this column alone."""
        return self._one_column if known.may_differ_by_column(self.wrapped) else self.wrapped

    def _as_Y(self, y: tf.Tensor) -> tf.Tensor:
        """`y [N]` as `wrapped` takes it, `[N, 1]`."""
        return y[:, None]

    def _log_density(self, X: tf.Tensor, F: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        # Not every likelihood broadcasts over leading axes, but all take matrices.
        flat = repeat_rows(X, F), tf.reshape(F, [-1, self.latent_dim])
        log_p = self._own.log_prob(*flat, repeat_rows(self._as_Y(y), F))
        return tf.reshape(log_p, tf.shape(F)[:-1])

    def _expected_log_prob(
        self, X: tf.Tensor, mean: tf.Tensor, cov: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        # GPflow's own rules ignore correlations, or are random.
        inexact = self.latent_dim > 1 or isinstance(self.wrapped, stock.MonteCarloLikelihood)
        if inexact and not isinstance(self.wrapped, stock.MultiClass) and not self.has_own_bound:
            return super()._expected_log_prob(X, mean, cov, y)
        variance = tf.linalg.diag_part(cov)
        if type(self.wrapped) not in (stock.Gaussian, stock.MultiClass):
            variance = quadrature.padded(variance)
        return self._own.variational_expectations(X, mean, variance, self._as_Y(y))


def repeat_rows(values: tf.Tensor, F: tf.Tensor) -> tf.Tensor:
    """Repeat `values [N, D]` to match `F [..., N, J]` once its leading axes are merged."""
    return tf.tile(values, [tf.reduce_prod(tf.shape(F)[:-2]), 1])
