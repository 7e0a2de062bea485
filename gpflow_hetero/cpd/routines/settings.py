"""What a routine detector watches, and how readily it raises an alarm."""

import numbers
from collections.abc import Iterable
from typing import NamedTuple

from ...storage import saved
from ..series.classes import ClassModel

EVERYTHING = ("level", "timing", "mix")


@saved("cpd.Settings", watch=[str], max_hypotheses=int)
class Settings(NamedTuple):
    """The first five are a caller's.

    :ivar gain_classes: whether a new routine may add classes of day.
    :ivar expected_length: of a routine, in days. It sets the prior odds of a change.
    :ivar max_hypotheses: no change, and a change on each of the latest days. The evidence allows
        for one change, so these must span less than a routine is expected to last.
    """

    watch: tuple[str, ...]
    model: ClassModel | None
    false_alarms_per_year: float
    gain_classes: bool
    seed: int
    expected_length: float = 100.0
    max_hypotheses: int = 30

    @classmethod
    def checked(
        cls,
        watch: str | Iterable[str],
        model: ClassModel | None,
        rate: float,
        gain_classes: bool,
        seed: int,
    ) -> "Settings":
        watch = (watch,) if isinstance(watch, str) else tuple(watch)
        if not watch or not set(watch) <= set(EVERYTHING):
            raise ValueError(f"watch must name some of {EVERYTHING}, not {watch!r}.")
        if model is not None and not isinstance(model, ClassModel):
            raise TypeError(
                f"model must be Multinomial(), PointEstimates() or FullPosterior(), not {model!r}."
            )
        if model is not None and "mix" not in watch:
            raise ValueError("model= is for the mix of classes. Add 'mix' to watch=.")
        if not (isinstance(rate, numbers.Real) and 0.05 <= float(rate) <= 12):
            raise ValueError(f"false_alarms_per_year must be from 0.05 to 12, not {rate!r}.")
        return cls(watch, model, rate, gain_classes, seed or 0)
