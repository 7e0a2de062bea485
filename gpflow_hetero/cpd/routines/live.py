"""A routine detector that takes rows as they arrive."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...storage import Field, saved
from ...tables.durations import Duration, duration_in_days
from ..results import Alarm, relabelled
from ..series.classes import ClassModel
from ..series.detector import Detector, require_known_keywords
from .monitor import Watch, class_chances, warn_of_short_history
from .profiles.mixture import DayProfiles
from .records.data_checks import warn, warn_of_zero_days
from .records.days import require_span
from .records.frames import indexed_by_time, kinds_of
from .records.reader import WORN, Empty, Reader, Resent, Worn
from .records.slots import DAY, Slots, in_zone, slot_starts
from .records.timestamps import FOLLOWED_WITHIN, latest_believed
from .records.wear import warn_of_partial_days
from .results import RoutineResult, result_of
from .settings import EVERYTHING, Settings


@saved(
    "cpd.RoutineDetector",
    profiles=DayProfiles,
    _kinds=dict,
    _detector=Detector | Watch,
    _start=pd.Timestamp,
    _held_times=np.ndarray,
    _held_values=np.ndarray,
    reader=Field(Reader | None, required=False),
    grace=Field(pd.Timedelta | None, required=False),
    refused=Field(pd.DataFrame | None, required=False),
)
class RoutineDetector:
    """`detect_routine_changes`, live. Make one with `from_data`.

    It holds the rows of the latest day, and closes that day when a later one's rows arrive. So
    feeding it rows in any portions, in day order, gives the same alarms. Rows that leap several
    days ahead close nothing until enough others follow them, as their times may be wrong.

    One that is built on a `Detector`, as those in older files are, watches only the mix of fixed
    classes, and keeps no days.

    :ivar profiles: the classes of day so far, with those that new routines brought.
    :ivar refused: the rows that the latest `update` left out, or None.
    """

    reader: Reader | None = None
    grace: pd.Timedelta | None = None
    refused: pd.DataFrame | None = None

    def __init__(
        self,
        profiles: DayProfiles,
        kinds: dict[str, str],
        detector: Detector | Watch,
        start: pd.Timestamp,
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
        day_start: Any = 0,
        empty: Empty = None,
        worn: Worn = None,
        resent: Resent = "add",
        grace: str | Duration | None = None,
        watch: str | Iterable[str] = EVERYTHING,
        false_alarms_per_year: float | None = None,
        model: ClassModel | None = None,
        num_classes: int | Iterable[int] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> "RoutineDetector":
        """Learn the routine from a history and take it in. Its last day stays open.

        The other arguments are those of `detect_routine_changes`. A Series given as `worn` covers
        only the history, so name a column if later rows say it too.

        :param grace: how long after its end a day stays open for late rows, such as "6h". Rows that
            are later still are left out with a warning. Without it, they are an error.
        """
        if "by" in settings:
            raise TypeError(
                "A RoutineDetector follows one person, so it has no by=. Make one each."
            )
        require_known_keywords(cls.from_data, settings)
        chosen = Settings.checked(
            watch, model, false_alarms_per_year, num_classes is None, seed, settings
        )
        kinds, period = kinds_of(counts, binary, real), _grace_period(grace)
        reader = Reader.checked(kinds, slots, day_start, empty, worn, resent)
        records = reader.records(history, worn)
        reader = reader.knowing(reader.first_days(records))
        days = reader.days(records, quiet=True)
        warn_of_short_history(days)
        profiles = DayProfiles.fit(days, num_classes, seed=seed)
        detector = cls(
            profiles, kinds, Watch.from_history(days, profiles, chosen), records.index[0]
        )
        detector.reader, detector.grace = reader, period
        detector._take(records)
        return detector

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Every alarm so far. Each is raised at the day whose closing gave the evidence."""
        return relabelled(self._detector.alarms, self._day)

    @property
    def changepoints(self) -> list[pd.Timestamp]:
        """The first day of each new routine, as the closed days show it."""
        return list(map(self._day, self._detector.changepoints))

    @property
    def open_day(self) -> pd.Timestamp:
        """The earliest day that still accepts rows."""
        return self._day(self._detector.steps)

    @property
    def silences(self) -> pd.DataFrame:
        """Those of `result()`."""
        return self.result().silences

    def result(self) -> RoutineResult:
        """The closed days, as `detect_routine_changes` gives them."""
        if not isinstance(self._detector, Watch):
            raise ValueError(
                "This detector has kept no days, as it is from an older file or was built on a "
                "Detector. Make a new one with from_data."
            )
        return result_of(self._detector, self._start.tz)

    def explain(self, alarm: Alarm | int) -> pd.DataFrame:
        """See `RoutineResult.explain`."""
        return self.result().explain(alarm)

    def lasted(self, alarm: Alarm | int) -> bool | None:
        """See `RoutineResult.lasted`."""
        return self.result().lasted(alarm)

    def smallest_change(self) -> pd.DataFrame:
        """See `RoutineResult.smallest_change`."""
        return self.result().smallest_change()

    def update(self, rows: pd.DataFrame) -> list[Alarm]:
        """Take in records, and return the alarms of the days that they close.

        After an error, nothing has changed.
        """
        rows = indexed_by_time(rows)
        # A query that finds nothing returns a frame without a DatetimeIndex.
        if isinstance(rows, pd.DataFrame) and not len(rows):
            self.refused = None
            return []
        records, zone = self._reader.records(rows), self._start.tz
        if (records.index.tz is None) != (zone is None):
            raise ValueError(
                f"The history's time zone is {zone}, but that of these rows is {records.index.tz}. "
                "Use tz_localize to give them the same kind of time."
            )
        return self._take(records if zone is None else records.tz_convert(zone))

    def close_day(self) -> list[Alarm]:
        """Close the open day now, without waiting for the next one's rows, and return any alarm."""
        return self._close_before(self._open_date + DAY, self._held())

    def _take(self, records: pd.DataFrame) -> list[Alarm]:
        dates, held = self._reader.dates(records.index), self._held()
        require_span(self._open_date, dates.max())
        late = records[dates < self._open_date]
        if len(late):
            problem = (
                f"{len(late)} row(s) from {late.index[0]} on belong to a day that is closed. Rows "
                f"are accepted from {self.open_day.date()} on."
            )
            if self.grace is None:
                raise ValueError(f"{problem} To take the others, give from_data a grace= period.")
            warn(f"{problem} The others were taken, and these are in `refused`.")
            records, dates = records[dates >= self._open_date], dates[dates >= self._open_date]
        # Held rows far in the future had wrong times if new rows continue from before them.
        wild = (held.index > self._now(held)) & (self._reader.dates(held.index) > dates.min() + DAY)
        if wild.any():
            warn(
                f"{wild.sum()} row(s) from {held.index[wild][0]} on seem to have a wrong "
                "timestamp. They are in `refused`. If their times are right, send them again later."
            )

        records = self._reader.merged(pd.concat([held[~wild], records]))
        now = self._now(records)
        if records.index.max() > now + FOLLOWED_WITHIN:
            warn(f"The row at {records.index[-1]} is far ahead, and is held until others follow.")
        closes = self._reader.dates(now - (self.grace or 0 * DAY))
        alarms = self._close_before(closes, records)
        refused = pd.concat([late, held[wild]])[list(self._kinds)]
        self.refused = refused if len(refused) else None
        return alarms

    def _now(self, records: pd.DataFrame) -> pd.Timestamp:
        """The time of the latest row that is believed, or else the open day's start."""
        dates = self._reader.dates(records.index)
        believed = dates <= latest_believed(self._open_date, dates, records.index)
        return records.index[believed].insert(0, self.open_day).max()

    def _close_before(self, day: pd.Timestamp, records: pd.DataFrame) -> list[Alarm]:
        closing, known = self._reader.dates(records.index) < day, len(self._detector.alarms)
        if day > self._open_date:
            first = self._detector.steps
            days = self._reader.days(
                records[closing], self._open_date, day - DAY, opening=not first
            )
            if isinstance(self._detector, Watch):
                watch = self._detector.extended(days)
                warn_of_partial_days(watch.days, first)
                self._detector, self.profiles = watch, watch.latest_profiles
            else:
                warn_of_zero_days(days)
                self._detector.extend(class_chances(self.profiles, days))
        self._held_times = records.index.asi8[~closing]
        self._held_values = records.to_numpy()[~closing]
        return list(self.alarms[known:])

    def _held(self) -> pd.DataFrame:
        times = pd.to_datetime(self._held_times, unit="ns", utc=True).tz_convert(self._start.tz)
        # Older files have no column for wear.
        columns = [*self._kinds, WORN]
        held = pd.DataFrame(self._held_values, times, columns[: self._held_values.shape[1]])
        return held.reindex(columns=columns)

    @property
    def _reader(self) -> Reader:
        return self.reader or Reader(self._kinds, self.profiles.hours, {}, None, "add", {})

    @property
    def _open_date(self) -> pd.Timestamp:
        return self._reader.dates(self._start) + self._detector.steps * DAY

    def _day(self, position: int) -> pd.Timestamp:
        date = pd.DatetimeIndex([self._reader.dates(self._start) + position * DAY])
        return in_zone(slot_starts(date, self.profiles.hours[:1]), self._start.tz)[0]


def _grace_period(grace: str | Duration | None) -> pd.Timedelta | None:
    if grace is None:
        return None
    if isinstance(grace, str | Duration):
        days = duration_in_days(pd.Timedelta(grace) if isinstance(grace, str) else grace)
        if days >= 0:
            return (days * DAY).round("s")
    raise ValueError(f"grace must be a length of time, such as '6h' or '0h', not {grace!r}.")
