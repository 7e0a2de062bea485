"""The kernels that `from_data` builds, and the terms of the default one."""

from .additive import Additive
from .calendar import SpecialDays, WorkingDays
from .category import CategoryMatern32
from .drift import Drift
from .features import TimeAxis
from .linear import Linear
from .rough import Rough
from .season import Season
from .shocks import Shocks
from .smooth import Smooth
from .table import TableKernel
from .term import Term
from .trend import Bend, Slope, Walk

__all__ = [
    "Additive",
    "Bend",
    "CategoryMatern32",
    "Drift",
    "Linear",
    "Rough",
    "Season",
    "Shocks",
    "Slope",
    "Smooth",
    "SpecialDays",
    "TableKernel",
    "Term",
    "TimeAxis",
    "Walk",
    "WorkingDays",
]
