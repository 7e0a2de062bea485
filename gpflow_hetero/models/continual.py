"""A GP that learns from a stream, without keeping it or forgetting it (Sec. 3.2)."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType

from ..inference.bound import Bound
from ..inference.prior import LatentPrior
from ..inference.sites import Sites
from ..initialise.table import read_table
from ..likelihoods.heterogeneous import Outputs
from ..logs import TrainingLog, refuse_unused
from ..memory import require_room
from ..monitor import LogDir
from ..optimisers.optimiser import Settings
from ..optimisers.steps import TrainingError
from ..state import state_variable
from ..tables.data import split_pair
from . import defaults
from .heterogeneous import HeterogeneousSVGP
from .site_store import SiteStore
from .stream.inherit import copy_with_room, inherit, with_room
from .stream.ledger import Ledger
from .stream.memory import OutputMemory
from .stream.summary import ParameterSummary
from .stream.update import Update, UpdateReport
from .stream.workshop import Workshop

Carry = Literal["sites", "thesis"]

_SITE_POINTS_PER_INDUCING, _LARGEST_DEFAULT_SITE = 5, 2000
_COSTLY = 0.03
_FEWEST_TO_PROPOSE = 20


class ContinualSVGP(HeterogeneousSVGP):
    """A `HeterogeneousSVGP` whose prior is its previous posterior. Feed it with `update`.

    Its size is fixed when it is built, and so are its Variables, so a traced function stays valid.
    The constructor takes the arguments of GPflow's `SVGP`, with a whitened, full q, and these:

    :param half_life: the number of later rows after which a row counts half. By default nothing
        is forgotten.
    :param carry: "sites" carries what the data said about each output's functions. "thesis" is the
        bound of Eqs. 3.33 and 3.48, which carries the latents and forgets more.
    :param num_site_points: the points of each output's site. By default five for each inducing
        point, or fewer for outputs that have many functions.
    """

    # Outside the instance's dictionary, where GPflow, checkpoints and `save` don't look.
    __slots__ = ("_workshop",)
    _workshop: Workshop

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
        # How `from_data` chose the starting values: own kernels, independence and seed.
        self._recipe: tuple[bool, bool, int] | None = None
        self._merged_names: tuple[str, ...] | None = None

        prior, outputs, (M, Q) = LatentPrior(self), self._outputs(), self.q_mu.shape
        Z, J = prior.Z.numpy(), outputs.latent_dim
        if num_site_points is not None:
            defaults.require_count("num_site_points", num_site_points)
            numbers = sum((len(group) * int(num_site_points)) ** 2 for group in outputs.groups)
            require_room(f"Sites of {num_site_points:,} points", numbers, "Lower num_site_points.")
        self.memories = []
        for group in outputs.groups:
            usual = min(_SITE_POINTS_PER_INDUCING * M, max(M, _LARGEST_DEFAULT_SITE // len(group)))
            self.memories.append(
                OutputMemory(np.eye(J)[list(group)], num_site_points or usual, Z[0, 0])
            )
        self.inherited: list[SiteStore] = []
        self.summary = ParameterSummary(outputs)
        self.ledger = Ledger()
        self.active = state_variable(np.ones(Z.shape[:2]))
        self.batch_rows = state_variable(0.0)
        spread = np.square(prior.W.numpy()) @ np.mean(prior.kernels.diagonal(prior.Z[0]), axis=1)
        self.function_start = state_variable([np.zeros(J), np.where(spread > 0, spread, 1) ** 0.5])
        self.latent_site: Any = None
        self.latent_constant: Any = None
        if carry == "thesis":
            points, zeros = np.broadcast_to(Z, (Q, *Z.shape[1:])), np.zeros((Q, 1, M))
            self.latent_site = SiteStore(
                Sites(points, np.eye(Q)[:, None], zeros, zeros, np.zeros((Q, 1, M, 1, M)))
            )
            self.latent_constant = state_variable(0.0)

    @classmethod
    def from_data(  # type: ignore[override]
        cls,
        X: Any,
        Y: Any,
        outputs: Outputs | None = None,
        *,
        num_latent_gps: int | None = None,
        num_inducing: int = 100,
        kernels: Sequence[gpflow.kernels.Kernel] | None = None,
        shared: Sequence[Sequence[str | int]] = (),
        independent: bool = False,
        seed: int = 0,
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
    ) -> "ContinualSVGP":
        """Build a stream from a sample of its data, which it does not absorb.

        The arguments are those of `HeterogeneousSVGP.from_data` and of the constructor. The sample
        fixes the columns and their labels. It may be tiny or lack an output, as the starting
        values are chosen again while the stream grows.
        """
        table = read_table(X, Y, outputs, kernels, shared, every_output=False)
        for name, y in zip(table.likelihood.outputs, table.Y.T, strict=True):
            seen = y[~np.isnan(y)]
            if outputs is None and (len(seen) < _FEWEST_TO_PROPOSE or not np.ptp(seen)):
                warnings.warn(
                    f"The sample says little about {name!r}, and the likelihood that was proposed "
                    f"for it, {type(table.likelihood.outputs[name]).__name__}, can never be "
                    "changed. Choose the likelihoods with outputs=.",
                    stacklevel=2,
                )
        parts = defaults.starting_parts(table, num_latent_gps, num_inducing, independent, seed)
        defaults.require_model_room(len(parts.kernel.kernels), num_inducing)
        inducing_variable, active = with_room(parts.inducing_variable, num_inducing)
        stream = cls(
            parts.kernel,
            table.likelihood,
            inducing_variable,
            mean_function=parts.mean_function,
            half_life=half_life,
            carry=carry,
            num_site_points=num_site_points,
        )
        stream._schema, stream._recipe = table.schema, (kernels is not None, independent, int(seed))
        stream.active.assign(active)
        stream.function_start.assign(np.asarray(table.start, active.dtype))
        for memory, y in zip(stream.memories, table.Y.T, strict=True):
            if not np.isnan(y).all():
                memory.reviewed.assign([np.sum(~np.isnan(y)), np.nanvar(y)])
        return stream

    @classmethod
    def from_model(
        cls,
        model: gpflow.models.GPModel,
        data: Any = None,
        *,
        num_inducing: int | None = None,
        half_life: float | None = None,
        carry: Carry = "sites",
        num_site_points: int | None = None,
    ) -> "ContinualSVGP":
        """Build a stream whose prior is a fitted model's posterior. The model is not changed.

        :param model: anything that `GPModule.from_model` accepts.
        :param data: the rows that it was fitted to, if they are at hand. They make a better prior.
        :param num_inducing: by default the model's own number, or 100 if that is more and its
            points are free to move.
        """
        parts, active, module = copy_with_room(model, data, num_inducing)
        stream = cls(**parts, half_life=half_life, carry=carry, num_site_points=num_site_points)
        stream.active.assign(active)
        inherit(stream, module)
        return stream

    def update(
        self,
        data: Any,
        *,
        batch_id: Any = None,
        filtering: bool = False,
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
        :param filtering: hold the hyperparameters still, which is far cheaper.
        :param max_steps: by default, fewer the smaller the batch is beside all that came before.
        :param log_dir: a folder for TensorBoard's logs, in which each update is one step.

        The other arguments are those of `fit`.
        """
        steps = 1 if max_steps is None else max_steps
        settings = Settings(steps, batch_size, learning_rate, tolerance, seed, shrinkage)
        refuse_unused(log_dir, validation)
        with self._transaction(data, batch_id) as (update, report):
            if update is not None:
                log = (
                    None
                    if log_dir is None
                    else TrainingLog(log_dir, self, update.X, update.Y, validation)
                )
                update.begin(filtering)
                if not filtering:
                    update.learn(max_steps, settings)
                update.absorb(in_turn=update.steps == 0)
                if log is not None:
                    update.record(log)
        return report if update is None else self._close(update, report)

    @contextlib.contextmanager
    def updating(self, data: Any, *, batch_id: Any = None) -> Iterator[UpdateReport]:
        """Train on a batch with your own loop, and absorb it when the block ends without error.

        Inside, `training_loss` takes the batch or any minibatch of it. If the batch is to be
        skipped, the report says so, and whatever the block changes is undone.
        """
        with self._transaction(data, batch_id) as (update, report):
            if update is not None:
                update.begin(filtering=False)
                update.prime()
            yield report
            if update is not None:
                update.absorb(in_turn=False)
        if update is not None:
            self._close(update, report)

    @contextlib.contextmanager
    def _transaction(
        self, data: Any, batch_id: Any
    ) -> Iterator[tuple[Update | None, UpdateReport]]:
        if float(self.batch_rows):
            raise RuntimeError("The stream is already inside `updating`. End that block first.")
        X, Y = self.encode(*split_pair(data, "The batch"))
        useful = ~np.isnan(Y).all(axis=1)
        skipped = self.ledger.has(batch_id) or not useful.any()
        report = UpdateReport(np.full(Y.shape, np.nan), skipped, num_inducing=self._in_use())
        workshop = Workshop.of(self)
        before, keep = workshop.snapshot(), False
        try:
            update = None if skipped else Update(self, workshop, X[useful], Y[useful])
            if update is not None:
                report.log_density[useful] = update.log_density
            self.batch_rows.assign(max(len(X), 1))
            yield update, report
            if update is not None:
                if not all(np.isfinite(value).all() for value in workshop.snapshot()):
                    raise TrainingError("The update gave NaN or infinity, so it was undone.")
                self.ledger.add(batch_id)
                self.batch_rows.assign(0.0)
                if update.cost > _COSTLY and self.active.numpy().all():
                    _warn_of_cap(self.q_mu.shape[0])
                keep = True
        finally:
            if not keep:
                workshop.restore(before)

    def _close(self, update: Update, report: UpdateReport) -> UpdateReport:
        report.steps, report.num_inducing = update.steps, self._in_use()
        report.approximation_cost = update.cost
        return report

    def _in_use(self) -> int:
        return int(self.active.numpy().sum(axis=1).max())

    def _prior(self) -> LatentPrior:
        return LatentPrior(self, tf.convert_to_tensor(self.active))

    def _bound(self) -> Bound:
        if self.latent_site is not None:
            return dataclasses.replace(
                super()._bound(),
                sites=lambda: [self.latent_site.read()],
                constant=lambda: self.latent_constant,
                on_latents=True,
            )
        return dataclasses.replace(super()._bound(), sites=self._sites, constant=self._constant)

    def _sites(self) -> list[Sites]:
        pairs = zip(self.memories, self._outputs().outputs.values(), strict=True)
        return [m.site(output) for m, output in pairs] + [store.read() for store in self.inherited]

    def _constant(self) -> tf.Tensor:
        likelihood = self._outputs()
        pairs = zip(self.memories, likelihood.outputs.values(), strict=True)
        total = self.summary.log_value(likelihood) + sum(m.constant(output) for m, output in pairs)
        if self._recipe is not None and type(self.mean_function) is gpflow.functions.Constant:
            # If one class is all there has been, a free mean runs off to where the rows leave
            # no site at all. This weak pull keeps it in reach.
            location, scale = tf.unstack(self.function_start)
            total -= 0.5 * tf.reduce_sum(tf.square((self.mean_function.c - location) / (2 * scale)))
        return total

    def _stands_for(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.where(self.batch_rows > 0, self.batch_rows, super()._stands_for(rows))

    def _carried_sites(self) -> list[Sites]:
        sites = [Sites(*(array.numpy() for array in each)) for each in self._sites()]
        for p, memory in enumerate(self.memories):
            used, (points, mixing, centre, slope, precision) = (
                slice(np.count_nonzero(memory.mass)),
                sites[p],
            )
            sites[p] = Sites(
                points[:, used],
                mixing,
                centre[..., used],
                slope[..., used],
                precision[:, :, used, :, used],
            )
        return [each for each in sites if each.precision.any()]

    def _holds_everything(self) -> bool:
        return True

    def _function_names(self) -> list[str]:
        return list(self._merged_names or self.output_names)

    def _counts(self) -> list[int | None]:
        return [round(float(memory.moments[0])) for memory in self.memories]

    def _extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        old = [m.points.numpy()[0, : np.count_nonzero(m.mass)] for m in self.memories]
        return np.vstack([X, *old]), self.function_start.numpy()[1]


def _warn_of_cap(num_inducing: int) -> None:
    warnings.warn(
        f"All {num_inducing} inducing points are in use, and the gaps between them now cost over "
        f"{_COSTLY} nats a value. ContinualSVGP.from_model(stream, num_inducing=...) makes room.",
        stacklevel=5,
    )
