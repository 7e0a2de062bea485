"""The shocks and the special days of a table's record, as terms of the default kernel."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..initialise.record import records
from ..initialise.residuals import centred
from ..initialise.shocks import find_shocks
from ..initialise.special_days import find_special_days
from ..initialise.table import Table
from ..kernels import Shocks, SpecialDays, TableKernel, Term, TimeAxis
from ..kernels.calendar import MOST_DAYS, SpecialDay, effects_on
from ..kernels.dates import Calendar
from ..kernels.features import DAY, WEEK, YEAR
from ..kernels.shocks import Shock
from ..kernels.term import EventTerm


class Timeline(NamedTuple):
    """A table's times in one input, and its values [N, P] less what other inputs and groups add."""

    name: str
    t: np.ndarray
    local: np.ndarray
    values: np.ndarray
    periods: Sequence[float]

    @classmethod
    def of(cls, table: Table, axis: TimeAxis) -> "Timeline":
        d = table.kernel_columns[axis.column]
        table, kinds = table.observing(d), [column.kind for column in table.schema.columns]
        others = [c for c in table.kernel_columns if c != d and kinds[c] != "datetime"]
        t, groups = table.X[:, d], (table.X[:, c] for c in table.schema.group_positions)
        values = centred(table.residuals(others).by_output(), *groups)
        local = axis.local(tf.constant(t, axis.clock.dtype)).numpy().astype(float)
        periods = {*axis.periods, *((DAY, WEEK, YEAR) if axis.dated else ())}
        return cls(table.schema.names[d], t, local, values, sorted(periods))

    def special_days(self, calendar: Calendar) -> SpecialDays:
        found: dict[tuple[int, ...], SpecialDay] = {}
        for record in records(np.floor(self.local), self.values):
            for day in find_special_days(record, calendar):
                found[day[:5]] = max(found.get(day[:5], day), day, key=lambda each: each.size)
        return SpecialDays(self.name, calendar, list(found.values())[:MOST_DAYS])

    def without(self, term: SpecialDays) -> "Timeline":
        """With gaps on the special days that are rare enough to pass for shocks."""
        days, rows = np.unique(np.floor(self.local), return_inverse=True)
        calendar, table = term.almanac.calendar, term.almanac.table
        inside = effects_on(tf.constant(days, table.dtype), calendar, table).numpy() > 0
        is_special = inside[:, inside.mean(axis=0) < 0.02].any(axis=1)[rows]
        return self._replace(values=np.where(is_special[:, None], np.nan, self.values))

    def shocks(self) -> Iterator[list[Shock]]:
        """Those of each output in turn. See `find_shocks`."""
        for values in self.values.T:
            record = next(records(self.t, values[:, None]), None)
            yield find_shocks(record, self.periods) if record else []


def largest_shocks(shocks: Iterable[Shock]) -> list[Shock]:
    """Those that have ended, each once and without its sign, the largest first."""
    found: dict[tuple[float, float], float] = {}
    for start, end, size in (shock for shock in shocks if shock.end < np.inf):
        found[start, end] = max(found.get((start, end), 0.0), abs(size))
    return sorted((Shock(*span, size) for span, size in found.items()), key=lambda s: -s.size)


def find_events(
    timeline: Timeline, calendar: Calendar | None, has_shocks: bool
) -> tuple[list[EventTerm], list[Shock]]:
    """The terms, and the shocks of all the outputs.

    :param calendar: None if no special days are wanted.
    """
    terms: list[EventTerm] = []
    if calendar is not None:
        terms.append(days := timeline.special_days(calendar))
        timeline = timeline.without(days)
    if not has_shocks:
        return terms, []
    shocks = list(itertools.chain(*timeline.shocks()))
    return [*terms, Shocks(timeline.name, largest_shocks(shocks))], shocks


def without_shocks(values: np.ndarray, t: np.ndarray, shocks: Sequence[Shock]) -> np.ndarray:
    """With gaps during bursts, and less the mean of each stretch between steps."""
    if not shocks:
        return values
    values = values.copy()
    for start, end, _ in (shock for shock in shocks if not shock.is_step):
        values[(start <= t) & (t < end)] = np.nan
    return centred(values, sum((t < shock.end for shock in shocks if shock.is_step), 0 * t))


def with_events_found(terms: Iterable[Term], axes: Sequence[TimeAxis], table: Table) -> list[Term]:
    """Terms that come from other models, with the shocks and special days of these rows."""
    terms = list(terms)
    for axis in axes:
        name = table.kernel_names[axis.column]
        own = [term for term in terms if isinstance(term, EventTerm) and term.columns == (name,)]
        if own:
            calendars = [term.almanac.calendar for term in own if isinstance(term, SpecialDays)]
            calendar = max(calendars, key=lambda each: len(each.names), default=None)
            found, _ = find_events(Timeline.of(table, axis), calendar, len(own) > len(calendars))
            terms = [term for term in terms if term not in own] + found
    return terms


def shows_other_shocks(kernel: TableKernel, table: Table) -> bool:
    """Whether the rows show more steps or bursts than the kernel has, or fewer."""
    for term in (each for each in kernel.terms if isinstance(each, Shocks)):
        timeline = Timeline.of(table, kernel.features.axis(term.columns[0]))
        for days in kernel.terms:
            if isinstance(days, SpecialDays) and days.columns == term.columns:
                timeline = timeline.without(days)
        found = Shocks(timeline.name, largest_shocks(itertools.chain(*timeline.shocks())))
        old, new = (sorted(shock.is_step for shock in each.events) for each in (term, found))
        if old != new:
            return True
    return False
