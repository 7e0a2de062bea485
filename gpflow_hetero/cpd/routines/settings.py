"""What a routine detector watches, and how readily it raises an alarm."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...storage import saved
from ..series.classes import ClassModel
from ..series.detector import SETTINGS, require_valid_settings
from .evidence import FEWEST_DAYS
from .records.slots import WEEK
from .thresholds import FEWEST_FALSE_ALARMS, MOST_FALSE_ALARMS

EVERYTHING = ("level", "timing", "mix")
# One for no change, and one for each day before an alarm and in the week of its trial.
_FEWEST_HYPOTHESES = 1 + FEWEST_DAYS + WEEK
# The evidence allows for one change among its starts. If they reached further back than a routine
# is expected to last, the prior alone would raise alarms.
_MOST_HYPOTHESES = 30


@saved("cpd.Settings", watch=[str], max_hypotheses=int)
class Settings(NamedTuple):
    """Exactly one of `false_alarms_per_year` and `confidence` is None."""

    watch: tuple[str, ...]
    model: ClassModel | None
    false_alarms_per_year: float | None
    gain_classes: bool
    seed: int
    expected_length: float
    confidence: float | None
    max_hypotheses: int

    @classmethod
    def checked(
        cls,
        watch: str | Iterable[str],
        model: ClassModel | None,
        rate: float | None,
        gain_classes: bool,
        seed: int,
        given: dict[str, Any],
    ) -> "Settings":
        """:param given: those of `Detector`'s settings that the caller gave."""
        watch = (watch,) if isinstance(watch, str) else tuple(watch)
        if not watch or not set(watch) <= set(EVERYTHING):
            raise ValueError(f"watch must name some of {EVERYTHING}, not {watch!r}.")
        if model is not None and not isinstance(model, ClassModel):
            raise TypeError(
                f"model must be Multinomial(), PointEstimates() or FullPosterior(), not {model!r}."
            )
        if model is not None and "mix" not in watch:
            raise ValueError("model= is for the mix of classes. Add 'mix' to watch=.")
        by_probability = bool(given.keys() & {"confidence", "expected_length"})
        if by_probability and rate is not None:
            raise ValueError(
                "false_alarms_per_year sets the threshold, and so do confidence and "
                "expected_length. Give one or the other."
            )
        if rate is not None and not FEWEST_FALSE_ALARMS <= rate <= MOST_FALSE_ALARMS:
            raise ValueError(
                f"false_alarms_per_year must be from {FEWEST_FALSE_ALARMS} to "
                f"{MOST_FALSE_ALARMS:g}, not {rate!r}."
            )
        values = {
            "expected_length": 100.0,
            "confidence": 0.95,
            "max_hypotheses": _MOST_HYPOTHESES,
        } | given
        require_valid_settings(**values)
        length, confidence, most = (values[name] for name in SETTINGS)
        most = min(max(int(most), _FEWEST_HYPOTHESES), _MOST_HYPOTHESES)
        length = max(length, float(_MOST_HYPOTHESES))
        if not by_probability:
            rate, confidence = rate or 1.0, None
        return cls(watch, model, rate, gain_classes, seed or 0, length, confidence, most)
