"""Making an update all or nothing."""

import contextlib
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..core.compiled import Compiler
from ..core.dependence import learn_copula
from ..optimise.driver import Settings
from ..optimise.steps import TrainingError
from ..tables.doubts import number_doubts
from ..tables.inputs import input_title
from .past import add_sketches
from .report import UpdateReport
from .trainer import Trainer
from .update import COSTLY, Update
from .view import StreamGP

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
    X, Y = gp.encode(data, "The batch")
    values = gp.likelihood.values(Y)
    useful = ~np.isnan(values).all(axis=1)
    skipped = model.ledger.has(batch_id) or not useful.any()
    report = UpdateReport(np.full(values.shape, np.nan), skipped, num_inducing=gp.points_in_use())
    add_sketches(gp)  # Older files and checkpoints have none.
    compiler = Compiler(gp, variant=gp.recipe is None, keep=True)
    before, abandoned_rows, succeeded = compiler.snapshot(), float(model.batch_rows), False
    try:
        _updating.add(model)
        model.batch_rows.assign(max(len(X), 1))
        if skipped:
            yield None, report
            return
        _warn_of_markers(gp, X, values)
        update = Update(Trainer(gp, compiler, settings, max_steps), (X[useful], Y[useful]))
        report.log_density[useful] = update.log_density
        update.begin(filtering, abandoned_rows)
        yield update, report

        if not all(np.isfinite(value).all() for value in compiler.snapshot()):
            raise TrainingError("The update gave NaN or infinity, so it was undone.")
        past = gp.copula and gp.copula.faded(gp.fading(useful.sum()))
        copula = learn_copula(gp, *update.rows, past)
        model.ledger.add(batch_id)
        model.batch_rows.assign(0.0)
        _warn_if_crowded(gp, update)
        report.steps, report.approximation_cost = update.trainer.steps, update.cost
        gp.keep_copula(copula)
        report.num_inducing, succeeded = gp.points_in_use(), True
    finally:
        _updating.discard(model)
        if not succeeded:
            compiler.restore(before)


def _warn_if_crowded(gp: StreamGP, update: Update) -> None:
    if not gp.model.active.numpy().all():
        return
    if update.is_left_behind():
        problem = "none lies near the latest rows, so the stream no longer learns from them"
    elif update.cost > COSTLY:
        problem = f"the gaps between them now cost over {COSTLY} nats a value"
    else:
        return
    warnings.warn(
        f"All {gp.points_in_use()} inducing points are in use, and {problem}. "
        "ContinualSVGP.from_model(stream, num_inducing=...) makes room. Over time, a short enough "
        "half_life= lets them be used again.",
        stacklevel=5,
    )


def _warn_of_markers(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> None:
    """Question values such as -999 in every batch, since what is absorbed cannot be taken out."""
    inputs = zip(gp.schema.columns, X.T, strict=True)
    outputs = zip(gp.likelihood.outputs.items(), Y.T, strict=True)
    columns = {input_title(column.name): x for column, x in inputs if column.kind == "number"}
    columns |= {f"Output {name!r}": y for (name, output), y in outputs if output.labels is None}
    for title, values in columns.items():
        for doubt in number_doubts(pd.Series(values), title):
            warnings.warn(doubt, stacklevel=5)
