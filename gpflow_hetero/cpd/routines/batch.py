"""From timestamped records to alarms about changes of routine (Ch. 5)."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..series.classes import ClassModel
from ..validation import as_time
from .cohort import CohortResult, people_in
from .monitor import RoutineMonitor, warn_of_short_history, warn_of_wild_values
from .profiles.mixture import DayProfiles
from .records.days import Days
from .records.frames import indexed_by_time, kinds_of
from .records.reader import Empty, Reader, Resent, Worn
from .records.slots import Slots, dates_of
from .records.wear import warn_of_partial_days
from .results import result_of
from .settings import EVERYTHING, Settings


def detect_routine_changes(
    frame: pd.DataFrame,
    *,
    counts: Sequence[str] = (),
    binary: Sequence[str] = (),
    real: Sequence[str] = (),
    slots: Slots = "1h",
    day_start: Any = 0,
    empty: Empty = None,
    worn: Worn = None,
    resent: Resent = "add",
    fit_until: Any = None,
    watch: str | Iterable[str] = EVERYTHING,
    false_alarms_per_year: float = 1.0,
    model: ClassModel | None = None,
    num_classes: int | Iterable[int] | None = None,
    by: Any = None,
    shared_profiles: bool = False,
    seed: int = 0,
) -> Any:
    """Learn someone's routine from their records, and find where it changes.

    It returns a `RoutineResult`, or with `by` a `CohortResult`. Positions are the moments at which
    days start, in the frame's time zone. This is not a clinical tool.

    :param frame: records with a DatetimeIndex. See `to_days`, also for the columns, `slots`,
        `day_start`, `empty`, `worn` and `resent`. Days that look unworn count as missing too.
    :param fit_until: the last day of the history, which gives the profiles and the threshold. By
        default all days are used, so the alarms have the benefit of hindsight. With `by`, it may
        be a dict by person.
    :param watch: any of each feature's daily "level", its "timing", and the "mix" of classes.
    :param false_alarms_per_year: sets the threshold, by resampling the history.
    :param model: for the mix: `PointEstimates()`, `FullPosterior()` or, by default, `Multinomial`.
    :param num_classes: see `DayProfiles.fit`. If it is given, new routines add no classes.
    :param by: the column that tells people apart. Each is watched separately.
    :param shared_profiles: whether the people's classes are learnt from all their histories.
    """
    settings = Settings.checked(watch, model, false_alarms_per_year, num_classes is None, seed)
    reader = Reader.checked(kinds_of(counts, binary, real), slots, day_start, empty, worn, resent)
    frame = indexed_by_time(frame)
    if by is None and shared_profiles:
        raise ValueError("shared_profiles is for several people. Name their column with by=.")
    if by is not None and isinstance(worn, pd.Series):
        raise ValueError("With by=, worn must be the name of a column, as a Series names nobody.")

    people, read = {None: frame} if by is None else people_in(frame, by), {}
    for person, rows in people.items():
        with _naming(person):
            last = _own(fit_until, person)
            read[person] = _days_and_history(reader, reader.records(rows, worn), last, by)
        days, history = read[person]
        warn_of_short_history(history, days, _whose(person))
        warn_of_partial_days(days, whose=_whose(person))
    shared, results = None, {}
    if shared_profiles:
        histories = Days.joined([history for _, history in read.values()])
        shared = DayProfiles.fit(histories, num_classes, seed=seed)
    for person, (days, history) in read.items():
        with _naming(person):
            profiles = shared or DayProfiles.fit(history, num_classes, seed=seed)
            monitor = RoutineMonitor.from_history(history, profiles, settings).extended(days)
            warn_of_wild_values(days, monitor.days, _whose(person))
            results[person] = result_of(monitor, people[person].index.tz)
    return results[None] if by is None else CohortResult(results, by)


def _days_and_history(
    reader: Reader, records: pd.DataFrame, fit_until: Any, by: Any
) -> tuple[Days, Days]:
    days = reader.first_days(records)
    known = np.ones(len(days), bool)
    if fit_until is not None:
        last = as_time(fit_until)
        if last.tz is not None and records.index.tz is not None:
            last = last.tz_convert(records.index.tz)
        known = days.index <= dates_of(last)
        if not days.observed[known].any():
            remedy = "" if by is None else " Give fit_until as a dict with a date for each person."
            raise ValueError(
                f"fit_until={fit_until!r} is before the first day, {days.index[0].date()}.{remedy}"
            )
    days = reader.with_history(records, days.take(known)).days(records)
    return days, days.take(known)


@contextlib.contextmanager
def _naming(person: Any) -> Iterator[None]:
    """Say whose records an error is about."""
    try:
        yield
    except ValueError as error:
        if person is None:
            raise
        raise ValueError(f"{_whose(person)}{error}") from error


def _whose(person: Any) -> str:
    return "" if person is None else f"For {person!r}: "


def _own(fit_until: Any, person: Any) -> Any:
    if not isinstance(fit_until, dict | pd.Series):
        return fit_until
    if person not in fit_until:
        raise ValueError(f"fit_until has dates for {list(fit_until.keys())} only.")
    return fit_until[person]
