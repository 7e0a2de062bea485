"""From timestamped records to alarms about changes of routine (Ch. 5)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..storage import saved
from .batch import Result, detect
from .classes import Multinomial
from .detector import Alarm, Detector
from .profiles import DayProfiles
from .records import (
    DAY,
    Days,
    Slots,
    checked,
    cut,
    dates_of,
    in_zone,
    indexed_by_time,
    kinds_of,
    to_days,
)


@dataclass(frozen=True, eq=False, repr=False)
class RoutineResult(Result):
    """A `Result` by day, with the day profiles and each day's probabilities of them.

    The last column of `probabilities` is for days that are unlike every profile.
    """

    profiles: DayProfiles
    probabilities: pd.DataFrame


def detect_routine_changes(
    frame: pd.DataFrame,
    *,
    counts: Sequence[str] = (),
    binary: Sequence[str] = (),
    real: Sequence[str] = (),
    slots: Slots = "1h",
    fit_until: Any = None,
    num_classes: int | Iterable[int] | None = None,
    seed: int = 0,
    **settings: Any,
) -> RoutineResult:
    """Learn the kinds of day in a record, and find where their mix changes.

    Positions are the days' midnights, in the frame's time zone. This is not a clinical tool.

    :param frame: records with a DatetimeIndex. See `to_days`, also for the columns and `slots`.
    :param fit_until: the last day to learn the profiles from. By default all are used, so the
        alarms have the benefit of hindsight.
    :param num_classes: see `DayProfiles.fit`.
    :param settings: `expected_length` in days, `confidence` and `max_hypotheses` of `Detector`.
    """
    frame = indexed_by_time(frame)
    days = to_days(frame, counts=counts, binary=binary, real=real, slots=slots)
    known = days
    if fit_until is not None:
        last = pd.Timestamp(fit_until)
        if last.tz is not None and frame.index.tz is not None:
            last = last.tz_convert(frame.index.tz)
        known = days.take(days.index <= dates_of(last))
        if not known.observed.any():
            raise ValueError(
                f"fit_until={fit_until!r} is before the first day, {days.index[0].date()}."
            )
    profiles, model = _learn(known, num_classes, seed)
    chances = _chances(profiles, days).set_axis(in_zone(days.index, frame.index.tz))
    return RoutineResult(
        **vars(detect(chances, model, **settings)), profiles=profiles, probabilities=chances
    )


@saved(
    "cpd.RoutineDetector",
    profiles=DayProfiles,
    _kinds=dict,
    _detector=Detector,
    _start=pd.Timestamp,
    _held_times=np.ndarray,
    _held_values=np.ndarray,
)
class RoutineDetector:
    """`detect_routine_changes`, live. Make one with `from_data`.

    It holds the rows of the latest day, and closes that day when a later one's rows arrive. So
    feeding it rows in any portions, in day order, gives the same alarms.
    """

    def __init__(
        self, profiles: DayProfiles, kinds: dict[str, str], detector: Detector, start: pd.Timestamp
    ) -> None:
        self.profiles = profiles
        self._kinds, self._detector, self._start = kinds, detector, start
        self._held_times, self._held_values = np.zeros(0, np.int64), np.zeros((0, len(kinds)))

    @classmethod
    def from_data(
        cls,
        history: pd.DataFrame,
        *,
        counts: Sequence[str] = (),
        binary: Sequence[str] = (),
        real: Sequence[str] = (),
        slots: Slots = "1h",
        num_classes: int | Iterable[int] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> "RoutineDetector":
        """Learn the profiles from a history and take it in. Its last day stays open.

        The arguments are those of `detect_routine_changes`.
        """
        history = indexed_by_time(history)
        days = to_days(history, counts=counts, binary=binary, real=real, slots=slots)
        profiles, model = _learn(days, num_classes, seed)
        kinds = kinds_of(counts, binary, real)
        detector = cls(profiles, kinds, Detector(model, **settings), history.index.min())
        detector.update(history)
        return detector

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Every alarm so far. Each is raised at the day whose closing gave the evidence."""
        return tuple(map(self._dated, self._detector.alarms))

    @property
    def changepoints(self) -> list[pd.Timestamp]:
        """The first day of each new routine, in the best segmentation of the closed days."""
        return list(map(self._day, self._detector.changepoints))

    @property
    def open_day(self) -> pd.Timestamp:
        """The earliest day that still accepts rows."""
        return self._day(self._detector.steps)

    def update(self, rows: pd.DataFrame) -> list[Alarm]:
        """Take in records, all or none, and return the alarms of the days that they close."""
        rows = indexed_by_time(rows)
        # A query that finds nothing returns a frame without a DatetimeIndex.
        if isinstance(rows, pd.DataFrame) and not len(rows):
            return []
        records, zone = checked(rows, self._kinds), self._start.tz
        if (records.index.tz is None) != (zone is None):
            raise ValueError(
                f"The history's time zone is {zone}, but that of these rows is {records.index.tz}. "
                "Use tz_localize to give them the same kind of time."
            )
        records = records if zone is None else records.tz_convert(zone)
        if dates_of(records.index[0]) < dates_of(self.open_day):
            raise ValueError(
                f"The row at {records.index[0]} belongs to a day that is closed. Rows are accepted "
                f"from {self.open_day.date()} on."
            )
        records = checked(pd.concat([self._held(), records]), self._kinds)
        return self._close_before(dates_of(records.index[-1]), records)

    def close_day(self) -> list[Alarm]:
        """Close the open day now, without waiting for the next one's rows, and return any alarm."""
        return self._close_before(dates_of(self.open_day) + DAY, self._held())

    def _close_before(self, day: pd.Timestamp, records: pd.DataFrame) -> list[Alarm]:
        first, closing, alarms = dates_of(self.open_day), dates_of(records.index) < day, []
        if day > first:
            days = cut(records[closing], self._kinds, self.profiles.hours, first, day - DAY)
            alarms = self._detector.extend(_chances(self.profiles, days))
        self._held_times, self._held_values = (
            records.index.asi8[~closing],
            records.to_numpy()[~closing],
        )
        return list(map(self._dated, alarms))

    def _held(self) -> pd.DataFrame:
        times = pd.to_datetime(self._held_times, unit="ns", utc=True).tz_convert(self._start.tz)
        return pd.DataFrame(self._held_values, times, list(self._kinds))

    def _day(self, position: int) -> pd.Timestamp:
        date = dates_of(self._start) + position * DAY
        return in_zone(pd.DatetimeIndex([date]), self._start.tz)[0]

    def _dated(self, alarm: Alarm) -> Alarm:
        return Alarm(self._day(alarm.raised_at), self._day(alarm.changed_at), alarm.probability)


def _learn(days: Days, num_classes: Any, seed: int) -> tuple[DayProfiles, Multinomial]:
    profiles = DayProfiles.fit(days, num_classes, seed=seed)
    return profiles, Multinomial.from_data(_chances(profiles, days))


def _chances(profiles: DayProfiles, days: Days) -> pd.DataFrame:
    """Class probabilities with a class for unfamiliar days, so that a new routine stands out."""
    unfamiliar = profiles.unfamiliarity(days)
    return profiles.probabilities(days).mul(1 - unfamiliar, axis=0).assign(unfamiliar=unfamiliar)
