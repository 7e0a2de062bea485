"""Migrations of detectors and their results."""

import copy
import dataclasses
import math
from typing import Any, NoReturn

import numpy as np

from ..cpd import DayProfiles, Days, Detector, RoutineDetector, RoutineResult, UnboundedClasses
from ..cpd.routines.monitor import RoutineMonitor
from ..cpd.routines.profiles.mixture import class_probabilities
from ..cpd.routines.records.data_checks import warn_of_zero_days
from ..cpd.routines.records.reader import Reader
from ..cpd.routines.settings import Settings
from ..cpd.series import values
from ..storage import State, added, migration, renamed, saved

added(RoutineDetector, to=2, reader=None, grace=None, refused=None)
added(values.Real, values.Counts, UnboundedClasses, to=2, _columns=())
renamed(RoutineResult, to=2, _watch="_monitor")
renamed(RoutineMonitor, to=2, trial="confirmation", streaks="correlation_prior")

# It saves none of its base's fields, apart from the two that it sets.
_DROPPED: dict[str, Any] = dict.fromkeys(f.name for f in dataclasses.fields(RoutineMonitor))
del _DROPPED["alarms"], _DROPPED["latest_profiles"]


@saved("cpd.MixMonitor", detector=Detector, **_DROPPED)
class MixMonitor(RoutineMonitor):
    """The first release's monitor: a run-length filter on the probabilities of fixed classes.

    Its files hold no days, so no baseline can be learnt from them, and it goes on as it did.
    """

    def __init__(self, detector: Detector, profiles: DayProfiles) -> None:
        self.detector, self.latest_profiles, self.alarms = detector, profiles, detector.alarms

    @property
    def steps(self) -> int:
        return self.detector.steps

    @property
    def changepoints(self) -> list[int]:
        return self.detector.changepoints

    @property
    def days(self) -> NoReturn:  # type: ignore[override]
        raise ValueError(
            "This detector is from an older file, which kept no days. Make a new one with "
            "from_data."
        )

    def updated(self, days: Days) -> "MixMonitor":
        warn_of_zero_days(days)
        detector = copy.copy(self.detector)
        detector.extend(class_probabilities(self.latest_profiles, days))
        return MixMonitor(detector, self.latest_profiles)


@migration(RoutineDetector, to=2)
def _detector(state: State) -> None:
    profiles, kinds, monitor = state.pop("profiles"), state.pop("_kinds"), state.pop("_detector")
    state["_monitor"] = MixMonitor(monitor, profiles) if isinstance(monitor, Detector) else monitor
    if state["reader"] is None:
        state["reader"] = Reader(kinds, profiles.hours, empty={}, worn=None, resent="add", busy={})
    held = state["_held_values"]
    if held.shape[1] == len(kinds):  # The first release had no column for wear.
        held = np.column_stack([held, np.full(len(held), np.nan)])
    # Nor did any have one for what else a row held.
    state["_held_values"] = np.column_stack([held, np.zeros(len(held))])


class _Released:
    """A segment model whose outliers lie about its centre, as the saved statistics assume."""

    def read(self, context: Any, x: np.ndarray, time: int) -> tuple[Any, np.ndarray]:
        return None, super().read(None, x, time)[1]  # type: ignore[misc]

    def unchanged(self, context: Any) -> None:
        return None

    def _anchors(self, first: np.ndarray) -> np.ndarray:
        return np.zeros_like(first)


@saved("cpd.ReleasedReal")
class Real(_Released, values.Real):
    pass


@saved("cpd.ReleasedCounts")
class Counts(_Released, values.Counts):
    def _outlier(self, x: np.ndarray, last: np.ndarray) -> np.ndarray:
        a, b = self.prior(x)
        return self._log_mass(a, b, x)


@migration(Detector, to=2)
def _series_detector(state: State) -> None:
    model = state["model"]
    if type(model) in (values.Real, values.Counts):
        state["model"] = (Real if type(model) is values.Real else Counts)(**vars(model))


@migration(Settings, to=2)
def _settings(state: State) -> None:
    # A confidence stood in for a rate. The monitor holds the threshold that either gave.
    if state.pop("confidence") is not None:
        state["false_alarms_per_year"] = math.nan
