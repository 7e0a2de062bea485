"""Following one person's days: weigh each against the routine, raise alarms, learn what is new."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from ...storage import saved
from ...warning import DataWarning, warn
from ..results import Alarm
from ..series.classes import ClassModel, Multinomial
from .baseline import Baseline
from .evidence import FEWEST_DAYS, Confirmation, Evidence
from .profiles.growth import with_new_classes
from .profiles.mixture import DayProfiles, class_probabilities
from .records.days import Days
from .records.measures import ASPECTS, ODDS
from .records.slots import WEEK
from .records.wear import warn_of_partial_days
from .settings import Settings
from .thresholds import Bootstrap, History

# The baseline is of the routine's latest days, so that it follows the seasons.
_MEMORY = 182
_FIRST_DAYS = 2 * WEEK
# A new routine's classes are learnt again after this many days, to include its rarer ones.
_MATURE = 4 * WEEK


@saved(
    "cpd.Watch",
    settings=Settings,
    profiles=DayProfiles,
    inherited_profiles=DayProfiles,
    latest_profiles=DayProfiles,
    first_days=int,
    days=Days,
    alarms=[Alarm],
    changes=[int],
    confirmation=Confirmation | None,
    evidence=Evidence,
)
@dataclass(eq=False, repr=False)
class RoutineMonitor:
    """Positions count days from zero. `extended` gives a copy, so a failure changes nothing.

    After an alarm, a week or more is still weighed against the old routine. If the change holds to
    the end, it is dated afresh and the new routine is learnt. Otherwise the old one goes on.

    :ivar inherited_profiles: those that the present routine began with.
    :ivar threshold: the log odds of a change at which an alarm is raised.
    :ivar first_days: the number of observed days that only teach the first routine.
    :ivar changes: the first day of each routine but the first.
    :ivar routine: the observed days of the present routine, but for its temporary changes.
    :ivar starts: the possible first days of a new one, which `evidence` is about.
    :ivar confirmation: of the latest alarm, until it is decided.
    :ivar correlation_prior: the `correlation_posterior` of the routine before the present one.
    :ivar scores: each day's standard scores within its own routine, [T, D].
    :ivar posterior: each day's possible starts of its routine, and their probabilities, [T, 2, R].
    """

    settings: Settings
    profiles: DayProfiles
    inherited_profiles: DayProfiles
    latest_profiles: DayProfiles
    model: ClassModel | None
    threshold: float
    first_days: int
    days: Days
    scores: np.ndarray
    posterior: np.ndarray
    log_density: np.ndarray
    alarms: tuple[Alarm, ...] = ()
    changes: tuple[int, ...] = ()
    routine: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    confirmation: Confirmation | None = None
    correlation_prior: np.ndarray | None = None
    evidence: Evidence = field(init=False)

    @classmethod
    def from_history(
        cls, days: Days, profiles: DayProfiles, settings: Settings
    ) -> "RoutineMonitor":
        """A monitor that has seen no days, with its threshold set from these."""
        model = None
        if "mix" in settings.watch:
            classes = class_probabilities(profiles, days.without_wild())
            model = settings.model or Multinomial.from_data(classes)
        width = len(days.values) * sum(aspect in settings.watch for aspect in ASPECTS)
        empty = np.zeros((0, width)), np.zeros((0, 2, settings.max_hypotheses)), np.zeros(0)
        threshold = float(logit(0.99))  # Until it is calibrated.
        # Only days of the history are exempt from alarms, even if it has fewer than _FIRST_DAYS.
        first, none = min(int(days.observed.sum()), _FIRST_DAYS), days.take(slice(0))
        monitor = cls(settings, profiles, profiles, profiles, model, threshold, first, none, *empty)
        monitor._restart()
        monitor.threshold = monitor._calibrated_threshold(days)
        return monitor

    @property
    def steps(self) -> int:
        return len(self.days)

    @property
    def changepoints(self) -> list[int]:
        """The changes that lasted, and one that is not yet confirmed."""
        return [*self.changes, *([self._likeliest_start()] if self.confirmation else [])]

    @property
    def watched(self) -> np.ndarray:
        """Which of the baseline's measures are watched."""
        return np.tile([aspect in self.settings.watch for aspect in ASPECTS], len(self.days.values))

    def extended(self, days: Days) -> "RoutineMonitor":
        monitor, first = copy.copy(self), len(self.days)
        monitor.days = Days.joined([self.days, days])
        monitor.scores = _padded(self.scores, len(days), np.nan)
        monitor.posterior = _padded(self.posterior, len(days), 0.0)
        monitor.log_density = _padded(self.log_density, len(days), 0.0)
        for day, observed in enumerate(days.observed, first):
            monitor._blank_glitches(day)  # noqa: SLF001
            monitor._take(day, observed)  # noqa: SLF001
        return monitor

    def updated(self, days: Days) -> "RoutineMonitor":
        """`extended`, with a warning if these days complete a week of partly recorded ones."""
        monitor = self.extended(days)
        warn_of_wild_values(days, monitor.days.take(slice(self.steps, None)))
        warn_of_partial_days(monitor.days, self.steps)
        return monitor

    def baseline(self, like: Days) -> Baseline | None:
        """Of the present routine, or None while it is too young.

        :param like: the routine's days are cut down to the slots that were seen on these, so that
            a partly recorded day is compared with the same hours of the others.
        """
        routine = self.confirmation.routine if self.confirmation else self.routine
        if len(routine) < WEEK:
            return None
        span = np.arange(routine[-_MEMORY:][0], routine[-1] + 1)
        others = ~np.isin(span, routine)[:, None]
        days = self.days.take(span).blanked(dict.fromkeys(like.values, others)).without_wild()
        unlike = {name: _unlike(each, like.values[name]) for name, each in days.values.items()}
        return Baseline.fit(days.blanked(unlike), self.correlation_prior)

    def bootstrap(self, longest: bool = False) -> Bootstrap:
        """On the days of the present routine, or of the longest so far."""
        days = np.flatnonzero(self.days.observed)
        routines = np.split(days, np.searchsorted(days, self.changepoints))
        days = max(routines, key=len) if longest else routines[len(self.changes)]
        history = History(self.days.weekdays[days], self.scores[days], self._classes(days))
        length, seed = self.settings.expected_length, self.settings.seed
        return Bootstrap(history, self.evidence.odds, self.model, length, self._max_starts, seed)

    @property
    def _max_starts(self) -> int:
        return self.settings.max_hypotheses - 1

    def _calibrated_threshold(self, history: Days) -> float:
        # Find the history's clear changes first, so that they are not resampled as noise.
        bootstrap = self.extended(history).bootstrap(longest=True)
        # The bootstrap observes every day. The median week's share ignores a long silence.
        weeks = np.convolve(history.observed, np.ones(WEEK), "valid")
        share = np.median(weeks[weeks > 0]) / min(WEEK, len(history))
        return bootstrap.threshold(self.settings.false_alarms_per_year / share)

    def _blank_glitches(self, day: int) -> None:
        """Drop a day's wild values in place, unless most of it is wild, as after a huge jump."""
        for name, wild in self.days.take(slice(max(day - _MEMORY, 0), day + 1)).wild().items():
            today = self.days.values[name][day]
            if wild[-1].sum() <= np.count_nonzero(np.nan_to_num(today)) / 2:
                today[wild[-1]] = np.nan

    def _take(self, day: int, observed: bool) -> None:
        if observed:
            baseline = self.baseline(self.days.take([day])) if self.watched.any() else None
            if baseline is not None:
                self.scores[day] = baseline.score(self.days.take(slice(day + 1)))[self.watched]
            classes, length = self._classes([day]), self.settings.expected_length
            self.log_density[day] = self._weigh(day, classes)
            if self.confirmation:
                self._confirm_change(day, classes)
            elif (odds := self.evidence.alarm_odds(length)[0]) >= self.threshold:
                self._raise_alarm(day, odds)
            elif self.changes and len(self.routine) == _MATURE:
                self._learn_classes()
                self._restart(pending=self.starts)
        self._note_posterior(day)

    def _weigh(self, day: int, classes: np.ndarray) -> float:
        """Add a day to the evidence, and return its log predictive density."""
        before = np.logaddexp(0, self._log_odds())
        self.routine += (day,)
        if not self.changes and len(self.routine) <= self.first_days:
            self._restart()
            return 0.0
        scores = self.scores[[day]]
        self.evidence, usual = self.evidence.after(self.model, scores, classes, self._max_starts)
        self.starts = (*self.starts, day)[-self._max_starts :]
        stay = math.log1p(-1 / self.settings.expected_length)
        return float(usual[0] + stay + np.logaddexp(0, self._log_odds()) - before)

    def _raise_alarm(self, day: int, log_odds: float) -> None:
        start = self._likeliest_start()
        self.alarms += (Alarm(day, start, float(expit(log_odds))),)
        old = tuple(each for each in self.routine if each < start)
        self.confirmation = Confirmation(old, self._no_evidence(old), np.zeros(1))

    def _confirm_change(self, day: int, classes: np.ndarray) -> None:
        assert self.confirmation is not None
        self.confirmation = self.confirmation.after(self.model, self.scores[[day]], classes)
        # The change's first days must still be among the starts when it is dated.
        if not self.confirmation.is_over(self._max_starts - FEWEST_DAYS):
            return
        if self.confirmation.lasted:
            start, old = self._likeliest_start(), self.baseline(self.days)
            if old is not None:
                self.correlation_prior = old.correlation_posterior
            self.changes += (start,)
            self.scores[start:] = np.nan
            self.routine = tuple(each for each in self.routine if each >= start)
            self.inherited_profiles = self.latest_profiles
            self._learn_classes()
        elif self.confirmation.ended > 0:
            # The change was real but temporary, so leave its days out of the baseline.
            since = tuple(each for each in self.routine if each > self.alarms[-1].raised_at)
            self.routine = self.confirmation.routine + since[self.confirmation.days_held :]
        self.confirmation = None
        self._restart()

    def _learn_classes(self) -> None:
        if self.settings.gain_classes:
            earlier = int(self.days.observed[: self.routine[0]].sum())
            days = self.days.take(list(self.routine))
            self.latest_profiles = with_new_classes(self.inherited_profiles, days, earlier)

    def _restart(self, pending: tuple[int, ...] = ()) -> None:
        """Forget the evidence, but for that of the `pending` days, which are weighed again."""
        self.starts = pending
        self.evidence = self._no_evidence(self.routine[: len(self.routine) - len(pending)])
        for day in pending:
            row = self.scores[[day]], self._classes([day])
            self.evidence, _ = self.evidence.after(self.model, *row, self._max_starts)

    def _no_evidence(self, routine: Any) -> Evidence:
        classes = self._classes(routine[-_MEMORY:])
        odds = np.tile(ODDS, len(self.days.values))[self.watched] / len(self.days.values)
        return Evidence.start(self.model, classes[:, None], odds)

    def _classes(self, days: Any) -> np.ndarray:
        """These days' classes [T, K + 1], as the class model reads them."""
        if self.model is None or not len(days):
            return np.zeros((len(days), self.latest_profiles.num_classes + 1))
        rows = class_probabilities(self.latest_profiles, self.days.take(list(days))).to_numpy()
        return np.array([self.model.read(None, *each)[1] for each in zip(rows, days, strict=True)])

    def _odds_by_start(self) -> np.ndarray:
        return self.evidence.log_odds(self.settings.expected_length)[0]

    def _log_odds(self) -> float:
        return float(np.logaddexp.reduce(self._odds_by_start()))

    def _likeliest_start(self) -> int:
        odds = self._odds_by_start()
        if self.confirmation:
            odds = np.where(np.less_equal(self.starts, self.alarms[-1].raised_at), odds, -np.inf)
        return self.starts[odds.argmax()]

    def _note_posterior(self, day: int) -> None:
        odds = np.append(0.0, self._odds_by_start())
        starts = [self.changes[-1] if self.changes else 0, *self.starts]
        self.posterior[day, :, : len(odds)] = starts, softmax(odds)


def warn_of_short_history(history: Days, record: Days | None = None, whose: str = "") -> None:
    """:param record: all the days, unless more are to come."""
    known = int(history.observed.sum())
    needed = min(known, _FIRST_DAYS) + FEWEST_DAYS
    if record is not None and record.observed.sum() < needed:
        warn(
            f"{whose}No alarm is possible in {record.observed.sum()} observed day(s): the first "
            f"{needed - FEWEST_DAYS} only teach the routine, and a change must be {FEWEST_DAYS} "
            "days old. Give a longer record.",
            DataWarning,
        )
    elif known < _FIRST_DAYS + FEWEST_DAYS:
        warn(
            f"{whose}The history has only {known} observed day(s), too few to show how this "
            "person's days vary. Changes may be missed, and the rate of false alarms may not "
            "hold. Two months make a fair history.",
            DataWarning,
        )


def warn_of_wild_values(read: Days, kept: Days, whose: str = "") -> None:
    for name, values in read.values.items():
        dropped = np.isnan(kept.values[name]) & ~np.isnan(values)
        if dropped.any():
            warn(
                f"{whose}{dropped.sum()} slot(s) of {name!r} are far beyond its usual values and "
                f"count as missing, starting with {values[dropped][0]:g} on "
                f"{read.index[dropped.any(axis=1)][0].date()}.",
                DataWarning,
            )


def _unlike(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The cells [T, S] to leave out, so that days keep the slots that were seen in `like`.

    A day that lacks some of those keeps as many of its nearest other slots. With only the shared
    slots, the days of a patchy record would seem to vary more than they do.
    """
    wanted, seen = ~np.isnan(like).all(axis=0), ~np.isnan(values)
    lacking, spare, slots = wanted & ~seen, seen & ~wanted, np.arange(len(wanted))
    earlier = np.maximum.accumulate(np.where(lacking, slots, -np.inf), axis=1)
    later = np.minimum.accumulate(np.where(lacking, slots, np.inf)[:, ::-1], axis=1)[:, ::-1]
    distance = np.where(spare, np.minimum(slots - earlier, later - slots), np.inf)
    rank = distance.argsort(axis=1, kind="stable").argsort(axis=1)
    return ~wanted & (rank >= lacking.sum(axis=1, keepdims=True))


def _padded(rows: np.ndarray, number: int, value: float) -> np.ndarray:
    return np.concatenate([rows, np.full((number, *rows.shape[1:]), value)])
