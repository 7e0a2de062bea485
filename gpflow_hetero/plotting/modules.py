"""Modules beside their ensemble."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..merging.alignment import align
from ..merging.module import as_modules
from ..models.ensemble import EnsembleSVGP
from .axes import axes_or_new, label, side_legend
from .grid import Grid, position_of

_DEVIATIONS, _MOST_NAMED = 1.645, 10


def plot_modules(
    ensemble: EnsembleSVGP,
    modules: Iterable[Any] | Mapping[str, Any],
    output: str | int = 0,
    *,
    along: str | int = 0,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an output's first function in the ensemble, and in each module at its points.

    The band and the bars are central 90% intervals.

    :param modules: those that the ensemble was built from.

    The other arguments are those of `plot_output`.
    """
    gp = ensemble.as_sparse_gp()
    p = position_of(output, gp.output_names, "output")
    titled = as_modules(modules, "recovered")
    aligned = align(titled)
    if (aligned.schema, list(aligned.likelihood.outputs)) != (gp.schema, gp.output_names):
        raise ValueError(
            "The modules' inputs or outputs differ from the ensemble's. Pass them all."
        )
    function, grid = gp.likelihood.function_indices[p][0], Grid(gp, gp.known_inputs(), along, at)
    mean, variance = (part.numpy()[:, function] for part in ensemble.predict_f(grid.rows))

    ax, x, reach = axes_or_new(ax), grid.shown(grid.ticks[0]), _DEVIATIONS * np.sqrt(variance)
    ax.fill_between(x, mean - reach, mean + reach, color="0.5", alpha=0.3, linewidth=0)
    handles: dict[str, Any] = {"ensemble": ax.plot(x, mean, color="0.1")[0]}
    names = map(str, modules) if isinstance(modules, Mapping) else map(str.lower, titled)
    for name, marks in zip(names, (part.landmarks for part in aligned.parts), strict=True):
        if (own := marks.function == function).any():
            x = grid.shown(marks.points[own, grid.positions[0]])
            reach = _DEVIATIONS * np.sqrt(marks.variance[own])
            handles[name] = ax.errorbar(x, marks.mean[own], reach, fmt=".", elinewidth=0.6)
    if len(handles) <= 1 + _MOST_NAMED:
        side_legend(ax, list(handles.values()), handles)
    grid.describe(ax.xaxis)
    grid.caption(ax)
    label(ax.yaxis, f"function of {ensemble.output_names[p]}")
    return ax
