"""Finding the labels that name the series of a panel, and giving those a level."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..initialise.table import Table
from ..kernels import TimeAxis
from ..kernels.features import DAY, WEEK, YEAR
from ..levels.nesting import labels_of
from ..levels.series import Series
from ..tables.clocks import clock_of
from .options import Options, is_auto
from .time import can_show

_FEWEST_TIMES, _MOST_LABELS_IN_A_KEY = 8, 3
_MOST_POINTS, _FEWEST_POINTS, _NUMBERS_HELD = 96, 24, 4e6


class Panel(NamedTuple):
    """The columns of X that name a series, and that of its dates."""

    key: tuple[int, ...]
    time: int


def find_panel(table: Table) -> Panel | None:
    """The fewest labels that tell apart the rows of each date, if their series share most dates."""
    columns = table.schema.columns
    dates = [d for d in table.kernel_columns if columns[d].kind == "datetime"]
    labels = [d for d, column in enumerate(columns) if column.labels or column.group]
    if not (dates and labels):
        return None
    rows = pd.DataFrame(table.X)
    sizes = range(1, _MOST_LABELS_IN_A_KEY + 1)
    keys = [key for size in sizes for key in itertools.combinations(labels, size)]
    for time in dates:
        if len(rows) < 1.5 * rows[time].nunique():
            continue
        for key in keys[:100]:
            # A few rows may have been entered twice.
            if rows.duplicated([*key, time]).mean() < 0.02:
                lengths = rows.groupby(list(key))[time].transform("size")
                has_curve = {*(table.groups.get(key) or ())} - {time}
                if lengths.median() >= _FEWEST_TIMES and not has_curve:
                    return Panel(key, time)
                break
    return None


def series_of(panel: Panel, table: Table, options: Options, axes: Any, latents: int) -> Series:
    """Each may have any season that the record is long enough for, even if their mean has none."""
    (key, d), X, schema = panel, table.X, table.schema
    shared = [axis for axis in axes if table.kernel_columns[axis.column] == d]
    periods = {period for axis in shared for period in axis.periods}
    if is_auto(options.seasons):
        periods.update(period for period in (DAY, WEEK, YEAR) if can_show(X[:, d], period))
    dates = table.dates.get(schema.names[d])
    clock = shared[0].clock.numpy() if shared else None if dates is None else clock_of(dates)
    trend = is_auto(options.trend) or any(axis.trend for axis in shared)
    axis = TimeAxis(d, trend, sorted(periods), dated=True, clock=clock, damped=table.has_links)

    labels, groups = labels_of(X, schema, key)
    longest = np.inf if options.is_sample else pd.Series(X[:, d]).groupby(groups).nunique().max()
    affordable = np.sqrt(_NUMBERS_HELD / (len(labels) * latents))
    points = int(min(longest, np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS)))
    most = int(np.prod([schema.label_counts[c] for c in key]))
    series = Series(key, labels, axis, points, most)
    present, own = np.unique(groups, return_inverse=True)
    series.restart(X)
    # A listed label that has no rows yet borrows the points of another.
    Z = np.resize(placed := series.placed(X, own, np.random.default_rng(0)), series.Z.shape)
    Z[present] = placed
    series.Z.assign(Z.astype(series.Z.dtype.as_numpy_dtype))
    return series
