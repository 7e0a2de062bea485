"""The heterogeneous multi-output GP of Moreno-Muñoz, Artés-Rodríguez and Álvarez (2018)."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.posteriors import PrecomputeCacheType, _validate_precompute_cache_type

from ..inference.bound import Blocks, Bound, Rows
from ..inference.compress import RowSites, row_statistics
from ..inference.conditional import marginals, whitened_q
from ..inference.prior import LatentPrior, inducing_sets, latent_kernels
from ..inference.sites import Sites
from ..initialise.table import read_table
from ..likelihoods import Predictive
from ..likelihoods.heterogeneous import HeterogeneousLikelihood, Outputs
from ..memory import in_chunks
from ..tables import InputSchema, encode_data
from . import defaults
from .correlation import output_correlation
from .posterior import LatentPosterior, marginals_in_chunks, predict_functions
from .sampling import sample_functions
from .tensors import data_tensors, input_tensor

Model = TypeVar("Model", bound="HeterogeneousSVGP")

_MOST_ROWS_AT_ONCE = 20_000


class HeterogeneousSVGP(gpflow.models.SVGP):
    """A sparse variational GP whose outputs differ in type, and may be missing.

    `from_data` builds one from a table. The constructor takes the arguments of GPflow's `SVGP`
    and copies none of them. Unlike `SVGP`, it gives each likelihood the joint covariance of its
    functions, and its methods take DataFrames as well as arrays and tensors.

    :param kernel: `LinearCoregionalization`, with a row of W for each of the likelihood's
        functions. With `SeparateIndependent`, `SharedIndependent` or a single-output kernel,
        the functions are independent.
    :param likelihood: a `HeterogeneousLikelihood`, or one likelihood for every column of Y.
    :param num_latent_gps: by default, what the kernel or else the likelihood needs.
    """

    def __init__(
        self,
        kernel: gpflow.kernels.Kernel,
        likelihood: gpflow.likelihoods.Likelihood,
        inducing_variable: Any,
        *,
        mean_function: gpflow.functions.MeanFunction | None = None,
        num_latent_gps: int | None = None,
        q_diag: bool = False,
        q_mu: TensorType | None = None,
        q_sqrt: TensorType | None = None,
        whiten: bool = True,
        num_data: int | None = None,
    ) -> None:
        if not isinstance(likelihood, gpflow.likelihoods.Likelihood):
            raise TypeError(
                f"likelihood is a {type(likelihood).__name__}, not a Likelihood. Wrap several in "
                "HeterogeneousLikelihood, or use from_data."
            )
        if num_latent_gps is None:
            needed = (likelihood.latent_dim or 1) if q_mu is None else q_mu.shape[1]
            num_latent_gps = len(latent_kernels(kernel, needed))
        super().__init__(
            kernel,
            likelihood,
            inducing_variable,
            mean_function=mean_function,
            num_latent_gps=num_latent_gps,
            q_diag=q_diag,
            q_mu=q_mu,
            q_sqrt=q_sqrt,
            whiten=whiten,
            num_data=num_data,
        )
        self._schema = InputSchema.unnamed(inducing_sets(self.inducing_variable)[0].Z.shape[1])
        # Whether we froze the inducing points, because they sit on all the distinct rows.
        self._points_are_rows = False
        self._check_sizes()

    @classmethod
    def from_data(
        cls: type[Model],
        X: Any,
        Y: Any,
        outputs: Outputs | None = None,
        *,
        num_latent_gps: int | None = None,
        num_inducing: int | None = None,
        kernels: Sequence[gpflow.kernels.Kernel] | None = None,
        shared: Sequence[Sequence[str | int]] = (),
        independent: bool = False,
        seed: int = 0,
    ) -> Model:
        """Build a model whose starting values suit the data. It still needs `fit`.

        :param outputs: a likelihood for each column of Y, by name or in a list. They are copied.
            By default they are proposed from the columns, and the choice is logged.
        :param num_latent_gps: by default one for each function, up to twelve.
        :param num_inducing: the points of each latent, or as many as X has distinct rows. By
            default 100, or fewer for a small table that has little detail.
        :param kernels: one for each latent, copied and started from their values. Latents that
            are given the same object share it.
        :param shared: groups of outputs that observe one function. See `HeterogeneousLikelihood`.
        :param independent: give each function a latent of its own, so that no output informs
            another. These are the chained GPs of Saul et al. (2016).
        """
        table = read_table(X, Y, outputs, kernels, shared)
        parts = defaults.starting_parts(table, num_latent_gps, num_inducing, independent, seed)
        model = cls(
            parts.kernel,
            table.likelihood,
            parts.inducing_variable,
            mean_function=parts.mean_function,
            q_sqrt=parts.q_sqrt,
            num_data=table.num_rows,
        )
        model._schema, model._points_are_rows = table.schema, parts.points_are_rows
        return model

    @property
    def input_names(self) -> list[str]:
        """The names of X's columns, in the order that kernels see them."""
        return list(self._schema.names)

    @property
    def output_names(self) -> list[str]:
        """The names of Y's columns, in order."""
        return list(self._outputs().outputs)

    def encode(self, X: Any, Y: Any = None) -> Any:
        """Check a table and return it as float arrays: X, or (X, Y) if Y is given."""
        dtype = gpflow.default_float()
        if Y is None:
            return self._schema.encode(X).astype(dtype, copy=False)
        likelihood = self._outputs()
        arrays = encode_data((X, Y), self._schema, likelihood.outputs, likelihood.named)
        return tuple(array.astype(dtype, copy=False) for array in arrays)

    def elbo(self, data: Any) -> tf.Tensor:
        """The evidence lower bound. If `num_data` is set, `data` stands for that many rows."""
        X, Y = self._data(data)
        bound = self._bound()
        prior = bound.prior()
        q = whitened_q(self, prior)

        def expected(X: tf.Tensor, Y: tf.Tensor) -> tf.Tensor:
            blocks = bound.blocks(marginals(prior, q, X))
            return bound.expected_log_likelihood(X, blocks, Y)

        if (X.shape[0] or 0) > _MOST_ROWS_AT_ONCE:
            prior.chol = tf.identity(prior.chol)
            fit = tf.reduce_sum(in_chunks(expected, _MOST_ROWS_AT_ONCE, X, Y))
        else:
            fit = tf.reduce_sum(expected(X, Y))
        rows = tf.cast(tf.shape(X)[0], fit.dtype)
        return (
            fit * tf.math.divide_no_nan(self._stands_for(rows), rows)
            + bound.carried(prior, q)
            - q.kl()
        )

    # GPflow's versions of the next four only add shape checks, which tables would fail.
    def maximum_log_likelihood_objective(self, data: Any) -> tf.Tensor:  # type: ignore[override]
        return self.elbo(data)

    def log_posterior_density(self, data: Any) -> tf.Tensor:  # type: ignore[override]
        return self.elbo(data) + self.log_prior_density()

    def training_loss(self, data: Any) -> tf.Tensor:
        return -self.log_posterior_density(data)

    def training_loss_closure(self, data: Any, *, compile: bool = True) -> Any:
        if isinstance(data, tuple | list):
            data = self._data(data)
        return super().training_loss_closure(data, compile=compile)

    def prior_kl(self) -> tf.Tensor:
        return whitened_q(self, self._prior()).kl()

    def posterior(self, precompute_cache: Any = PrecomputeCacheType.TENSOR) -> LatentPosterior:  # type: ignore[override]
        """A predictor of f that keeps the factorised prior, as in GPflow."""
        posterior = LatentPosterior(self, self._prior, self._inputs)
        posterior.update_cache(_validate_precompute_cache_type(precompute_cache))
        return posterior

    def predict_f(
        self, Xnew: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """The mean [N, J] and covariance of the parameter functions, in GPflow's shapes."""
        prior = self._prior()
        q = whitened_q(self, prior)
        return predict_functions(prior, q, self._inputs(Xnew), full_cov, full_output_cov)

    def predict_f_samples(
        self,
        Xnew: Any,
        num_samples: int | None = None,
        full_cov: bool = True,
        full_output_cov: bool = False,
    ) -> tf.Tensor:
        """Draws of the functions, [num_samples, N, J]. They are always coupled to each other."""
        X, prior = self._inputs(Xnew), self._prior()
        count = 1 if num_samples is None else num_samples
        normal = functools.partial(tf.random.normal, dtype=X.dtype)
        samples = sample_functions(prior, whitened_q(self, prior), X, count, normal, full_cov)
        return samples[0] if num_samples is None else samples

    def predict_y(
        self, Xnew: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """The mean and variance of y: a column for each output, and K for a `Categorical`."""
        _refuse_joint(full_cov or full_output_cov)
        X = self._inputs(Xnew)
        return self._outputs().predictive_moments(X, self._blocks(X))

    def predict_log_density(
        self, data: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> tf.Tensor:
        """The sum of the log predictive densities of each row's observed outputs, [N]."""
        _refuse_joint(full_cov or full_output_cov)
        X, Y = self._data(data)
        return tf.reduce_sum(self._outputs().predictive_log_probs(X, self._blocks(X), Y), 1)

    def predict_outputs(self, Xnew: Any) -> dict[str, Predictive]:
        """Each output's predictive distribution at each row, by name."""
        X = tf.constant(self.encode(Xnew))
        pairs = zip(self._outputs().outputs.items(), self._blocks(X), strict=True)
        return {
            name: Predictive(output, X.numpy(), mean.numpy(), cov.numpy())
            for (name, output), (mean, cov) in pairs
        }

    def sample_outputs(
        self, Xnew: Any, num_samples: int, seed: int | None = None
    ) -> dict[str, np.ndarray]:
        """Draws of y by name, each [num_samples, N], joint over the outputs and the rows."""
        X, prior, rng = self.encode(Xnew), self._prior(), np.random.default_rng(seed)

        def normal(shape: list[int]) -> tf.Tensor:
            return tf.constant(rng.normal(size=shape), X.dtype)

        q = whitened_q(self, prior)
        F = sample_functions(prior, q, tf.constant(X), num_samples, normal).numpy()
        likelihood = self._outputs()
        return {
            name: output.sample(X, F[..., list(likelihood.functions[name])], rng)
            for name, output in likelihood.outputs.items()
        }

    def output_correlation(self) -> pd.DataFrame:
        """How the outputs' expected values vary together under the learnt prior, from -1 to 1.

        A `Categorical` output has a row for each class.
        """
        return output_correlation(self._prior(), self._outputs())

    def _prior(self) -> LatentPrior:
        return LatentPrior(self)

    def _outputs(self) -> HeterogeneousLikelihood:
        return HeterogeneousLikelihood.of(self.likelihood, self._num_functions())

    def _bound(self) -> Bound:
        likelihood = self._outputs()
        return Bound(self._prior, likelihood.groups, likelihood.expected_log_probs)

    def _row_sites(self, X: tf.Tensor, Y: tf.Tensor) -> list[RowSites]:
        prior = self._prior()
        return row_statistics(self._bound(), Rows.under(prior, X, Y), whitened_q(self, prior))[1]

    def _stands_for(self, rows: tf.Tensor) -> tf.Tensor:
        """How many rows a batch of this many represents."""
        return rows if self.num_data is None else tf.cast(self.num_data, rows.dtype)

    def _holds_everything(self) -> bool:
        """Whether the carried sites stand for all the data that q has seen."""
        return False

    def _carried_sites(self) -> list[Sites]:
        """The sites that stand for data which the model no longer has, as arrays."""
        return []

    def _function_names(self) -> list[str]:
        """For each output, the name under which it merges with other models' outputs."""
        return self.output_names

    def _counts(self) -> list[int | None]:
        """For each output, about how many observations the model has seen."""
        return [None if self.num_data is None else int(self.num_data)] * len(self.output_names)

    def _extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inputs that span all that the model has to explain, and each function's spread."""
        return X, self._outputs().function_start(X, Y)[1]

    def _blocks(self, X: tf.Tensor) -> Blocks:
        prior = self._prior()
        return self._bound().blocks(marginals_in_chunks(prior, whitened_q(self, prior), X))

    def _inputs(self, X: Any) -> tf.Tensor:
        return input_tensor(X, self._schema)

    def _data(self, data: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return data_tensors(data, self._schema, self._outputs())

    def _num_functions(self) -> int:
        if isinstance(self.kernel, gpflow.kernels.LinearCoregionalization):
            return int(self.kernel.W.shape[0])
        return int(self.num_latent_gps)

    def _check_sizes(self) -> None:
        Q = self.num_latent_gps
        counts = {
            "latent kernels": len(latent_kernels(self.kernel, Q)),
            "columns in q_mu": self.q_mu.shape[1],
        }
        if isinstance(self.kernel, gpflow.kernels.LinearCoregionalization):
            counts["columns in W"] = self.kernel.W.shape[1]
        if (sets := len(inducing_sets(self.inducing_variable))) > 1:
            counts["sets of inducing points"] = sets
        for what, count in counts.items():
            if count != Q:
                raise ValueError(f"num_latent_gps is {Q}, but there are {count} {what}.")
        if (needed := self._outputs().latent_dim) != self._num_functions():
            raise ValueError(
                f"The likelihood needs {needed} functions, but the kernel gives "
                f"{self._num_functions()}. Give W, or the list of kernels, {needed} rows."
            )


def _refuse_joint(asked: bool) -> None:
    if asked:
        raise NotImplementedError(
            "y has no joint covariance in closed form. Use sample_outputs for joint draws."
        )
