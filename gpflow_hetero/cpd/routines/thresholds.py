"""The threshold for a rate of false alarms, and what it can find, by resampling a history."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..series.classes import ClassModel
from .baseline import LARGEST_SCORE
from .evidence import Evidence
from .records.measures import seen_mean
from .records.slots import WEEK

_DAYS = 182  # In each simulated record.
# A short history has few extreme days, so mix in standard normal scores worth this many days.
_NORMAL_DAYS = 20


class History(NamedTuple):
    """The days of one routine, with their weekdays [T], scores [T, D] and classes [T, K]."""

    weekdays: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def resample(self, records: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Scores [days, B, D] and classes [days, B, K] of records in which nothing changes.

        Each day is drawn from its own weekday, and then made to resemble the day before.
        """
        picks = np.empty((_DAYS, records), int)
        for weekday in range(WEEK):
            pool = np.flatnonzero(self.weekdays == weekday)
            pool = pool if len(pool) else np.arange(len(self.weekdays))
            picks[weekday::WEEK] = rng.choice(pool, picks[weekday::WEEK].shape)

        centred = self.scores - seen_mean(self.scores)
        known = np.sum(~np.isnan(centred), axis=0)
        scores = (centred / np.maximum(np.sqrt(seen_mean(centred**2)), 0.5))[picks]
        normal = rng.uniform(size=(*picks.shape, 1)) < _NORMAL_DAYS / (_NORMAL_DAYS + known)
        scores = np.where(normal | np.isnan(scores), rng.normal(size=scores.shape), scores)
        # The scores allow for an estimated spread and correlation. Draw their errors per record.
        errors = rng.normal(size=(2, *scores.shape[1:])) / np.sqrt(_NORMAL_DAYS + known)
        scores *= np.exp(errors[0] / np.sqrt(2))
        rho = np.clip(_neighbour_correlation(centred) + errors[1], 0.0, 0.9)
        stays = rng.uniform(size=picks.shape) < self._persistence()
        for day in range(1, _DAYS):
            scores[day] = rho * scores[day - 1] + np.sqrt(1 - rho**2) * scores[day]
            picks[day] = np.where(stays[day], picks[day - 1], picks[day])
        return scores, self.classes[picks]

    def _persistence(self) -> float:
        """How much more often than its weekday explains a day has the class of the day before."""
        member = np.eye(WEEK)[self.weekdays]
        usual = member.T @ self.classes / np.maximum(member.sum(axis=0), 1)[:, None]
        residuals = self.classes - usual[self.weekdays]
        variances = residuals.var(axis=0)
        return float(_neighbour_correlation(residuals) @ variances / (variances.sum() or 1.0))


class Bootstrap(NamedTuple):
    """Runs a detector's own statistic on resampled records."""

    history: History
    odds: np.ndarray
    model: ClassModel | None
    expected_length: float
    max_starts: int
    seed: int

    def threshold(self, false_alarms_per_year: float) -> float:
        """The log odds of a change that unchanged records reach this often."""
        years = 25 / min(false_alarms_per_year, 1.0)  # Enough for 25 alarms or more.
        records = round(years * 365.25 / _DAYS)
        odds = self._log_odds(*self.history.resample(records, np.random.default_rng(self.seed)))
        # Count only local maxima, since a run of days with high odds raises a single alarm.
        peaks = np.sort(odds[odds == maximum_filter1d(odds, 3 * WEEK, axis=0)])
        highest_quiet = peaks[-min(round(years * false_alarms_per_year) + 1, len(peaks))]
        # A history that never varies has no peaks. An alarm still needs more than the prior odds.
        prior = np.log(np.expm1(-self.max_starts * np.log1p(-1 / self.expected_length)))
        return float(max(highest_quiet, prior) + 1e-9)

    def smallest_shift(self, score: int, threshold: float) -> float:
        """The shift in one score that is found within 30 days four times in five, or infinity."""
        within, power = 30, 0.8
        drawn = self.history.resample(50, np.random.default_rng(self.seed))
        scores, classes = (each[:within] for each in drawn)
        # The baseline's mean follows the change, a little more each day.
        days = len(self.history.scores)
        shift = np.zeros(scores.shape)
        shift[..., score] = (days / (days + np.arange(within)))[:, None]
        last_size = last_found = 0.0
        for size in np.geomspace(0.25, 8, 16):
            found = np.mean(self._log_odds(scores + size * shift, classes).max(axis=0) >= threshold)
            if found >= power:
                return float(np.interp(power, [last_found, found], [last_size, size]))
            last_size, last_found = size, found
        return np.inf

    def _log_odds(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """[days, B]. Each record learns its mix from its own history, to include that error."""
        _, past = self.history.resample(scores.shape[1], np.random.default_rng([self.seed, 1]))
        evidence = Evidence.start(self.model, past[: len(self.history.classes)], self.odds)
        odds = []
        for day in zip(np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE), classes, strict=True):
            evidence, _ = evidence.after(self.model, *day, self.max_starts)
            odds.append(evidence.alarm_odds(self.expected_length))
        return np.array(odds)


def _neighbour_correlation(residuals: np.ndarray) -> np.ndarray:
    """The lag-one correlation [D] of residuals [T, D], shrunk to zero where it could be chance."""
    products = residuals[1:] * residuals[:-1]
    pairs = np.maximum(np.sum(~np.isnan(products), axis=0), 1)
    rho = np.nan_to_num(seen_mean(products) / np.maximum(seen_mean(residuals**2), 1e-300))
    rho = np.clip(rho, 0.0, 0.8)
    return rho**3 / (rho**2 + 1 / pairs)
