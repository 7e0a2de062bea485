"""The trends and seasons of the default kernel: those that the caller names, or the data shows."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..initialise.periodicity import shows_season, shows_trend
from ..initialise.residuals import Residuals
from ..initialise.table import Table
from ..kernels import Term, WorkingDays
from ..kernels.features import DAY, WEEK, YEAR, TimeAxis
from ..likelihoods import OutputLikelihood
from ..tables.clocks import clock_of, has_several_zones
from ..tables.columns import listed_names, quote
from ..tables.durations import duration_in_days
from ..warning import DataWarning, UsageWarning, warn
from .events import Timeline, find_events, without_shocks
from .holidays import calendar_of
from .options import Options, is_auto

logger = logging.getLogger(__name__)

FEWEST_CYCLES = 1.5


def plan_time(table: Table, options: Options) -> tuple[list[TimeAxis], list[Term]]:
    """The axes, and the terms of their calendars and shocks, which name their inputs.

    A record that will go on gets all that it may come to show.
    """
    trend, seasons, is_sample = options.trend, options.seasons, options.is_sample
    schema, columns = table.schema, table.kernel_columns
    numeric = [d for d in columns if d not in schema.category_positions]
    dates = [d for d in numeric if schema.columns[d].kind == "datetime"]
    if table.gaps is not None:
        # A date that was filled in lies between the real ones, and would fake a season.
        table = table.take(~table.gaps[:, dates].any(axis=1))
    seasons = bool(seasons) if isinstance(seasons, np.bool_) else seasons
    periods = _read_seasons(seasons, table, dates, numeric)
    phases = {
        d for d, own in (periods or {}).items() if d not in dates and _is_phase(table.X[:, d], own)
    }
    running = sorted({*dates, *(periods or ())} - phases)
    trends = _read_trend(trend, table, running, numeric, phases)
    times = sorted({*dates, *(periods or ()), *(trends or ())})
    calendar = calendar_of(options.holidays)
    if options.holidays is not None and not dates:
        raise ValueError(
            f"holidays= needs an input of dates, and none of {quote(schema.names)} is one. "
            "Convert it with pd.to_datetime."
        )
    if not times or (periods == {} and trends == [] and options.holidays is None):
        return [], []

    everything, axes, terms = _evidence(table, [d for d in columns if d not in times]), [], []
    for d in times:
        name, t = schema.names[d], table.X[:, d]
        clock = clock_of(table.dates[name]) if d in dates else None
        cyclic = d in phases and d not in (trends or ())
        bare = TimeAxis(
            columns.index(d), False, (periods or {}).get(d, ()), cyclic, d in dates, clock
        )
        timeline = Timeline.of(table, bare)
        has_days = d in dates and (periods != {} or options.holidays is not None)
        has_shocks = not cyclic and (trends is None or d in trends)
        events = find_events(timeline, calendar if has_days else None, has_shocks)
        # A shock would hide the seasons, and pass for a trend.
        t, residuals = timeline.local, without_shocks(everything, t, events)
        possible = [p for p in (DAY, WEEK, YEAR) if d in dates and can_show(t, p)]
        if periods is not None:
            own = periods.get(d, [])
            _warn_of_short_periods(name, t, own, d in dates)
        elif is_sample:
            own = [p for p in (DAY, WEEK, YEAR) if d in dates and _is_dense(t, p)]
        else:
            own = [p for p in possible if seasons is True or shows_season(t, p, residuals)]
            # A weekend may change only the shape of the day, which the test cannot see.
            own = [p for p in possible if p in own or (p == WEEK and DAY in own)]
        if DAY in own and d in dates and has_several_zones(table.dates[name]):
            warn(
                f"Input {name!r} has several offsets from UTC, and its daily season follows only "
                "the first. Give it one named zone, as in pd.to_datetime(column, utc=True)"
                ".dt.tz_convert('Europe/Paris').",
                DataWarning,
            )
        # A season that the record does not repeat could pass for its trend.
        repeated = [p for p in sorted({*own, *possible}) if can_show(t, p)]
        if trends is None:
            rises = not cyclic and (is_sample or bool(shows_trend(t, repeated, residuals)))
        else:
            rises = d in trends
        found: list[Term] = [term for term in events if term.events or is_sample]
        if rises or own or found:
            axes.append(
                TimeAxis(columns.index(d), rises, own, cyclic, d in dates, clock, table.has_links)
            )
            parts = ["a trend"] * rises + [f"a {axes[-1].name_of(p)}" for p in own]
            logger.info(
                "Input %r gets %s.", name, " and ".join(parts + [f.title(schema) for f in found])
            )
            terms += [WorkingDays(name)] * (has_days and _is_monthly(t)) + found
    if seasons is True and not any(axis.periods for axis in axes):
        raise ValueError(
            "seasons=True needs a date input that covers a day, a week or a year at least "
            f"{FEWEST_CYCLES} times. Name the periods, as in seasons=['365.25D'] or "
            "seasons={'month': [12]}."
        )
    return axes, terms


def _is_monthly(t: np.ndarray) -> bool:
    steps = np.diff(np.unique(t))
    return bool(len(steps) and 27 < steps.min() <= np.median(steps) < 32)


def _evidence(table: Table, others: list[int]) -> Residuals:
    """The outputs less the other inputs, also within groups, and the size of any varying noise."""
    residuals, outputs = table.residuals(others), list(table.likelihood.outputs.values())
    values = pd.DataFrame(np.where(residuals.seen, residuals.values, np.nan))
    varying = [c for c, p in enumerate(residuals.outputs) if _has_noise_function(outputs[p])]
    residuals = residuals.beside(np.abs(residuals.values[:, varying]), varying)
    for key in table.groups:
        within = values - values.groupby(list(table.X[:, list(key)].T)).transform("mean")
        residuals = residuals.beside(within.fillna(0.0).to_numpy(), list(values))
    return residuals


def _has_noise_function(output: OutputLikelihood) -> bool:
    return output.latent_dim > 1 and output.starts_with_location


def _is_phase(t: np.ndarray, periods: list[float]) -> bool:
    """Whether a number goes round its period once and no further, as that of a month does."""
    whole = max(periods, default=0.0)
    closes = whole - 2 * np.diff(np.unique(t)).max(initial=0.0) <= np.ptp(t) <= whole
    return bool(periods and closes and not np.any(np.remainder(whole, periods)))


def _warn_of_short_periods(name: str, t: np.ndarray, periods: list[float], dated: bool) -> None:
    steps = np.diff(np.unique(t))
    for period in (p for p in periods if len(steps) and p <= steps.min()):
        length = str(pd.Timedelta(days=period)) if dated else f"{period:g}"
        warn(
            f"No two rows are closer in {name!r} than its period of {length}, so they can hardly "
            "show that season. Check its units. For dates, a year is '365.25D'.",
            UsageWarning,
        )


def can_show(t: np.ndarray, period: float) -> bool:
    return np.ptp(t) >= FEWEST_CYCLES * period and _is_dense(t, period)


def _is_dense(t: np.ndarray, period: float) -> bool:
    """Whether some of the times are well within a period, as far as they tell."""
    return bool(min(np.diff(np.unique(t)), default=0.0) < 0.6 * period)


def _read_trend(
    trend: Any, table: Table, times: list[int], numeric: list[int], phases: set[int]
) -> list[int] | None:
    """The inputs that have a trend, or None if they are to be found."""
    if is_auto(trend):
        return None
    if isinstance(trend, bool | np.bool_ | None):
        others = [d for d in numeric if d not in phases] or numeric
        return _implied("trend", '"year"', table, times, others) if trend else []
    if isinstance(trend, Mapping):
        raise TypeError(f"trend takes True, False or the names of inputs, not {trend!r}.")
    return _named("trend", listed_names(trend), table, numeric)


def _read_seasons(
    seasons: Any, table: Table, dates: list[int], numeric: list[int]
) -> dict[int, list[float]] | None:
    """The periods of each input, or None if they are to be found."""
    if is_auto(seasons) or seasons is True:
        return None
    if seasons is False or not listed_names(seasons):
        return {}
    if isinstance(seasons, Mapping):
        given = {_named("seasons", [n], table, numeric)[0]: each for n, each in seasons.items()}
    else:
        given = dict.fromkeys(
            _implied("seasons", '{"month": [12]}', table, dates, numeric), seasons
        )
    return {
        d: sorted(
            {_read_period(each, table.schema.names[d], d in dates) for each in listed_names(own)}
        )
        for d, own in given.items()
    }


def _implied(
    title: str, example: str, table: Table, times: list[int], numeric: list[int]
) -> list[int]:
    """The inputs that a setting is meant for, when it names none."""
    if times or len(numeric) == 1:
        return times or numeric
    raise ValueError(
        f"It is unclear which input {title}= is for, as none of {quote(table.schema.names)} holds "
        f"dates. Name one, as in {title}={example}."
    )


def _named(title: str, names: Sequence[Any], table: Table, numeric: list[int]) -> list[int]:
    positions = table.schema.positions(names, title)
    for d in (d for d in positions if d not in numeric):
        raise ValueError(
            f"{title} names {table.schema.names[d]!r}, which holds labels, exposures or trials. "
            "It needs an input of numbers or dates."
        )
    return list(positions)


def _read_period(given: Any, name: str, dated: bool) -> float:
    given = str(given) if isinstance(given, str) else given
    is_number = isinstance(given, int | float | np.integer | np.floating)
    has_no_unit = isinstance(given, bool | np.bool_) or (isinstance(given, str) and given.isdigit())
    if has_no_unit or (is_number == dated and not isinstance(given, np.timedelta64)):
        # A bare 12 might mean days, months or rows.
        wanted = "a length of time, such as '7D' or '365.25D'" if dated else "a number in its units"
        raise ValueError(f"A period of {name!r} must be {wanted}, not {given!r}.")
    try:
        period = duration_in_days(pd.Timedelta(given) if isinstance(given, str) else given)
    except ValueError as error:
        raise ValueError(
            f"The period {given!r} of {name!r} is not a fixed length of time. A year is '365.25D'."
        ) from error
    if not 0 < period < math.inf:
        raise ValueError(f"A period of {name!r} must be positive, not {given!r}.")
    return period
