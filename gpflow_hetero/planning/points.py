"""How many inducing points the global latents get."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.points import distinct_rows, spread_rows
from ..initialise.metric import plain_metric, search
from ..initialise.resolution import POINTS
from ..initialise.table import Table
from ..kernels import Term, TimeAxis
from ..kernels.term import POINTS_STEP, EventTerm
from ..warning import FitWarning, warn
from .plan import Plan

USUAL_POINTS, USUAL_PSEUDO_ROWS = 100, 4096
POINTS_BESIDE_CELLS = 128

_FEWEST_POINTS, _MOST_FOR_ONE = 32, 256
# The points of all latents together, up to which a record over time has one at every row.
# A longer one with a trend gets as many, until its rows make them too slow.
_MOST_EXACT, _ROWS_FOR_MOST = 320, 1500
# The most points are used if a quick regression gains this much from them: nats, and nats a value.
_WORTH_MORE_POINTS = 10.0, 0.05
_GLOBAL_WORK = 3e5  # The rows times the global inducing values that are cheap beside a level.


def count_points(plan: Plan, is_pilot: bool) -> int:
    """The default number. It may draw from the plan's generator."""
    if plan.stream:
        return points_beside_levels(plan, USUAL_POINTS, USUAL_PSEUDO_ROWS)
    metric = plan.metric or plain_metric(plan.table)
    table, points = metric.rest, metric.points
    if is_short(table, plan.axes, plan.num_latent_gps):
        return len(points) + 1
    count = points_beside_levels(plan, _by_rows(table, points, plan.rng), len(plan.table.X))
    if plan.levels:
        return count
    if any(axis.trend for axis in plan.axes):
        return max(count, _points_for_a_trend(plan, len(points)))
    if plan.metric and plan.num_latent_gps == 1 and not (plan.axes or is_pilot):
        # A lone latent can afford more, if they are clearly more, and clearly fewer than the rows.
        fewer, more = (each - _points_for_terms(plan) for each in (count, _MOST_FOR_ONE))
        has_use = 1.5 * fewer < more < len(distinct_rows(points)) / 2
        if has_use and _are_worth_it(table, points, fewer, more, np.random.default_rng(0)):
            return _MOST_FOR_ONE
    return count


def points_beside_cells(terms: Sequence[Term]) -> int:
    """An event's effect passes from one cell to another only through a point of its own."""
    events = sum(len(term.events) for term in terms if isinstance(term, EventTerm))
    return POINTS_BESIDE_CELLS + POINTS_STEP * (events // POINTS_STEP)


def warn_of_few_points(plan: Plan) -> None:
    """For a number that the caller gave."""
    if plan.stream or plan.levels or not any(axis.trend for axis in plan.axes):
        return
    rows = len(distinct_rows(plan.table.X))
    if 2 * plan.num_inducing < (wanted := min(rows, _points_for_a_trend(plan, rows))):
        warn(
            f"{plan.num_inducing} inducing points are too few for this record's trend, so the "
            f"intervals of its forecasts may be far too narrow. It needs about {wanted}.",
            FitWarning,
        )


def points_beside_levels(plan: Plan, wanted: int, rows: int) -> int:
    """Every pass evaluates the global latents at every row, so beside levels they are smaller.

    The points that the kernel's terms need come on top.
    """
    if plan.levels:
        covered = {d for level in plan.levels for d in level.detail_columns}
        fewest = 1 if covered >= {*plan.table.kernel_columns} else 3
        cheap = int(_GLOBAL_WORK / (rows * plan.num_latent_gps * POINTS))
        wanted = min(wanted, POINTS * max(fewest, cheap))
    return wanted + _points_for_terms(plan)


def is_short(table: Table, axes: Sequence[TimeAxis], num_latents: int) -> bool:
    """Whether a record over time is short enough to have an inducing point at every row."""
    if not axes:
        return False
    inputs = table.X[:, table.kernel_columns]
    return len(distinct_rows(inputs)) * num_latents <= _MOST_EXACT


def _points_for_a_trend(plan: Plan, rows: int) -> int:
    """Unless local latents stand in for it, the rough walk needs many, or the bound shuns it."""
    affordable = _MOST_EXACT * min(1.0, _ROWS_FOR_MOST / rows) ** 0.5 / plan.num_latent_gps
    return int(affordable // POINTS_STEP * POINTS_STEP)


def _points_for_terms(plan: Plan) -> int:
    schema = plan.table.schema
    counts = [schema.label_counts[d] for d in plan.table.kernel_columns]
    return sum(term.extra_points(counts) for term in plan.terms)


def _by_rows(table: Table, points: np.ndarray, rng: np.random.Generator) -> int:
    """About 2√N points, within limits. Small tables get the most only if they have the detail."""
    steps = math.ceil(2 * math.sqrt(len(points)) / POINTS_STEP)
    modest = max(steps * POINTS_STEP, _FEWEST_POINTS)
    if modest > 0.7 * USUAL_POINTS or len(np.unique(points, axis=0)) < 1.5 * modest:
        return USUAL_POINTS
    return USUAL_POINTS if _are_worth_it(table, points, modest, USUAL_POINTS, rng) else modest


def _are_worth_it(
    table: Table, points: np.ndarray, fewer: int, more: int, rng: np.random.Generator
) -> bool:
    few, many = (search(table, points, spread_rows(points, count, rng)) for count in (fewer, more))
    at_least, for_each = _WORTH_MORE_POINTS
    return bool(np.any(many.bounds - few.bounds > at_least + for_each * many.counts))
