"""Finding the inputs that have finer structure than the global inducing points can resolve.

The test is held out: after a smooth fit, do a row's neighbours still predict its residual?
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..core.points import distinct_rows, first_and_repeats, spread_rows
from .residuals import Residuals
from .screening import GLOBAL_POINTS, LEAST_GAIN, Screen, Space

_FEWEST_ROWS = 2 * GLOBAL_POINTS
_MOST_SPACES = 2
_PROBES, _NEIGHBOURS = 1500, 6
_DEVIATIONS = 4.5  # How many standard errors from chance the neighbours must be.
_SMOOTH_ERROR = 1e-4  # The share of an output's variance that a smooth fit may leave by itself.


def find_spaces(X: np.ndarray, residuals: Residuals, inputs: Sequence[int]) -> list[Space]:
    """The sets of `inputs` that have detail, the strongest first."""
    if len(X) < _FEWEST_ROWS or not inputs:
        return []
    candidates = Screen(X, residuals, inputs).shortlist()
    found: list[Space] = []
    while candidates and len(found) < _MOST_SPACES:
        target = candidates[0].target
        test = NeighbourTest(X, residuals, target)
        space, gain = test.best([each.space for each in candidates], found)
        if gain >= LEAST_GAIN:
            found.append(space)
            candidates = [c for c in candidates if not {*c.space.columns} & {*space.columns}]
        else:
            candidates = [c for c in candidates if c.target != target]
    return found


def space_of(X: np.ndarray, residuals: Residuals, columns: tuple[int, ...]) -> Space:
    """The best way to measure distance in some inputs that are known to have detail."""
    screen = Screen(X, residuals, columns)
    candidates = [screen.grid(columns), *(screen.joined(columns) if len(columns) == 2 else ())]
    if len(columns) == 1:
        return candidates[0].space
    test = NeighbourTest(X, residuals, max(candidates, key=lambda each: each.score).target)
    return test.best([each.space for each in candidates])[0]


class _Predictions(NamedTuple):
    """At the probes, a smooth fit to the residuals, and the mean of what it leaves nearby."""

    smooth: np.ndarray
    nearby: np.ndarray


class NeighbourTest:
    """Scores spaces by how well neighbours in them predict one column of the residuals."""

    def __init__(self, X: np.ndarray, residuals: Residuals, target: int) -> None:
        self._residuals, self._target = residuals, target
        seen = residuals.seen[:, target]
        # Repeats of a row of X share all that the inputs do, and would pass for fine detail.
        first, rows = first_and_repeats(X[seen])
        self._X = X[seen][first]
        self._y = np.bincount(rows, residuals.values[seen, target]) / np.bincount(rows)
        self._probes = np.random.default_rng(0).permutation(len(self._y))[:_PROBES]

    def best(self, spaces: Sequence[Space], given: Sequence[Space] = ()) -> tuple[Space, float]:
        """The best space, stretched as suits it, and the nats a row that its neighbours gain.

        That is beyond the spaces `given`, and the smooth fits in all, which the global model has.
        """
        if len(self._y) < _FEWEST_ROWS:
            return spaces[0], 0.0
        tried = list(map(self._predict, spaces))
        known = [np.ones(len(self._probes)), *(each.smooth for each in tried)]
        known += [part for space in given for part in self._predict(space)]
        # The additive model's own errors are not detail.
        inputs, X = {d for space in spaces for d in space.columns}, self._X[self._probes]
        known += [self._residuals.effect(X, [d], self._target) for d in inputs]
        gains = [self._gain(each.nearby, known) for each in tried]
        space, gain = spaces[int(np.argmax(gains))], max(gains)

        width = space.axes.shape[1]
        for axis, factor in itertools.product(range(width if width > 2 else width - 1), (4, 0.25)):
            while gain >= LEAST_GAIN:
                trial = space._replace(axes=space.axes * factor ** (np.arange(width) == axis))
                smooth, nearby = self._predict(trial)
                if (new := self._gain(nearby, [*known, smooth])) < 1.2 * gain:
                    break
                space, gain = trial, new
        return space, gain

    def _gain(self, nearby: np.ndarray, known: list[np.ndarray]) -> float:
        """From the partial correlation, unless that may be chance or a smooth fit's tiny error."""
        both, others = np.column_stack([self._y[self._probes], nearby]), np.column_stack(known)
        both -= others @ np.linalg.lstsq(others, both, rcond=None)[0]
        products, squares = both.prod(axis=1), np.square(both).sum(axis=0)
        # Neighbours are often mutual, and a pair of probes then counts twice.
        error = np.sqrt((1 + len(both) / len(self._y)) * np.square(products).sum())
        if products.sum() <= _DEVIATIONS * error or squares[0] < _SMOOTH_ERROR * len(both):
            return 0.0
        return -0.5 * np.log1p(-min(products.sum() ** 2 / squares.prod(), 0.999))

    def _predict(self, space: Space) -> _Predictions:
        points, probes = space.points(self._X), self._probes
        near = KDTree(points, balanced_tree=False).query(points[probes], _NEIGHBOURS + 1)[1]
        others = np.argsort(near == probes[:, None], axis=1, kind="stable")[:, :-1]
        near = np.take_along_axis(near, others, axis=1)
        rows, left = np.union1d(probes, near), np.zeros(len(points))
        # The additive effects of these inputs have corners, which no smooth fit could undo.
        y = self._y[rows] + self._residuals.effect(self._X[rows], space.columns, self._target)
        left[rows] = y - _smooth_fit(points[rows], y)
        nearby = left[near] @ (1 / np.arange(1, near.shape[1] + 1))
        return _Predictions((self._y - left)[probes], nearby)


def _smooth_fit(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares on as many Gaussian bumps as the global model has inducing points."""
    sample = np.random.default_rng(0).permutation(distinct_rows(points))[: 8 * GLOBAL_POINTS]
    centres = sample[spread_rows(sample, GLOBAL_POINTS, np.random.default_rng(0))]
    gaps = KDTree(centres).query(centres, 2)[0][:, 1]
    bumps = np.exp(cdist(points, centres, "sqeuclidean") / (-8 * gaps.mean() ** 2))
    bumps = np.column_stack([bumps, points - points.mean(axis=0), np.ones(len(y))])
    gram = bumps.T @ bumps
    return bumps @ np.linalg.solve(gram + 1e-11 * np.diag(gram.diagonal() + 1), bumps.T @ y)
