"""Fresh starting values for a stream, since its first rows may have misled `from_data`."""

from collections.abc import Sequence

import gpflow
import numpy as np

from ..initialise.parts import Parts, starting_parts
from ..initialise.table import Table
from ..kernels.table import table_kernels
from ..merging.terms import terms_for
from ..state import State
from ..structure import copied, structure
from .view import StreamGP


def restart(gp: StreamGP, X: np.ndarray, Y: np.ndarray, only: Sequence[int] | None = None) -> None:
    """Start again as `from_data` would from these rows. Frozen parameters stay.

    :param only: some outputs, which get their units while the kernels stay as they are.
    """
    model, recipe, values = gp.model, gp.recipe, gp.likelihood.values(Y)
    assert recipe is not None
    kernels = copied(list(model.kernel.kernels)) if recipe.own_kernels else None
    start = gp.likelihood.function_start(X, values)
    table = Table(X, values, len(X), gp.schema, gp.likelihood, kernels, start)
    if table_kernels(model.kernel) and not kernels:
        table = table._replace(terms=terms_for(table, [(gp.schema, model.kernel)]))
    M, Q = model.q_mu.shape
    fresh = starting_parts(table, Q, M, recipe.independent, recipe.seed)

    model.function_start.assign(np.asarray(start, gpflow.default_float()))
    if only is None:
        _restart_kernels(model.kernel, fresh)
    positions, outputs = only or range(values.shape[1]), list(gp.likelihood.outputs.values())
    functions = [j for p in positions for j in gp.likelihood.function_indices[p]]
    # The frozen W of independent GPs only holds their units.
    if model.kernel.W.trainable or recipe.independent:
        _assign_rows(model.kernel.W, fresh.kernel.W, functions)
    if type(mean := model.mean_function) is gpflow.functions.Constant and mean.c.trainable:
        _assign_rows(mean.c, fresh.mean_function.c, functions)
    for p in positions:
        outputs[p].restart(X, values[:, p])


def _restart_kernels(kernel: gpflow.kernels.LinearCoregionalization, fresh: Parts) -> None:
    present, start = (structure(list(each.kernels)) for each in (kernel, fresh.kernel))
    if present.form != start.form:
        return
    # The default kernel's state is the inputs' units, in which frozen lengthscales are meant.
    rescales = all(each.lengthscales.trainable for each in table_kernels(kernel))
    for leaf, value in zip(present.leaves, start.leaves, strict=True):
        if leaf.trainable or (rescales and isinstance(leaf, State)):
            leaf.assign(value)


def _assign_rows(parameter: gpflow.Parameter, start: gpflow.Parameter, rows: list[int]) -> None:
    if parameter.shape == start.shape:
        values = parameter.numpy()
        values[rows] = start.numpy()[rows]
        parameter.assign(values)
