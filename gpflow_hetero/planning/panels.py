"""Finding the labels that name the series of a panel, and giving those a level."""

import itertools
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..initialise.residuals import centred
from ..initialise.table import Table
from ..kernels import TimeAxis
from ..kernels.shocks import Shock, table_of
from ..levels.nesting import labels_of
from ..levels.series import Series
from ..likelihoods import Gaussian, LogNormal, NegativeBinomial
from ..tables.clocks import clock_of
from .events import Timeline, largest_shocks
from .options import Options, is_auto
from .time import possible_seasons

logger = logging.getLogger(__name__)

_MOST_SHOCKS, _NATS_FOR_A_LOG = 4, 0.1  # For each series, and for each row.
_FEWEST_TIMES, _MOST_LABELS_IN_A_KEY = 8, 3
_MOST_POINTS, _FEWEST_POINTS, _NUMBERS_HELD = 96, 24, 4e6


class Panel(NamedTuple):
    """The columns of X that name a series, and that of its dates."""

    key: tuple[int, ...]
    time: int


def find_panel(table: Table) -> Panel | None:
    """The fewest labels that tell apart the rows of each date, if their series are long enough."""
    columns, rows = table.schema.columns, pd.DataFrame(table.X)
    for time in (d for d in table.kernel_columns if columns[d].kind == "datetime"):
        if len(rows) < 1.5 * (dates := rows[time].nunique()):
            continue
        labels = [d for d, column in enumerate(columns) if column.labels or column.group]
        # Shops are often numbered. Each number then occurs on most dates.
        labels += [
            d
            for d in table.kernel_columns
            if columns[d].kind == "number"
            and not (columns[d].flags or (rows[d] % 1).any())
            and rows.groupby(d)[time].nunique().median() > 0.8 * dates
        ]
        sizes = range(1, _MOST_LABELS_IN_A_KEY + 1)
        keys = (key for size in sizes for key in itertools.combinations(labels, size))
        for key in (tuple(sorted(each)) for each in itertools.islice(keys, 100)):
            # A few rows may have been entered twice.
            if rows.duplicated([*key, time]).mean() < 0.02:
                lengths = rows.groupby(list(key))[time].transform("size")
                has_curve = {*(table.groups.get(key) or ())} - {time}
                if lengths.median() >= _FEWEST_TIMES and not has_curve:
                    return Panel(key, time)
                break
    return None


def with_log_links(table: Table, panel: Panel, names: Iterable[str]) -> Table:
    """Those of these Gaussian outputs get one, whose series move in proportion to their levels.

    The two scales are compared by their likelihood, after a mean for each series and each date.
    """
    outputs, series = table.likelihood.outputs, labels_of(table.X, table.schema, panel.key)[1]

    def log_spread(y: pd.Series) -> float:
        rest = centred(y.to_numpy(), series, table.X[:, panel.time])
        return float(np.log(pd.Series(rest).std() + 1e-300))

    for name, y in zip(list(outputs), map(pd.Series, table.Y.T), strict=True):
        are_amounts, are_counts = y.min() > 0, y.min() == 0 and not (y.dropna() % 1).any()
        if name in names and type(outputs[name]) is Gaussian and (are_amounts or are_counts):
            logs = np.log(y + are_counts)
            if log_spread(y) - log_spread(logs) - logs.mean() > _NATS_FOR_A_LOG:
                outputs[name] = LogNormal() if are_amounts else NegativeBinomial()
                outputs[name].adapt(table.X, y.to_numpy())
                family = outputs[name].family_name
                logger.info("Output %r gets %s, as its series differ in size.", name, family)
    return table._replace(start=table.likelihood.function_start(table.X, table.Y))


def series_of(
    panel: Panel, table: Table, options: Options, axes: Any, latents: int, spread: float
) -> Series:
    """Each may have any season that the record is long enough for, even if their mean has none.

    :param spread: that of the series' levels, in the outputs' spreads.
    """
    (key, d), X, schema = panel, table.X, table.schema
    shared = [axis for axis in axes if table.kernel_columns[axis.column] == d]
    periods = {period for axis in shared for period in axis.periods}
    if is_auto(options.seasons):
        periods.update(possible_seasons(X[:, d]))
    dates = table.dates.get(schema.names[d])
    clock = shared[0].clock.numpy() if shared else None if dates is None else clock_of(dates)
    trend = is_auto(options.trend) or any(axis.trend for axis in shared)
    axis = TimeAxis(d, trend, sorted(periods), dated=True, clock=clock, damped=any(table.log_links))

    labels, groups = labels_of(X, schema, key)
    longest = np.inf if options.is_sample else pd.Series(X[:, d]).groupby(groups).nunique().max()
    affordable = np.sqrt(_NUMBERS_HELD / (len(labels) * latents))
    points = int(min(longest, np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS)))
    most = int(np.prod([schema.label_counts[c] for c in key]))
    found = _own_shocks(table, d, groups) if trend and not options.is_sample else {}
    room = min(max(map(len, found.values()), default=0), _MOST_SHOCKS)
    shocks = np.array([table_of(found.get(g, ()), room) for g in range(len(labels))])
    series = Series(key, labels, axis, shocks / [1, 1, spread], points, most)
    present, own = np.unique(groups, return_inverse=True)
    series.restart(X)
    # A listed label that has no rows yet borrows the points of another.
    Z = np.resize(placed := series.placed(X, own, np.random.default_rng(0)), series.Z.shape)
    Z[present] = placed
    series.Z.assign(Z.astype(series.Z.dtype.as_numpy_dtype))
    return series


def _own_shocks(table: Table, d: int, groups: np.ndarray) -> dict[int, list[Shock]]:
    """Those of each series' departures from the median of them all, the largest first."""
    axis = TimeAxis(table.kernel_columns.index(d), False, (), dated=True)
    timeline = Timeline.of(table._replace(gaps=None), axis)
    values, found = centred(timeline.values, groups, timeline.t, by="median"), {}
    for g, rows in pd.Series(groups).groupby(groups).indices.items():
        own = timeline._replace(t=timeline.t[rows], values=values[rows])
        found[g] = largest_shocks(itertools.chain(*own.shocks()))
    return found
