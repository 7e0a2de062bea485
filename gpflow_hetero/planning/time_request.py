"""Reading the arguments `trend=` and `seasons=`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..initialise.table import Table
from ..tables.columns import listed_names, quote
from ..tables.durations import duration_in_days
from .options import Options, is_auto


class TimeRequest(NamedTuple):
    """What the caller asks of each column of X. None leaves it to the data.

    :ivar phases: the numbers that go round their periods only once.
    """

    periods: dict[int, list[float]] | None
    trends: list[int] | None
    phases: set[int]


def read_request(table: Table, options: Options, dates: list[int]) -> TimeRequest:
    periods = _read_seasons(options.seasons, table, dates)
    phases = {
        d for d, own in (periods or {}).items() if d not in dates and _is_phase(table.X[:, d], own)
    }
    running = sorted({*dates, *(periods or ())} - phases)
    return TimeRequest(periods, _read_trend(options.trend, table, running, phases), phases)


def _is_phase(t: np.ndarray, periods: list[float]) -> bool:
    """Whether a number goes round its period once and no further, as that of a month does."""
    whole = max(periods, default=0.0)
    closes = whole - 2 * np.diff(np.unique(t)).max(initial=0.0) <= np.ptp(t) <= whole
    return bool(periods and closes and not np.any(np.remainder(whole, periods)))


def _read_trend(trend: Any, table: Table, times: list[int], phases: set[int]) -> list[int] | None:
    """The inputs that have a trend, or None if they are to be found."""
    if is_auto(trend):
        return None
    if isinstance(trend, bool | np.bool_ | None):
        others = [d for d in table.numeric_columns if d not in phases] or table.numeric_columns
        return _implied("trend", '"year"', table, times, others) if trend else []
    if isinstance(trend, Mapping):
        raise TypeError(f"trend takes True, False or the names of inputs, not {trend!r}.")
    return _named("trend", listed_names(trend), table)


def _read_seasons(seasons: Any, table: Table, dates: list[int]) -> dict[int, list[float]] | None:
    """The periods of each input, or None if they are to be found."""
    if isinstance(seasons, bool | np.bool_):
        return None if seasons else {}
    if is_auto(seasons):
        return None
    if not listed_names(seasons):
        return {}
    if isinstance(seasons, Mapping):
        given = {_named("seasons", [n], table)[0]: each for n, each in seasons.items()}
    else:
        implied = _implied("seasons", '{"month": [12]}', table, dates, table.numeric_columns)
        given = dict.fromkeys(implied, seasons)
    names = table.schema.names
    return {
        d: sorted({_read_period(each, names[d], d in dates) for each in listed_names(own)})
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


def _named(title: str, names: Sequence[Any], table: Table) -> list[int]:
    positions = table.schema.positions(names, title)
    for d in (d for d in positions if d not in table.numeric_columns):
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
