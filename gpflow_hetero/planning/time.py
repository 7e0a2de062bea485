"""The trends and seasons of the default kernel: those that the caller names, or the data shows."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..initialise.periodicity import shows_season, shows_trend
from ..initialise.residuals import centred
from ..initialise.table import Table
from ..kernels import Term, WorkingDays
from ..kernels.features import DAY, WEEK, YEAR, TimeAxis
from ..kernels.shocks import Shock
from ..tables import InputColumn
from ..tables.clocks import clock_of, has_several_zones
from ..tables.columns import quote
from ..warning import DataWarning, UsageWarning, warn
from .events import Timeline, find_events, without_shocks
from .holidays import calendar_of
from .options import Options, is_auto
from .time_request import TimeRequest, read_request

logger = logging.getLogger(__name__)

FEWEST_CYCLES = 1.5
_SETTLED = 7  # The distinct times after which a step is no longer in doubt.


def plan_time(table: Table, options: Options) -> tuple[list[TimeAxis], list[Term]]:
    """The axes, and the terms of their calendars and shocks, which name their inputs.

    A record that will go on gets all that it may come to show.
    """
    schema, columns = table.schema, table.kernel_columns
    dates = [d for d in columns if schema.columns[d].kind == "datetime"]
    if options.holidays is not None and not dates:
        raise ValueError(
            f"holidays= needs an input of dates, and none of {quote(schema.names)} is one. "
            "Convert it with pd.to_datetime."
        )
    request = periods, trends, _ = read_request(table, options, dates)
    times, axes, terms = sorted({*dates, *(periods or ()), *(trends or ())}), [], []
    if times and (periods != {} or trends != [] or options.holidays is not None):
        others = [d for d in columns if d not in times]
        for d in times:
            # A time that was filled in lies between the real ones, and would fake a season.
            axis, found = _plan_axis(table.observing(d), options, request, d, others)
            if axis.trend or axis.periods or found:
                axes.append(axis)
                terms += found
    if periods is None and not is_auto(options.seasons) and not any(a.periods for a in axes):
        raise ValueError(
            "seasons=True needs a date input that covers a day, a week or a year at least "
            f"{FEWEST_CYCLES} times. Name the periods, as in seasons=['365.25D'] or "
            "seasons={'month': [12]}."
        )
    return axes, terms


def _plan_axis(
    table: Table, options: Options, request: TimeRequest, d: int, others: list[int]
) -> tuple[TimeAxis, list[Term]]:
    (periods, trends, phases), name = request, table.schema.names[d]
    column, dated = table.kernel_columns.index(d), table.schema.columns[d].kind == "datetime"
    clock = clock_of(table.dates[name]) if dated else None
    cyclic, own = d in phases and d not in (trends or ()), (periods or {}).get(d, [])
    may_rise = not cyclic if trends is None else d in trends
    has_days = dated and (periods != {} or options.holidays is not None)

    timeline = Timeline.of(table, TimeAxis(column, False, own, cyclic, dated, clock))
    calendar = calendar_of(options.holidays) if has_days else None
    events, shocks = find_events(timeline, calendar, may_rise)
    values, outputs = _evidence(table, others)
    # A shock would hide the seasons, and pass for a trend.
    t, values = timeline.local, without_shocks(values, timeline.t, shocks)
    _warn_of_short_periods(name, t, own, dated)
    _warn_of_young_steps(table.schema.columns[d], timeline.t, shocks)
    if dated and periods is None:
        own = _seasons(t, values, options)
    if dated and DAY in own and has_several_zones(table.dates[name]):
        warn(
            f"Input {name!r} has several offsets from UTC, and its daily season follows only "
            "the first. Give it one named zone, as in pd.to_datetime(column, utc=True)"
            ".dt.tz_convert('Europe/Paris').",
            DataWarning,
        )
    # A season that the record does not repeat could pass for its trend.
    repeated = possible_seasons(t, sorted({*own, *(DAY, WEEK, YEAR) * dated}))
    is_sure = trends is not None or options.is_sample
    rises = may_rise and (is_sure or bool(shows_trend(t, repeated, values)))

    # The outputs share the axis, so one that has a log link but no trend must not damp it.
    damped = any(table.log_links)
    if damped and not (all(table.log_links) or options.is_sample):
        damped = bool(shows_trend(t, repeated, values[:, np.take(table.log_links, outputs)]))

    axis = TimeAxis(column, rises, own, cyclic, dated, clock, damped)
    found: list[Term] = [term for term in events if term.events or options.is_sample]
    parts = ["a trend"] * rises + [f"a {axis.name_of(p)}" for p in own]
    if parts := parts + [term.title(table.schema) for term in found]:
        logger.info("Input %r gets %s.", name, " and ".join(parts))
    return axis, [WorkingDays(name)] * (bool(parts) and has_days and _is_monthly(t)) + found


def _seasons(t: np.ndarray, values: np.ndarray, options: Options) -> list[float]:
    if options.is_sample:
        return [p for p in (DAY, WEEK, YEAR) if _is_dense(t, p)]
    possible = possible_seasons(t)
    shown = [p for p in possible if not is_auto(options.seasons) or shows_season(t, p, values)]
    # A weekend may change only the shape of the day, which the test cannot see.
    return [p for p in possible if p in shown or (p == WEEK and DAY in shown)]


def _is_monthly(t: np.ndarray) -> bool:
    steps = np.diff(np.unique(t))
    return bool(len(steps) and 27 < steps.min() <= np.median(steps) < 32)


def _evidence(table: Table, others: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Columns [N, T] in which to look for trends and seasons, and the output of each.

    They are the outputs less the other inputs, the size of any noise that has a function of its
    own, and the outputs within each kind of group.
    """
    residuals, outputs = table.residuals(others), table.likelihood.outputs.values()
    values, owners = residuals.with_gaps(), residuals.outputs
    varies = np.take([o.latent_dim > 1 and o.starts_with_location for o in outputs], owners)
    within = [centred(values, table.X[:, key]) for key in table.groups]
    columns = np.hstack([values, np.abs(values[:, varies]), *within])
    return columns, np.hstack([owners, owners[varies], *[owners] * len(within)])


def _warn_of_short_periods(name: str, t: np.ndarray, periods: list[float], dated: bool) -> None:
    steps = np.diff(np.unique(t))
    for period in (p for p in periods if len(steps) and p <= steps.min()):
        length = str(pd.Timedelta(days=period)) if dated else f"{period:g}"
        warn(
            f"No two rows are closer in {name!r} than its period of {length}, so they can hardly "
            "show that season. Check its units. For dates, a year is '365.25D'.",
            UsageWarning,
        )


def _warn_of_young_steps(column: InputColumn, t: np.ndarray, shocks: list[Shock]) -> None:
    for start in {shock.end for shock in shocks if shock.is_step}:
        if (age := len(np.unique(t[t >= start]))) < _SETTLED:
            warn(
                f"The record has a new level in its last {age} values of {column.name!r}, from "
                f"{column.decode(np.array([start])).astype(str)[0]}. Forecasts take that to last. "
                "If it is a passing fault, set those rows' outputs to NaN.",
                DataWarning,
            )


def possible_seasons(t: np.ndarray, periods: Sequence[float] = (DAY, WEEK, YEAR)) -> list[float]:
    """Those that the times are long and dense enough to show."""
    return [p for p in periods if np.ptp(t) >= FEWEST_CYCLES * p and _is_dense(t, p)]


def _is_dense(t: np.ndarray, period: float) -> bool:
    """Whether some of the times are well within a period, as far as they tell."""
    return bool(min(np.diff(np.unique(t)), default=0.0) < 0.6 * period)
