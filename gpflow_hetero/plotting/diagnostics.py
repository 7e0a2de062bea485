"""Plots that judge a fit."""

from typing import Any

import numpy as np
from gpflow.models import GPModel
from matplotlib.axes import Axes

from ..core.correlation import output_correlation
from ..core.sources import view_for_predictions
from ..likelihoods import Predictive
from ..tables.inputs import Encoded
from ..training.history import History
from .axes import axes_or_new, distinct_colours, label, label_ticks, side_legend

_MOST_ANNOTATED, _BINS, _INCHES_PER_ROW = 10, 10, 0.2


def plot_correlation(model: GPModel, *, ax: Axes | None = None) -> Axes:
    """The matrix of `model.output_correlation()`."""
    table = output_correlation(view_for_predictions(model))
    side = float(np.clip(2 + _INCHES_PER_ROW * len(table), 4, 15))
    ax = axes_or_new(ax, (side + 2.4, side))
    image = ax.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="correlation")
    label_ticks(ax.xaxis, table.columns)
    label_ticks(ax.yaxis, table.index)
    if len(table) > _MOST_ANNOTATED:
        return ax
    for (row, column), value in np.ndenumerate(table):
        colour = "white" if abs(value) > 0.6 else "black"
        text = "flat" if np.isnan(value) else f"{value:.2f}"
        ax.text(column, row, text, color=colour, ha="center", va="center", size="small")
    return ax


def plot_calibration(model: GPModel, data: Any, *, ax: Axes | None = None) -> Axes:
    """Predicted probability against observed frequency on held-out `data`, a line for each output.

    For values and counts, that is the share inside each central interval, so a line below the
    diagonal means overconfidence. For classes, it is how often those of each probability occurred.
    A censored value takes a random place beyond its limit, which flatters a model where many are.
    An output that has `entry` or `since` is left out.
    """
    gp = view_for_predictions(model)
    X, Y = gp.encode(data, fill=False)
    seen, sides = ~np.isnan(Y), gp.likelihood.censoring(Y)
    drawn = [
        p for p, each in enumerate(gp.outputs) if seen[:, p].any() and not each.censoring_times
    ]
    if not drawn:
        raise ValueError("There is no output to draw: each has entry= or since=, or has no values.")
    count, predictives, lines = len(gp.outputs), gp.predict_outputs(X.view(Encoded)), {}
    ax, colours = axes_or_new(ax, (6.4, 4.0) if count <= 10 else (9, 5.5)), distinct_colours(count)
    for p in drawn:
        name, rows = gp.output_names[p], seen[:, p]
        predictive, y = predictives[name].take(rows), Y[rows, p]
        if predictive.kind in ("continuous", "count") or sides[:, p].any():
            curve, style = _coverage(predictive, y, sides[rows, p]), "-"
        else:
            curve, style = _reliability(predictive, y), "o-"
        (lines[name],) = ax.plot(*curve, style, markersize=4, color=colours[p])
    ax.plot([0, 1], [0, 1], ":", color="0.5", zorder=0)
    ax.set(xlabel="predicted probability", ylabel="observed frequency", aspect="equal")
    side_legend(ax, list(lines.values()), lines)
    return ax


def plot_history(history: History, *, ax: Axes | None = None) -> Axes:
    """The bound at each step of `fit`. The first steps, far lower, may run off the plot."""
    ax = axes_or_new(ax)
    ax.plot(history.elbo, linewidth=1)
    low, high = history.elbo[history.steps // 20 :].min(), history.elbo.max()
    if high > low:
        ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    ax.set(xlabel="step", ylabel="evidence lower bound")
    return ax


def _coverage(
    predictive: Predictive, y: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # A count, an atom or a limit fills a range of the cdf. A random place in it is uniform under a
    # right model.
    at_atom = np.isin(y, predictive.likelihood.atoms)
    wide = (predictive.kind != "continuous") | at_atom | (sides != 0)
    width = np.zeros(len(y))
    width[wide] = np.exp(predictive.take(wide).log_prob(y[wide], sides[wide]))
    top = np.where(sides > 0, 1.0, predictive.cdf(y))
    place = top - np.random.default_rng(0).uniform(size=len(y)) * width
    levels = np.linspace(0, 1, 21)
    return levels, np.mean(np.abs(2 * place - 1) <= levels[:, None], axis=1)


def _reliability(predictive: Predictive, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chances, occurred = predictive.probabilities(), y[:, None] == predictive.codes
    if predictive.kind == "binary":
        chances, occurred = chances[:, 1], occurred[:, 1]
    bins = np.minimum(chances.ravel() * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts >= min(10, counts.max())
    predicted, observed = (np.bincount(bins, each.ravel())[used] for each in (chances, occurred))
    return predicted / counts[used], observed / counts[used]


def plot_warp(model: GPModel, name: str, warp: np.ndarray, ax: Axes) -> None:
    """:param warp: as in `LearntInput`."""
    schema = view_for_predictions(model).schema
    ax.plot(schema.columns[schema.names.index(name)].decode(warp[0]), warp[1])
    label(ax.xaxis, name)
    label(ax.yaxis, "as the kernel sees it, in lengthscales")
