"""Making an update all or nothing."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.copies import Weighing
from ..core.dependence import learn_copula
from ..optimise.driver import Settings
from ..optimise.steps import TrainingError
from ..tables.data import split_pair
from ..tables.weights import read_weights
from ..warning import FitWarning, warn_each
from .exact_update import ExactUpdate
from .global_update import GlobalUpdate
from .local_update import LocalUpdate
from .past import add_sketches
from .proposals import better_plan, encode_openly, open_outputs, outgrown_proposals, possible_values
from .report import UpdateReport
from .review import is_due_with
from .screening import wild_values, without_markers
from .trainer import Trainer
from .update import Update
from .view import StreamGP

# Learning the residual correlation would take most of the time of filtering fewer rows.
_FEWEST_FOR_COPULA = 10
# Kept outside the streams, so that a copy made during an update is free to go on.
_updating: weakref.WeakSet[Any] = weakref.WeakSet()


class Request(NamedTuple):
    """The arguments of `update`.

    :ivar keeps_variables: whether a user's loop holds them, so that nothing may be built again.
    """

    batch_id: Any
    force: bool
    filtering: bool = False
    settings: Settings = Settings()
    max_steps: int | None = None
    keeps_variables: bool = False
    weights: Any = None


@contextlib.contextmanager
def transaction(
    model: Any, data: Any, request: Request
) -> Iterator[tuple[Update | None, UpdateReport]]:
    """An update that has begun, or None if the batch is to be skipped, and its report."""
    if model in _updating:
        raise RuntimeError("The stream is already inside `updating`. End that block first.")
    gp, data = model.as_sparse_gp(), split_pair(data, "The batch")
    weight = read_weights(request.weights, dict(zip("XY", data, strict=True)))
    gp.schema = gp.schema.admitting(data[0])
    positions = [] if request.keeps_variables else open_outputs(gp)
    given, Y = encode_openly(gp, data, positions)
    Y[weight == 0] = np.nan
    offered = ~np.isnan(gp.likelihood.values(Y))
    if not request.force:
        given, Y = without_markers(gp, given, Y)
    X, values = gp.filled(given), gp.likelihood.values(Y)
    skipped = model.ledger.has(request.batch_id) or bool(np.isnan(values).all())
    log_density = np.where(offered & np.isnan(values), -np.inf, np.nan)
    report = UpdateReport(log_density, skipped, num_inducing=gp.points_in_use())
    add_sketches(gp)  # A restored checkpoint may have a past, but no sketch of it.
    compiler, parts = _compiler(gp), dict(vars(model))
    before, abandoned_rows, succeeded = compiler.snapshot(), float(model.batch_rows), False
    try:
        _updating.add(model)
        gp.keep_schema(gp.schema)
        model.batch_rows.assign(max(len(X), 1))
        update = None
        if not skipped:
            batch = Batch.of(X, Y, weight)
            batch = batch if request.weights is None else _weighed(gp, batch)
            update = _screened(gp, compiler, batch, positions, request, report)
        if update is not None:
            update.begin(request.filtering, abandoned_rows)
        yield update, report
        if update is not None:
            _conclude(update, request, report, np.sum(~np.isnan(given), axis=0))
        # A run of wild values is noted even if none of them is learnt.
        parts["_suspects"] = vars(model)["_suspects"]
        succeeded = update is not None
    finally:
        _updating.discard(model)
        if not succeeded:
            vars(model).clear()
            vars(model).update(parts)
            compiler.restore(before)


def _weighed(gp: StreamGP, batch: Batch) -> Batch:
    """The first batch fixes the unit of all the weights."""
    if any(gp.counts()):
        gp.model.weighing = (gp.weighing or Weighing()).after(batch)
    else:
        gp.model.weighing = Weighing.of(batch, gp.held is not None)
    return batch.scaled(1 / gp.model.weighing.unit)


def _screened(
    gp: StreamGP,
    compiler: Compiler,
    batch: Batch,
    positions: list[int],
    request: Request,
    report: UpdateReport,
) -> Update | None:
    """The update for all but the wild values, on a stream whose likelihoods suit those.

    :param positions: of the outputs whose likelihoods may change.
    """
    Y, values = batch.Y, gp.likelihood.values(batch.Y).copy()
    possible = possible_values(gp.likelihood, Y) if positions else Y.copy()
    update, useful = _update_for(gp, compiler, batch._replace(Y=possible), request)
    report.log_density[~np.isnan(values)] = -np.inf
    if update is not None:
        report.log_density[useful] = np.fmax(report.log_density[useful], update.log_density)
    if not request.force:
        wild, gp.suspects = wild_values(gp, values, report.log_density, gp.suspects)
        for columns, rows in zip(gp.likelihood.columns, wild.T, strict=True):
            Y[np.ix_(rows, columns)] = np.nan
    must_change = bool(np.any(np.isnan(possible) & ~np.isnan(Y)))
    may_change = positions and not request.filtering and is_due_with(gp, values)
    if (must_change or may_change) and (plan := better_plan(gp, batch.rows, positions)):
        gp = gp.model.build_again(plan)
        compiler = _compiler(gp)
    elif np.array_equal(Y, possible, equal_nan=True):
        return update
    update = _update_for(gp, compiler, batch, request)[0]
    report.skipped = update is None
    return update


def _update_for(
    gp: StreamGP, compiler: Compiler, batch: Batch, request: Request
) -> tuple[Update | None, np.ndarray]:
    """For the rows that observe anything, and which those are."""
    useful = ~np.isnan(gp.likelihood.values(batch.Y)).all(axis=1)
    kind = ExactUpdate if gp.held else LocalUpdate if gp.levels else GlobalUpdate
    trainer = Trainer(gp, compiler, request.settings, request.max_steps)
    return kind(trainer, batch.take(useful)) if useful.any() else None, useful


def _compiler(gp: StreamGP) -> Compiler:
    return Compiler(gp, variant=gp.first_options is None, keep=True)


def _conclude(update: Update, request: Request, report: UpdateReport, inputs: np.ndarray) -> None:
    """:param inputs: the batch's values of each input."""
    gp, model, count = update.gp, update.gp.model, len(update.batch.X)
    # Rows hold NaN for what they do not observe.
    with_gaps = [owner.Y for owner in (gp.held, gp.cells) if owner is not None]
    learnt = (v for v in update.trainer.compiler.variables if not any(v is Y for Y in with_gaps))
    if not all(np.isfinite(variable).all() for variable in learnt):
        raise TrainingError("The update gave NaN or infinity, so it was undone.")
    copula = gp.copula and gp.copula.faded(gp.fading(count))
    if copula is None or not request.filtering or count >= _FEWEST_FOR_COPULA:
        copula = learn_copula(gp, *update.batch.rows, copula)
    if gp.held is not None:
        model.held_rows.input_counts.assign_add(inputs.astype(gp.held.X.dtype.as_numpy_dtype))
    model.ledger.add(request.batch_id)
    model.batch_rows.assign(0.0)
    warn_each([*update.warnings(), *(outgrown_proposals(gp) if update.is_due else ())], FitWarning)
    report.steps, report.approximation_cost = update.trainer.steps, update.cost
    gp.keep_copula(copula)
    report.num_inducing = gp.points_in_use()
