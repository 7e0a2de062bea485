"""Carrying the linear part, the trends and the seasons of default kernels over to a new one."""

from collections.abc import Sequence

import numpy as np
from gpflow.kernels import Kernel

from ..core.points import kernel_columns
from ..initialise.table import Table, Terms
from ..kernels.features import TimeAxis
from ..kernels.table import table_kernels
from ..tables import InputSchema


def terms_for(table: Table, sources: Sequence[tuple[InputSchema, Kernel]]) -> Terms:
    """Every term that any source has, for the table's inputs of the same names."""
    linear, found = False, dict[str, list[TimeAxis]]()
    for schema, outer in sources:
        names = schema.names if schema.named else table.schema.names
        for kernel in table_kernels(outer):
            linear |= bool(kernel.features.linear)
            for axis in kernel.features.axes:
                found.setdefault(np.array(names)[kernel.active_dims][axis.column], []).append(axis)
    own = [table.schema.names[d] for d in kernel_columns(table.schema, table.likelihood)]
    axes = [_joined(column, found[name]) for column, name in enumerate(own) if name in found]
    return Terms(linear, axes)


def _joined(column: int, axes: Sequence[TimeAxis]) -> TimeAxis:
    clocks = [axis.clock.numpy() for axis in axes]
    return TimeAxis(
        column,
        any(axis.trend for axis in axes),
        sorted({period for axis in axes for period in axis.periods}),
        all(axis.cyclic for axis in axes),
        axes[0].dated,
        # Sources in different time zones have only UTC in common.
        clocks[0] if all(np.array_equal(clock, clocks[0]) for clock in clocks) else None,
    )
