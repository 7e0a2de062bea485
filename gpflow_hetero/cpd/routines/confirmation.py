"""Whether the change behind an alarm has lasted."""

import math
from typing import NamedTuple

import numpy as np

from ...storage import saved
from ..series.classes import ClassModel
from .evidence import FEWEST_DAYS, Evidence
from .records.slots import WEEK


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
