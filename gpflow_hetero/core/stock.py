"""The view of GPflow's own SVGP, whose bound and predictions must stay GPflow's."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import likelihoods as gl

from ..likelihoods import Censored, Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..likelihoods.stock import StockOrdered, StockSoftmax, sums_over_columns
from ..structure import is_library_code
from ..tables import InputSchema, encode_data
from ..tables.columns import own_columns
from ..tables.data import split_pair
from ..warning import UsageWarning, warn
from .batch import Batch, Rows
from .marginals import Blocks, Marginals
from .prior import LatentPrior, count_functions, count_inputs, inducing_sets, latent_kernels
from .tensors import as_default_float
from .view import SparseGP


class StockGP(SparseGP):
    """A stock SVGP, whose likelihood sees each function's variance and no covariances.

    :param source: the model whose posterior `model` reproduces, if that is a GPR, SGPR or VGP.
    """

    prediction_methods = ("predict_f", "posterior")
    uses_shrinkage = False

    def __init__(self, model: gpflow.models.SVGP, source: Any = None) -> None:
        super().__init__(model, InputSchema.unnamed(count_inputs(model)))
        self.source, self.levels = source or model, ()
        self.nugget = self.pseudo_rows = self.held = self.copula = None

    def obstacle(self) -> str | None:
        kernel, points = self.model.kernel, self.model.inducing_variable
        try:
            inducing_sets(points), latent_kernels(kernel, 1)
        except TypeError as error:
            return str(error)
        if not is_library_code(gpflow.posteriors.get_posterior_class(kernel, points)):
            return "The model has a posterior class of its own, which is not supported here."
        several = isinstance(kernel, gpflow.kernels.MultioutputKernel)
        if several and isinstance(points, gpflow.inducing_variables.InducingPoints):
            return (
                f"With plain InducingPoints, a {type(kernel).__name__} kernel has one q over all "
                "its outputs, which is not supported. Use SharedIndependentInducingVariables."
            )
        return None

    def prior(self) -> LatentPrior:
        return LatentPrior(self.model, adapt_jitter=False)

    @property
    def function_indices(self) -> list[tuple[int, ...]]:
        return [(function,) for function in range(count_functions(self.model))]

    def expected_log_likelihood(self, batch: Batch, blocks: Blocks) -> tf.Tensor:
        mean = tf.concat([mean for mean, _ in blocks], 1)
        variance = tf.concat([cov[:, 0] for _, cov in blocks], 1)
        # GPflow's Softmax draws random numbers and its Ordinal gives NaN. Their wrappers don't.
        # A subclass gets those wrappers while it keeps its parent's density and bound.
        faulty = isinstance(self.model.likelihood, gl.Softmax | gl.Ordinal) and isinstance(
            self.likelihood.outputs["y0"], StockSoftmax | StockOrdered
        )
        likelihood = self.likelihood if faulty else self.model.likelihood
        return batch.weight * likelihood.variational_expectations(batch.X, mean, variance, batch.Y)

    def has_standard_bound(self) -> bool:
        return self.obstacle() is None and super().has_standard_bound()

    def held_data(self) -> Rows | None:
        return None if self.source is self.model else held_data(self.source)

    def extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return X, self.columns(Y.shape[1]).function_start(X, Y)[1]

    def inputs_with_gaps(self) -> set[int]:
        return set()

    def tensors(self, data: Any, fill: bool = True) -> tuple[tf.Tensor, tf.Tensor]:
        X, Y = (tf.cast(part, gpflow.default_float()) for part in split_pair(data, "The data"))
        return X, Y[:, None] if Y.shape.rank == 1 else Y

    def predict_blocks(self, X: tf.Tensor, f: Marginals | None = None) -> Blocks:
        if self.has_own_predictions():
            return self._independent(*self.source.predict_f(X))
        return self.blocks_of(f or self.predictor().marginals(X))

    def blocks_of(self, f: Marginals) -> Blocks:
        return self._independent(f.mean, f.variance())

    def _independent(self, mean: tf.Tensor, variance: tf.Tensor) -> Blocks:
        return [
            (tf.gather(mean, own, axis=1), tf.linalg.diag(tf.gather(variance, own, axis=1)))
            for own in self.likelihood.function_indices
        ]

    def encode_for_training(self, data: Any, fill: bool = True) -> Rows:
        """Columns go by position, and Y may have any layout that the likelihood takes."""
        X, Y = split_pair(data, "The data")
        inputs, own = own_columns(X, "X"), self.model.likelihood
        columns = self.columns(len(own_columns(Y, "Y")))
        schema = InputSchema.unnamed(len(inputs))
        X, Y = map(as_default_float, encode_data((X, Y), schema, columns.outputs, columns.named))
        empty_rows = np.all([column.isna() for column in inputs.values()], axis=0)
        gaps = np.isnan(Y) & ~empty_rows[:, None]
        if not isinstance(own, HeterogeneousLikelihood | OutputLikelihood) and gaps.any():
            row, column = np.argwhere(gaps)[0]
            raise ValueError(
                f"Column {column} of Y is missing in row {row}, which GPflow's "
                f"{type(own).__name__} cannot handle. Wrap it in HeterogeneousLikelihood."
            )
        return X, Y

    def check_shapes(self, X: np.ndarray, Y: np.ndarray) -> None:
        """Inside `tf.function` GPflow checks no shapes, and would broadcast a wrong one."""
        rows, likelihood = tf.constant(X[:2]), self.model.likelihood
        try:
            num_functions = self.model.predict_f(rows)[0].shape[-1]
        except Exception as error:
            problem = f"The model cannot take an X of {X.shape[1]} columns: {error}"
            raise ValueError(problem) from error
        classes = isinstance(likelihood, gl.MultiClass | gl.Softmax)
        width = 1 if classes else likelihood.observation_dim or num_functions
        if Y.shape[1] != width + isinstance(likelihood, gl.SwitchedLikelihood):
            raise ValueError(f"Y has {Y.shape[1]} columns, but the model has {width} outputs.")
        for kernel in getattr(self.model.kernel, "latent_kernels", ()):
            if not np.allclose(kernel.K_diag(rows), kernel(rows, full_cov=False)):
                warn(
                    f"GPflow's {type(self.model.kernel).__name__} ignores the active_dims of "
                    f"{type(kernel).__name__} in its variances, so this SVGP's own predictions "
                    "will be wrong. Use HeterogeneousSVGP, which takes the same arguments.",
                    UsageWarning,
                )

    def columns(self, width: int) -> HeterogeneousLikelihood:
        likelihood = self.model.likelihood
        if isinstance(likelihood, HeterogeneousLikelihood | Censored):
            return self.likelihood
        # Where the columns are not separate outputs, they can only be taken as numbers.
        switched = isinstance(likelihood, gl.SwitchedLikelihood)
        joint = width > 1 and sums_over_columns(likelihood)
        if switched or joint or likelihood.observation_dim not in (None, 1):
            return HeterogeneousLikelihood([Gaussian()] * width)
        return HeterogeneousLikelihood.of(likelihood, width * (likelihood.latent_dim or 1))


class DelegatingGP(StockGP):
    """A view that asks its source for every prediction, so its own q is never set."""

    def has_own_predictions(self) -> bool:
        return True


def held_data(model: Any) -> Rows:
    X, Y = (part.numpy().astype(gpflow.default_float()) for part in model.data)
    return X, Y
