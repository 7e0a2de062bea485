"""The trends and seasons of the default kernel: those that the caller names, or the data shows."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.points import kernel_columns
from ..kernels.features import DAY, WEEK, YEAR, TimeAxis
from ..tables.clocks import clock_of
from ..tables.columns import listed_names, quote
from ..tables.durations import duration_in_days
from .periodicity import shows_season, shows_trend
from .table import Table, Terms

logger = logging.getLogger(__name__)

_FEWEST_CYCLES = 1.5


def with_terms(
    table: Table, inputs: Mapping[str, pd.Series], linear: bool, trend: Any, seasons: Any
) -> Table:
    """The table, with the terms that its default kernel is to have.

    :param inputs: X's own columns, which know their time zones.
    """
    axes = _time_axes(table, inputs, trend, seasons)
    if axes and table.kernels:
        raise ValueError(
            "trend= and seasons= add terms to the default kernel, so they cannot go with kernels=. "
            "Add a Linear or a Periodic kernel to your own."
        )
    return table._replace(terms=Terms(linear, axes)) if linear or axes else table


def _time_axes(
    table: Table, inputs: Mapping[str, pd.Series], trend: Any, seasons: Any
) -> list[TimeAxis]:
    schema, columns = table.schema, kernel_columns(table.schema, table.likelihood)
    numeric = [d for d in columns if d not in schema.category_positions]
    dates = [d for d in numeric if schema.columns[d].kind == "datetime"]
    periods = _read_seasons(seasons, table, dates, numeric)
    trends = _read_trend(trend, table, sorted({*dates, *(periods or ())}), numeric)
    times = sorted({*dates, *(periods or ()), *(trends or ())})
    if not times or (periods == {} and trends == []):
        return []

    residuals, axes = table.residuals([d for d in columns if d not in times]), []
    for d in times:
        name, t = schema.names[d], table.X[:, d]
        clock = clock_of(inputs[name]) if d in dates else None
        if clock is not None:
            t = t + clock[1, np.searchsorted(clock[0, 1:], t, side="right")]
        if periods is not None:
            own = periods.get(d, [])
        else:
            possible = [p for p in (DAY, WEEK, YEAR) if d in dates and _can_show(t, p)]
            own = [p for p in possible if seasons is True or shows_season(t, p, residuals)]
        # A number that never passes its period, such as that of a month, is only a phase.
        cyclic = bool(own and d not in dates and np.ptp(t) <= max(own) and d not in (trends or ()))
        rises = not cyclic and shows_trend(t, own, residuals) if trends is None else d in trends
        if rises or own:
            axes.append(TimeAxis(columns.index(d), rises, own, cyclic, d in dates, clock))
            found = ["a trend"] * rises + [f"a {axes[-1].name_of(p)}" for p in own]
            logger.info("Input %r gets %s.", name, " and ".join(found))
    if seasons is True and not any(axis.periods for axis in axes):
        raise ValueError(
            "seasons=True needs a date input that covers a day, a week or a year at least "
            f"{_FEWEST_CYCLES} times. Name the periods, as in seasons=['365.25D'] or "
            "seasons={'month': [12]}."
        )
    return axes


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _can_show(t: np.ndarray, period: float) -> bool:
    """Whether the record is long enough, and some of its times are well within a period."""
    return np.ptp(t) >= _FEWEST_CYCLES * period and np.diff(np.unique(t)).min() < 0.6 * period


def _read_trend(trend: Any, table: Table, times: list[int], numeric: list[int]) -> list[int] | None:
    """The inputs that have a trend, or None if they are to be found."""
    if is_auto(trend):
        return None
    if isinstance(trend, bool | np.bool_ | None):
        return _implied("trend", '"year"', table, times, numeric) if trend else []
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
    is_number = isinstance(given, int | float | np.integer | np.floating)
    if is_number == dated and not isinstance(given, np.timedelta64):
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
