"""Plots of someone's days, their classes and their changes (Figs. 2.2 and 5.5 to 5.7)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Normalize, PowerNorm
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..cpd import Alarm, DayProfiles, RoutineDetector, RoutineResult
from ..cpd.routines.profiles.emissions import CountEmission, RealEmission
from ..cpd.validation import as_time
from .axes import axes_or_new, date_ticks, label, legend, panels_or_new
from .changes import chosen_feature, hour_ticks, plot_run_lengths, slot_edges

_MISSING = "0.75"
_MOST_CLASS_LABELS = 8
_RANGES = {"count": (0, np.inf), "binary": (0, 1), "real": (-np.inf, np.inf)}


def plot_days(
    result: RoutineResult | RoutineDetector,
    feature: str | None = None,
    *,
    events: Iterable[Any] = (),
    ax: Axes | None = None,
) -> Axes:
    """One feature by day and hour, with the alarms, where their changes began, and any events."""
    result = _with_days(result)
    feature, ax = chosen_feature(result.profiles, feature), axes_or_new(ax)
    _draw_days(ax, result, feature)
    _key(ax, _draw_marks(ax, result, events), [result.days.values[feature]])
    return ax


def plot_routine(
    result: RoutineResult | RoutineDetector,
    *,
    events: Iterable[Any] = (),
    axes: Sequence[Axes] | None = None,
) -> Any:
    """`plot_days` for each feature, above each day's classes and the run lengths."""
    result, events = _with_days(result), list(events)
    features = list(result.days.values)
    panels = panels_or_new(axes, len(features) + 2, "panels", 1.7)
    for ax, feature in zip(panels, features, strict=False):
        _draw_days(ax, result, feature)
    classes = result.classes
    rows = np.arange(classes.shape[1] + 1) - 0.5
    _heat_map(panels[-2], _day_edges(result), rows, classes.T, "probability", Normalize(0, 1))
    _class_ticks(panels[-2], list(classes.columns))
    panels[-2].set_ylabel("class")
    plot_run_lengths(result, ax=panels[-1]).set_ylabel("days since a change")
    _colour_bar(panels[-1], panels[-1].collections[-1], "probability", [0.001, 0.03, 1], "%g")
    marks = [_draw_marks(ax, result, events) for ax in panels]
    _key(panels[0], marks[0], result.days.values.values())
    for ax in panels[:-1]:
        ax.tick_params(labelbottom=False)
    return panels


def plot_classes(profiles: DayProfiles, *, axes: Sequence[Axes] | None = None) -> Any:
    """A heat map of each feature's mean by class and hour.

    A real feature has one more panel, for the spread that its circadian covariance gives.
    """
    real = [name for name, each in profiles.features.items() if isinstance(each, RealEmission)]
    panels = panels_or_new(axes, len(real) + len(profiles.features), "panels", 1.9)
    edges, classes = slot_edges(profiles.hours), range(profiles.num_classes)
    for ax, name in zip(panels, real, strict=False):
        hours = np.linspace(edges[0], edges[-1], 97)
        kernels = map(profiles.features[name].kernel, classes)
        # The kernel is evaluated at the slots' starts, and drawn at their middles.
        starts = hours[:, None] - np.diff(edges).mean() / 2
        lines = [ax.plot(hours, np.sqrt(k(starts, full_cov=False)))[0] for k in kernels]
        legend(ax, lines, (f"class {k}" for k in classes), frameon=False, ncols=4)
        label(ax.yaxis, f"spread of {name}")
    for ax, (name, each) in zip(panels[len(real) :], profiles.features.items(), strict=True):
        norm = PowerNorm(0.5, 0) if isinstance(each, CountEmission) else Normalize()
        _heat_map(ax, edges, np.arange(len(classes) + 1) - 0.5, each.mean, name, norm)
        _class_ticks(ax, [f"{k}: {share:.0%}" for k, share in enumerate(profiles.weights)])
        ax.set_ylabel("class")
    for ax in panels:
        hour_ticks(ax.xaxis, edges)
        ax.set_xlim(edges[0], edges[-1])
    panels[-1].set_xlabel("hour of the day")
    return panels


def plot_change(
    result: RoutineResult | RoutineDetector,
    alarm: Alarm | int,
    feature: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A feature's mean day before an alarm's change and after it, with two standard errors."""
    result = _with_days(result)
    feature, periods = chosen_feature(result.profiles, feature), result.around(alarm)
    ax, edges, handles, names = axes_or_new(ax), slot_edges(result.days.hours), [], []
    limits = _RANGES[result.days.kinds[feature]]
    for name, days, colour in zip(("before", "after"), periods, ("C0", "C1"), strict=True):
        table = pd.DataFrame(days.values[feature])
        mean, margin = table.mean().to_numpy(), 2 * table.sem().fillna(0).to_numpy()
        low, high = (np.append(a, a[-1]).clip(*limits) for a in (mean - margin, mean + margin))
        ax.fill_between(edges, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
        handles.append(ax.stairs(mean, edges, baseline=None, color=colour, linewidth=1.5))
        names.append(f"{name}: {days.index[0]:%Y-%m-%d} to {days.index[-1]:%Y-%m-%d}")
    keys = [*handles, Patch(color="0.5", alpha=0.3, linewidth=0)]
    names.append("bands: two standard errors of the mean")
    legend(ax, keys, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    hour_ticks(ax.xaxis, edges)
    ax.set(xlabel="hour of the day", xlim=edges[[0, -1]])
    label(ax.yaxis, feature)
    return ax


def _with_days(result: RoutineResult | RoutineDetector) -> RoutineResult:
    result = result.result() if isinstance(result, RoutineDetector) else result
    if not isinstance(result, RoutineResult):
        raise TypeError(f"This draws one person's result or detector, not {result!r}.")
    if not len(result.index):
        raise ValueError("The result has no days to draw.")
    return result


def _day_edges(result: RoutineResult) -> np.ndarray:
    starts = result.index.tz_localize(None).to_numpy()
    return np.append(starts, starts[-1] + np.timedelta64(1, "D"))


def _draw_days(ax: Axes, result: RoutineResult, feature: str) -> None:
    days, edges = result.days, slot_edges(result.days.hours)
    # On a linear scale, a few long walks would wash out the rest.
    norms = {"count": PowerNorm(0.5, 0), "binary": BoundaryNorm([-0.5, 0.5, 1.5], 256)}
    norm = norms.get(days.kinds[feature], Normalize())
    _heat_map(ax, _day_edges(result), edges, days.values[feature].T, feature, norm)
    hour_ticks(ax.yaxis, edges)
    ax.set_ylabel("hour")


def _heat_map(ax: Axes, x: Any, y: np.ndarray, values: Any, name: str, norm: Normalize) -> None:
    cells = np.ma.masked_invalid(values)
    mesh = ax.pcolormesh(x, y, cells, cmap="Blues", norm=norm, rasterized=True)
    ax.set(facecolor=_MISSING, ylim=(y[-1], y[0]))
    _colour_bar(ax, mesh, name, [0, 1] if isinstance(norm, BoundaryNorm) else MaxNLocator(3))


def _colour_bar(ax: Axes, mesh: Any, name: str, ticks: Any, style: str | None = None) -> None:
    # An inset bar leaves panels with and without one the same width.
    inset = ax.inset_axes((1.015, 0, 0.02, 1))
    bar = ax.figure.colorbar(mesh, cax=inset, ticks=ticks, format=style)
    bar.minorticks_off()
    label(bar.ax.yaxis, name)


def _class_ticks(ax: Axes, names: list[Any]) -> None:
    """Evenly spaced labels, as many as fit. The last class always has one."""
    step, last = -(-len(names) // _MOST_CLASS_LABELS), len(names) - 1
    rows = [*range(0, last - step + 1, step), last]
    ax.set_yticks(rows, [str(names[row]) for row in rows], fontsize="small")


def _draw_marks(ax: Axes, result: RoutineResult, events: Iterable[Any]) -> dict[str, Any]:
    """Lines at alarms, their changes and events, by the record's clock. It returns one of each."""
    zone, edges, marks = result.index.tz, _day_edges(result), {}
    kinds = {
        "alarm": ([alarm.raised_at for alarm in result.alarms], "tab:red", "-"),
        "change began": (_beginnings(result), "tab:orange", ":"),
        "known event": (list(map(as_time, events)), "black", "--"),
    }
    for name, (times, colour, style) in kinds.items():
        for time in times:
            clock = time if None in (time.tz, zone) else time.tz_convert(zone)
            at = clock.tz_localize(None).to_datetime64()
            marks[name] = ax.axvline(at, color=colour, linestyle=style, linewidth=1.2)
    ax.set_xlim(edges[0], edges[-1])
    date_ticks(ax.xaxis)
    return marks


def _beginnings(result: RoutineResult) -> list[pd.Timestamp]:
    """The changepoints, and the first days of the spells that passed."""
    passed = [alarm.changed_at for alarm in result.alarms if result.lasted(alarm) is False]
    return [*result.changepoints, *passed]


def _key(ax: Axes, marks: dict[str, Any], drawn: Iterable[np.ndarray]) -> None:
    if any(np.isnan(values).any() for values in drawn):
        marks = marks | {"not recorded": Patch(color=_MISSING)}
    if marks:
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "frameon": False}
        legend(ax, list(marks.values()), marks, **place)
