"""A routine detector that takes rows as they arrive."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...storage import saved
from ...tables.durations import Duration, duration_in_days
from ...warning import DataWarning, warn
from ..results import Alarm, relabelled
from ..series.classes import ClassModel
from .monitor import RoutineMonitor, warn_of_short_history
from .profiles.mixture import DayProfiles
from .records.days import require_span
from .records.frames import indexed_by_time, kinds_of
from .records.reader import Empty, Reader, Resent, Worn
from .records.slots import DAY, WEEK, Slots, in_zone, slot_starts
from .results import RoutineResult, result_of
from .settings import EVERYTHING, Settings

# Later rows confirm a timestamp if no gap between them is longer than this.
_FOLLOWED_WITHIN = 30 * DAY


@saved(
    "cpd.RoutineDetector",
    reader=Reader,
    grace=pd.Timedelta | None,
    refused=pd.DataFrame | None,
    _monitor=RoutineMonitor,
    _start=pd.Timestamp,
    _held_times=np.ndarray,
    _held_values=np.ndarray,
)
class RoutineDetector:
    """`detect_routine_changes`, live. Make one with `from_data`.

    It holds the rows of the latest day, and closes that day when a later one's rows arrive. So
    feeding it rows in any portions, in day order, gives the same alarms. Rows that leap several
    days ahead close nothing until enough others follow them, as their times may be wrong.

    :ivar refused: the rows that the latest `update` left out, or None.
    """

    def __init__(
        self,
        reader: Reader,
        monitor: RoutineMonitor,
        start: pd.Timestamp,
        grace: pd.Timedelta | None,
    ) -> None:
        self.reader, self.grace = reader, grace
        self.refused: pd.DataFrame | None = None
        self._monitor, self._start = monitor, start
        self._held_times = np.zeros(0, np.int64)
        self._held_values = np.zeros((0, len(reader.columns)))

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
        false_alarms_per_year: float = 1.0,
        model: ClassModel | None = None,
        num_classes: int | Iterable[int] | None = None,
        seed: int = 0,
    ) -> "RoutineDetector":
        """Learn the routine from a history and take it in. Its last day stays open.

        The other arguments are those of `detect_routine_changes`. A Series given as `worn` covers
        only the history, so name a column if later rows say it too.

        :param grace: how long after its end a day stays open for late rows, such as "6h". Rows that
            are later still are left out with a warning. Without it, they are an error.
        """
        settings = Settings.checked(watch, model, false_alarms_per_year, num_classes is None, seed)
        kinds, period = kinds_of(counts, binary, real), _grace_period(grace)
        reader = Reader.checked(kinds, slots, day_start, empty, worn, resent)
        records = reader.records(history, worn)
        reader = reader.with_history(records, reader.first_days(records))
        days = reader.days(records, quiet=True)
        warn_of_short_history(days)
        profiles = DayProfiles.fit(days, num_classes, seed=seed)
        monitor = RoutineMonitor.from_history(days, profiles, settings)
        detector = cls(reader, monitor, records.index[0], period)
        detector._take(records)
        return detector

    @property
    def profiles(self) -> DayProfiles:
        """The classes of day so far, with those that new routines brought."""
        return self._monitor.latest_profiles

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Every alarm so far. Each is raised at the day whose closing gave the evidence."""
        return relabelled(self._monitor.alarms, self._day)

    @property
    def changepoints(self) -> list[pd.Timestamp]:
        """The first day of each new routine, as the closed days show it."""
        return list(map(self._day, self._monitor.changepoints))

    @property
    def open_day(self) -> pd.Timestamp:
        """The earliest day that still accepts rows."""
        return self._day(self._monitor.steps)

    @property
    def silences(self) -> pd.DataFrame:
        """Those of `result()`."""
        return self.result().silences

    def result(self) -> RoutineResult:
        """The closed days, as `detect_routine_changes` gives them."""
        return result_of(self._monitor, self._start.tz)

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
        records, zone = self.reader.records(rows), self._start.tz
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
        dates, held = self.reader.dates(records.index), self._held()
        require_span(self._open_date, dates.max())
        late = records[dates < self._open_date]
        if len(late):
            problem = (
                f"{len(late)} row(s) from {late.index[0]} on belong to a day that is closed. Rows "
                f"are accepted from {self.open_day.date()} on."
            )
            if self.grace is None:
                raise ValueError(f"{problem} To take the others, give from_data a grace= period.")
            warn(f"{problem} The others were taken, and these are in `refused`.", DataWarning)
            records, dates = records[dates >= self._open_date], dates[dates >= self._open_date]
        # Held rows far in the future had wrong times if new rows continue from before them.
        ahead = self.reader.dates(held.index) > dates.min() + DAY
        misdated = ahead & (held.index > self._now(held))
        if misdated.any():
            warn(
                f"{misdated.sum()} row(s) from {held.index[misdated][0]} on seem to have a "
                "wrong timestamp. They are in `refused`. If their times are right, send them again "
                "later.",
                DataWarning,
            )

        records = self.reader.merged(pd.concat([held[~misdated], records]))
        now = self._now(records)
        if records.index.max() > now + _FOLLOWED_WITHIN:
            warn(
                f"The row at {records.index[-1]} is far ahead, and is held until others follow.",
                DataWarning,
            )
        closes = self.reader.dates(now - (self.grace or 0 * DAY))
        alarms = self._close_before(closes, records)
        refused = pd.concat([late, held[misdated]])[list(self.reader.kinds)]
        self.refused = refused if len(refused) else None
        return alarms

    def _now(self, records: pd.DataFrame) -> pd.Timestamp:
        """The time of the latest row that is confirmed, or else the open day's start."""
        dates = self.reader.dates(records.index)
        confirmed = dates <= _latest_confirmed(self._open_date, dates, records.index)
        return records.index[confirmed].insert(0, self.open_day).max()

    def _close_before(self, day: pd.Timestamp, records: pd.DataFrame) -> list[Alarm]:
        closing, known = self.reader.dates(records.index) < day, len(self._monitor.alarms)
        if day > self._open_date:
            opening = not self._monitor.steps
            days = self.reader.days(records[closing], self._open_date, day - DAY, opening=opening)
            self._monitor = self._monitor.updated(days)
        self._held_times = records.index.asi8[~closing]
        self._held_values = records.to_numpy()[~closing]
        return list(self.alarms[known:])

    def _held(self) -> pd.DataFrame:
        times = pd.to_datetime(self._held_times, unit="ns", utc=True).tz_convert(self._start.tz)
        return pd.DataFrame(self._held_values, times, self.reader.columns)

    @property
    def _open_date(self) -> pd.Timestamp:
        return self.reader.dates(self._start) + self._monitor.steps * DAY

    def _day(self, position: int) -> pd.Timestamp:
        date = pd.DatetimeIndex([self.reader.dates(self._start) + position * DAY])
        return in_zone(slot_starts(date, self.reader.hours[:1]), self._start.tz)[0]


def _grace_period(grace: str | Duration | None) -> pd.Timedelta | None:
    if grace is None:
        return None
    if isinstance(grace, str | Duration):
        days = duration_in_days(pd.Timedelta(grace) if isinstance(grace, str) else grace)
        if days >= 0:
            return (days * DAY).round("s")
    raise ValueError(f"grace must be a length of time, such as '6h' or '0h', not {grace!r}.")


def _latest_confirmed(open_date: pd.Timestamp, dates: pd.Index, times: pd.Index) -> pd.Timestamp:
    """The latest date that rows with these dates and times confirm.

    A closed day cannot be opened again, so a longer jump needs more proof: a jump of n days is
    accepted once there are rows in n different hours on or after the date that it reaches.
    Rows in 48 hours, or on seven days, confirm a jump of any length.
    """
    hours = pd.Series(times.asi8 // pd.Timedelta(hours=1).value).groupby(dates).nunique()
    runs = np.cumsum(hours.index.to_series().diff() > _FOLLOWED_WITHIN)
    onward = hours[::-1].groupby(runs)
    confirmed = open_date
    hours_onward, days_after = onward.cumsum()[::-1], onward.cumcount()[::-1]
    for date, hours_on, later_days in zip(hours.index, hours_onward, days_after, strict=True):
        if hours_on >= min((date - confirmed).days, 48) or later_days + 1 >= WEEK:
            confirmed = max(confirmed, date)
    return confirmed
