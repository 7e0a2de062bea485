"""Plots of what `cpd` finds."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm

from ..cpd import DayProfiles, Result, RoutineDetector
from .axes import axes_or_new, date_ticks, label, legend

_MOST_CELLS, _FAINTEST = 500, 1e-3


def plot_run_lengths(result: Result | RoutineDetector, *, ax: Axes | None = None) -> Axes:
    """The posterior of the steps since the last change, its likeliest value, and the alarms."""
    result = result.result() if isinstance(result, RoutineDetector) else result
    index, ax = result.index, axes_or_new(ax)
    if not len(index):
        raise ValueError("The result has no steps to draw.")
    dated = isinstance(index, pd.DatetimeIndex)
    ordered = dated or (pd.api.types.is_numeric_dtype(index) and index.is_monotonic_increasing)
    x = np.arange(len(index))
    if ordered:
        x = (index.tz_localize(None) if dated else index).to_numpy()

    # A long series is drawn in coarser cells, as its full matrix would not fit in memory.
    cells = result.run_length_posterior.tocoo()
    top = int(cells.col[cells.data > _FAINTEST].max(initial=0)) + 1
    wide, high = (-(-size // _MOST_CELLS) for size in (len(x), top))
    across, up = np.arange(0, len(x) + wide, wide), np.arange(0, top + high, high)
    mass = np.histogram2d(cells.col, cells.row, (up, across), weights=cells.data / wide)[0]
    ax.pcolormesh(
        x[np.minimum(across, len(x) - 1)],
        up,
        np.ma.masked_less(mass, _FAINTEST),
        cmap="Greys",
        norm=LogNorm(_FAINTEST, 1),
        rasterized=True,
    )
    raised = np.flatnonzero(index.isin([alarm.raised_at for alarm in result.alarms]))
    handles = [
        *ax.plot(x, result.run_length, linewidth=1),
        *ax.plot(x[raised], np.zeros(len(raised)), "^", clip_on=False, zorder=3),
    ]
    legend(ax, handles, ["likeliest run length", "alarm"], loc="upper left", frameon=False)
    ax.set(ylabel="steps since a change", ylim=(0, 1.15 * top))
    if dated:
        date_ticks(ax.xaxis)
    else:
        label(ax.xaxis, index.name if ordered and index.name is not None else "step")
    return ax


def plot_day_profiles(
    profiles: DayProfiles, feature: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each class's mean of one feature through the day. By default, of the first."""
    feature = chosen_feature(profiles, feature)
    ax, edges = axes_or_new(ax), slot_edges(profiles.hours)
    means = profiles.features[feature].mean
    handles = [ax.stairs(mean, edges, baseline=None, linewidth=1.5) for mean in means]
    shares = (f"class {k}: {share:.0%} of days" for k, share in enumerate(profiles.weights))
    legend(ax, handles, shares, frameon=False)
    hour_ticks(ax.xaxis, edges)
    ax.set(xlabel="hour of the day", xlim=edges[[0, -1]])
    label(ax.yaxis, feature)
    return ax


def chosen_feature(profiles: DayProfiles, feature: str | None) -> str:
    feature = next(iter(profiles.features)) if feature is None else feature
    if feature not in profiles.features:
        raise ValueError(f"{feature!r} is not a feature. They are {list(profiles.features)}.")
    return feature


def slot_edges(hours: np.ndarray) -> np.ndarray:
    return np.append(hours, hours[0] + 24)


def hour_ticks(axis: Axis, edges: np.ndarray) -> None:
    """Every six hours by the clock, which starts again after midnight."""
    ticks = np.arange(6 * np.ceil(edges[0] / 6), edges[-1] + 1e-9, 6)
    axis.set_ticks(ticks, [f"{tick if tick <= 24 else tick - 24:g}" for tick in ticks])
