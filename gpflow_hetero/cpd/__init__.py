"""Change points in series and in daily routines. This is not a validated clinical tool."""

from .batch import Result, detect, detect_from_classes
from .circadian import Circadian
from .classes import FullPosterior, Multinomial, PointEstimates
from .detector import Alarm, Detector
from .filter import SegmentModel
from .mobility import mobility
from .profiles import DayProfiles
from .records import Days, to_days
from .routines import RoutineDetector, RoutineResult, detect_routine_changes
from .scores import f1_score, score_alarms, warning_roc
from .unbounded import UnboundedClasses
from .values import Binary, Counts, Real

__all__ = [
    "Alarm",
    "Binary",
    "Circadian",
    "Counts",
    "DayProfiles",
    "Days",
    "Detector",
    "FullPosterior",
    "Multinomial",
    "PointEstimates",
    "Real",
    "Result",
    "RoutineDetector",
    "RoutineResult",
    "SegmentModel",
    "UnboundedClasses",
    "detect",
    "detect_from_classes",
    "detect_routine_changes",
    "f1_score",
    "mobility",
    "score_alarms",
    "to_days",
    "warning_roc",
]
