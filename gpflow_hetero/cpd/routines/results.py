"""What was found in one person's days, and why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from ...storage import saved
from ..results import Alarm, Result, relabelled
from .explain import compare
from .monitor import RoutineMonitor
from .profiles.mixture import DayProfiles, class_probabilities
from .records.days import Days
from .records.measures import ASPECTS
from .records.slots import WEEK, in_zone, slot_starts
from .records.wear import coverage, silences


@saved(
    "cpd.RoutineResult", profiles=DayProfiles, probabilities=pd.DataFrame, _monitor=RoutineMonitor
)
@dataclass(frozen=True, eq=False, repr=False)
class RoutineResult(Result):
    """A `Result` by day. Its `changepoints` are the changes that `lasted`, or are undecided.

    :ivar profiles: the classes of day that the history showed.
    :ivar probabilities: each day's, of those classes. The last column is for days that are unlike
        them all.
    """

    profiles: DayProfiles
    probabilities: pd.DataFrame
    _monitor: RoutineMonitor

    @property
    def days(self) -> Days:
        """The days as they were read, with NaN where nothing was recorded or worn."""
        return self._monitor.days

    @property
    def latest_profiles(self) -> DayProfiles:
        """`profiles`, followed by the classes that new routines brought."""
        return self._monitor.latest_profiles

    @property
    def classes(self) -> pd.DataFrame:
        """As `probabilities`, for `latest_profiles`."""
        return class_probabilities(self.latest_profiles, self.days).set_axis(self.index)

    @property
    def confidence(self) -> float:
        """The probability of a change at which alarms were raised."""
        return float(expit(self._monitor.threshold))

    @property
    def silences(self) -> pd.DataFrame:
        """The `first` and `last` of each three or more `days` without some `features`."""
        return silences(self.days, self.index)

    @property
    def coverage(self) -> pd.DataFrame:
        """The share of each feature's usual day that was recorded. The rest was not watched."""
        return coverage(self.days).set_axis(self.index)

    def lasted(self, alarm: Alarm | int) -> bool | None:
        """Whether an alarm's change became a new routine, or None while that is undecided."""
        monitor, number = self._monitor, self._number_of(alarm)
        if monitor.confirmation and number == len(monitor.alarms) - 1:
            return None
        return self._change_behind(number) is not None

    def smallest_change(self) -> pd.DataFrame:
        """The changes from the latest routine that are found within 30 days, four times in five.

        There is a row for each feature's level and timing. A count's level is the share that it
        loses, so 0.3 is a fall of 30%. The size is infinite if no change is large enough, and NaN
        if too few days were seen.
        """
        monitor = self._monitor
        units = {"count": "share lost", "binary": "share of the day", "real": "its own"}
        latest = monitor.days.take(np.flatnonzero(monitor.days.observed)[-WEEK:])
        table, baseline = [], monitor.baseline(latest)
        for feature, (name, kind) in enumerate(monitor.days.kinds.items()):
            for measure, aspect in enumerate(ASPECTS[:2], feature * len(ASPECTS)):
                if not monitor.watched[measure]:
                    continue
                size, unit = np.nan, "hours" if aspect == "timing" else units[kind]
                if baseline is not None and np.isfinite(baseline.unit[measure]):
                    score, usual = int(monitor.watched[:measure].sum()), baseline.usual[name]
                    shift = monitor.bootstrap().smallest_shift(score, monitor.threshold)
                    size = shift * baseline.unit[measure]
                    size = usual.hours_late(size) if aspect == "timing" else usual.fall(size)
                table.append((name, aspect, size, unit))
        return pd.DataFrame(table, columns=["feature", "aspect", "size", "unit"])

    def filled(self) -> Days:
        """`days`, with their missing slots filled from the profiles. See `DayProfiles.fill`."""
        return self.latest_profiles.fill(self.days)

    def explain(self, alarm: Alarm | int) -> pd.DataFrame:
        """What changed, by feature and time of day, as observed in the days `around` an alarm.

        A row has the values `before` and `after` with their standard errors, and the `change` with
        a 95% interval from `lower` to `upper`. Those that are `clear` of zero come first. The
        intervals do not allow for the alarm having picked these days.

        :param alarm: one of `alarms`, or its position among them.
        """
        return compare(*self.around(alarm))

    def around(self, alarm: Alarm | int) -> tuple[Days, Days]:
        """Up to eight weeks of the routine before an alarm's change, and four of the one after.

        If the change did not last, the days after it end with the alarm.
        """
        monitor, number = self._monitor, self._number_of(alarm)
        raised, start = monitor.alarms[number][:2]
        changes, end = np.array(monitor.changepoints, int), raised + 1
        if (own := self._change_behind(number)) is not None:
            start = own
            next_change = changes[changes > start].min(initial=len(self.index))
            end = max(end, min(start + 4 * WEEK, next_change))
        # A silence before the change does not use up the eight weeks.
        seen = np.flatnonzero(self.days.observed[:start])[-8 * WEEK :]
        first = changes[changes < start].max(initial=seen[0])
        return self.days.take(slice(first, start)), self.days.take(slice(start, end))

    def _change_behind(self, number: int) -> int | None:
        """The position of the changepoint that an alarm led to."""
        monitor = self._monitor
        previous = monitor.alarms[number - 1].raised_at if number else 0
        raised = monitor.alarms[number].raised_at
        return next((each for each in monitor.changepoints if previous < each <= raised), None)

    def _number_of(self, alarm: Alarm | int) -> int:
        raised = [each.raised_at for each in self.alarms]
        if isinstance(alarm, int | np.integer) and -len(raised) <= alarm < len(raised):
            return int(alarm) % len(raised)
        if getattr(alarm, "raised_at", None) not in raised:
            raise ValueError(f"{alarm!r} is not one of this result's {len(raised)} alarm(s).")
        return raised.index(alarm.raised_at)  # type: ignore[union-attr]


def result_of(monitor: RoutineMonitor, zone: Any) -> RoutineResult:
    """With each day labelled by the moment at which it starts."""
    index = in_zone(slot_starts(monitor.days.index, monitor.days.hours[:1]), zone)
    starts, probabilities = monitor.posterior.transpose(1, 0, 2)
    day, kept = np.nonzero(probabilities)
    cells = probabilities[day, kept], (day, day - starts[day, kept].astype(int))
    return RoutineResult(
        index,
        list(index[monitor.changepoints]),
        relabelled(monitor.alarms, index.__getitem__),
        sparse.csr_array(cells, shape=(len(index), len(index))),
        monitor.log_density,
        monitor.profiles,
        class_probabilities(monitor.profiles, monitor.days).set_axis(index),
        monitor,
    )
