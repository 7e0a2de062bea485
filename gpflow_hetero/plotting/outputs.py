"""Each output's predictions, in the form that suits its type."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gpflow.models import GPModel
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from ..core.sources import view_for_predictions
from ..likelihoods import Predictive
from ..tables.columns import shortened
from ..tables.data import sample_rows
from .axes import DATA_COLOUR, axes_or_new, distinct_colours, label, panels_or_new, side_legend
from .grid import Along, Grid, position_of

_MOST_DOTS = 3000


def plot_output(
    model: GPModel,
    output: str | int = 0,
    data: Any = None,
    *,
    along: Along = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an output over one input or two.

    Over one, values and counts get their mean and central 90% interval, a yes/no its probability,
    and classes their stacked probabilities. Over two, colour gives the mean or the likeliest class.

    :param output: its name or position.
    :param data: `(X, Y)` to draw as dots, up to about 3,000 rows. It also sets the ranges. A
        censored value is a triangle that points beyond its limit, and is left off a surface.
    :param along: one input or two, by name or position. By default both if there are two numeric
        ones, and otherwise the first.
    :param at: values for the other inputs. By default their median, or their commonest label. A
        group is a new one, unless its label is given here, when only its own rows are drawn.
    """
    gp = view_for_predictions(model)
    p = position_of(output, gp.output_names, "output")
    name, X, y, sides = gp.output_names[p], gp.known_inputs(), np.empty(0), np.empty(0)
    if data is not None:
        X, Y = sample_rows(*gp.encode(data, fill=False), _MOST_DOTS)
        y, sides = Y[:, p], gp.likelihood.censoring(Y)[:, p]
    grid = Grid(gp, np.asarray(gp.without_gaps(X)), along, at)
    predictive, seen = gp.predict_outputs(grid.rows)[name], np.flatnonzero(~np.isnan(y))
    seen = seen[~np.isnan(X[seen][:, grid.positions]).any(axis=1)]
    for d in grid.groups_held:
        seen = seen[X[seen, d] == grid.rows[0, d]]
    limits = {marker: seen[sides[seen] == side] for side, marker in ((-1, "v"), (1, "^"))}
    seen = seen[sides[seen] == 0]
    dots = [grid.shown(X[seen, d], k) for k, d in enumerate(grid.positions)]

    ax = axes_or_new(ax)
    if len(grid.positions) == 2:
        _surface(ax, grid, predictive, name, dots, y[seen])
        grid.describe(ax.yaxis, 1)
    elif predictive.kind in ("ordinal", "categorical"):
        _stack(ax, grid, predictive, name)
    else:
        _curve(ax, grid, predictive, name, dots[0], y[seen])
        for marker, rows in limits.items():
            if len(rows) and predictive.kind != "binary":
                x = grid.shown(X[rows, grid.positions[0]], 0)
                ax.plot(x, y[rows], marker, color=DATA_COLOUR, markersize=3, fillstyle="none")
    grid.describe(ax.xaxis)
    grid.caption(ax)
    return ax


def plot_outputs(
    model: GPModel,
    data: Any = None,
    *,
    along: Along = None,
    at: Mapping[str, Any] | None = None,
    axes: Sequence[Axes] | None = None,
) -> Any:
    """`plot_output` for every output, each on its own axes."""
    names = view_for_predictions(model).output_names
    panels = panels_or_new(axes, len(names), "outputs", 2.6, stacked=False)
    for name, ax in zip(names, panels, strict=True):
        plot_output(model, name, data, along=along, at=at, ax=ax)
    return panels


def _curve(
    ax: Axes, grid: Grid, predictive: Predictive, name: str, dots: np.ndarray, y: np.ndarray
) -> None:
    x, binary = grid.shown(grid.ticks[0]), predictive.kind == "binary"
    # Beside a slice the dots are only context, as they differ in the other inputs.
    alpha = 0.25 if grid.others else 0.6
    marker, y = ("|", y == predictive.codes[1]) if binary else (".", y)
    if len(y):
        ax.plot(dots, y, marker, color=DATA_COLOUR, markersize=5 if binary else 3, alpha=alpha)
    (line,) = ax.plot(x, _level(predictive), "o" if grid.is_category() else "-", zorder=3)
    label(ax.yaxis, _title(predictive, name))
    if binary:
        ax.set_ylim(-0.04, 1.04)
    if binary or not predictive.has_cdf:
        return
    low, high = predictive.quantile([0.05, 0.95])
    style: Any = {"color": line.get_color(), "alpha": 0.25}
    if grid.is_category():
        ax.vlines(x, low, high, linewidth=min(12, 150 / len(x)), **style)
    else:
        step: Any = "mid" if predictive.kind == "count" else None
        ax.fill_between(x, low, high, step=step, linewidth=0, **style)


def _stack(ax: Axes, grid: Grid, predictive: Predictive, name: str) -> None:
    x, chances = grid.shown(grid.ticks[0]), predictive.probabilities().T
    colours = _colours(predictive)
    if grid.is_category():
        for chance, top, colour in zip(chances, chances.cumsum(0), colours, strict=True):
            ax.bar(x, chance, bottom=top - chance, color=colour)
    else:
        ax.stackplot(x, chances, colors=colours)
    ax.margins(0)
    label(ax.yaxis, f"P({name})")
    _class_legend(ax, predictive)


def _surface(
    ax: Axes, grid: Grid, predictive: Predictive, name: str, dots: list[np.ndarray], y: np.ndarray
) -> None:
    classes = predictive.kind in ("ordinal", "categorical")
    if predictive.kind not in ("continuous", "count"):
        y = np.argmax(y[:, None] == predictive.codes, axis=1)
    if classes:
        values, colours = predictive.probabilities().argmax(1), _colours(predictive)
        style: Any = {"cmap": ListedColormap(colours), "norm": Normalize(-0.5, len(colours) - 0.5)}
    else:
        values = _level(predictive)
        ends = (0, 1) if predictive.kind == "binary" else (values.min(), values.max())
        style = {"norm": Normalize(*ends)}
    sides = [grid.shown(ticks, k) for k, ticks in enumerate(grid.ticks)]
    mesh = ax.pcolormesh(*sides, values.reshape(len(sides[1]), -1), shading="nearest", **style)
    ax.scatter(dots[0], dots[1], 8, y, edgecolors="white", linewidths=0.3, **style)
    if classes:
        _class_legend(ax, predictive, f"likeliest {shortened(name)}")
    else:
        label(ax.figure.colorbar(mesh, ax=ax).ax.yaxis, _title(predictive, name))


def _level(predictive: Predictive) -> np.ndarray:
    return predictive.probabilities()[:, 1] if predictive.kind == "binary" else predictive.mean()


def _title(predictive: Predictive, name: str) -> str:
    if predictive.kind != "binary":
        return name
    return f"P({name} = {predictive.labels[1]})" if predictive.labels else f"P({name})"


def _colours(predictive: Predictive) -> list[Any]:
    count = len(predictive.codes)
    if predictive.kind == "ordinal":
        return list(colormaps["viridis"](np.linspace(0.1, 0.95, count)))
    return distinct_colours(count)


def _class_legend(ax: Axes, predictive: Predictive, title: str = "") -> None:
    patches = [Patch(color=colour) for colour in _colours(predictive)]
    labels = predictive.labels or range(len(patches))
    side_legend(ax, patches[::-1], labels[::-1], title)
