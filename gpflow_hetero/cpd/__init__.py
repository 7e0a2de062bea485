"""Change points in series and in daily routines. This is not a validated clinical tool."""

from .results import Alarm, Result
from .routines.batch import detect_routine_changes
from .routines.cohort import CohortResult
from .routines.live import RoutineDetector
from .routines.profiles.circadian import Circadian
from .routines.profiles.mixture import DayProfiles
from .routines.records.days import Days
from .routines.records.intervals import from_intervals
from .routines.records.mobility import mobility
from .routines.records.reader import to_days
from .routines.results import RoutineResult
from .scores import f1_score, score_alarms, warning_roc
from .series.batch import detect, detect_from_classes
from .series.classes import FullPosterior, Multinomial, PointEstimates
from .series.detector import Detector
from .series.filter import SegmentModel
from .series.unbounded import UnboundedClasses
from .series.values import Binary, Counts, Real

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
