"""Making an update all or nothing."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..optimise.driver import Settings
from ..optimise.steps import TrainingError
from ..tables.data import split_pair
from ..tables.data_checks import number_warnings
from ..tables.frames import collected
from ..tables.inputs import input_title
from ..warning import DataWarning, FitWarning, warn_each
from .data_checks import outgrown_proposals, surprises
from .global_update import GlobalUpdate
from .local_update import LocalUpdate
from .past import add_sketches
from .report import UpdateReport
from .trainer import Trainer
from .update import Update
from .view import StreamGP

# Learning the residual correlation would take most of the time of filtering fewer rows.
_FEWEST_FOR_COPULA = 10
# Kept outside the streams, so that a copy made during an update is free to go on.
_updating: weakref.WeakSet[Any] = weakref.WeakSet()


@contextlib.contextmanager
def transaction(
    gp: StreamGP,
    data: Any,
    batch_id: Any,
    filtering: bool,
    settings: Settings,
    max_steps: int | None = None,
) -> Iterator[tuple[Update | None, UpdateReport]]:
    """An update that has begun, or None if the batch is to be skipped, and its report."""
    model = gp.model
    if model in _updating:
        raise RuntimeError("The stream is already inside `updating`. End that block first.")
    data = collected(*split_pair(data, "The batch"))
    schema, gp.schema = gp.schema, gp.schema.admitting(data[0])
    X, Y = gp.encode(data, "The batch")
    values = gp.likelihood.values(Y)
    useful = ~np.isnan(values).all(axis=1)
    skipped = model.ledger.has(batch_id) or not useful.any()
    report = UpdateReport(np.full(values.shape, np.nan), skipped, num_inducing=gp.points_in_use())
    add_sketches(gp)  # A restored checkpoint may have a past, but no sketch of it.
    compiler = Compiler(gp, variant=gp.first_options is None, keep=True)
    before, abandoned_rows, succeeded = compiler.snapshot(), float(model.batch_rows), False
    try:
        _updating.add(model)
        gp.keep_schema(gp.schema)
        model.batch_rows.assign(max(len(X), 1))
        if skipped:
            yield None, report
            return
        _warn_of_markers(gp, X, values)
        kind = LocalUpdate if gp.levels else GlobalUpdate
        update = kind(Trainer(gp, compiler, settings, max_steps), (X[useful], Y[useful]))
        report.log_density[useful] = update.log_density
        warn_each(surprises(gp, update.log_density), DataWarning)
        update.begin(filtering, abandoned_rows)
        yield update, report

        if not all(np.isfinite(value).all() for value in compiler.snapshot()):
            raise TrainingError("The update gave NaN or infinity, so it was undone.")
        copula = gp.copula and gp.copula.faded(gp.fading(useful.sum()))
        if copula is None or not filtering or useful.sum() >= _FEWEST_FOR_COPULA:
            copula = learn_copula(gp, *update.rows, copula)
        model.ledger.add(batch_id)
        model.batch_rows.assign(0.0)
        messages = [*update.warnings(), *(outgrown_proposals(gp) if update.is_due else ())]
        warn_each(messages, FitWarning)
        report.steps, report.approximation_cost = update.trainer.steps, update.cost
        gp.keep_copula(copula)
        report.num_inducing, succeeded = gp.points_in_use(), True
    finally:
        _updating.discard(model)
        if not succeeded:
            compiler.restore(before)
            gp.keep_schema(schema)


def _warn_of_markers(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> None:
    """Question values such as -999 in every batch, since what is absorbed cannot be taken out."""
    for column, x in zip(gp.schema.columns, X.T, strict=True):
        if column.kind == "number" and not column.group:
            warn_each(number_warnings(pd.Series(x), input_title(column.name)), DataWarning)
    for (name, output), y in zip(gp.likelihood.outputs.items(), Y.T, strict=True):
        if output.labels is None:
            warn_each(number_warnings(pd.Series(y), f"Output {name!r}"), DataWarning)
