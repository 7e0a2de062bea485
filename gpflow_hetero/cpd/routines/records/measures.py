"""Each day of a feature as three numbers: its level, how late it ran, and how usual its form is."""

from typing import NamedTuple

import numpy as np

from ....storage import saved
from .slots import slot_lengths

# Which of `watch` each measure serves. Lateness alone would miss a day that is turned upside down.
ASPECTS = ("level", "timing", "timing")
# The prior odds that a change touches each. Shifts of timing are easy to see, so theirs are low.
ODDS = (0.4, 0.05, 0.05)

_FREQUENCIES = 2 * np.pi / 24 * np.arange(1, 3)


@saved("cpd.UsualDay")
class UsualDay(NamedTuple):
    """A feature's mean day, against which others are measured. Values are [T, S], with NaN.

    :ivar mean: of each slot, and NaN for one that was never seen.
    :ivar form: the same, once a count's level is taken out.
    """

    kind: str
    hours: np.ndarray
    mean: np.ndarray
    form: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, kind: str, hours: np.ndarray) -> "UsualDay":
        mean = seen_mean(values)
        if kind == "count":
            mean += 0.5 / values.size
        usual = cls(kind, hours, mean, mean)
        return usual._replace(form=seen_mean(usual._split(values)[1]))

    @property
    def resolution(self) -> float:
        """The least that a measure can be said to vary, as values are whole or rounded."""
        if self.kind == "count":
            return 0.5 / np.sqrt(1 + np.nansum(self.mean))
        if self.kind == "binary":
            return 0.25 / len(self.hours)
        return 1e-9 * (np.abs(np.nan_to_num(self.mean)).max() or 1.0)

    def fall(self, shift: float) -> float:
        """The fall that lowers the level by `shift`. For a count it is a share of the whole."""
        if self.kind != "count":
            return shift
        share = (1 + self._floor) * -np.expm1(-shift)
        return share if share <= 1 else np.inf

    def hours_late(self, shift: float) -> float:
        """The least lateness that adds `shift` to the second measure, or infinity if none does."""
        hours, usual = np.arange(0, 12, 0.05), self._waves(self.form - seen_mean(self.form))
        late = usual * np.exp(-1j * np.outer(hours, _FREQUENCIES))
        return hours[_along(late, -1j * _FREQUENCIES * usual) >= shift].min(initial=np.inf)

    def coverage(self, values: np.ndarray) -> np.ndarray:
        """The share [T] of the usual day that was seen. For counts, the night matters little."""
        weights = np.nan_to_num(self.mean) if self.kind == "count" else 1.0 * ~np.isnan(self.mean)
        return ~np.isnan(values) @ weights / (weights.sum() or 1.0)

    def measure(self, values: np.ndarray, own: bool = False) -> np.ndarray:
        """[T, 3], in which a count's level is a logarithm.

        A day is NaN if under half as much of it was seen as of the last, or of a typical own day.

        :param own: whether these are the days that were averaged. Each is then left out in turn.
        """
        level, form = self._split(values)
        departure = form - self.form
        departure = self._waves(departure - seen_mean(departure.T)[:, None])
        usual = self._waves(self.form - seen_mean(self.form))
        others = usual - departure / max(len(values) - 1, 1) if own else usual
        timing = [_along(usual + departure, each) for each in (-1j * _FREQUENCIES * others, others)]
        measures = np.column_stack([level, *timing])
        measures[np.isnan(form).all(axis=1) | (len(self.hours) < 3), 1:] = np.nan
        coverage = self.coverage(values)
        typical = np.median(coverage[coverage > 0]) if own and coverage.any() else coverage[-1]
        measures[coverage < 0.5 * typical] = np.nan
        return measures

    @property
    def _floor(self) -> float:
        """Keeps the logarithm of a day without any count finite."""
        return 0.02 + 1 / (1 + np.nansum(self.mean))

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each day's level [T], judged on the slots that were seen, and its form [T, S]."""
        if self.kind != "count":
            return seen_mean((values - self.mean).T), values
        ratio = seen_mean((values + 0 * self.mean).T) / seen_mean((self.mean + 0 * values).T)
        level = np.log(ratio + self._floor)
        # On a log scale, when someone is up matters more than when they take their longest walk.
        active = 0.1 * seen_mean(self.mean) * np.where(ratio > 0, ratio, np.nan)
        return level, np.log1p(values / active[:, None])

    def _waves(self, form: np.ndarray) -> np.ndarray:
        """The first Fourier coefficients over the day."""
        widths = slot_lengths(self.hours)
        waves = np.exp(-1j * np.outer(self.hours + widths / 2, _FREQUENCIES))
        return np.nan_to_num(form) * widths / 24 @ waves


def seen_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN. Unlike `nanmean`, it never warns."""
    seen = ~np.isnan(values)
    count = seen.sum(axis=0)
    return np.where(seen, values, 0.0).sum(axis=0) / np.where(count > 0, count, np.nan)


def _along(waves: np.ndarray, direction: np.ndarray) -> np.ndarray:
    length = np.maximum(np.linalg.norm(direction, axis=-1), 1e-300)
    return np.sum(waves * direction.conj(), axis=-1).real / length
