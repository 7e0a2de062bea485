"""The default kernel's features, and the distances from which its lengthscales start."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..core.points import embed, input_scales, kernel_space, spread_rows, winsorised
from ..kernels import Linear, Term
from ..kernels.features import Features, TimeAxis
from ..kernels.learnt import LearntInputs
from ..structure import copied
from ..tables import InputColumn
from ..tables.data import sample_rows
from .lengthscales import Search, search_lengthscales
from .relevance import relevant_inputs
from .table import Table
from .warps import choose_warps, no_warps, warped

_POINTS_TO_COMPARE = 64
_EVIDENCE = 3.0  # The nats that a choice must earn.
_IRRELEVANT = 0.2  # How far apart all the inputs that seem not to matter put rows, together.
_ROWS_TO_START_FROM, ROWS_FOR_KNOTS = 100_000, 5000


class Metric(NamedTuple):
    """How the smooth term compares rows at first.

    :ivar relevance: a factor for each of the kernel's columns.
    :ivar rest: a sample of the table, whose Y holds only what the term is there to explain.
    :ivar points: those rows, in coordinates in which the term is isotropic.
    """

    features: Features | None
    relevance: np.ndarray
    rest: Table
    points: np.ndarray


def plain_metric(table: Table) -> Metric:
    """That of a kernel which takes the inputs as they are."""
    table = _sample(table)
    return Metric(None, np.ones(0), table, kernel_space(table.X, table.schema, table.likelihood))


def default_metric(
    table: Table,
    axes: Sequence[TimeAxis],
    terms: Sequence[Term],
    learns: bool,
    rng: np.random.Generator,
) -> Metric:
    """That of a default kernel. One that `learns` its inputs needs no search."""
    table, columns = _sample(table), table.kernel_columns
    X, described = table.X[:, columns], [table.schema.columns[d] for d in columns]
    labels, times = [len(column.labels) for column in described], time_columns(described, axes)
    others, rest = [d for d in range(len(columns)) if d not in times], _without_seasons(table, axes)
    warps, relevance = choose_warps(X, [d for d in others if not labels[d]]), np.ones(len(columns))
    if not learns:
        warps, relevance = _searched(rest, X, labels, warps, rng)

    seen = np.where(labels, X, warped(X, warps))
    bent = _straighter_when_warped(table if learns else rest, X, warps)
    centres, scales = winsorised(X).mean(axis=0), input_scales(X, list(np.flatnonzero(labels)))
    centres[bent] = seen[:, bent].mean(axis=0)
    lines = others if any(isinstance(term, Linear) for term in terms) else []
    features = Features(labels, centres, scales, warps, lines, copied(list(axes)), bent)
    if learns:
        sample = seen[:: 1 + len(X) // ROWS_FOR_KNOTS, features.numbers]
        features.learnt = LearntInputs(sample, [d in others for d in features.numbers], labels)
    return Metric(features, relevance, rest, _points(seen, labels, relevance))


def _searched(
    table: Table, X: np.ndarray, labels: list[int], warps: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the warps, and discount the inputs that seem irrelevant, where that fits better."""

    def bound(warps: np.ndarray, relevance: np.ndarray) -> float:
        points = _points(np.where(labels, X, warped(X, warps)), labels, relevance)
        rows = spread_rows(points, _POINTS_TO_COMPARE, rng)
        return float(search(table, points, rows).bounds.sum())

    D, relevance, straight = len(labels), np.ones(len(labels)), no_warps(X)
    found = _relevant(table, X, list(np.flatnonzero(labels))) if D > 2 else set()
    if 0 < len(found) < D:
        weak = _IRRELEVANT / np.sqrt(D - len(found))
        screened = np.where(np.isin(range(D), list(found)), 1.0, weak)
        if bound(warps, screened) > bound(warps, relevance) + _EVIDENCE * len(found):
            relevance = screened
    is_warped = (warps != straight).any()
    if is_warped and bound(straight, relevance) > bound(warps, relevance) + _EVIDENCE:
        warps = straight
    return warps, relevance


def _points(X: np.ndarray, labels: list[int], relevance: np.ndarray) -> np.ndarray:
    parts = [embed(X[:, [d]], [0], [0] if count else []) for d, count in enumerate(labels)]
    return np.hstack(list(map(np.multiply, relevance, parts)))


def time_columns(columns: Sequence[InputColumn], axes: Sequence[TimeAxis]) -> set[int]:
    """Those that are neither warped nor in the linear term."""
    dates = {d for d, column in enumerate(columns) if column.kind == "datetime"}
    return dates | {axis.column for axis in axes}


def search(table: Table, points: np.ndarray, centres: np.ndarray) -> Search:
    outputs = table.likelihood.outputs.values()
    ordered = [table.y_is_real or output.kind != "categorical" for output in outputs]
    return search_lengthscales(points, table.Y, ordered, points[centres])


def _straighter_when_warped(table: Table, X: np.ndarray, warps: np.ndarray) -> list[int]:
    """The skewed columns that correlate more with Y after the warp, as under a power law."""
    skewed = np.flatnonzero((warps != no_warps(X)).any(axis=0))
    if not len(skewed):
        return []
    targets, explained = table.residuals([]).values, []
    for each in (X[:, skewed], warped(X, warps)[:, skewed]):
        explained.append(np.square(stats.zscore(each).T @ targets).sum(axis=1))
    return [int(d) for d in skewed[explained[1] > explained[0]]]


def _sample(table: Table) -> Table:
    X, Y = sample_rows(table.X, table.Y, _ROWS_TO_START_FROM)
    return table._replace(X=X, Y=Y)


def _without_seasons(table: Table, axes: Sequence[TimeAxis]) -> Table:
    """Y less its seasons and the slope of its trends, as far as least squares can tell."""
    if not axes:
        return table
    return table._replace(Y=table.residuals([], axes).by_output(), y_is_real=True)


def _relevant(table: Table, X: np.ndarray, categories: Sequence[int]) -> set[int]:
    columns = [y for y in table.residuals([]).with_gaps().T if np.nansum(y**2) > 0]
    return set().union(*(relevant_inputs(X, y, categories) for y in columns))
