"""Values that are wild for their inputs, though their column alone would not show it.

A Gaussian's noise discounts them by itself. Any other likelihood would bend to meet one, so its far
values are held out of the fit, which then judges them. So are a record's far last values.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.batch import Batch, Rows
from ..core.compiled import Compiler
from ..core.points import kernel_columns
from ..core.view import SparseGP
from ..initialise.residuals import per_unit
from ..initialise.table import Table
from ..kernels.features import TimeAxis
from ..kernels.table import table_kernels
from ..likelihoods import Gaussian
from ..likelihoods.varying import WILD_CHANCE, VaryingGaussian, is_wild
from ..optimise.driver import Settings
from ..optimise.exact import optimiser_of
from ..optimise.steps import Observer, Step
from ..planning.events import Timeline
from ..tables.wild import Cell, listed_cells
from .gaps import train_with_gaps
from .runs import Runs

_LEAST_WEIGHT = 0.01


def train_robustly(
    gp: SparseGP,
    compiler: Compiler,
    data: Batch,
    gaps: np.ndarray | None,
    settings: Settings,
    observe: Observer = lambda step, commit: None,
) -> tuple[Batch, Step]:
    """The rows as they were last filled and without what was wild, and the last step."""
    X, Y = data.rows
    runs = Runs(optimiser_of(gp, compiler, len(X)), settings, observe)
    suspects = _suspects(gp, X, Y)
    for p, rows in _last_suspects(gp, X, Y):
        suspects[p] = np.union1d(suspects.get(p, rows), rows)
    rest = Y.copy() if suspects else Y
    for p, rows in suspects.items():
        rest[rows, p] = np.nan
    X, last = train_with_gaps(gp, runs, data._replace(Y=rest), gaps)
    data, cleared = data._replace(X=X, Y=rest), 0
    for p, rows in suspects.items():
        predictive = gp.predictives(tf.constant(X[rows]))[p]
        chances = np.minimum(*(predictive.log_prob(Y[rows, p], censoring=s) for s in (1, -1)))
        real = rows[chances > math.log(WILD_CHANCE)]
        rest[real, p], cleared = Y[real, p], cleared + len(real)
    if cleared:
        last = runs.run(data)
    return data, last


def _suspects(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> dict[int, np.ndarray]:
    """For each count or amount by position, the rows of any values far above the rest."""
    found = {}
    is_wanted = getattr(gp.model, "wild", None) is not None and table_kernels(gp.model.kernel)
    for p, output in enumerate(gp.outputs if is_wanted and not isinstance(Y, np.memmap) else ()):
        is_open = output.support == (0, np.inf) and output.link != "logit"
        if is_open and not (isinstance(output, Gaussian) or output.censoring_columns):
            (rows,) = np.nonzero(Y[:, p] > 0)
            y = per_unit(X[rows], Y[rows, p], output)
            is_normal = any(isinstance(each, Gaussian) for each in output.nested_likelihoods)
            far = is_wild(X[rows], np.log(y) if is_normal else y)
            if far.any() and output.has_tails:
                found[p] = rows[far]
    return found


def _last_suspects(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Outputs, and any last rows of their records that are far off, as a part-filled day is.

    Nothing comes after those, so any likelihood would let them bend the trend.
    """
    if getattr(gp.model, "wild", None) is None or isinstance(Y, np.memmap):
        return
    for d, axis in _record_axes(gp).items():
        table = Table.of(X, Y, gp.schema, gp.likelihood)
        t, timeline = X[:, d], Timeline.of(table, axis)
        for p, (output, shocks) in enumerate(zip(gp.outputs, timeline.shocks(), strict=True)):
            if output.kind == "count":  # The timeline has logs, in which a large count looks usual.
                rates = per_unit(table.X, table.Y[:, p], output)
                shocks += next(timeline._replace(values=rates[:, None]).shocks())
            starts = [s.start for s in shocks if s.end == np.inf]
            is_number = output.kind in ("continuous", "count") and not output.censoring_columns
            if starts and is_number and output.has_tails:
                yield p, np.flatnonzero((t >= min(starts)) & ~np.isnan(Y[:, p]))


def _record_axes(gp: SparseGP) -> dict[int, TimeAxis]:
    """The default kernel's times by position, with the dates that show no trend or season."""
    columns = kernel_columns(gp.schema, gp.likelihood) if table_kernels(gp.model.kernel) else []
    steady = {
        d: TimeAxis(column, False, (), dated=True)
        for column, d in enumerate(columns)
        if gp.schema.columns[d].kind == "datetime"
    }
    return {d: axis for d, axis in (steady | gp.time_axes()).items() if not axis.cyclic}


def outliers(gp: SparseGP, data: Rows, kept: np.ndarray, rows: pd.Index) -> tuple[Cell, ...]:
    """The values that `kept` lacks, or that count for under a hundredth of a usual one."""
    (X, Y), found, f = data, [], gp.fitted
    for p, (output, own) in enumerate(gp.outputs_and_functions()):
        seen = ~np.isnan(Y[:, p])
        wild = seen & np.isnan(kept[:, p])
        if isinstance(output, VaryingGaussian) and seen.any():
            rows_seen = np.flatnonzero(seen)
            f = f or gp.predictor().marginals(tf.constant(X))
            mean, variance = (
                np.asarray(each)[rows_seen, own[0]] for each in (f.mean, f.variance())
            )
            wild[seen] = output.weights(X[seen], mean, variance, Y[seen, p]) < _LEAST_WEIGHT
        found += listed_cells(pd.Series(Y[:, p], rows), gp.output_names[p], wild)
    return tuple(found)
