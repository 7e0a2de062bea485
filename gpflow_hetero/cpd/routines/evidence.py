"""The evidence that a routine ended on each of its latest days, for B records at once.

This is the recursion of `series.filter` with one change at most. A change may touch any few of the
measures and the mix of classes, so watching many costs little when only one of them moves.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...storage import saved
from ..series.classes import ClassModel
from .baseline import LARGEST_SCORE
from .records.slots import WEEK

# The prior variance of a change in a score's mean.
_CHANGE_VARIANCE = 1.25**2
_MIX_ODDS = 0.05
# A change must last this many days to raise an alarm, so that a weekend away does not.
FEWEST_DAYS = 3


@saved("cpd.Evidence", sums=np.ndarray, counts=np.ndarray, mix=np.ndarray)
class Evidence(NamedTuple):
    """For each of R possible first days of a new routine, oldest first, what came since.

    :ivar odds: the prior odds [D] that a change touches each score.
    :ivar sums: of the scores, [B, R, D].
    :ivar counts: of those that were seen.
    :ivar mix: the log Bayes factor [B, R] of a new mix of classes.
    :ivar statistics: the class model's, [B, 1 + R, ...]. The first are the present routine's.
        None if the mix is not watched.
    """

    odds: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    mix: np.ndarray
    statistics: Any

    @classmethod
    def start(cls, model: ClassModel | None, routine: np.ndarray, odds: np.ndarray) -> "Evidence":
        """No evidence yet, after days that had these classes [T, B, K]."""
        statistics, records = None, routine.shape[1]
        if model is not None:
            statistics = np.repeat(model.prior(np.zeros(routine.shape[2]))[None], records, axis=0)
            for classes in routine:
                statistics = model.observe(statistics, classes)[1]
            statistics = statistics[:, None]
        none = np.zeros((records, 0, len(odds)))
        return cls(odds, none, none, np.zeros((records, 0)), statistics)

    def after(
        self, model: ClassModel | None, scores: np.ndarray, classes: np.ndarray, max_starts: int
    ) -> tuple["Evidence", np.ndarray]:
        """With one more day [B, D] and [B, K], and its log density [B] under the routine."""
        kept = slice(max(self.mix.shape[1] + 1 - max_starts, 0), None)
        seen, scores = ~np.isnan(scores), np.nan_to_num(scores)
        sums = _with_new(self.sums[:, kept], 0.0) + scores[:, None]
        counts = _with_new(self.counts[:, kept], 0.0) + seen[:, None]
        mix = _with_new(self.mix[:, kept], 0.0)
        log_density = -0.5 * np.sum(seen * math.log(2 * math.pi) + scores**2, axis=1)
        if model is None:
            return Evidence(self.odds, sums, counts, mix, None), log_density

        routine, new = self.statistics[:, :1], self.statistics[:, 1:][:, kept]
        before = np.concatenate([routine, _with_new(new, model.prior(classes[0]))], axis=1)
        fits, statistics = model.observe(
            before.reshape(-1, *before.shape[2:]), np.repeat(classes, before.shape[1], axis=0)
        )
        fits = fits.reshape(before.shape[:2])
        # Cap a day's log Bayes factor at the most that one clipped score can give.
        mix += np.minimum(fits[:, 1:] - fits[:, :1], LARGEST_SCORE**2 / 2)
        evidence = Evidence(self.odds, sums, counts, mix, statistics.reshape(before.shape))
        return evidence, log_density + fits[:, 0]

    def log_factors(self) -> np.ndarray:
        """The log Bayes factor [B, R] of a change on each day.

        Each part changes with odds oⱼ, and one at least does. So with their own factors Bⱼ, it is
        (Π (1 + oⱼ Bⱼ) − 1) / (Π (1 + oⱼ) − 1).
        """
        variance_ratio = 1 + _CHANGE_VARIANCE * self.counts
        parts = 0.5 * (_CHANGE_VARIANCE * self.sums**2 / variance_ratio - np.log(variance_ratio))
        odds = self.odds
        if self.statistics is not None:
            odds = np.append(odds, _MIX_ODDS)
            parts = np.concatenate([parts, self.mix[..., None]], axis=-1)
        log_product = np.log1p(odds * np.exp(np.clip(parts, -500, 500))).sum(axis=-1)
        return log_product + np.log(-np.expm1(-log_product)) - math.log(np.prod(1 + odds) - 1)

    def log_odds(self, expected_length: float) -> np.ndarray:
        """The posterior log odds [B, R] of a change on each day, against none."""
        days = np.arange(self.mix.shape[1], 0, -1)
        prior = -math.log(expected_length) - days * math.log1p(-1 / expected_length)
        return prior + self.log_factors()

    def alarm_odds(self, expected_length: float) -> np.ndarray:
        """The log odds [B] of any change, or −∞ while the likeliest is too young for an alarm."""
        odds = self.log_odds(expected_length)
        best_old = odds[:, : 1 - FEWEST_DAYS].max(axis=1, initial=-np.inf)
        old_enough = best_old == odds.max(axis=1, initial=-np.inf)
        return np.where(old_enough, np.logaddexp.reduce(odds, axis=1), -np.inf)


def _with_new(hypotheses: np.ndarray, value: Any) -> np.ndarray:
    new = np.zeros((len(hypotheses), 1, *hypotheses.shape[2:])) + value
    return np.concatenate([hypotheses, new], axis=1)


@saved("cpd.Trial", routine=[int], evidence=Evidence, factors=np.ndarray)
class Confirmation(NamedTuple):
    """The n observed days since an alarm, weighed against the old routine.

    :ivar routine: the observed days of the old routine.
    :ivar factors: the log Bayes factors [1 + n] of a change that held for the first 0, 1, ..., n
        of those days, and then gave way to the old routine.
    """

    routine: tuple[int, ...]
    evidence: Evidence
    factors: np.ndarray

    def after(
        self, model: ClassModel | None, scores: np.ndarray, classes: np.ndarray
    ) -> "Confirmation":
        evidence, _ = self.evidence.after(model, scores, classes, len(self.factors))
        factors = np.append(self.factors, evidence.log_factors()[0, 0])
        return Confirmation(self.routine, evidence, factors)

    def is_over(self, max_days: int) -> bool:
        """It takes a week, and more while the likeliest return is too young to be believed."""
        days = len(self.factors) - 1
        returning = 0 < days - self.days_held < FEWEST_DAYS
        return days >= (min(max_days, 2 * WEEK) if returning else WEEK)

    @property
    def days_held(self) -> int:
        """The likeliest number of days for which the change held after its alarm."""
        return int(self.factors.argmax())

    @property
    def lasted(self) -> bool:
        """Whether a change that still holds beats both none and one that ended on some day."""
        return bool(self.factors[-1] > max(self.ended, 0.0))

    @property
    def ended(self) -> float:
        """The log Bayes factor of a change that ended on any of these days, against none."""
        return float(np.logaddexp.reduce(self.factors[:-1]) - math.log(len(self.factors) - 1))
