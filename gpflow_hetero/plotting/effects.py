"""An input's effect on each output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from ..tables.columns import listed_names
from .axes import (
    caption,
    date_ticks,
    distinct_colours,
    label,
    label_ticks,
    panels_or_new,
    side_legend,
)
from .grid import position_of

_MOST_MARKED = 12
_TITLES = {
    "difference": "effect on",
    "ratio": "ratio of means:",
    "odds": "odds ratio:",
    "hazard": "hazard ratio:",
}


def plot_effect(
    effects: pd.DataFrame,
    output: str | int | Sequence[str | int] | None = None,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw the result of `gpflow_hetero.effect`: a curve with a band, or a forest plot.

    Labels, and an input that has two values, get the forest plot. Ratios have a logarithmic axis.

    :param output: one or several, by name or position. By default all, each on its own axes.
    :return: the axes, or an array of them unless one output was named.
    """
    if not isinstance(effects, pd.DataFrame) or effects.columns.nlevels != 2:
        raise TypeError(
            "plot_effect takes the whole table that gh.effect(model, X, input) returns."
        )
    names = list(effects.columns.unique(0))
    chosen = [names[position_of(each, names, "output")] for each in listed_names(output)] or names
    values, scale = effects.index.unique(-1), effects.attrs.get("scale", "difference")
    is_forest = isinstance(values, pd.CategoricalIndex) or len(values) <= 2
    height = 3.5 if len(chosen) == 1 else 2.4
    height = np.clip(1.0 + 0.3 * len(effects), 1.8, 3 * height) if is_forest else height
    panels = panels_or_new(ax, len(chosen), "outputs", height, stacked=False)  # type: ignore[arg-type]
    draw, is_ratio = _forest if is_forest else _curves, scale != "difference"
    for name, panel in zip(chosen, panels, strict=True):
        axis = draw(panel, effects[name], 1.0 if is_ratio else 0.0)
        if is_ratio:
            (panel.set_xscale if is_forest else panel.set_yscale)("log")
            _ratio_ticks(axis)
        positive = effects.attrs.get("probability of", {}).get(name)
        if positive is not None:
            name = f"{name} = {positive}" if scale == "odds" else f"P({name} = {positive})"
        label(axis, f"{_TITLES[scale]} {name}")
        if level := effects.attrs.get("level"):
            caption(panel, "", [f"{100 * level:g}% interval"])
    return panels[0] if np.isscalar(output) else panels


def _forest(ax: Axes, table: pd.DataFrame, none: float) -> Axis:
    """A line for each row, with its numbers. It gives the effects' axis.

    :param none: the effect of the reference, whose line comes only once among subgroups.
    """
    is_reference = (table["lower"] == none) & (table["upper"] == none)
    (*by, name), texts = table.index.names, list(table.index)
    if by and is_reference.any() and len(values := table.index.unique(-1)) > 1:
        reference = table.index[is_reference][0][-1]
        table, others = table.drop(index=reference, level=-1), values.drop(reference)
        is_pair = len(others) == 1
        name = f"{name}: {f'{others[0]} ' if is_pair else ''}vs {reference}"
        texts = [f"{by[0]} {k}" if is_pair else f"{by[0]} {k}: {v}" for k, v in table.index]
    places = range(len(table))
    effect, lower, upper = table["effect"], table["lower"], table["upper"]
    ax.axvline(none, color="0.6", linewidth=0.8)
    (dots,) = ax.plot(effect, places, "s")
    ax.hlines(places, lower, upper, color=dots.get_color())
    ax.set_ylim(len(table) - 0.5, -0.5)
    label_ticks(ax.yaxis, texts)
    label(ax.yaxis, name)
    # All have the decimals that give the narrowest interval two digits.
    widths = (upper - lower)[upper > lower]
    digits = int(np.clip(1 - np.floor(np.log10(widths.min())), 0, 9)) if len(widths) else 0
    numbers = [
        "" if np.isnan(value) else f"{value:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"
        for value, low, high in zip(effect, lower, upper, strict=True)
    ]
    numbers = np.where((lower == none) & (upper == none), "reference", numbers).tolist()
    ax.locator_params(axis="x", nbins=5)
    right = ax.secondary_yaxis("right")
    ticks = ax.get_yticks().astype(int)
    right.set_ticks(ticks, [numbers[k] for k in ticks], fontsize="small")
    right.tick_params(length=0)
    return ax.xaxis


def _curves(ax: Axes, table: pd.DataFrame, none: float) -> Axis:
    """One for each subgroup. It gives the effects' axis."""
    *by, name = table.index.names
    parts = {k: table.loc[k] for k in table.index.unique(0)} if by else {"": table}
    x, lines = table.index.unique(-1), []
    ax.axhline(none, color="0.6", linewidth=0.8)
    label(ax.xaxis, f"{name} (UTC)" if getattr(x, "tz", None) else name)
    for own, colour in zip(parts.values(), distinct_colours(len(parts)), strict=True):
        style = "o-" if len(x) <= _MOST_MARKED else "-"
        lines += ax.plot(x, own["effect"], style, color=colour, markersize=4)
        ax.fill_between(x, own["lower"], own["upper"], color=colour, alpha=0.25, lw=0)
    if by:
        side_legend(ax, lines, parts, str(by[0]))
    if isinstance(x, pd.DatetimeIndex):
        date_ticks(ax.xaxis)
    return ax.yaxis


def _ratio_ticks(axis: Axis) -> None:
    """Plain numbers, since a ratio seldom spans the decade that the usual ticks need."""
    low, high = sorted(axis.get_view_interval())
    steps = (1, 2, 5) if high < 1e3 * low else (1,)
    axis.set_major_locator(MaxNLocator(5) if high < 5 * low else LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
