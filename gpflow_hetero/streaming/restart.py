"""Fresh starting values for a stream, since its first rows may have misled `from_data`."""

import dataclasses
from collections.abc import Sequence

import gpflow
import numpy as np

from ..core.prior import inducing_sets
from ..initialise.table import Table
from ..kernels.table import table_kernels
from ..optimise.scales import LOCAL_SHARE
from ..planning.build import Parts, build
from ..planning.choose import choose
from ..planning.inherit import like_model
from ..planning.loadings import starting_loadings
from ..planning.varying_noise import restart_noise
from ..state import State
from ..structure import structure
from .view import FirstOptions, StreamGP


def restart(gp: StreamGP, X: np.ndarray, Y: np.ndarray, only: Sequence[int] | None = None) -> None:
    """Start again as `from_data` would from these rows. Frozen parameters stay.

    :param only: some outputs, which get their units while the kernels stay as they are.
    """
    model, first, table = gp.model, gp.first_options, Table.of(X, Y, gp.schema, gp.likelihood)
    first = first or FirstOptions(False, not model.kernel.W.trainable, 0, False)
    options = like_model(gp, table, first.own_kernels)
    is_independent = first.independent and options.num_latent_gps == gp.likelihood.latent_dim
    options = dataclasses.replace(options, independent=is_independent, seed=first.seed)
    if gp.cells is not None:
        options = dataclasses.replace(options, detail="auto", is_sample=True)
    plan = choose(table, options)
    fresh, values = build(plan), table.Y

    model.function_start.assign(np.asarray(table.start, gpflow.default_float()))
    if only is None:
        _restart_kernels(model.kernel, fresh)
    positions = only or range(values.shape[1])
    functions = [j for p in positions for j in gp.likelihood.function_indices[p]]
    # The frozen W of independent GPs only holds their units.
    if model.kernel.W.trainable or is_independent:
        _assign_rows(model.kernel.W, fresh.kernel.W, functions)
    if type(mean := model.mean_function) is gpflow.functions.Constant and mean.c.trainable:
        _assign_rows(mean.c, fresh.mean_function.c, functions)
    for p in positions:
        gp.outputs[p].restart(X, values[:, p])
    if gp.cells is not None:
        restart_noise(table, plan.axes)
        move_points(gp, inducing_sets(fresh.inducing_variable)[0].Z.numpy())


def move_points(gp: StreamGP, Z: np.ndarray) -> None:
    """Beside cells, spare points repeat the others. q is then out of date."""
    for points in inducing_sets(gp.model.inducing_variable):
        if points.Z.trainable:
            points.Z.assign(np.resize(Z, points.Z.shape))


def restart_levels(gp: StreamGP, X: np.ndarray) -> None:
    """Give each level a W that suits the functions' spreads, and a start from all the inputs."""
    spreads, rng = LOCAL_SHARE * gp.model.function_start.numpy()[1], np.random.default_rng(0)
    for level in gp.levels:
        if level.W.trainable:
            mixed = len(level.W.shape) == 2
            W = starting_loadings(gp.likelihood, spreads, level.W.shape[-1], rng if mixed else None)
            level.W.assign(W.astype(level.W.dtype.as_numpy_dtype))
        level.restart(X)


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
