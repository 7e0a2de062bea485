"""Choosing a stream's starting values again, since its first batch may have misled `from_data`."""

from typing import TYPE_CHECKING, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ...inference.inducing import input_scales
from ...initialise.table import Table
from ...likelihoods import OutputLikelihood
from ...structure import anatomy, copied
from .. import defaults

if TYPE_CHECKING:
    from ..continual import ContinualSVGP

_VARIANCE_JUMP = 16.0
# In typical distances. Far beyond this an input is ignored, and no gradient brings it back.
_LONGEST_LENGTHSCALE = 4.0
# What fewer rows than this said about a likelihood's parameters was said under a poor fit.
_FEW_ROWS, _EARLY_WEIGHT = 50, 0.25


class Review(NamedTuple):
    """Fresh starting values, and the outputs that were so misjudged that they must take them."""

    table: Table
    parts: defaults.Parts
    misjudged: list[int]


def review(model: "ContinualSVGP", X: np.ndarray, Y: np.ndarray) -> Review | None:
    """Starting values for all the data so far, if an output has doubled its rows or its range."""
    now = np.array([memory.moments.numpy()[[0, 2]] for memory in model.memories])
    then = np.array([memory.reviewed.numpy() for memory in model.memories])
    misjudged = (now[:, 1] > _VARIANCE_JUMP * then[:, 1]) | ((now[:, 0] > 0) & (then[:, 0] == 0))
    doubled = (now[:, 0] >= 2 * then[:, 0]) & ~np.isnan(Y).all(axis=0)
    if model._recipe is None or not (misjudged | doubled).any():
        return None
    for memory, moments in zip(model.memories, now, strict=True):
        memory.reviewed.assign(moments)

    own_kernels, independent, seed = model._recipe
    likelihood = model._outputs()
    X, Y = _replay(model, X, Y)
    if then[:, 0].max() < _FEW_ROWS:
        model.summary.fade(_EARLY_WEIGHT)
    # The thesis's site is made from q, whose meaning a new kernel would change.
    if not own_kernels and model.carry == "sites":
        _shorten_lengthscales(model, X)
    kernels = copied(list(model.kernel.kernels)) if own_kernels else None
    start = likelihood.function_start(X, Y)
    table = Table(X, Y, len(X), model._schema, likelihood, kernels, start)
    parts = defaults.starting_parts(
        table, model.num_latent_gps, model.q_mu.shape[0], independent, seed
    )
    model.function_start.assign(np.asarray(start, gpflow.default_float()))
    return Review(table, parts, list(np.flatnonzero(misjudged)))


def restart_outputs(model: "ContinualSVGP", fresh: Review, positions: list[int]) -> None:
    """Give some outputs their fresh rows of W, mean and likelihood parameters."""
    likelihood = model._outputs()
    outputs = list(likelihood.outputs.values())
    functions = [j for p in positions for j in likelihood.groups[p]]
    pairs = [(model.kernel.W, fresh.parts.kernel.W)]
    if type(model.mean_function) is gpflow.functions.Constant:
        pairs.append((model.mean_function.c, fresh.parts.mean_function.c))
    for parameter, start in pairs:
        # The frozen W of independent GPs only holds their units.
        holds_units = parameter is model.kernel.W and model._recipe is not None and model._recipe[1]
        if (parameter.trainable or holds_units) and parameter.shape == start.shape:
            values = parameter.numpy()
            values[functions] = start.numpy()[functions]
            parameter.assign(values)
    for p in positions:
        _adapt_again(outputs[p], fresh.table.X, fresh.table.Y[:, p])


def restart_kernels(model: "ContinualSVGP", fresh: Review) -> None:
    kernels = (anatomy(list(kernel.kernels)) for kernel in (model.kernel, fresh.parts.kernel))
    present, start = kernels
    if present.form == start.form:
        for parameter, value in zip(present.leaves, start.leaves, strict=True):
            if parameter.trainable:
                parameter.assign(value)


def _shorten_lengthscales(model: "ContinualSVGP", X: np.ndarray) -> None:
    """Give inputs that seemed not to matter another chance."""
    longest = _LONGEST_LENGTHSCALE * input_scales(X, model._schema.category_positions)
    for kernel in model.kernel.kernels:
        lengthscales = getattr(kernel, "lengthscales", None)
        if lengthscales is not None and lengthscales.trainable and kernel.ard:
            lengthscales.assign(np.minimum(lengthscales.numpy(), longest[kernel.active_dims]))


def _adapt_again(output: OutputLikelihood, X: np.ndarray, y: np.ndarray) -> None:
    """`adapt` leaves alone what has been set, so clear that first. What it skips comes back."""
    variables = [parameter.unconstrained_variable for parameter in output.trainable_parameters]
    learnt = [variable.numpy() for variable in variables]
    for variable in variables:
        variable.assign(tf.zeros_like(variable))
    output.adapt(X, y)
    for variable, value in zip(variables, learnt, strict=True):
        if not variable.numpy().any():
            variable.assign(value)


def _replay(model: "ContinualSVGP", X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the batch's rows, and a made-up row at each site point for the old ones."""
    rng, likelihood = np.random.default_rng(0), model._outputs()
    scales = model.function_start.numpy()[1]
    inputs, values, old_rows = [], [], 0.0
    for p, (output, memory) in enumerate(
        zip(likelihood.outputs.values(), model.memories, strict=True)
    ):
        site = memory.footprint()
        if not len(site.points):
            continue
        # Where each point's own rows would put the function, had they no prior to answer to.
        weight = np.einsum("kskt->ks", site.precision)
        step = np.divide(site.slope, weight, out=np.zeros_like(weight), where=weight > 0)
        limit = 3.0 * scales[list(likelihood.groups[p]), None]
        F = (site.centre + np.clip(step, -limit, limit)).T
        if output.kind == "continuous":
            y = output._conditional_mean(site.points, F).numpy()[:, 0]
        else:
            y = output.sample(site.points, F, rng)
        inputs.append(site.points)
        values.append(
            np.where(
                (np.arange(Y.shape[1]) == p) & output._possible(y)[:, None], y[:, None], np.nan
            )
        )
        old_rows = max(old_rows, site.mass.sum() / len(y))
    # The batch is thinned as much as the old rows were, but an output new to it is not lost.
    rows = rng.permutation(len(X))[: max(200, round(len(X) / max(old_rows, 1.0)))]
    rows = np.union1d(rows, np.concatenate([np.flatnonzero(seen)[:50] for seen in ~np.isnan(Y.T)]))
    return np.vstack([*inputs, X[rows]]), np.vstack([*values, Y[rows]])
