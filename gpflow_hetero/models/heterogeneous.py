"""The heterogeneous multi-output GP of Moreno-Muñoz, Artés-Rodríguez and Álvarez (2018)."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.posteriors import PrecomputeCacheType, _validate_precompute_cache_type

from ..analysis.summary import Summary, summarise
from ..autograph import converted_only_for_user_code
from ..copula.statistics import Copula
from ..core import dependence
from ..core.batch import Batch
from ..core.bound import ROWS_AT_ONCE, Bound
from ..core.cells import ExactCells
from ..core.copies import Weighing
from ..core.correlation import output_correlation
from ..core.gaps import InputDistribution
from ..core.level import Level
from ..core.points import kernel_columns
from ..core.prior import count_functions, count_inputs, inducing_variables, latent_kernels
from ..core.pseudo_rows import PseudoRowStore
from ..core.repeated import compiled_blocks
from ..core.row_store import RowStore
from ..core.tensors import as_default_float, as_matrix, with_axes_of
from ..core.view import SparseGP
from ..kernels.table import table_kernels
from ..levels.effects import group_effects
from ..likelihoods import Predictive
from ..likelihoods.heterogeneous import HeterogeneousLikelihood, Outputs
from ..optimise.priors import DefaultPriors, deviations_log_prior
from ..planning.build import build
from ..planning.choose import read_and_choose
from ..planning.options import Options
from ..planning.plan import Kernels, Plan
from ..planning.request import Request
from ..sites.gradients import InputGradients
from ..storage import FLAG, OPTIONAL, saved
from ..tables import InputSchema, row_index
from ..tables.frames import collected
from ..tables.inputs import Encoded
from ..tables.wild import Cell, Wild
from ..threads import one_blas_thread
from .posterior import LatentPosterior

Model = TypeVar("Model", bound="HeterogeneousSVGP")


@saved(
    _schema=InputSchema,
    _points_are_rows=FLAG,
    levels=[Level],
    cells=ExactCells | None,
    scatter=OPTIONAL,
    pseudo_rows=PseudoRowStore | None,
    held_rows=RowStore | None,
    dependence=OPTIONAL,
    default_priors=DefaultPriors | None,
    input_distribution=InputDistribution | None,
    input_gradients=InputGradients | None,
    wild=Wild | None,
    outliers=tuple,
    request=Request | None,
    weighing=Weighing | None,
)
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

    __metadata__: tuple[str, ...] = (
        "_schema",
        "_points_are_rows",
        "default_priors",
        "input_distribution",
        "input_gradients",
        "outliers",
        "request",
        "weighing",
        "wild",
    )
    levels: Sequence[Level] = ()
    """The local latents that `from_data` added for groups, or for a map's or series' detail."""
    cells: ExactCells | None = None
    """What keeps all that the inducing points miss. After `fit`, it holds the rows."""
    scatter: Any = None
    """In a stream or an ensemble, the loadings [J, J] of a nugget for the levels that it lacks."""
    pseudo_rows: PseudoRowStore | None = None
    """In a stream or an ensemble that has local latents, what stands for the rows."""
    held_rows: RowStore | None = None
    """The rows that a default stream keeps, or that stand in for an ensemble's modules."""
    dependence: Any = None
    """The numbers of the `copula`, in a Variable, so that checkpoints hold them."""
    default_priors: DefaultPriors | None = None
    """The scales of the default priors, which `from_data` or `fit` took from the data."""
    input_distribution: InputDistribution | None = None
    """What `from_data` or `fit` learnt of X, which stands in for missing inputs."""
    input_gradients: InputGradients | None = None
    """What `fit` left unexplained along each input, from which `effect` undoes the priors' pull."""
    wild: Wild | None = None
    """The values of its table that it reads as gaps. `summary` names them."""
    outliers: tuple[Cell, ...] = ()
    """The values that `fit` all but ignored. `summary` names them too."""
    request: Request | None = None
    """What `from_data` was asked, by which `fit` builds it again for other rows."""
    weighing: Weighing | None = None
    """How it has taken the rows' weights, if any were given."""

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
        self._schema = InputSchema.unnamed(count_inputs(self))
        self._points_are_rows = False
        self._check_sizes()
        if isinstance(likelihood, HeterogeneousLikelihood) and len(likelihood.outputs) > 1:
            self.dependence = dependence.variable_for(None)

    @classmethod
    def from_data(
        cls: type[Model],
        X: Any,
        Y: Any,
        outputs: Outputs | None = None,
        *,
        num_latent_gps: int | None = None,
        num_inducing: int | None = None,
        kernels: Kernels = None,
        shared: Sequence[Sequence[str | int]] = (),
        independent: bool = False,
        detail: Any = "auto",
        groups: Any = None,
        trend: Any = "auto",
        seasons: Any = "auto",
        holidays: str | None = None,
        varying_noise: Any = "auto",
        keep_wild: bool = False,
        seed: int = 0,
    ) -> Model:
        """Build a model whose starting values suit the data. It still needs `fit`.

        :param outputs: a likelihood for each column of Y, by name or in a list. They are copied.
            By default they are proposed from the columns, and the choice is logged. So is one
            that is given as None.
        :param num_latent_gps: by default one for each function, up to twelve. A lone
            `Categorical` gets one for each class.
        :param num_inducing: the points of each latent, or as many as X has distinct rows. By
            default 128 beside exact cells, and otherwise 32 to 256 or more.
        :param kernels: in place of the default kernel, with its trend and seasons. Give one for
            each latent, which is copied and starts from its values. Latents that are given the
            same object share it. Or give a class, such as `gpflow.kernels.Matern32`, whose
            lengthscales then start from the data.
        :param shared: groups of outputs that observe one function. See `HeterogeneousLikelihood`.
        :param independent: give each function a latent of its own, so that no output informs
            another. These are the chained GPs of Saul et al. (2016).
        :param detail: the inputs that have fine structure, such as `["lon", "lat"]`, or a list of
            such lists, or False for none. "auto" gives exact cells, which keep detail in any
            inputs, or levels of detail if the data is a large map or a long series.
        :param groups: inputs whose labels each get their own level, as in `["pupil", "teacher"]`,
            or their own curve, as in `{"patient": ["year"]}`. A tuple of names is one group,
            nested. A text or category input with over 50 labels becomes a group too, and so do
            numbers that are ids. Labels beside a date name the series of a panel. False stops all
            three.
        :param trend: True, False, or the inputs that have a trend. "auto" gives one to a date
            where the data shows it.
        :param seasons: the periods of the date input, such as `["1D", "7D", "365.25D"]`, or those
            of any inputs, such as `{"month": [12]}`, or False. "auto" takes those of the three
            that the data shows, and True all that the record is long enough for.
        :param holidays: the code of a country, such as "US", or of a part of one, such as "DE-BY".
            Its public holidays and the days around them then get effects of their own.
        :param varying_noise: whether the noise of a `Gaussian` or `LogNormal` may vary between
            rows, and have heavy tails.
        :param keep_wild: take every value as real. By default a marker such as -999, or a value
            far beyond the rest of its column, is read as a gap.
        """
        options = Options(
            num_latent_gps=num_latent_gps,
            num_inducing=num_inducing,
            kernels=kernels,
            independent=independent,
            detail=detail,
            trend=trend,
            seasons=seasons,
            holidays=holidays,
            varying_noise=varying_noise,
            keep_wild=keep_wild,
            seed=seed,
        )
        data = X, Y = collected(X, Y)
        model = cls.from_plan(read_and_choose(X, Y, outputs, shared, groups, options))
        model.request = Request.of(model.as_sparse_gp(), data, options, outputs, shared, groups)
        return model

    @classmethod
    def from_plan(cls: type[Model], plan: Plan) -> Model:
        """Build the model that a plan describes, from copies of its parts. It still needs `fit`."""
        plan = plan.copy()
        with one_blas_thread():
            parts = build(plan)
            model = cls(**parts.arguments(), num_data=plan.table.num_rows)
            model._follow(plan, parts.points_are_rows)
            if (gp := model.as_sparse_gp()).keeps_priors:
                X, Y = map(as_default_float, (plan.table.X, gp.likelihood.uncensored(plan.table.Y)))
                model.default_priors = DefaultPriors.of(gp, X, Y, 1.0)
        return model

    @property
    def copula(self) -> Copula | None:
        """What `fit` or `update` learnt of the dependence within a row."""
        with tf.init_scope():
            numbers = np.zeros(0) if self.dependence is None else self.dependence.numpy()
        return Copula.unpacked(numbers[:-2])

    @copula.setter
    def copula(self, copula: Copula | None) -> None:
        dependence.store(self.as_sparse_gp(), copula)

    @property
    def input_names(self) -> list[str]:
        """The names of X's columns, in the order that kernels see them."""
        return list(self._schema.names)

    @property
    def output_names(self) -> list[str]:
        """The names of Y's columns, in order."""
        return self.as_sparse_gp().output_names

    def encode(self, X: Any, Y: Any = None) -> Any:
        """Check a table and return it as float arrays: X, or (X, Y) if Y is given.

        With Y, missing inputs are filled in for training. Without it they stay NaN.
        """
        gp = self.as_sparse_gp()
        X, Y = (gp.encode_inputs(X), None) if Y is None else gp.encode((X, Y))
        X = X.view(Encoded) if gp.schema.has_numbers_for_labels else X
        return X if Y is None else (X, Y)

    @converted_only_for_user_code
    def elbo(self, data: Any) -> tf.Tensor:
        """The evidence lower bound. If `num_data` is set, `data` stands for that many rows."""
        gp = self.as_sparse_gp()
        X, Y = map(as_matrix, gp.tensors(data))
        batch = gp.with_past(Batch.of(X, Y, gp.row_weight(X)))
        X, bound = batch.X, Bound(gp, batch)
        q = gp.q(bound.prior)
        if gp.has_own_predictions():
            return bound(q, gp.predict_blocks(X), self.prior_kl())
        predictor = gp.predictor_for_the_bound(bound.prior)
        f = predictor.marginals(X, in_parts=(X.shape[0] or 0) > ROWS_AT_ONCE)
        return bound(q, f.blocks(gp.function_indices), self.prior_kl())

    # GPflow's next four only add shape checks, which tables would fail. An ensemble needs no data.
    def maximum_log_likelihood_objective(self, data: Any = None) -> tf.Tensor:  # type: ignore[override]
        return self.elbo(data)

    def log_posterior_density(self, data: Any = None) -> tf.Tensor:  # type: ignore[override]
        return self.elbo(data) + self.log_prior_density()

    def training_loss(self, data: Any = None) -> tf.Tensor:
        return -self.log_posterior_density(data)

    def training_loss_closure(self, data: Any, *, compile: bool = True) -> Any:
        if isinstance(data, tuple | list):
            data = self.as_sparse_gp().tensors(data)
        return super().training_loss_closure(data, compile=compile)

    @converted_only_for_user_code
    def prior_kl(self) -> tf.Tensor:
        return self.as_sparse_gp().kl()

    @converted_only_for_user_code
    def log_prior_density(self) -> tf.Tensor:
        """With the default priors, without which any optimiser would overfit."""
        gp, priors = self.as_sparse_gp(), self.default_priors
        total = gpflow.models.SVGP.log_prior_density(self) + deviations_log_prior(gp)
        return total if priors is None else total + priors.log_density(gp)

    def posterior(self, precompute_cache: Any = PrecomputeCacheType.TENSOR) -> LatentPosterior:  # type: ignore[override]
        """A predictor of f that keeps the factorised prior, as in GPflow."""
        posterior = LatentPosterior(self)
        posterior.update_cache(_validate_precompute_cache_type(precompute_cache))
        return posterior

    @converted_only_for_user_code
    def predict_f(
        self, Xnew: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """The mean [N, J] and covariance of the parameter functions, in GPflow's shapes."""
        gp = self.as_sparse_gp()
        X = gp.input_tensor(Xnew)
        return gp.predictor_at(X).moments(X, full_cov, full_output_cov)

    @converted_only_for_user_code
    def predict_f_samples(
        self,
        Xnew: Any,
        num_samples: int | None = None,
        full_cov: bool = True,
        full_output_cov: bool = False,
    ) -> tf.Tensor:
        """Draws of the functions, [..., num_samples, N, J]. They are always coupled."""
        gp = self.as_sparse_gp()
        X, count = gp.input_tensor(Xnew), 1 if num_samples is None else num_samples
        normal = functools.partial(tf.random.normal, dtype=X.dtype)
        samples = gp.sample_functions(X, count, normal, full_cov)
        return samples[..., 0, :, :] if num_samples is None else samples

    @converted_only_for_user_code
    def predict_y(
        self, Xnew: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """The mean and variance of y: a column for each output, and K for a `Categorical`."""
        _refuse_joint(full_cov or full_output_cov)
        gp = self.as_sparse_gp()
        X = gp.input_tensor(Xnew)
        rows = as_matrix(X)
        blocks = gp.predict_blocks(rows)
        mean, variance = gp.likelihood.predictive_moments(gp.without_gaps(rows), blocks)
        return with_axes_of(X, mean), with_axes_of(X, variance)

    @converted_only_for_user_code
    def predict_log_density(
        self, data: Any, full_cov: bool = False, full_output_cov: bool = False
    ) -> tf.Tensor:
        """The sum of the log predictive densities of each row's observed outputs, [N]."""
        _refuse_joint(full_cov or full_output_cov)
        gp = self.as_sparse_gp()
        given = gp.tensors(data, fill=False)
        X, Y = map(as_matrix, given)
        blocks = gp.predict_blocks(X)
        log_densities = gp.likelihood.predictive_log_probs(gp.without_gaps(X), blocks, Y)
        return with_axes_of(given[0], tf.reduce_sum(log_densities, 1))

    def predict_outputs(self, Xnew: Any, given: Any = None) -> dict[str, Predictive]:
        """Each output's predictive distribution at each row, by name.

        :param given: the rows' Y, with NaN or no column for what is unknown. Each output is then
            predicted from the other cells of its row too, and never from its own.
        """
        gp = self.as_sparse_gp()
        if given is None:
            return gp.predict_outputs(Xnew, compiled_blocks)
        predictives = dependence.predict_given(gp, *gp.encode_given(Xnew, given), row_index(Xnew))
        return dict(zip(gp.output_names, predictives, strict=True))

    def sample_outputs(
        self, Xnew: Any, num_samples: int, seed: int | None = None, given: Any = None
    ) -> dict[str, np.ndarray]:
        """Draws of y by name, each [num_samples, N], joint over the outputs and the rows.

        :param given: as for `predict_outputs`. A row's unknown cells are drawn jointly, given the
            known ones. Each known cell is drawn afresh, given the other known ones.
        """
        gp = self.as_sparse_gp()
        X, Y = (gp.encode_inputs(Xnew), None) if given is None else gp.encode_given(Xnew, given)
        draws = dependence.draw_outputs(gp, X, Y, num_samples, np.random.default_rng(seed))
        return dict(zip(gp.output_names, draws, strict=True))

    def residual_correlation(self) -> pd.DataFrame:
        """How the outputs of one row stray together from what its inputs predict, from -1 to 1.

        It is what `given` draws on, whereas `output_correlation` is about the predictions
        themselves. A `Categorical` output has a row for each class.
        """
        return dependence.residual_correlation(self.as_sparse_gp())

    def learn_residual_correlation(self, data: Any) -> None:
        """Learn it from the `(X, Y)` that your own loop has trained on. `fit` does so itself."""
        gp = self.as_sparse_gp()
        gp.keep_copula(dependence.learn_copula(gp, *gp.encode(data), gp.copula_of_sites()))

    def output_correlation(self) -> pd.DataFrame:
        """How the outputs' expected values vary together under the learnt prior, from -1 to 1.

        A `Categorical` output has a row for each class. An output that varies by no more than
        its noise would suggest by chance is flat, and gets NaN.
        """
        return output_correlation(self.as_sparse_gp())

    def group_effects(self, group: Any, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each group's departure from the population, with a row for each label.

        `effects["price", "mean"]` and `effects["price", "sd"]` are in the units of that output's
        function: log odds for a `Bernoulli`, say. Later functions are called "price[1]" and so on.

        :param group: its name, or its tuple of names, as in `from_data`.
        :param at: where to read the groups' curves, such as `{"year": 5}`. By default each is read
            in the middle of its own rows.
        """
        return group_effects(self.as_sparse_gp(), group, at)

    def summary(self, X: Any = None) -> Summary:
        """What the model has found: each output's likelihood and noise, and what explains the rest.

        :param X: the rows over which the variance is divided. By default they are drawn from what
            the model knows of its inputs.
        """
        return summarise(self.as_sparse_gp(), X)

    def as_sparse_gp(self) -> SparseGP:
        """The view through which the rest of this package sees the model.

        :meta private:
        """
        return SparseGP(self, self._schema, self._points_are_rows)

    def take_names_of(self, other: "HeterogeneousSVGP") -> None:
        """Match columns by name or by position, as that model does.

        :meta private:
        """
        self._schema = dataclasses.replace(self._schema, named=other.as_sparse_gp().schema.named)
        self.likelihood.named = other.likelihood.named

    def _follow(self, plan: Plan, points_are_rows: bool) -> None:
        """Take what a plan has beyond the arguments of an SVGP."""
        table = plan.table
        self._schema, self._points_are_rows = table.schema, points_are_rows
        self.wild = table.wild
        self.input_distribution = table.inputs or InputDistribution.of(table.X, table.schema)
        if plan.exact:
            self._add_cells()
        if plan.levels:
            self.levels = list(plan.levels)

    def _add_cells(self) -> None:
        gp, features = self.as_sparse_gp(), table_kernels(self.kernel)[0].features
        (X, Y), columns = gp.no_rows(), kernel_columns(gp.schema, gp.likelihood)
        self.cells = ExactCells(features, columns, X.shape[1], Y.shape[1], self.num_latent_gps)

    def _check_sizes(self) -> None:
        Q = self.num_latent_gps
        counts = {
            "latent kernels": len(latent_kernels(self.kernel, Q)),
            "columns in q_mu": self.q_mu.shape[1],
        }
        if isinstance(self.kernel, gpflow.kernels.LinearCoregionalization):
            counts["columns in W"] = self.kernel.W.shape[1]
        if (sets := len(inducing_variables(self.inducing_variable))) > 1:
            counts["sets of inducing points"] = sets
        for what, count in counts.items():
            if count != Q:
                raise ValueError(f"num_latent_gps is {Q}, but there are {count} {what}.")
        functions = count_functions(self)
        needed = HeterogeneousLikelihood.of(self.likelihood, functions).latent_dim
        if needed != functions:
            raise ValueError(
                f"The likelihood needs {needed} functions, but the kernel gives "
                f"{functions}. Give W, or the list of kernels, {needed} rows."
            )


def _refuse_joint(asked: bool) -> None:
    if asked:
        raise NotImplementedError(
            "y has no joint covariance in closed form. Use sample_outputs for joint draws."
        )
