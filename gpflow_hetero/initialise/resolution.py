"""A quick search for the size of a level's cells and their lengthscale, by Gaussian regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .evidence import Evidence
from .residuals import Residuals, observed_alike
from .tiling import centres_of, distances, spacing_of

POINTS = 16

_FEWEST_ROWS, _MOST_ROWS, _ROWS_TO_SEARCH = 12, 2048, 8192  # In a cell, and in all.
_FEWEST_CELLS, _HALVINGS_APART = 4, 4
# What a coarse level's points miss counts against the fine level's noise, so it must be smooth.
COARSE_LENGTHSCALE = 4.0
_LENGTHSCALES = 2.0 ** np.arange(0.5, 5)  # In spacings of the points.
_ADAPTATIONS = 1.0, 0.5, 0.0
_NOISE_RATIOS = np.geomspace(1e-5, 100, 22)


class Resolution(NamedTuple):
    """What suits a level. A cell's lengthscale is `lengthscale` times its `scales`.

    :ivar rows: in a cell.
    :ivar adaptation: one if the lengthscale follows a cell's own spacing, and zero if it does not.
    :ivar spreads: [T], the level's standard deviation in each column of the residuals.
    :ivar noises: [T], the variance that it leaves.
    :ivar bound: of Titsias (2009), in nats a value, up to a constant.
    """

    rows: int
    lengthscale: float
    adaptation: float
    spreads: np.ndarray
    noises: np.ndarray
    bound: float


def scales_of(Z: np.ndarray, adaptation: float) -> np.ndarray:
    """For each cell, a mean of its own points' spacing and the typical one."""
    spacing = spacing_of(Z)
    return spacing**adaptation * np.median(spacing) ** (1 - adaptation)


def search_resolutions(points: np.ndarray, residuals: Residuals, fewest: float) -> list[Resolution]:
    """The levels that suit the residuals, coarse to fine, with at least `fewest` rows in a cell."""
    ladder = _ladder(points, max(fewest, _FEWEST_ROWS))
    alone = [_Cells(points, residuals, blocks).search(1.0) for blocks in ladder]
    # These cells have hard edges, so the bound already charges for each halving.
    step = int(np.argmax(list(map(_bound, alone))))
    if step < 2:
        return [_Cells(points, residuals, ladder[step]).search(*_ADAPTATIONS)]
    # The bound sees only the training rows, and would seldom ask for a coarser level. But that is
    # what carries slow changes across the gaps that are wider than a fine cell.
    cells = _Cells(points, residuals, ladder[max(step - _HALVINGS_APART, 0)])
    coarse = max((cells.fit(COARSE_LENGTHSCALE, a) for a in _ADAPTATIONS), key=_bound)
    # On what that leaves, the shortest lengthscale often has the best bound but predicts worse.
    fine = _Cells(points, cells.take_out(coarse), ladder[step])
    return [coarse, fine.search(*_ADAPTATIONS, lengthscales=_LENGTHSCALES[1:])]


def _bound(resolution: Resolution) -> float:
    return resolution.bound


def _ladder(points: np.ndarray, fewest: float) -> list[np.ndarray]:
    """A few thousand rows, as blocks [B, n] of neighbours that are halved again and again."""
    rng = np.random.default_rng(0)
    blocks = rng.permutation(len(points))[None]
    while blocks.shape[1] > min(_MOST_ROWS, max(len(points) / _FEWEST_CELLS, 2 * fewest)):
        blocks = _halved(points, blocks)
    ladder = [rng.permutation(blocks)[: _ROWS_TO_SEARCH // blocks.shape[1]]]
    while ladder[-1].shape[1] >= 2 * fewest:
        ladder.append(_halved(points, ladder[-1]))
    return ladder


def _halved(points: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Each block of rows [B, n], cut across its widest axis."""
    own = points[blocks]
    along = own[np.arange(len(own)), :, own.std(axis=1).argmax(axis=1)]
    ordered, half = np.take_along_axis(blocks, along.argsort(axis=1), axis=1), blocks.shape[1] // 2
    return np.concatenate([ordered[:, :half], ordered[:, -half:]])


class _Cells:
    """Blocks of rows, each with its own inducing points, and with hard edges between them."""

    def __init__(self, points: np.ndarray, residuals: Residuals, blocks: np.ndarray) -> None:
        self._residuals, self._blocks, own = residuals, blocks, points[blocks]
        self._y, self._seen = residuals.values[blocks], residuals.seen[blocks]
        self._counts = np.maximum(self._seen.sum(axis=(0, 1)), 1)
        self._Z = centres_of(own[:, :: 1 + blocks.shape[1] // (8 * POINTS)], POINTS)
        self._distances = distances(self._Z, self._Z), distances(self._Z, own)

    def search(self, *adaptations: float, lengthscales: np.ndarray = _LENGTHSCALES) -> Resolution:
        """For each adaptation, lengthen the lengthscale for as long as the bound rises."""
        found = []
        for adaptation in adaptations:
            for number, lengthscale in enumerate(lengthscales):
                found.append(self.fit(lengthscale, adaptation))
                if number and not found[-1].bound > found[-2].bound:
                    break
        return max(found, key=_bound)

    def fit(self, lengthscale: float, adaptation: float) -> Resolution:
        """Each column takes the noise and the signal variance that give it the highest bound."""
        bounds, noises, ratios = np.zeros((3, len(self._counts)))
        for columns, evidence in self._regressions(lengthscale, adaptation):
            left, count = evidence.unexplained(self._y[..., columns]), self._counts[columns]
            each = evidence.bound(left, count)
            best = each.argmax(axis=0), np.arange(len(columns))
            bounds[columns], ratios[columns] = each[best], _NOISE_RATIOS[best[0]]
            noises[columns] = np.maximum(left[best] / count, 1e-12)
        rows, bound = self._blocks.shape[1], bounds.sum() / self._counts.sum()
        return Resolution(rows, lengthscale, adaptation, np.sqrt(noises / ratios), noises, bound)

    def take_out(self, fit: Resolution) -> Residuals:
        """The residuals less a fit's posterior mean."""
        values = self._residuals.values.copy()
        for columns, evidence in self._regressions(fit.lengthscale, fit.adaptation):
            y, ratios = self._y[..., columns], (fit.noises / fit.spreads**2)[columns]
            mean = evidence.A.swapaxes(1, 2) @ evidence.weights(y, ratios)
            values[self._blocks[..., None], columns] = y - mean
        return self._residuals._replace(values=values)

    def _regressions(
        self, lengthscale: float, adaptation: float
    ) -> Iterator[tuple[list[int], Evidence]]:
        """One for each set of columns that are seen alike."""
        scales = lengthscale * scales_of(self._Z, adaptation)[:, None, None]
        among, across = (distance / scales for distance in self._distances)
        for columns in observed_alike(self._seen):
            seen = self._seen[:, None, :, columns[0]]
            yield columns, Evidence(among, across, _NOISE_RATIOS, seen)
