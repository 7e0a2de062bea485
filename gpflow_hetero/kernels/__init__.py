"""The kernels that `from_data` builds, and the terms of the default one."""

from .additive import Additive
from .category import CategoryMatern32
from .features import TimeAxis
from .linear import Linear
from .rough import Rough
from .season import Season
from .smooth import Smooth
from .table import TableKernel
from .term import Term
from .trend import Bend, Slope, Walk

__all__ = [
    "Additive",
    "Bend",
    "CategoryMatern32",
    "Linear",
    "Rough",
    "Season",
    "Slope",
    "Smooth",
    "TableKernel",
    "Term",
    "TimeAxis",
    "Walk",
]
