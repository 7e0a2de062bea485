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
from .monitor import Watch, class_chances
from .profiles.mixture import DayProfiles
from .records.days import Days
from .records.slots import in_zone, slot_starts
from .records.wear import coverage, silences
from .sensitivity import smallest_changes

_DAYS_BEFORE, _DAYS_AFTER = 56, 28


@saved("cpd.RoutineResult", profiles=DayProfiles, probabilities=pd.DataFrame, _watch=Watch | None)
@dataclass(frozen=True, eq=False, repr=False)
class RoutineResult(Result):
    """A `Result` by day. Its `changepoints` are the changes that `lasted`, or are on trial.

    :ivar profiles: the classes of day that the history showed.
    :ivar probabilities: each day's, of those classes. The last column is for days that are unlike
        them all.
    """

    profiles: DayProfiles
    probabilities: pd.DataFrame
    _watch: Watch | None = None

    @property
    def days(self) -> Days:
        """The days as they were read, with NaN where nothing was recorded or worn."""
        return self._watched.days

    @property
    def latest_profiles(self) -> DayProfiles:
        """`profiles`, followed by the classes that new routines brought."""
        return self._watched.latest_profiles

    @property
    def classes(self) -> pd.DataFrame:
        """As `probabilities`, for `latest_profiles`."""
        return class_chances(self.latest_profiles, self.days).set_axis(self.index)

    @property
    def confidence(self) -> float:
        """The probability of a change at which alarms were raised."""
        return float(expit(self._watched.threshold))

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
        watch, number = self._watched, self._number_of(alarm)
        if watch.trial and number == len(watch.alarms) - 1:
            return None
        return self._change_behind(number) is not None

    def smallest_change(self) -> pd.DataFrame:
        """The changes from the latest routine that are found within 30 days, four times in five.

        There is a row for each feature's level and timing. A count's level is the share that it
        loses, so 0.3 is a fall of 30%. The size is infinite if no change is large enough, and NaN
        if too few days were seen.
        """
        return smallest_changes(self._watched)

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
        watch, number = self._watched, self._number_of(alarm)
        raised, start = watch.alarms[number][:2]
        changes, end = np.array(watch.changepoints, int), raised + 1
        if (own := self._change_behind(number)) is not None:
            start = own
            next_change = changes[changes > start].min(initial=len(self.index))
            end = max(end, min(start + _DAYS_AFTER, next_change))
        # A silence before the change does not use up the eight weeks.
        seen = np.flatnonzero(self.days.observed[:start])[-_DAYS_BEFORE:]
        first = changes[changes < start].max(initial=seen[0])
        return self.days.take(slice(first, start)), self.days.take(slice(start, end))

    def _change_behind(self, number: int) -> int | None:
        """The position of the changepoint that an alarm led to."""
        watch = self._watched
        previous = watch.alarms[number - 1].raised_at if number else 0
        raised = watch.alarms[number].raised_at
        return next((each for each in watch.changepoints if previous < each <= raised), None)

    def _number_of(self, alarm: Alarm | int) -> int:
        raised = [each.raised_at for each in self.alarms]
        if isinstance(alarm, int | np.integer) and -len(raised) <= alarm < len(raised):
            return int(alarm) % len(raised)
        if getattr(alarm, "raised_at", None) not in raised:
            raise ValueError(f"{alarm!r} is not one of this result's {len(raised)} alarm(s).")
        return raised.index(alarm.raised_at)  # type: ignore[union-attr]

    @property
    def _watched(self) -> Watch:
        if self._watch is None:
            raise ValueError("This result holds no days. Get one from detect_routine_changes.")
        return self._watch


def result_of(watch: Watch, zone: Any) -> RoutineResult:
    """With each day labelled by the moment at which it starts."""
    index = in_zone(slot_starts(watch.days.index, watch.days.hours[:1]), zone)
    starts, chances = watch.posterior.transpose(1, 0, 2)
    day, kept = np.nonzero(chances)
    cells = chances[day, kept], (day, day - starts[day, kept].astype(int))
    return RoutineResult(
        index,
        list(index[watch.changepoints]),
        relabelled(watch.alarms, index.__getitem__),
        sparse.csr_array(cells, shape=(len(index), len(index))),
        watch.log_density,
        watch.profiles,
        class_chances(watch.profiles, watch.days).set_axis(index),
        watch,
    )
