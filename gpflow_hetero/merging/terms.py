"""Carrying the linear part, the trends and the seasons of default kernels over to a new one."""

from collections.abc import Sequence

import numpy as np
from gpflow.kernels import Kernel

from ..core.points import kernel_columns
from ..initialise.periodicity import shows_trend
from ..initialise.table import Table, Terms
from ..initialise.time import FEWEST_CYCLES, can_show
from ..kernels.features import DAY, WEEK, YEAR, TimeAxis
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


def with_whole_record(table: Table, spans: Sequence[np.ndarray]) -> Table:
    """With the seasons that only the joined record is long enough for, and a trend that it shows.

    A season that the data does not bear out fades as the ensemble is fitted.

    :param spans: the range [D] of each module's inputs.
    """
    assert table.terms is not None
    columns, axes = kernel_columns(table.schema, table.likelihood), list(table.terms.axes)
    residuals = table.residuals([])
    for column, d in enumerate(columns):
        t, longest = table.X[:, d], max(span[d] for span in spans)
        if table.schema.columns[d].kind != "datetime":
            continue
        own = [axis for axis in axes if axis.column == column]
        possible = [p for p in (DAY, WEEK, YEAR) if can_show(t, p)]
        new = [p for p in possible if longest < FEWEST_CYCLES * p]
        rises = np.ptp(t) >= FEWEST_CYCLES * longest and shows_trend(t, possible, residuals)
        if new or rises:
            clock = own[0].clock.numpy() if own else None
            added = TimeAxis(column, bool(rises), new, dated=True, clock=clock)
            axes = [axis for axis in axes if axis not in own] + [_joined(column, [*own, added])]
    axes.sort(key=lambda axis: axis.column)
    return table._replace(terms=table.terms._replace(axes=axes))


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
