"""The one view of a sparse GP, through which fitting, streaming, merging and plots see a model."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..copula.statistics import Copula
from ..fork import warn_if_forked
from ..internals import could_be_differentiated, is_under_xla
from ..kernels.features import TimeAxis
from ..kernels.table import time_axes
from ..likelihoods import OutputLikelihood, Predictive
from ..likelihoods.heterogeneous import PREDICTION_METHODS, HeterogeneousLikelihood
from ..structure import overridden, structure
from ..tables import InputSchema, encode_data, row_index
from ..tables.data import split_pair
from ..tables.frames import collected
from ..tables.outputs import with_every_output
from ..tables.wild import Wild
from ..transforms import assign, value_of
from ..warning import UsageWarning, warn
from .batch import NO_SLOT, Batch, Rows
from .cell_posterior import CellPosterior
from .cells import ExactCells
from .copies import Weighing
from .gaps import InputDistribution, columns_with_gaps
from .level import Level
from .marginals import Blocks, Marginals
from .mixture import MixturePredictor, has_gaps, typical_rows
from .nugget import integrate_nugget
from .points import kernel_space
from .predict import Predictor
from .prior import LatentPrior, count_functions
from .pseudo_rows import PseudoRows, PseudoRowStore
from .row_store import RowStore
from .sites import Sites, SiteTerm
from .tensors import as_default_float, complete, data_tensors, input_tensor, is_traced
from .unfinished import warn_if_unfinished
from .variational import Whitened

_BOUND_METHODS = (
    "elbo",
    "log_posterior_density",
    "log_prior_density",
    "maximum_log_likelihood_objective",
    "prior_kl",
    "training_loss",
)


class SparseGP:
    """A model's prior, q, likelihood, schema and sites. It reads them live, and copies nothing.

    This class is the view of a model that has no sites. `sources.view_of` gives that of any model.

    :param model: the SVGP that owns the parameters.
    :ivar source: the model as the user gave it, which differs for a GPR, SGPR or VGP.
    :ivar levels: the local latents, which add to the global ones that `prior` and `q` describe.
    :ivar cells: None, or the exact cells of the global latents, which may still be empty.
    :ivar nugget: None, or the loadings [J, J] of local latents that are kept at their prior.
    :ivar pseudo_rows: None, or what stands for the rows that its local latents no longer have.
    :ivar held: None, or the rows that it keeps of its past or of its modules.
    :ivar wild: the values of its table that it reads as gaps.
    :param points_are_rows: whether we froze the inducing points, at all the distinct rows or at
        rows that cover a record's seasons.
    """

    prediction_methods: tuple[str, ...] = ("predict_f",)
    # The marginals at the rows that this view has just been fitted to, if the fit found them.
    fitted: Marginals | None = None
    needs_rows = True
    uses_shrinkage = True
    # Whether `sites` stand for all the data that q has seen.
    sites_hold_all_data = False

    def __init__(
        self,
        model: Any,
        schema: InputSchema,
        points_are_rows: bool = False,
        function_names: Sequence[str] | None = None,
    ) -> None:
        warn_if_forked()
        self.model = self.source = model
        self.schema, self.points_are_rows = schema, points_are_rows
        self._function_names = function_names
        self.levels: Sequence[Level] = getattr(model, "levels", ())
        self.cells: ExactCells | None = getattr(model, "cells", None)
        self.nugget = getattr(model, "scatter", None)
        self.pseudo_rows: PseudoRowStore | None = getattr(model, "pseudo_rows", None)
        self.held: RowStore | None = getattr(model, "held_rows", None)
        self.weighing: Weighing | None = getattr(model, "weighing", None)
        self.wild: Wild = getattr(model, "wild", None) or Wild()

    # The prior and q.

    @property
    def keeps_priors(self) -> bool:
        """Whether the model notes the default priors. A stream's change with every batch."""
        return hasattr(self.model, "default_priors") and not self.sites_hold_all_data

    def obstacle(self) -> str | None:
        """Why the model is not made of latents at inducing points, if it is not."""
        return None

    def prior(self) -> LatentPrior:
        return LatentPrior(self.model)

    def q(self, prior: LatentPrior) -> Whitened:
        """The model's q, in whichever of GPflow's four forms it is kept."""
        mean, root = self._stored_q()
        if not self.model.whiten:
            mean = tf.linalg.triangular_solve(prior.chol, mean[..., None])[..., 0]
            root = tf.linalg.triangular_solve(prior.chol, root)
        return Whitened(mean, root)

    def _stored_q(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Its mean [Q, M] and root [Q, M, M], whitened or not."""
        mean, root = tf.transpose(value_of(self.model.q_mu)), value_of(self.model.q_sqrt)
        return mean, tf.linalg.diag(tf.transpose(root)) if root.shape.rank == 2 else root

    def assign_q(self, q: Whitened) -> None:
        """Write a full q into the model."""
        if not self.model.whiten:
            chol = self.prior().chol
            q = Whitened(tf.linalg.matvec(chol, q.mean), tf.matmul(chol, q.root))
        assign(self.model.q_mu, tf.transpose(q.mean))
        assign(self.model.q_sqrt, q.root)

    def variational_parameters(self) -> list[Any]:
        return [p for owner in (self.model, *self.levels) for p in (owner.q_mu, owner.q_sqrt)]

    def all_q(self, prior: LatentPrior) -> tuple[Whitened, ...]:
        """The global q, and that of each level."""
        return self.q(prior), *(level.q() for level in self.levels)

    def assign_all_q(self, qs: Sequence[Whitened]) -> None:
        self.assign_q(qs[0])
        for level, q in zip(self.levels, qs[1:], strict=True):
            level.assign_q(q)

    def has_cells(self) -> bool:
        """Whether exact cells have been laid out."""
        return self.cells is not None and self.cells.num_cells > 0

    def cells_for_the_bound(self) -> CellPosterior | None:
        """A step that is traced while they are empty leaves them out, which is far quicker."""
        is_unused = could_be_differentiated() and not self.has_cells()
        return None if is_unused else self.cell_posterior()

    def cell_posterior(self) -> CellPosterior | None:
        return None if self.cells is None else self.cells.posterior()

    def kl(self) -> tf.Tensor:
        """Of every q from its prior, and of any exact cells."""
        prior = self.prior()
        qs, cells = self.all_q(prior), self.cells_for_the_bound()
        total = sum(q.kl() for q in qs)
        if cells is None:
            return total
        prior.chol, mean, covariance = tf.identity(prior.chol), qs[0].mean, qs[0].covariance()
        return total + cells.if_any(
            lambda own: own.kl(prior, mean, covariance), lambda: 0.0 * total
        )

    # The likelihood and the sites.

    @functools.cached_property
    def likelihood(self) -> HeterogeneousLikelihood:
        """The model's likelihood, as an output for each column of Y."""
        return HeterogeneousLikelihood.of(self.model.likelihood, count_functions(self.model))

    @property
    def outputs(self) -> list[OutputLikelihood]:
        return list(self.likelihood.outputs.values())

    def outputs_and_functions(self) -> list[tuple[OutputLikelihood, list[int]]]:
        return list(zip(self.outputs, map(list, self.likelihood.function_indices), strict=True))

    @property
    def function_indices(self) -> list[tuple[int, ...]]:
        """The sets of functions whose joint covariance the bound needs."""
        return self.likelihood.function_indices

    def expected_log_likelihood(self, batch: Batch, blocks: Blocks) -> tf.Tensor:
        """Each row's weight times its E_q[log p(y | f(x))], [N], from the blocks of each output."""
        values = self.expected_log_probs(batch.X, blocks, batch.Y)
        if self.pseudo_rows is not None:
            own = self.pseudo_rows.read().map(lambda a: tf.gather(a, tf.maximum(batch.slot, 0)))
            terms = zip(own.outputs, blocks, self.noises(), strict=True)
            sites = tf.stack([each.expected(*block, noise) for each, block, noise in terms], 1)
            values = tf.where(batch.slot[:, None] == NO_SLOT, values, sites)
        return batch.weight * tf.reduce_sum(values, 1)

    def with_past(self, batch: Batch, which: Any = None) -> Batch:
        """Some rows, and then any that it holds and any pseudo-rows, which each count once.

        :param which: a mask of the slots, if not all are wanted.
        """
        batch = batch if self.held is None else batch.followed_by(self.held.read())
        if self.pseudo_rows is None:
            return batch
        X, slots = self.pseudo_rows.read().X, tf.range(self.pseudo_rows.slots)
        if which is not None:
            X, slots = tf.boolean_mask(X, which), tf.boolean_mask(slots, which)
        Y = tf.fill([tf.size(slots), self.likelihood.observation_dim], tf.constant(np.nan, X.dtype))
        return batch.followed_by(Batch.of(X, Y)._replace(slot=slots))

    def for_training(self, data: Batch) -> Batch:
        """As `with_past`, for arrays, and without the slots that are not in use."""
        if self.held is None and self.pseudo_rows is None:
            return data
        in_use = self.pseudo_rows and self.pseudo_rows.read().map(np.asarray).mass > 0
        return Batch(*map(np.asarray, self.with_past(data, in_use)))

    def at_own_noise(self, rows: PseudoRows) -> PseudoRows:
        """Pseudo-rows that are in the form that this model keeps, at its present noise."""
        pairs = zip(rows.outputs, self.noises(), strict=True)
        outputs = [own if noise is None else own.tempered(1 / float(noise)) for own, noise in pairs]
        return rows._replace(outputs=outputs)

    def noises(self) -> list[tf.Tensor | None]:
        """Each output's noise variance, or None unless its sites are kept at a noise of one."""
        return [None] * len(self.output_names)

    def expected_log_probs(self, X: tf.Tensor, blocks: Blocks, Y: tf.Tensor) -> tf.Tensor:
        """E_q[log p(y | f)] [N, P], from the blocks of each output, which have no nugget."""
        if self.nugget is None:
            return self.likelihood.expected_log_probs(X, blocks, Y)
        return integrate_nugget(self.likelihood, self.nugget, X, blocks, Y)

    def sites(self) -> list[Sites]:
        """What stands for the data that the model no longer has, as arrays."""
        return []

    def sketches(self) -> list[Any]:
        """For each output, a sketch of the rows that its sites stand for, or None."""
        return [None] * len(self.output_names)

    @functools.cached_property
    def copula(self) -> Copula | None:
        """The dependence within a row, if it has been learnt."""
        return getattr(self.model, "copula", None)

    def copula_of_sites(self) -> Copula | None:
        """The dependence within the rows that the sites stand for."""
        return None

    def keep_copula(self, copula: Copula | None) -> None:
        if copula is not None:
            self.model.copula = self.copula = copula

    def site_term(self, prior: LatentPrior) -> SiteTerm:
        """The sites' part of the bound."""
        return SiteTerm(prior, [])

    def row_weight(self, X: tf.Tensor) -> tf.Tensor:
        """How many rows each one of a minibatch stands for."""
        rows = tf.cast(tf.shape(X)[0], X.dtype)
        return tf.where(rows > 0, tf.math.divide_no_nan(self.total_rows(rows), rows), 1.0 + rows)

    def total_rows(self, at_hand: tf.Tensor) -> tf.Tensor:
        declared = self.model.num_data
        total = at_hand if declared is None else tf.cast(declared, at_hand.dtype)
        # `from_data` may have seen only a sample of these rows.
        return tf.maximum(total, at_hand) if getattr(self.model, "request", None) else total

    def has_standard_bound(self) -> bool:
        """Whether the model's `training_loss` is `Bound`, plus priors on its hyperparameters."""
        parameters = self.variational_parameters()
        free = all(isinstance(p, gpflow.Parameter) and p.prior is None for p in parameters)
        replaced = overridden(self.model, _BOUND_METHODS + self.prediction_methods)
        return free and len(self.model.q_sqrt.shape) == 3 and not replaced

    # The data.

    @property
    def output_names(self) -> list[str]:
        return list(self.likelihood.outputs)

    @property
    def function_names(self) -> list[str]:
        """For each output, the name under which it merges with other models' outputs."""
        return list(self._function_names or self.output_names)

    def counts(self) -> list[int | None]:
        """For each output, about how many observations the model has seen."""
        declared = self.model.num_data
        return [None if declared is None else int(declared)] * len(self.output_names)

    def is_fitted(self) -> bool:
        """A fit can leave q where it began, as one value does, so its other marks count too."""
        if self.sites_hold_all_data:
            return any(self.counts())
        # A model starts with a mean of zero, and a diagonal root with one value for each latent.
        mean, root = map(np.asarray, self._stored_q())
        is_start = not mean.any() and np.allclose(root, root[:, :1, :1] * np.eye(root.shape[-1]))
        is_finished = self.has_cells() or getattr(self.model, "input_gradients", None) is not None
        return not is_start or is_finished or self.held_data() is not None

    def held_data(self) -> Rows | None:
        """The rows that the model itself holds, as GPR, SGPR and VGP do."""
        return None

    def own_rows(self) -> Batch | None:
        """Those in its exact cells, or that a stream or an ensemble keeps, if there are any."""
        if self.cells is not None and self.has_cells() and not self.sites_hold_all_data:
            return self.cells.rows()
        rows = self.held and self.held.numpy()
        return rows if rows and len(rows.X) else None

    def input_counts(self) -> dict[int, int]:
        """The values that some inputs had beside their gaps, as far as they were few."""
        inputs = getattr(self.model, "input_distribution", None)
        sets = zip(inputs.columns, inputs.copulas, strict=True) if inputs else ()
        margins = (each for own, copula in sets for each in zip(own, copula.margins, strict=True))
        return {d: len(margin.values) for d, margin in margins}

    def extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inputs that span these rows and the sites, and each function's spread [J]."""
        return X, self.likelihood.function_start(X, Y)[1]

    def kernel_space(self, X: np.ndarray) -> np.ndarray:
        """Unit-free coordinates of X's rows, in which to spread points evenly."""
        phases = [
            each.numpy()
            for d, axis in self.time_axes().items()
            for each in axis.phases(tf.constant(X[:, d], axis.clock.dtype))
        ]
        return np.column_stack([kernel_space(X, self.schema, self.likelihood), *phases])

    def time_axes(self) -> dict[int, TimeAxis]:
        """The inputs that have a trend or seasons, by position."""
        return time_axes(self.model.kernel, len(self.schema.names))

    def known_inputs(self) -> np.ndarray:
        """Where the model's data lay: its rows and sites, or failing those its inducing points."""
        with tf.init_scope():
            Z, points = self.prior().Z.numpy(), [sites.points for sites in self.sites()]
            points += [] if self.pseudo_rows is None else [self.pseudo_rows.in_use().X]
            points += [] if self.held is None else [self.schema.anonymous(self.held.X.numpy())]
        points = [each.reshape(-1, Z.shape[-1]) for each in points if each.size]
        return np.vstack(points or Z).astype(float)

    def input_distribution(self, X: np.ndarray | None = None) -> InputDistribution:
        """The one that the model keeps, or else that of its points and of any new rows."""
        kept = getattr(self.model, "input_distribution", None)
        if kept is not None:
            return kept
        known = self.known_inputs()
        return InputDistribution.of(known if X is None else np.vstack([known, X]), self.schema)

    def inputs_with_gaps(self) -> set[int]:
        """The columns of X that may have missing values."""
        return columns_with_gaps(self.schema, self.likelihood)

    def encode_inputs(self, X: Any) -> np.ndarray:
        """X for predictions, with NaN for what is missing."""
        return as_default_float(
            self.schema.encode(X, False, self.inputs_with_gaps(), self.wild.inputs)
        )

    def encode(self, data: Any, title: str = "The data", fill: bool = True) -> Rows:
        """A pair of tables, checked, as X [N, D] and Y [N, P].

        :param fill: whether to fill in missing inputs, as training needs.
        """
        pair, own, gaps = split_pair(data, title), self.likelihood, self.inputs_with_gaps()
        X, Y = encode_data(pair, self.schema, own.outputs, own.named, gaps, self.wild)
        return as_default_float(self.filled(X) if fill else X), as_default_float(Y)

    def filled(self, X: np.ndarray) -> np.ndarray:
        """Encoded inputs, with a typical value in each gap."""
        return self.input_distribution(X).typical(X) if has_gaps(X) else X

    def encode_given(self, X: Any, given: Any) -> Rows:
        """As `encode`, for predictions from a Y that may lack whole outputs."""
        X, given = collected(X, given)
        Y = with_every_output(given, self.likelihood.column_names, self.likelihood.named)
        return self.encode_inputs(X), self.encode((X, Y), fill=False)[1]

    def encode_for_training(self, data: Any, fill: bool = True) -> Rows:
        return self.encode(data, fill=fill)

    def columns(self, width: int) -> HeterogeneousLikelihood:
        """An output for each column of a Y that is given for training."""
        return self.likelihood

    def check_shapes(self, X: np.ndarray, Y: np.ndarray) -> None:
        """Refuse training data whose shape the model would misread, if encoding has not."""

    def no_rows(self) -> Rows:
        return np.empty((0, len(self.schema.names))), np.empty((0, self.likelihood.observation_dim))

    def tensors(self, data: Any, fill: bool = True) -> tuple[tf.Tensor, tf.Tensor]:
        """As `encode`, for data that may be tensors inside a `tf.function`."""
        encode = functools.partial(self.encode, fill=fill)
        X, Y = data_tensors(data, encode, self.schema, tuple(self.likelihood.column_names))
        return complete(X) if fill or not self._traces_gaps(X) else X, Y

    def input_tensor(self, X: Any) -> tf.Tensor:
        """As `encode_inputs`, for an X that may be a tensor."""
        X = input_tensor(X, self.encode_inputs, self.schema)
        return X if self._traces_gaps(X) else complete(X)

    def without_gaps(self, X: Any) -> Any:
        """X with typical values for NaN, as for a likelihood that is a function of the inputs."""
        if not (has_gaps(X) or self._traces_gaps(X)):
            return X
        labels = self.schema.category_positions
        return typical_rows(tf.convert_to_tensor(X), self.input_distribution(), labels)

    def _traces_gaps(self, X: Any) -> bool:
        """Whether X is traced, and its graph will integrate out any gaps.

        That makes the number of rows vary, which XLA and a user's own code may not allow.
        """
        if not is_traced(X) or getattr(self.model, "input_distribution", None) is None:
            return False
        return not (is_under_xla() or structure(self.model).has_user_code)

    # Predictions.

    def marginals(self, X: tf.Tensor) -> Marginals:
        """q(f) at some rows, all at once and without the nugget, as the bound needs it."""
        return self.predictor_for_the_bound(self.prior()).marginals(X, in_parts=False)

    def predictor_for_the_bound(self, prior: LatentPrior) -> Predictor:
        return Predictor(prior, self.levels, self.all_q(prior), cells=self.cells_for_the_bound())

    def mean_at(self, X: np.ndarray) -> np.ndarray:
        """The functions' mean [N, J] at any number of complete rows."""
        predictor = self.predictor()
        return predictor.marginals(tf.constant(X, predictor.W.dtype)).mean.numpy()

    def warn_of_stale_cells(self) -> None:
        if self.cells is not None and not self.sites_hold_all_data:
            warn_if_unfinished(self.cells.marks, self.model, "its exact cells are")

    def predictor(self) -> Predictor:
        self.warn_of_stale_cells()
        prior = self.prior()
        return Predictor(prior, self.levels, self.all_q(prior), self.nugget, self.cell_posterior())

    def predictor_at(self, X: Any, plain: Predictor | None = None) -> Predictor | MixturePredictor:
        """The predictor for these rows, which may have missing inputs."""
        plain = plain or self.predictor()
        is_mixed = has_gaps(X) or self._traces_gaps(X)
        return MixturePredictor(plain, self.input_distribution()) if is_mixed else plain

    def has_own_predictions(self) -> bool:
        """Whether a subclass has replaced how f is predicted, so that it must be asked."""
        return bool(overridden(self.source, self.prediction_methods))

    def predict_blocks(self, X: tf.Tensor, f: Marginals | None = None) -> Blocks:
        """The mean and covariance of each output's functions.

        :param f: the predictor's marginals at X, if they are known.
        """
        if not self.has_own_predictions():
            return self.blocks_of(f or self.predictor_at(X).marginals(X))
        mean, cov = self.source.predict_f(X, full_cov=False, full_output_cov=True)
        return [
            (tf.gather(mean, own, axis=1), tf.gather(tf.gather(cov, own, axis=1), own, axis=2))
            for own in self.likelihood.function_indices
        ]

    def blocks_of(self, f: Marginals) -> Blocks:
        """What each output's likelihood sees of some marginals."""
        return f.blocks(self.likelihood.function_indices)

    def sample_functions(
        self, X: tf.Tensor, count: int, normal: Callable[[list[Any]], tf.Tensor], joint_rows: bool
    ) -> tf.Tensor:
        """See `Predictor.sample`."""
        if self.has_own_predictions():
            warn(
                "Samples come from the kernel, the mean and q, and ignore "
                f"{type(self.source).__name__}'s own predict_f.",
                UsageWarning,
            )
        return self.predictor_at(X).sample(X, count, normal, joint_rows)

    def draw_functions(self, X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Joint draws [count, N, J] at encoded rows."""
        return self.sample_functions(
            tf.constant(X), count, lambda shape: tf.constant(rng.normal(size=shape), X.dtype), True
        ).numpy()

    def draw_values(self, X: np.ndarray, F: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An encoded Y, given the functions [N, J]."""
        draws = [output.sample(X, F[:, own], rng) for output, own in self.outputs_and_functions()]
        return self.likelihood.uncensored(np.column_stack(draws).astype(X.dtype))

    def predictives(
        self,
        X: tf.Tensor,
        index: Any = None,
        f: Marginals | None = None,
        blocks: Blocks | None = None,
    ) -> list[Predictive]:
        """Each output's distribution at encoded rows."""
        self.likelihood.refuse_overrides(*PREDICTION_METHODS)
        pairs = zip(self.outputs, blocks or self.predict_blocks(X, f), strict=True)
        X = self.without_gaps(X)
        return [Predictive(output, X, *block, index=index) for output, block in pairs]

    def predict_outputs(self, table: Any, shortcut: Any = None) -> dict[str, Predictive]:
        """:param shortcut: a function of this view and X that may give the `Blocks` sooner."""
        X = tf.constant(self.encode_inputs(table))
        predictives = self.predictives(X, row_index(table), blocks=shortcut and shortcut(self, X))
        return dict(zip(self.output_names, predictives, strict=True))
