"""A quick model of rows that stand in for the data."""

from collections.abc import Sequence

import gpflow
import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.prior import inducing_sets
from ..core.view import SparseGP
from ..initialise.parts import starting_parts
from ..initialise.table import Table
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..state import state_variable

_MOST_STEPS = 300


def pilot_fit(
    table: Table,
    Y: np.ndarray,
    scatter: np.ndarray | None = None,
    fixed: Sequence[gpflow.Parameter] = (),
    num_latents: int | None = None,
    num_inducing: int | None = None,
    independent: bool = False,
) -> SparseGP:
    """Fit a model to the table, and with it the table's own likelihood.

    :param Y: the table's values, with any censoring flags.
    :param fixed: parameters to leave alone.
    """
    parts = starting_parts(table, num_latents, num_inducing, independent, 0, is_pilot=True)
    model = gpflow.models.SVGP(
        parts.kernel,
        table.likelihood,
        parts.inducing_variable,
        mean_function=parts.mean_function,
        num_latent_gps=len(parts.kernel.kernels),
        q_sqrt=parts.q_sqrt,
    )
    if scatter is not None:
        model.scatter = state_variable(scatter)
    gp = SparseGP(model, table.schema, parts.points_are_rows)
    # Tuned points would resolve more than an ensemble's own do, which would leave it overconfident.
    fixed = [*fixed, *(points.Z for points in inducing_sets(model.inducing_variable))]
    # Which parameters are fixed is no part of a form, but decides what a step computes.
    variant = "pilot", *(any(p is each for each in fixed) for p in model.parameters)
    optimiser = Optimiser(NaturalObjective(gp, fixed), Compiler(gp, variant))
    optimiser.run(Batch.of(table.X, Y), Settings(_MOST_STEPS))
    return gp
