"""A quick screen for the inputs that may have fine detail, by binning the residuals."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core.points import input_scales
from .residuals import Residuals

GLOBAL_POINTS = 100
LEAST_GAIN = 0.01  # What detail must be worth, in nats a row.

_ROWS_PER_BIN = 3
_FEWEST_PAIRED, _WORK = 20, 4e7  # The work is rows times pairs of inputs.
_SHORTLIST = 4
_FAR = 1e12  # Distances to a wild value must not overflow.


class Space(NamedTuple):
    """Some columns of X, and the map `axes` [columns, d] under which their detail is isotropic."""

    columns: tuple[int, ...]
    origin: np.ndarray
    axes: np.ndarray

    def points(self, X: np.ndarray) -> np.ndarray:
        return np.clip((X[:, self.columns] - self.origin) @ self.axes, -_FAR, _FAR)


class Candidate(NamedTuple):
    """A space, the column of the residuals in which it showed most, and its score there."""

    space: Space
    target: int
    score: float


class Screen:
    """Scores the share of each residual's variance that fine bins explain and coarse ones don't."""

    def __init__(self, X: np.ndarray, residuals: Residuals, inputs: Sequence[int]) -> None:
        self._X, self._inputs, self._values = X, inputs, np.ascontiguousarray(residuals.values.T)
        self._totals = np.maximum(np.square(self._values).sum(axis=1), 1e-12)
        self._origin, self._scales = np.median(X, axis=0), input_scales(X)
        self._distinct, self._codes, self._ranks = {}, {}, {}
        for d in inputs:
            values, codes, counts = np.unique(X[:, d], return_inverse=True, return_counts=True)
            self._distinct[d], self._codes[d] = values, codes
            self._ranks[d] = (np.cumsum(counts) - counts)[codes] / len(X)

    def shortlist(self) -> list[Candidate]:
        """The likeliest of the single inputs, their pairs, and the best pair with a third."""
        singles = _best([self.grid((d,)) for d in self._inputs])
        most = max(_FEWEST_PAIRED, int(np.sqrt(2 * _WORK / len(self._X))))
        paired = sorted(each.space.columns[0] for each in singles[:most])
        pairs = _best([self.grid(pair) for pair in itertools.combinations(paired, 2)])
        best = pairs[0].space.columns if pairs else paired
        triples = _best([self.grid((*best, d)) for d in paired if d not in best])
        grids = _best(singles + pairs + triples[:1])[:_SHORTLIST]
        chosen = _best(grids + _best(list(self.joined(paired)))[:1])
        return [each for each in chosen if each.score > LEAST_GAIN + len(self._X) ** -0.5]

    def grid(self, columns: tuple[int, ...]) -> Candidate:
        axes = np.diag(1 / self._scales[list(columns)])
        return self._score(columns, axes, [self._ranks[d] for d in columns])

    def joined(self, inputs: Sequence[int]) -> Iterator[Candidate]:
        """Pairs that may count along one axis, as a day and an hour do: they fill a lattice."""
        for slow, fast in itertools.permutations(inputs, 2):
            outer, inner = self._distinct[slow], self._distinct[fast]
            size = len(outer) * len(inner)
            if min(len(outer), len(inner)) > 2 and 2 * GLOBAL_POINTS < size < 10 * len(self._X):
                steps = np.median(np.diff(outer)), np.ptp(inner) + np.median(np.diff(inner))
                order = (self._codes[slow] * len(inner) + self._codes[fast]) / size
                yield self._score((slow, fast), 1 / np.array(steps)[:, None], [order])

    def _score(
        self, columns: tuple[int, ...], axes: np.ndarray, ranks: list[np.ndarray]
    ) -> Candidate:
        fine = len(self._X) / _ROWS_PER_BIN
        coarse = min(GLOBAL_POINTS, fine / 4)
        scores = self._unexplained(ranks, coarse) - self._unexplained(ranks, fine)
        space = Space(columns, self._origin[list(columns)], axes)
        return Candidate(space, int(scores.argmax()), scores.max())

    def _unexplained(self, ranks: list[np.ndarray], count: float) -> np.ndarray:
        side, rows = max(round(count ** (1 / len(ranks))), 1), len(self._X)
        bins = sum((each * side).astype(int) * side**axis for axis, each in enumerate(ranks))
        sizes = np.bincount(bins)
        sums = np.array([np.bincount(bins, values) for values in self._values])
        within = self._totals - np.square(sums) @ (1 / np.maximum(sizes, 1))
        return within / self._totals * rows / max(rows - np.count_nonzero(sizes), 1)


def _best(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: -each.score)
