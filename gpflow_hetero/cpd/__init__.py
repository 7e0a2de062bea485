"""Change points in series and in daily routines. This is not a validated clinical tool."""

from .batch import Result, detect, detect_from_classes
from .circadian import Circadian
from .classes import FullPosterior, Multinomial, PointEstimates
from .cohort import CohortResult
from .detector import Alarm, Detector
from .filter import SegmentModel
from .intervals import from_intervals
from .live import RoutineDetector
from .mobility import mobility
from .profiles import DayProfiles
from .reader import to_days
from .records import Days
from .results import RoutineResult
from .routines import detect_routine_changes
from .scores import f1_score, score_alarms, warning_roc
from .unbounded import UnboundedClasses
from .values import Binary, Counts, Real

__all__ = [
    "Alarm",
    "Binary",
    "Circadian",
    "CohortResult",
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
    "from_intervals",
    "mobility",
    "score_alarms",
    "to_days",
    "warning_roc",
]
