"""An output over time, split into its trend, its seasons and the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gpflow.models import GPModel
from matplotlib.axes import Axes

from ..core.components import components, fine_times
from ..core.sources import view_for_predictions
from ..kernels.features import DAY, WEEK
from .axes import label, panels_or_new
from .grid import Grid, position_of
from .outputs import plot_output

_CYCLES_SHOWN = 2


def plot_components(
    model: GPModel,
    output: str | int = 0,
    data: Any = None,
    *,
    along: str | int | None = None,
    at: Mapping[str, Any] | None = None,
    axes: Sequence[Axes] | None = None,
) -> Any:
    """Draw an output over time, and below it its trend, its seasons, its calendar and the rest.

    Those add up to the output's location, and are in the units of its functions: the log of the
    mean for a count or a Gamma, say. A season is drawn over its last cycles.

    :param along: the input that has the trend or the seasons. By default the first that has any.

    The other arguments are those of `plot_output`.
    """
    gp = view_for_predictions(model)
    names, times = gp.schema.names, gp.time_axes()
    d = next(iter(times), None) if along is None else position_of(along, names, "input")
    if d is None or d not in times:
        raise ValueError(
            f"{'The model' if d is None else repr(names[d])} has no trend and no seasons. Ask for "
            "them with trend= or seasons= in from_data."
        )
    axis, p = times[d], position_of(output, gp.output_names, "output")
    grid = Grid(gp, gp.known_inputs() if data is None else gp.encode(data)[0], d, at)
    first, last = grid.ticks[0][[0, -1]]
    t = fine_times(axis, first, last)
    rows = np.tile(grid.rows[0], (len(t), 1))
    rows[:, d] = t
    X, mean, _ = gp.predict_outputs(grid.rows)[gp.output_names[p]].functions
    likelihood, functions = gp.outputs_and_functions()[p]
    weights = likelihood.location_weights(X, mean).mean(axis=0)
    mixing = weights @ np.eye(gp.likelihood.latent_dim)[functions]
    found = components(gp, gp.predictor(), mixing[None], d, rows)

    curves = [("trend" if axis.trend else "level", found.trend, first)]
    for period, season in found.seasons.items():
        shown = WEEK if axis.has_weekends and period == DAY else _CYCLES_SHOWN * period
        curves.append((axis.name_of(period), season, max(first, last - shown)))
    if found.calendar is not None:
        curves.append(("calendar", found.calendar, first))
    curves.append(("the rest", found.rest, first))
    panels = panels_or_new(axes, 1 + len(curves), "panels", 1.6)
    plot_output(model, p, data, along=d, at=at, ax=panels[0])
    for ax, (title, values, start) in zip(panels[1:], curves, strict=True):
        inside = (start <= t) & (t <= last)
        ax.plot(grid.shown(t[inside]), values[inside], linewidth=1)
        grid.describe(ax.xaxis)
        label(ax.yaxis, title)
        if start > first:
            ax.set_title("the last cycles", loc="right", fontsize="small", pad=2)
    for ax in panels[:-1]:
        label(ax.xaxis, "")
    return panels
