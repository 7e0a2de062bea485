"""One kind of group, in which each label has its own offset or its own curve."""

from collections.abc import Sequence

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_probability as tfp

from ..core.gaps import is_unlabelled
from ..core.level import matern32_between, whitened_features
from ..core.members import Members
from ..core.points import input_scales, winsorised
from ..initialise.tiling import place_points
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, OPTIONAL, saved
from ..transforms import value_of
from ..words import counted

_STARTING_SHAPE = {"curve_share": 0.5, "slope_share": 0.2, "pivots": 0.0}


@saved(
    key=[INTEGER],
    labels=NUMERIC,
    columns=[INTEGER],
    Z=NUMERIC,
    places=NUMERIC,
    room=INTEGER,
    lengthscales=OPTIONAL,
    curve_share=OPTIONAL,
    slope_share=OPTIONAL,
    pivots=OPTIONAL,
    moments=NUMERIC,
)
class Grouping(gpflow.Module):
    """One kind of group. Each has an offset, and over any `columns` a curve and a straight line.

    The line has `slope_share` of the variance, on average over the rows. The curve, a Matérn 3/2,
    has `curve_share` of the rest. The lines cross at `pivots`, in standard units, which lets a
    group's slope go with its level.

    :param key: the columns of X that together hold a row's label.
    :param labels: the values of those columns for each of G groups, sorted, [G, len(key)].
    :param columns: the inputs that a group's curve runs over. With none, it is flat.
    :param Z: each group's inducing points, [G, M, len(columns)].
    :param cells: the cell of its level that each group is in, [G].
    :param moments: the mean and the standard deviation of the columns, [2, len(columns)].
    :ivar places: each group's cell, and its position among the groups there, [G, 2].
    :ivar room: the most groups in any cell.
    """

    # How many labels there can be, or zero for no limit.
    most = 0
    # The Variables that have a row for each group, beside the labels and the places.
    by_group: tuple[str, ...] = ("Z",)

    def __init__(
        self,
        key: tuple[int, ...],
        labels: np.ndarray,
        columns: tuple[int, ...],
        Z: np.ndarray,
        lengthscales: np.ndarray,
        cells: np.ndarray,
        moments: np.ndarray,
    ) -> None:
        super().__init__()
        positions = pd.Series(cells).groupby(cells).cumcount().to_numpy()
        self.key, self.columns, self.room = key, columns, int(positions.max()) + 1
        self.labels, self.Z = state_variable(labels), state_variable(Z)
        self.places = state_variable(np.column_stack([cells, positions]))
        self.moments = state_variable(moments)
        self.lengthscales = self.curve_share = self.slope_share = self.pivots = None
        if columns:
            positive = gpflow.utilities.positive(lower=0.0)
            self.lengthscales = gpflow.Parameter(lengthscales, transform=positive)
            curve, slope, pivot = _STARTING_SHAPE.values()
            self.curve_share = gpflow.Parameter(curve, transform=tfp.bijectors.Sigmoid())
            self.slope_share = gpflow.Parameter(slope, transform=tfp.bijectors.Sigmoid())
            self.pivots = gpflow.Parameter(np.full(len(columns), pivot))

    @property
    def width(self) -> int:
        """How many of a cell's inducing values belong to these groups."""
        return int(self.room * self.Z.shape[1])

    @property
    def count(self) -> int:
        """Of the groups that have a label, which a stream's spare ones do not."""
        return int(np.sum(~is_unlabelled(self.labels.numpy())))

    def title(self, names: Sequence[str]) -> str:
        key, over = (" and ".join(names[d] for d in each) for each in (self.key, self.columns))
        curves = f", each with a curve over {over}" if over else ""
        return f"{counted(self.count, 'group')} of {key}{curves}"

    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each row's group [N, 1], and its weight there, which is zero for an unknown label."""
        given, count = tf.gather(X, self.key, axis=1), self.labels.shape[0]
        # Each column in turn narrows the search, among the labels that agree on those before it.
        first = tf.zeros(count, tf.int64), tf.zeros(tf.shape(X)[:1], tf.int64)
        for values in zip(*(tf.unstack(a, axis=1) for a in (self.labels, given)), strict=True):
            ranks = (tf.searchsorted(tf.sort(values[0]), v, out_type=tf.int64) for v in values)
            codes = [start * count + rank for start, rank in zip(first, ranks, strict=True)]
            first = tuple(tf.searchsorted(codes[0], c, out_type=tf.int64) for c in codes)
        groups = tf.minimum(tf.cast(first[1], tf.int32), count - 1)
        known = tf.reduce_all(tf.gather(self.labels, groups) == given, axis=1)
        return groups[:, None], tf.cast(known, X.dtype)[:, None]

    def features(self, X: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        """What maps these groups' whitened values in each row's cell [N] to the row, [N, width]."""
        groups, known = self.locate(X)
        cell, position = tf.unstack(tf.cast(tf.gather(self.places, groups[:, 0]), tf.int32), axis=1)
        own = known = known * tf.cast(cell == cells, X.dtype)[:, None]
        if self.columns:
            members = Members.of(groups, known, length=None)
            Z, points = self._inducing(members.cells), tf.gather(self._points(X), members.rows)
            A = whitened_features(self._covariance, Z, points)
            A *= members.weights[..., None]
            own = tf.math.unsorted_segment_sum(A, members.rows, tf.shape(X)[0])
        spread = tf.one_hot(position, self.room, dtype=X.dtype)[:, :, None] * own[:, None]
        return tf.reshape(spread, [-1, self.width])

    def prior_variance(self, X: tf.Tensor) -> tf.Tensor:
        """[N, 1]."""
        if not self.columns:
            return tf.ones_like(X[:, :1])
        lines = self._lines(self._points(X))
        return 1.0 + value_of(self.slope_share) * (tf.reduce_sum(lines**2, 1, keepdims=True) - 1.0)

    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        if not self.columns:
            return self.alike(X)
        points = self._points(X)
        return self.alike(X) * self._covariance(points, points)

    def alike(self, X: tf.Tensor) -> tf.Tensor:
        """One for each pair of rows that have the same label, known or not, [N, N]."""
        given = tf.gather(X, self.key, axis=1)
        return tf.cast(tf.reduce_all(given[:, None] == given, axis=-1), X.dtype)

    def positions_of(self, given: np.ndarray) -> np.ndarray:
        """That of each of some labels among these groups', or -1."""
        known = pd.MultiIndex.from_arrays(self.labels.numpy().T)
        return np.asarray(known.get_indexer(pd.MultiIndex.from_arrays(given.T)))

    def restart(self, X: np.ndarray) -> None:
        """Take the curves' units from these rows, and forget what earlier ones said of shape."""
        if self.lengthscales is None or not self.lengthscales.trainable:
            return
        own = X[:, self.columns]
        self.moments.assign([winsorised(own).mean(axis=0), input_scales(own)])
        self.lengthscales.assign(2 * input_scales(own))
        for name, start in _STARTING_SHAPE.items():
            if (parameter := getattr(self, name)).trainable:
                parameter.assign(np.full(parameter.shape, start))

    def placed(self, X: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Inducing points [G, M, len(columns)] for the rows of some groups, numbered from zero."""
        scales = self.moments.numpy()[1]
        return scales * place_points(X[:, self.columns] / scales, groups, self.Z.shape[1], rng)

    def _points(self, X: tf.Tensor) -> tf.Tensor:
        """Rows, as `_covariance` takes them."""
        return tf.gather(X, self.columns, axis=1)

    def _inducing(self, groups: tf.Tensor) -> tf.Tensor:
        """The inducing points of some groups, likewise."""
        return tf.gather(self.Z, groups)

    def _covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        scale, share = value_of(self.lengthscales), value_of(self.curve_share)
        curve = 1.0 - share + share * matern32_between(left / scale, right / scale)
        line = tf.matmul(self._lines(left), self._lines(right), transpose_b=True)
        return curve + value_of(self.slope_share) * (line - curve)

    def _lines(self, points: tf.Tensor) -> tf.Tensor:
        """Features whose squares sum to one, on average over the rows."""
        pivots = value_of(self.pivots)
        standard = (points - self.moments[0]) / self.moments[1]
        return (standard - pivots) * tf.math.rsqrt(tf.reduce_sum(1.0 + tf.square(pivots)))
