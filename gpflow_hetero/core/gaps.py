"""Missing inputs: they are filled in for training, and integrated out of predictions."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ..copula.filling import Filler, even_noise
from ..copula.margins import Margin
from ..copula.table import TableCopula
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..storage import INTEGER, saved
from ..tables import InputSchema
from ..tables.inputs import input_title

FILLINGS = 32
_MOST_ROWS, _MOST_VALUES, _MOST_SCORES = 2000, 200, 64
# A table without gaps may never need its distribution, and for a very wide one EM would take longer
# than the fit. So those get only the start of EM.
_EM_STEPS = 6
# A row that lacks its group's label is a group of its own, with a code that counts down from here.
_UNLABELLED_IN_TRAINING, _UNLABELLED_LATER = -(2**22), -(2**23)
# Those of whole modules come first, and then those of the people who stand in for theirs.
_MADE_UP_SITES, _MADE_UP_PEOPLE = -3 * 2**22, -13 * 2**20


@saved(columns=[[INTEGER]], copulas=[TableCopula])
@dataclass(frozen=True, eq=False, repr=False)
class InputDistribution:
    """That of the columns of X, other than groups. Very many are split into independent sets."""

    columns: Sequence[Sequence[int]]
    copulas: Sequence[TableCopula]

    @classmethod
    def of(cls, X: np.ndarray, schema: InputSchema) -> "InputDistribution":
        margins = {
            d: Margin.of(x, column.kind == "category", _MOST_VALUES)
            for d, (column, x) in enumerate(zip(schema.columns, X.T.astype(float), strict=True))
            if not column.group
        }
        for d in (d for d, margin in margins.items() if not len(margin.values)):
            raise ValueError(
                f"{input_title(schema.names[d])} is empty in every row that observes an output. "
                "Fill it in, or build the model without it."
            )
        sets = (np.cumsum([margin.width for margin in margins.values()]) - 1) // _MOST_SCORES
        columns = [np.array(list(margins))[sets == k].tolist() for k in np.unique(sets)]
        steps = _EM_STEPS if len(columns) == 1 and np.isnan(X[:, columns[0]]).any() else 0
        X = X[np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS]].astype(float)
        copulas = [
            TableCopula.learn(X[:, own], [margins[d] for d in own], steps) for own in columns
        ]
        return cls(tuple(map(tuple, columns)), tuple(copulas))

    def typical(self, X: np.ndarray) -> np.ndarray:
        """X for training, with each gap's expected value given the rest of its row."""
        X = X.copy()
        for own, filler in zip(map(list, self.columns), self._fillers, strict=True):
            X[:, own] = filler.typical(X[:, own].astype(float), FILLINGS)
        return _with_own_groups(X, _UNLABELLED_IN_TRAINING)

    def spread(self, X: np.ndarray, count: int = FILLINGS) -> np.ndarray:
        """X, filled in ways [count, N, D] that stand for the distribution of each row's gaps."""
        fillings = np.repeat(X[None], count, axis=0)
        for own, filler in zip(map(list, self.columns), self._fillers, strict=True):
            fillings[..., own] = filler.spread(X[:, own].astype(float), count)
        return _with_own_groups(fillings, _UNLABELLED_LATER)

    def fillings(self, X: tf.Tensor) -> tf.Tensor:
        """As `spread`, for predictions. It can be traced, and passes no gradient into a gap."""
        given = tf.stop_gradient(tf.cast(X, tf.float64))
        is_gap = tf.math.is_nan(given)
        labels = _UNLABELLED_LATER - tf.cumsum(tf.cast(is_gap, tf.float64))
        parts = [tf.tile(labels[None], [FILLINGS, 1, 1])]
        for own, filler in zip(self.columns, self._fillers, strict=True):
            noise = even_noise(len(filler.copula.mean), FILLINGS)
            parts.append(filler.in_graph(tf.gather(given, own, axis=1), noise))
        order, modelled = np.arange(X.shape[1]), [d for own in self.columns for d in own]
        order[modelled] = X.shape[1] + np.arange(len(modelled))
        return tf.where(is_gap, tf.cast(tf.gather(tf.concat(parts, 2), order, axis=2), X.dtype), X)

    @functools.cached_property
    def _fillers(self) -> list[Filler]:
        with tf.init_scope():
            return list(map(Filler, self.copulas))

    def sample(self, count: int, width: int) -> np.ndarray:
        """Rows [count, width] like those of X, with zero in the columns of groups."""
        X, rng = np.zeros((count, width)), np.random.default_rng(0)
        for own, filler in zip(map(list, self.columns), self._fillers, strict=True):
            noise = rng.normal(size=(1, len(filler.copula.mean), count))
            drawn = filler.filled(np.full((1, len(own)), np.nan), noise)[:, 0]
            is_whole = [not np.any(margin.values % 1) for margin in filler.copula.margins]
            X[:, own] = np.where(is_whole, np.round(drawn), drawn)
        return X


def columns_with_gaps(schema: InputSchema, likelihood: HeterogeneousLikelihood) -> set[int]:
    """The columns of X that may have missing values: all but exposures and the like."""
    read = (d for output in likelihood.outputs.values() for d in output.input_columns)
    return set(range(len(schema.names))).difference(read)


def is_unlabelled(labels: np.ndarray) -> np.ndarray:
    """Which rows [N, K] of a group's columns stand for a missing label."""
    return np.any((labels <= _UNLABELLED_IN_TRAINING) & (labels > _UNLABELLED_LATER), axis=1)


def is_made_up(labels: np.ndarray) -> np.ndarray:
    """Which are of the groups that stand in for a module's."""
    return np.any(labels <= _MADE_UP_SITES, axis=1)


def is_site(labels: np.ndarray) -> np.ndarray:
    """Which labels [N] each stand for a whole module."""
    return (labels <= _MADE_UP_SITES) & (labels > _MADE_UP_PEOPLE)


def made_up_labels(numbers: np.ndarray, are_sites: bool) -> np.ndarray:
    return (_MADE_UP_SITES if are_sites else _MADE_UP_PEOPLE) - numbers


def spare_labels(count: int, width: int) -> np.ndarray:
    """Labels [count, width] that count as missing, and that no row has."""
    return np.tile(_UNLABELLED_LATER + 1.0 + np.arange(count)[:, None], width)


def _with_own_groups(X: np.ndarray, first: int) -> np.ndarray:
    gaps = np.isnan(X)
    return np.where(gaps, first - np.cumsum(gaps, axis=-2), X).astype(X.dtype)
