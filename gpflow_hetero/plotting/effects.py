"""An input's effect on each output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..tables.columns import listed_names
from .axes import caption, date_ticks, label, label_ticks, panels_or_new
from .grid import position_of

_MOST_MARKED = 12


def plot_effect(
    effects: pd.DataFrame,
    output: str | int | Sequence[str | int] | None = None,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw the result of `gpflow_hetero.effect`: a curve with a band, or labels with bars.

    :param output: one or several, by name or position. By default all, each on its own axes.
    :return: the axes, or an array of them unless one output was named.
    """
    if not isinstance(effects, pd.DataFrame) or effects.columns.nlevels != 2:
        raise TypeError(
            "plot_effect takes the whole table that gh.effect(model, X, input) returns."
        )
    names = list(effects.columns.unique(0))
    chosen = [names[position_of(each, names, "output")] for each in listed_names(output)] or names
    height = 3.5 if len(chosen) == 1 else 2.4
    panels = panels_or_new(ax, len(chosen), "outputs", height, stacked=False)  # type: ignore[arg-type]
    for name, panel in zip(chosen, panels, strict=True):
        _draw(panel, effects[name])
        positive = effects.attrs.get("probability of", {}).get(name)
        label(panel.yaxis, f"effect on {name if positive is None else f'P({name} = {positive})'}")
        if level := effects.attrs.get("level"):
            caption(panel, "", [f"{100 * level:g}% interval; grey: unshrunk"])
    return panels[0] if np.isscalar(output) else panels


def _draw(ax: Axes, table: pd.DataFrame) -> None:
    x, zone = table.index, getattr(table.index, "tz", None)
    ax.axhline(0, color="0.6", linewidth=0.8)
    label(ax.xaxis, f"{x.name} (UTC)" if zone else x.name)
    if isinstance(x, pd.CategoricalIndex) or len(x) <= 2:
        (dots,) = ax.plot(range(len(x)), table["effect"], "o")
        ax.vlines(range(len(x)), table["lower"], table["upper"], color=dots.get_color())
        ax.plot(range(len(x)), table["unshrunk"], "_", color="0.4", markersize=10)
        ax.set_xlim(-0.5, len(x) - 0.5)
        label_ticks(ax.xaxis, x)
        return
    (line,) = ax.plot(x, table["effect"], "o-" if len(x) <= _MOST_MARKED else "-", markersize=4)
    ax.fill_between(x, table["lower"], table["upper"], color=line.get_color(), alpha=0.25, lw=0)
    ax.plot(x, table["unshrunk"], ":", color="0.4", linewidth=1)
    if isinstance(x, pd.DatetimeIndex):
        date_ticks(ax.xaxis)
