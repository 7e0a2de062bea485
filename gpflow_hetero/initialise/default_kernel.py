"""The default kernel's features, and the distances from which its lengthscales start."""

from collections.abc import Sequence
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from scipy import stats

from ..core.points import embed, input_scales, kernel_columns, spread_rows, winsorised
from ..kernels import TableKernel
from ..kernels.features import Features
from ..kernels.table import terms_of
from ..structure import copied
from .lengthscales import Search, search_lengthscales
from .relevance import relevant_inputs
from .table import Table
from .warps import choose_warps, no_warps, warped

_POINTS_TO_COMPARE = 64
_EVIDENCE = 3.0  # The nats that a choice must earn.
_IRRELEVANT = 0.2  # How far apart all the inputs that seem not to matter put rows, together.
_WEIGHTS = {"smooth": 1.0, "linear": 0.5, "slope": 0.5, "bend": 1.0, "walk": 0.1, "season": 1.0}


class Metric(NamedTuple):
    """How the smooth term compares rows at first.

    :ivar relevance: a factor for each of the kernel's columns.
    :ivar points: the rows, in coordinates in which the term is isotropic.
    :ivar rest: the table with a Y that holds only what the term is there to explain.
    """

    features: Features
    relevance: np.ndarray
    points: np.ndarray
    rest: Table

    def kernel(self, lengthscale: float, learn_variance: bool) -> TableKernel:
        table, features = self.rest, self.features
        columns = kernel_columns(table.schema, table.likelihood)
        # A short lengthscale would start the categories uncorrelated.
        steps = np.where(features.labels, max(lengthscale, 1.0), lengthscale)
        kernel = TableKernel(
            features,
            steps * features.scales.numpy() / self.relevance,
            [_WEIGHTS[term.kind] for term in terms_of(features)],
            active_dims=None if len(columns) == table.X.shape[1] else columns,
        )
        gpflow.set_trainable(kernel.variance, learn_variance)
        gpflow.set_trainable(kernel.weights, len(kernel.terms) > 1)
        return kernel


def starting_metric(table: Table, rng: np.random.Generator) -> Metric:
    """Warp the skewed inputs, and discount those that seem irrelevant, where that fits better."""
    assert table.terms is not None
    columns, (linear, axes) = kernel_columns(table.schema, table.likelihood), table.terms
    X, described = table.X[:, columns], [table.schema.columns[d] for d in columns]
    labels = [len(column.labels) for column in described]
    categories = list(np.flatnonzero(labels))
    times = {axis.column for axis in axes}
    times |= {d for d, column in enumerate(described) if column.kind == "datetime"}
    rest = _without_seasons(table)

    def points_of(warps: np.ndarray, relevance: np.ndarray) -> np.ndarray:
        seen = np.where(labels, X, warped(X, warps))
        return np.hstack(
            [
                each * embed(seen[:, [d]], [0], [0] * bool(labels[d]))
                for d, each in enumerate(relevance)
            ]
        )

    def bound(warps: np.ndarray, relevance: np.ndarray) -> float:
        points = points_of(warps, relevance)
        rows = spread_rows(points, _POINTS_TO_COMPARE, rng)
        return float(search(rest, points, rows).bounds.sum())

    even = relevance = np.ones(len(columns))
    warps = choose_warps(X, [d for d in range(len(columns)) if not (labels[d] or d in times)])
    found = _relevant(rest, X, categories) if len(columns) > 2 else set()
    if 0 < len(found) < len(columns):
        weak = _IRRELEVANT / np.sqrt(len(columns) - len(found))
        screened = np.where(np.isin(range(len(columns)), list(found)), 1.0, weak)
        if bound(warps, screened) > bound(warps, even) + _EVIDENCE * len(found):
            relevance = screened
    straight = no_warps(X)
    if (warps != straight).any() and bound(straight, relevance) > bound(
        warps, relevance
    ) + _EVIDENCE:
        warps = straight

    centres, bent = winsorised(X).mean(axis=0), _straighter_when_warped(rest, X, warps)
    centres[bent] = warped(X, warps)[:, bent].mean(axis=0)
    features = Features(
        labels,
        centres,
        input_scales(X, categories),
        warps,
        [d for d in range(len(columns)) if linear and d not in times],
        copied(list(axes)),
        bent,
    )
    return Metric(features, relevance, points_of(warps, relevance), rest)


def search(table: Table, points: np.ndarray, centres: np.ndarray) -> Search:
    ordered = [
        table.y_is_real or o.kind != "categorical" for o in table.likelihood.outputs.values()
    ]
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


def make_room_for_labels(kernels: Sequence[gpflow.kernels.Kernel], table: Table) -> None:
    """A default kernel that was made for another table may know fewer labels than this one has."""
    counts = np.maximum([len(c.labels) for c in table.schema.columns], table.X.max(axis=0) + 1)
    for kernel in (each for given in kernels for each in (given, *given.submodules)):
        if isinstance(kernel, TableKernel):
            own = counts[kernel.active_dims]
            if len(own) == len(kernel.features.labels):
                kernel.features.make_room(own.tolist())


def _without_seasons(table: Table) -> Table:
    """Y less its seasons and the slope of its trends, as far as least squares can tell."""
    if table.terms is None or not table.terms.axes:
        return table
    residuals = table.residuals([], less_time=True)
    first = np.searchsorted(residuals.outputs, range(table.Y.shape[1]))
    Y = np.where(residuals.seen, residuals.values, np.nan)[:, first]
    return table._replace(Y=Y, y_is_real=True)


def greatest_variance_rows(kernel: TableKernel, X: np.ndarray, count: int) -> np.ndarray:
    """Rows in turn, each the one that those before explain least: a pivoted Cholesky factor."""
    inputs = tf.constant(X, gpflow.default_float())
    K = kernel(inputs).numpy().astype(float)
    factor, left, chosen = np.zeros((count, len(X))), K.diagonal().copy(), []
    for k in range(count):
        chosen.append(row := int(left.argmax()))
        factor[k] = (K[row] - factor[:k, row] @ factor[:k]) / np.sqrt(max(left[row], 1e-9))
        left -= np.square(factor[k])
        left[row] = -np.inf
    return np.array(chosen)


def _relevant(table: Table, X: np.ndarray, categories: Sequence[int]) -> set[int]:
    targets = table.residuals([])
    columns = [y for y in np.where(targets.seen, targets.values, np.nan).T if np.nansum(y**2) > 0]
    return set().union(*(relevant_inputs(X, y, categories) for y in columns))
