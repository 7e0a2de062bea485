"""A table's inputs as a sketch holds them, with no units and no long tails."""

from collections.abc import Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np
from scipy import special

from ..sites.neighbourhoods import People
from ..storage import INTEGER, saved
from ..tables import InputSchema
from .people import vary_widely
from .quantiles import Quantiles

_GRID = 200
_WAVES, _MOST_WAVES, _TAIL = 3, 128, 0.005


@saved(counts=[INTEGER], margins=[Quantiles | None])
class RankedInputs(NamedTuple):
    """A number becomes its level in its margin, or a label if it has only two values.

    :ivar counts: each column's labels, or zero. That of a group has one, as its labels stay behind.
    """

    counts: Sequence[int]
    margins: Sequence[Quantiles | None]

    @classmethod
    def of(cls, X: np.ndarray, schema: InputSchema, people: People) -> "RankedInputs":
        # A column that varies in too few rows would give those away.
        usual = np.quantile(X, 0.5, axis=0, method="lower")
        X = np.where(vary_widely(X, people) | ~people.are_common(np.equal(X, usual)), X, usual)
        margins = [
            None if column.group or column.labels else Quantiles.of(x, people).joined()
            for column, x in zip(schema.columns, X.T, strict=True)
        ]
        counts = (
            max(count, 1) if margin is None else 0 if margin.pair is None else 2
            for count, margin in zip(schema.label_counts, margins, strict=True)
        )
        return cls(tuple(counts), margins)

    def ranked(self, X: np.ndarray) -> np.ndarray:
        table = np.where(np.equal(self.counts, 1), 0.0, X)
        for d, margin in self._numbers():
            pair = margin.pair
            table[:, d] = margin.level_of(X[:, d]) if pair is None else X[:, d] > pair.mean()
        return table

    def restored(self, table: np.ndarray) -> np.ndarray:
        X = table.copy()
        for d, margin in self._numbers():
            pair = margin.pair
            X[:, d] = margin.at(table[:, d]) if pair is None else pair[table[:, d].astype(int)]
        return X

    def grid(self) -> np.ndarray:
        """Rows in which each number has its own distribution."""
        columns = (np.zeros(_GRID) if each is None else each.evenly(_GRID) for each in self.margins)
        return np.column_stack(list(columns))

    def lines(self, X: np.ndarray, exposures: Sequence[int]) -> np.ndarray:
        """The numbers without their units, exposures as logs, and each label's indicator."""
        both, numbers = np.vstack([X, self.grid()]), [d for d, _ in self._numbers()]
        for d in (d for d in exposures if both[len(X), d] > 0):
            both[:, d] = np.log(both[:, d].clip(both[len(X), d]))
        own, grid = np.split(both[:, numbers], [len(X)])
        spreads = np.where(np.ptp(grid, axis=0), grid.std(axis=0), np.inf)
        standard = (own - grid.mean(axis=0)) / spreads
        labels = (d for d, count in enumerate(self.counts) if count > 1 and d not in numbers)
        return np.hstack([standard, *(X[:, [d]] == np.arange(self.counts[d]) for d in labels)])

    def waves(self, X: np.ndarray, most: int) -> np.ndarray:
        """Up to `most` columns for each number's own curve, and then for simple interactions.

        They are functions of the numbers' levels, so no row is far out. Each has its prior's scale.
        """
        levels = [m.level_of(X[:, d]) for d, m in self._numbers() if m.pair is None]
        scores = [special.ndtri(own.clip(_TAIL, 1 - _TAIL)) for own in levels]
        cosines = (2 * np.cos(k * np.pi * own) / k for k in range(1, _WAVES + 1) for own in levels)
        products = (one * other / 2 for one, other in combinations(scores, 2))
        columns = chain((np.square(own) / 2 for own in scores), cosines, products)
        found = np.column_stack([X[:, :0], *islice(columns, min(most, _MOST_WAVES))])
        return np.asarray(found / np.sqrt(max(len(levels), 1)))

    def _numbers(self) -> list[tuple[int, Quantiles]]:
        return [(d, margin) for d, margin in enumerate(self.margins) if margin is not None]
