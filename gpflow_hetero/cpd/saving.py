"""Tells `save` and `load` about this add-on's classes, so that they need not import it."""

from numbers import Real as Number

import numpy as np
import pandas as pd

from ..storage.catalogue import NUMERIC, under
from .circadian import Circadian
from .classes import FullPosterior, Multinomial, PointEstimates
from .detector import Alarm, Detector
from .emissions import BinaryEmission, CountEmission, RealEmission
from .filter import FilterState, SegmentModel
from .profiles import DayProfiles
from .routines import RoutineDetector
from .unbounded import UnboundedClasses
from .values import Binary, Counts, Real

_add = under("gpflow_hetero.cpd")

for _record in (
    Real,
    Counts,
    Binary,
    Multinomial,
    PointEstimates,
    FullPosterior,
    UnboundedClasses,
    Alarm,
):
    _add(_record)
_add(Circadian, period=Number, variance=NUMERIC, lengthscale=NUMERIC, coefficients=NUMERIC)
_add(FilterState, time=int, starts=np.ndarray, log_probability=np.ndarray, best=np.ndarray)
_add(
    Detector,
    model=SegmentModel,
    expected_length=Number,
    confidence=Number,
    max_hypotheses=Number,
    alarms=[Alarm],
    _state=FilterState,
    _width=(int, type(None)),
    _columns=[str],
    _seen=[int],
)
_add(BinaryEmission, mean=np.ndarray)
_add(CountEmission, mean=np.ndarray, size=Number)
_add(RealEmission, mean=np.ndarray, shape=np.ndarray, log_noise=np.ndarray, hours=np.ndarray)
_add(DayProfiles, weights=np.ndarray, features=dict, hours=np.ndarray)
_add(
    RoutineDetector,
    profiles=DayProfiles,
    _kinds=dict,
    _detector=Detector,
    _start=pd.Timestamp,
    _held_times=np.ndarray,
    _held_values=np.ndarray,
)
