"""Choosing a stream's starting values again, since its first batch may have misled `from_data`."""

from typing import NamedTuple

import gpflow
import numpy as np

from ..core.points import input_scales
from ..initialise.parts import Parts, starting_parts
from ..initialise.table import Table
from ..structure import copied, structure
from .view import StreamGP

_VARIANCE_JUMP = 16.0
# In typical distances. Far beyond this an input is ignored, and no gradient brings it back.
_LONGEST_LENGTHSCALE = 4.0
# Discount the likelihood's statistics from the first rows, when the fit was still poor.
_EARLY_ROWS, _EARLY_WEIGHT = 50, 0.25


class Restart(NamedTuple):
    """Fresh starting values, and the outputs that need them as their scale has jumped."""

    table: Table
    parts: Parts
    rescaled: list[int]


def propose_restart(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> Restart | None:
    """Starting values for all the data so far, if an output has doubled its rows or its range."""
    model, recipe = gp.model, gp.recipe
    now = np.array([site.moments.numpy()[[0, 2]] for site in model.memories])
    then = np.array([site.reviewed.numpy() for site in model.memories])
    rescaled = (now[:, 1] > _VARIANCE_JUMP * then[:, 1]) | ((now[:, 0] > 0) & (then[:, 0] == 0))
    doubled = (now[:, 0] >= 2 * then[:, 0]) & ~np.isnan(Y).all(axis=0)
    if recipe is None or not (rescaled | doubled).any():
        return None
    for site, moments in zip(model.memories, now, strict=True):
        site.reviewed.assign(moments)

    X, Y = _pseudo_data(gp, X, Y)
    if then[:, 0].max() < _EARLY_ROWS:
        model.summary.fade(_EARLY_WEIGHT)
    # The thesis's site is made from q, whose meaning a new kernel would change.
    if not recipe.own_kernels and model.carry == "sites":
        _shorten_lengthscales(gp, X)
    kernels = copied(list(model.kernel.kernels)) if recipe.own_kernels else None
    start = gp.likelihood.function_start(X, Y)
    table = Table(X, Y, len(X), gp.schema, gp.likelihood, kernels, start)
    M, Q = model.q_mu.shape
    parts = starting_parts(table, Q, M, recipe.independent, recipe.seed)
    model.function_start.assign(np.asarray(start, gpflow.default_float()))
    return Restart(table, parts, list(np.flatnonzero(rescaled)))


def restart_outputs(gp: StreamGP, fresh: Restart, positions: list[int]) -> None:
    """Give some outputs their fresh rows of W, mean and likelihood parameters."""
    model, outputs = gp.model, list(gp.likelihood.outputs.values())
    functions = [j for p in positions for j in gp.likelihood.groups[p]]
    pairs = [(model.kernel.W, fresh.parts.kernel.W)]
    if type(model.mean_function) is gpflow.functions.Constant:
        pairs.append((model.mean_function.c, fresh.parts.mean_function.c))
    for parameter, start in pairs:
        # The frozen W of independent GPs only holds their units.
        holds_units = parameter is model.kernel.W and gp.recipe and gp.recipe.independent
        if (parameter.trainable or holds_units) and parameter.shape == start.shape:
            values = parameter.numpy()
            values[functions] = start.numpy()[functions]
            parameter.assign(values)
    for p in positions:
        outputs[p].restart(fresh.table.X, fresh.table.Y[:, p])


def restart_kernels(gp: StreamGP, fresh: Restart) -> None:
    present, start = (structure(list(k.kernels)) for k in (gp.model.kernel, fresh.parts.kernel))
    if present.form == start.form:
        for parameter, value in zip(present.leaves, start.leaves, strict=True):
            if parameter.trainable:
                parameter.assign(value)


def _shorten_lengthscales(gp: StreamGP, X: np.ndarray) -> None:
    """Give inputs that seemed not to matter another chance."""
    longest = _LONGEST_LENGTHSCALE * input_scales(X, gp.schema.category_positions)
    for kernel in gp.model.kernel.kernels:
        lengthscales = getattr(kernel, "lengthscales", None)
        if lengthscales is not None and lengthscales.trainable and kernel.ard:
            lengthscales.assign(np.minimum(lengthscales.numpy(), longest[kernel.active_dims]))


def _pseudo_data(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the batch's rows, and a made-up row at each site point for the old ones."""
    rng, scales = np.random.default_rng(0), gp.model.function_start.numpy()[1]
    inputs, values, old_rows = [], [], 0.0
    for p, (output, store) in enumerate(gp.outputs_and_sites()):
        site, (points, mass) = store.in_use(), store.locations()
        if not len(points) or not (output.has_mean or output.has_samples):
            continue
        # The maximum of each point's own site, which ignores the prior.
        weight = np.einsum("kskt->ks", site.precision[0])
        step = np.divide(site.slope[0], weight, out=np.zeros_like(weight), where=weight > 0)
        limit = 3.0 * scales[list(gp.likelihood.groups[p]), None]
        F = (site.centre[0] + np.clip(step, -limit, limit)).T
        is_smooth = output.kind == "continuous" and not output.atoms
        if output.has_mean and (is_smooth or not output.has_samples):
            y = output.conditional_mean(points, F).numpy()[:, 0]
        else:
            y = output.sample(points, F, rng)
        observed = (np.arange(Y.shape[1]) == p) & output.possible(y)[:, None]
        inputs.append(points)
        values.append(np.where(observed, y[:, None], np.nan))
        old_rows = max(old_rows, mass.mean())
    # The batch is thinned as much as the old rows were, but an output new to it is not lost.
    rows = rng.permutation(len(X))[: max(200, round(len(X) / max(old_rows, 1.0)))]
    rows = np.union1d(rows, np.concatenate([np.flatnonzero(seen)[:50] for seen in ~np.isnan(Y.T)]))
    return np.vstack([*inputs, X[rows]]), np.vstack([*values, Y[rows]])
