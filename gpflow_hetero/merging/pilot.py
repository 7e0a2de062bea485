"""A quick model of rows that stand in for the data."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.prior import inducing_sets
from ..core.view import SparseGP
from ..initialise.table import Table
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..planning.build import build
from ..planning.choose import choose
from ..planning.options import Options
from ..state import state_variable

_MOST_STEPS = 300


def pilot_fit(
    table: Table,
    Y: np.ndarray,
    options: Options,
    nugget: np.ndarray | None = None,
    fixed: Sequence[gpflow.Parameter] = (),
    weight: Any = 1.0,
) -> SparseGP:
    """Fit a model to the table, and with it the table's own likelihood.

    :param Y: the table's values, with any censoring flags.
    :param fixed: parameters to leave alone.
    """
    parts = build(choose(table, dataclasses.replace(options, is_pilot=True)))
    model = gpflow.models.SVGP(**parts.arguments())
    if nugget is not None:
        model.scatter = state_variable(nugget)
    gp = SparseGP(model, table.schema, parts.points_are_rows)
    # Tuned points would resolve more than an ensemble's own do, which would leave it overconfident.
    fixed = [*fixed, *(points.Z for points in inducing_sets(model.inducing_variable))]
    # Which parameters are fixed is no part of a form, but decides what a step computes.
    variant = "pilot", *(any(p is each for each in fixed) for p in model.parameters)
    optimiser = Optimiser(NaturalObjective(gp, fixed), Compiler(gp, variant))
    optimiser.run(Batch.of(table.X, Y, weight), Settings(_MOST_STEPS))
    return gp
