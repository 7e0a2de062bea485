"""A GP that learns from a stream in bounded memory, without forgetting it (Sec. 3.2)."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import gpflow
import numpy as np
from gpflow.base import TensorType

from ..core.batch import Batch
from ..core.level import Level
from ..core.nugget import root_of
from ..core.prior import LatentPrior, require_points
from ..core.sites import Sites
from ..core.view import SparseGP
from ..internals import CheckpointNames
from ..kernels.table import table_kernels
from ..likelihoods.heterogeneous import Outputs
from ..logs import LogDir, open_log
from ..memory import require_room
from ..merging.flattening import flattened, with_constant_noise
from ..merging.making import checked_view, module_of, rows_of
from ..optimise.driver import Settings
from ..planning.build import build, require_model_room
from ..planning.choose import read_and_choose
from ..planning.options import Options, is_auto
from ..planning.plan import Kernels, Plan, require_count
from ..planning.points import USUAL_POINTS, points_beside_levels
from ..sites.store import SiteStore
from ..state import state_variable
from ..storage import NUMERIC, OPTIONAL, saved
from ..streaming.batch_ids import BatchIds
from ..streaming.inherit import (
    go_on_from,
    inherit,
    padded_copy,
    padded_points,
    take_records,
    take_rows,
)
from ..streaming.local_start import Capacity, can_carry, empty_store, inherit_rows
from ..streaming.output_site import OutputSite
from ..streaming.past import add_sketches
from ..streaming.proposals import plan_like, warn_of_blind_proposals
from ..streaming.report import UpdateReport
from ..streaming.rows import USUAL_ROWS, StreamRows
from ..streaming.summary import ParameterSummary
from ..streaming.transaction import Request, transaction
from ..streaming.view import FirstOptions, StreamGP
from ..structure import copied
from ..tables import InputSchema
from ..threads import one_blas_thread
from ..warning import FitWarning, UsageWarning, warn
from .heterogeneous import HeterogeneousSVGP

Carry = Literal["sites", "thesis"]

_SITE_POINTS_PER_INDUCING, _LARGEST_DEFAULT_SITE = 5, 2000
_SITE_POINTS_BESIDE_ROWS = 192


@saved(
    half_life=OPTIONAL,
    carry=str,
    memories=[OutputSite],
    inherited=[SiteStore],
    parameter_summary=ParameterSummary,
    ledger=BatchIds,
    active=NUMERIC,
    batch_rows=NUMERIC,
    function_start=NUMERIC,
    latent_site=SiteStore | None,
    latent_constant=OPTIONAL,
    _first_options=tuple | None,
    _merged_names=tuple | None,
    _suspects=tuple,
)
class ContinualSVGP(CheckpointNames, HeterogeneousSVGP):
    """A `HeterogeneousSVGP` whose prior is its previous posterior. Feed it with `update`.

    Its size has a fixed limit, and it keeps its Variables, so a traced function stays valid.
    The constructor takes the arguments of GPflow's `SVGP`, with a whitened, full q, and these:

    :param half_life: the number of later rows after which a row counts half. By default nothing
        is forgotten.
    :param carry: "sites" carries what the data said about each output's functions. "thesis" is the
        bound of Eqs. 3.33 and 3.48, which carries the latents and forgets more.
    :param num_site_points: the points of each output's site. By default five for each inducing
        point, or fewer for outputs that have many functions.
    """

    __metadata__ = ("_first_options", "_merged_names", "_suspects", "half_life")
    checkpoint_names: ClassVar = {"parameter_summary": "summary"}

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
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
    ) -> None:
        if q_diag or not whiten:
            raise ValueError("A stream needs whiten=True and q_diag=False. Use from_model instead.")
        if half_life is not None and not 0 < half_life < math.inf:
            raise ValueError(f"half_life must be a positive number of rows, not {half_life!r}.")
        if carry not in ("sites", "thesis"):
            raise ValueError(f"carry must be 'sites' or 'thesis', not {carry!r}.")
        if carry == "thesis" and half_life is not None:
            raise ValueError("The thesis's bound has no forgetting. Leave out half_life or carry.")
        super().__init__(
            kernel,
            likelihood,
            inducing_variable,
            mean_function=mean_function,
            num_latent_gps=num_latent_gps,
            q_mu=q_mu,
            q_sqrt=q_sqrt,
            num_data=num_data,
        )
        self.half_life, self.carry = half_life, carry
        self._first_options: tuple[Any, ...] | None = None
        self._merged_names: tuple[str, ...] | None = None
        self._suspects = ()

        gp, prior, (M, Q) = self.as_sparse_gp(), LatentPrior(self), self.q_mu.shape
        require_points(prior)
        Z, J = prior.Z.numpy(), gp.likelihood.latent_dim
        if num_site_points is not None:
            require_count("num_site_points", num_site_points)
            numbers = sum((len(own) * int(num_site_points)) ** 2 for own in gp.function_indices)
            require_room(f"Sites of {num_site_points:,} points", numbers, "Lower num_site_points.")
        self.memories = []
        for output, own in gp.outputs_and_functions():
            usual = min(_SITE_POINTS_PER_INDUCING * M, max(M, _LARGEST_DEFAULT_SITE // len(own)))
            mixing, is_gaussian = np.eye(J)[own], output.gaussian_noise() is not None
            self.memories.append(OutputSite(mixing, num_site_points or usual, Z[0, 0], is_gaussian))
        self.inherited: list[SiteStore] = []
        self.parameter_summary = ParameterSummary(gp.summarised_variables())
        self.ledger = BatchIds()
        self.active = state_variable(np.ones(Z.shape[:2]))
        self.batch_rows = state_variable(0.0)
        spread = np.square(prior.W.numpy()) @ prior.mean_variances(Z[0])
        self.function_start = state_variable([np.zeros(J), np.where(spread > 0, spread, 1) ** 0.5])
        self.latent_site = self.latent_constant = None
        if carry == "thesis":
            points = np.broadcast_to(Z, (Q, *Z.shape[1:]))
            self.latent_site = SiteStore(Sites.blank(points, np.eye(Q)[:, None]))
            self.latent_constant = state_variable(0.0)
        add_sketches(self.as_sparse_gp())

    @classmethod
    def from_data(  # type: ignore[override]
        cls,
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
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
        max_groups: int | None = None,
        num_pseudo_rows: int | None = None,
    ) -> "ContinualSVGP":
        """Build a stream from a sample of its data, which it does not absorb.

        The arguments are those of `HeterogeneousSVGP.from_data` and of the constructor. The
        sample fixes the columns, and their labels unless they are groups. It may be tiny, or lack
        an output that `outputs` names, as the starting values are chosen again while the stream
        grows. A date gets a trend and every season that its spacing allows. Only inputs that
        `groups` names become groups.

        :param num_inducing: the most points of each latent. By default 128 beside exact cells,
            and otherwise 100, more for seasons, and fewer beside detail or groups.
        :param keep_wild: for the sample alone. For a batch, pass `force` to `update`.
        :param max_groups: the most labels that each kind of group may come to have. By default
            1,000, or twice as many as it has.
        :param num_pseudo_rows: the most rows that it holds beside exact cells, by default 20,000.
            Otherwise the most that carry detail and groups, by default 4,096, or eight for each
            of `max_groups`.
        """
        options = Options(
            num_latent_gps=num_latent_gps,
            num_inducing=num_inducing,
            kernels=kernels,
            independent=independent,
            detail=False if carry == "thesis" and is_auto(detail) else detail,
            trend=trend,
            seasons=seasons,
            holidays=holidays,
            varying_noise=varying_noise,
            keep_wild=keep_wild,
            seed=seed,
            is_sample=True,
        )
        plan = read_and_choose(X, Y, outputs, shared, groups, options)
        if outputs is None and not plan.exact:
            warn_of_blind_proposals(plan.table)
        if num_inducing is None and not plan.exact:
            rows = Capacity.of(plan.levels, max_groups, num_pseudo_rows).pseudo_rows
            count = points_beside_levels(plan, USUAL_POINTS, rows)
            plan = dataclasses.replace(plan, num_inducing=count)
        stream = cls.from_plan(
            plan,
            half_life=half_life,
            carry=carry,
            num_site_points=num_site_points,
            max_groups=max_groups,
            num_pseudo_rows=num_pseudo_rows,
        )
        own_kernels, is_proposed = isinstance(kernels, Sequence), outputs is None
        first = FirstOptions(own_kernels, independent, int(seed), is_proposed, bool(varying_noise))
        stream._first_options = tuple(first)  # noqa: SLF001 (it is of this class)
        return stream

    @classmethod
    def from_plan(
        cls,
        plan: Plan,
        *,
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
        max_groups: int | None = None,
        num_pseudo_rows: int | None = None,
    ) -> "ContinualSVGP":
        """Build a stream from the plan for a sample of its data. See `from_data`."""
        if not plan.stream:
            raise ValueError(
                "This plan suits only the rows that it saw, and a stream could never outgrow it. "
                "Make it with plan(..., stream=True)."
            )
        if plan.exact and carry == "thesis":
            raise ValueError("The thesis's bound has no exact cells. Plan with detail=False.")
        capacity, table = Capacity.of(plan.levels, max_groups, num_pseudo_rows), plan.table
        parts = build(plan.copy())
        require_model_room(plan.num_latent_gps, plan.num_inducing)
        points, active = padded_points(parts.inducing_variable, plan.num_inducing)
        stream = cls(
            **parts.arguments(inducing_variable=points, q_sqrt=None),
            half_life=half_life,
            carry=carry,
            num_site_points=_site_points(num_site_points, plan.exact, bool(plan.levels)),
        )
        stream._first_options = isinstance(plan.kernels, Sequence), plan.independent, 0, False
        levels = capacity.for_levels(plan.levels, False)
        if plan.exact:
            stream._take_cells(table.schema, levels, num_pseudo_rows)
        else:
            stream._take_shape(table.schema, active, levels, capacity)
        stream.wild = table.wild
        stream.function_start.assign(np.asarray(table.start, active.dtype))
        for site, y in zip(stream.memories, table.Y.T, strict=True):
            if not np.isnan(y).all():
                site.reviewed.assign([np.sum(~np.isnan(y)), np.nanvar(y)])
        return stream

    @classmethod
    def from_model(
        cls,
        model: gpflow.models.GPModel,
        data: Any = None,
        *,
        weights: Any = None,
        num_inducing: int | None = None,
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
        max_groups: int | None = None,
        num_pseudo_rows: int | None = None,
    ) -> "ContinualSVGP":
        """Build a stream whose prior is a fitted model's posterior. The model is not changed.

        :param model: anything that `GPModule.from_model` accepts.
        :param data: the rows that it was fitted to, if they are at hand. They make a better prior.
        :param weights: those that they were fitted with.
        :param num_inducing: by default the model's own number, or 100 if that is more and its
            points are free to move.

        The other arguments are those of `from_data`.
        """
        source = checked_view(model)
        rows = rows_of(source, data, weights)
        if rows is not None and table_kernels(model.kernel) and (source.has_cells() or source.held):
            sizes = num_site_points, max_groups, num_pseudo_rows
            return cls._from_rows(source, rows, num_inducing, half_life, carry, *sizes)
        source = with_constant_noise(source)
        is_local = carry == "sites" and can_carry(source, rows is not None)
        if not is_local:
            if carry == "sites" and can_carry(source, has_data=True):
                warn(
                    "Without the model's rows, the stream keeps only the variance of its local "
                    "latents, and so predicts worse. Pass the rows as data=.",
                    FitWarning,
                )
            source, rows = flattened(source), rows if source.pseudo_rows is None else None
        capacity = Capacity.of(source.levels, max_groups, num_pseudo_rows)
        parts, active = padded_copy(source, num_inducing)
        site_points = 1 if is_local else num_site_points
        stream = cls(**parts, half_life=half_life, carry=carry, num_site_points=site_points)
        stream._merged_names = tuple(source.function_names)
        levels = capacity.for_levels(source.levels, True)
        stream._take_shape(source.schema, active, levels, capacity)
        if source.nugget is not None:
            stream._take_nugget(np.inner(source.nugget, source.nugget))
        gp = stream.as_sparse_gp()
        if is_local:
            inherit_rows(gp, source, rows)
        else:
            inherit(gp, module_of(source, rows))
        take_records(gp, source)
        return stream

    @classmethod
    def _from_rows(
        cls,
        source: SparseGP,
        rows: Batch,
        num_inducing: int | None,
        half_life: float | None,
        carry: Carry,
        num_site_points: int | None,
        max_groups: int | None,
        slots: int | None,
    ) -> "ContinualSVGP":
        """It goes on from the model's parameters if it can, and otherwise learns the rows again."""
        if carry == "thesis" and source.sites():
            raise ValueError("The thesis's bound cannot go on from this stream. Leave out carry.")
        is_alike = source.has_cells() and carry == "sites"
        is_alike &= all(level.suits_a_stream() for level in source.levels)
        if is_alike:
            parts, points = padded_copy(source, num_inducing)[0], num_site_points
            stream = cls(**parts, half_life=half_life, num_site_points=_site_points(points, True))
            levels = Capacity.of(source.levels, max_groups, slots).for_levels(source.levels, True)
            stream._take_cells(source.schema, levels, slots)
        else:
            detail, likelihood = "auto" if carry == "sites" else False, copied(source.likelihood)
            stream = cls.from_plan(
                plan_like(source, likelihood, rows.rows, detail=detail, num_inducing=num_inducing),
                half_life=half_life,
                carry=carry,
                num_site_points=num_site_points,
                max_groups=max_groups,
                num_pseudo_rows=slots,
            )
        stream._merged_names = tuple(source.function_names)  # noqa: SLF001 (it is of this class)
        if carry == "thesis":
            stream.update(rows.rows, weights=rows.weight if source.weighing else None, force=True)
        else:
            go_on_from(stream.as_sparse_gp(), source, rows, learn=not is_alike)
        return stream

    def update(
        self,
        data: Any,
        *,
        weights: Any = None,
        batch_id: Any = None,
        filtering: bool = False,
        force: bool = False,
        max_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = Settings.learning_rate,
        tolerance: float = Settings.tolerance,
        shrinkage: float = Settings.shrinkage,
        seed: int = Settings.seed,
        log_dir: LogDir | None = None,
        validation: Any = None,
    ) -> UpdateReport:
        """Absorb a batch `(X, Y)`, in place. After any error or Ctrl-C the stream is as before.

        :param batch_id: a batch is skipped if its id, as text, is among the last 10,000 absorbed.
        :param filtering: hold the hyperparameters still, which is far cheaper. For a batch of
            under ten rows, the residual correlation stays too.
        :param force: learn every value. By default a few wild ones are left out, and a batch that
            seems to be in other units is refused.
        :param max_steps: by default, fewer the smaller the batch is beside all that came before.
        :param log_dir: a folder for TensorBoard's logs, in which each update is one step.

        The other arguments are those of `fit`.
        """
        steps = 1 if max_steps is None else max_steps
        settings = Settings(steps, batch_size, learning_rate, tolerance, seed, shrinkage)
        gp, log = self.as_sparse_gp(), open_log(log_dir, validation)
        if not gp.has_standard_bound():
            warn(
                f"update uses the standard bound, and ignores {type(self).__name__}'s own methods "
                "and any prior on q. To use those, train inside `with stream.updating(...)`.",
                UsageWarning,
            )
        request = Request(batch_id, force, filtering, settings, max_steps, weights=weights)
        with one_blas_thread(), transaction(self, data, request) as (update, report):
            if update is not None:
                log.start(self, *update.batch.rows)
                if not filtering:
                    update.learn()
                trainer = update.trainer
                update.absorb(is_fitted=trainer.steps > 0)
                log.update(int(self.ledger.count), trainer.bound, trainer.sizes, update.scalars())
        return report

    @contextlib.contextmanager
    def updating(
        self, data: Any, *, batch_id: Any = None, force: bool = False
    ) -> Iterator[UpdateReport]:
        """Train on a batch with your own loop, and absorb it when the block ends without error.

        Inside, `training_loss` takes the batch or any minibatch of it. If the batch is to be
        skipped, the report says so, and whatever the block changes is undone. A copy that is saved
        inside the block has the trained parameters, and has yet to absorb the batch.
        """
        request = Request(batch_id, force, keeps_variables=True)
        with transaction(self, data, request) as (update, report):
            with contextlib.nullcontext() if update is None else update.left_to_user():
                yield report
            if update is not None:
                update.absorb(is_fitted=True)

    def build_again(self, plan: Plan) -> StreamGP:
        """Become the stream of another plan, with the same rows. It has yet to learn from them.

        :meta private:
        """
        old = self.as_sparse_gp()
        assert isinstance(self.held_rows, StreamRows)
        new = self.from_plan(
            plan,
            half_life=self.half_life,
            num_site_points=self.memories[0].slots,
            max_groups=max((level.num_cells for level in self.levels), default=None),
            num_pseudo_rows=self.held_rows.slots,
        )
        take_rows(new.as_sparse_gp(), old, self.held_rows.numpy())
        for site in new.memories:
            site.reviewed.assign(0 * site.reviewed)
        for name in ("ledger", "batch_rows", "_first_options", "_suspects", "weighing"):
            setattr(new, name, getattr(self, name))
        self.__dict__.clear()
        self.__dict__.update(new.__dict__)
        return self.as_sparse_gp()

    def _take_cells(self, schema: InputSchema, levels: list[Level], slots: int | None) -> None:
        """:param slots: the most rows to hold, as the caller gave it."""
        self._schema, self.levels = schema.closed(), levels
        self.held_rows = StreamRows(*self.as_sparse_gp().no_rows(), int(slots or USUAL_ROWS))
        self._add_cells()
        # The rows are the record of the noise, and need no sketch.
        for site in self.memories:
            del site.sketch  # Checkpoints would keep one that was only replaced by None.
            site.sketch, site.unit_noise = None, False
        self.parameter_summary = ParameterSummary(self.as_sparse_gp().summarised_variables())

    def _take_shape(
        self, schema: InputSchema, active: np.ndarray, levels: list[Level], capacity: Capacity
    ) -> None:
        """:param active: which of the inducing points are in use."""
        if levels and self.carry == "thesis":
            raise ValueError("The thesis's bound has no detail or groups. Leave out carry.")
        self._schema = schema.closed()
        self.active.assign(active)
        for site in self.memories:
            site.sketch = None
        add_sketches(self.as_sparse_gp())
        if levels:
            self.levels, self.pseudo_rows = levels, empty_store(self.as_sparse_gp(), capacity)

    def _take_nugget(self, covariance: np.ndarray) -> None:
        self.scatter = state_variable(root_of(covariance))
        # A row's site is then no longer in proportion to the precision of its noise.
        for site in self.memories:
            site.unit_noise = False
        self.parameter_summary = ParameterSummary(self.as_sparse_gp().summarised_variables())

    def as_sparse_gp(self) -> StreamGP:
        first = None if self._first_options is None else FirstOptions(*self._first_options)
        return StreamGP(self, self._schema, self._merged_names, first)


def _site_points(given: int | None, has_cells: bool, has_levels: bool = False) -> int | None:
    """Pseudo-rows leave nothing to the sites, and held rows leave little."""
    if has_cells:
        return _SITE_POINTS_BESIDE_ROWS if given is None else given
    return 1 if has_levels else given
