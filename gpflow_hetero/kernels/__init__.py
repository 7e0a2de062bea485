"""The kernels that `from_data` builds."""

from .category import CategoryMatern32
from .table import TableKernel

__all__ = ["CategoryMatern32", "TableKernel"]
