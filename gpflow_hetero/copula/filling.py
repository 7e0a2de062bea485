"""Filling a table's gaps. It is in TensorFlow, so that traced and exported predictions can too."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import stats

from ..likelihoods.quadrature import sobol_normals
from ..memory import chunks
from .normal import NARROW
from .propagation import DAMPING, EXACT
from .table import TableCopula

_SWEEPS = 5


class Filler:
    """Tables are float64 [N, D]. A row is filled in the same ways whatever the other rows are.

    `shifts` [N, S] move each row's scores by what else is known of it. Each margin is a row of
    some arrays, so a graph does not grow with the columns.
    """

    def __init__(self, copula: TableCopula) -> None:
        self.copula, margins, spans = copula, copula.margins, copula.spans
        self._columns = np.repeat(range(len(margins)), [margin.width for margin in margins])
        knots, at_knots = [], []
        for margin, span in zip(margins, spans, strict=True):
            values, mean = np.unique(margin.values), np.zeros((1, margin.width))
            low, high, anchor = margin.intervals(values, mean)
            beside = margin.intervals(np.nextafter(values, np.inf), mean).low
            anchor = np.where(anchor < 0, -1, anchor + span.start)
            knots += [values] * margin.width
            at_knots += list(np.transpose([low, high, anchor, beside]))
        self._knots, self._at_knots = _stacked(knots), _stacked(at_knots)
        self._is_class = np.array([margin.width > 1 for margin in margins])
        self._is_label = np.array([margin.labelled for margin in margins])
        by_score = zip(*(margin.by_score() for margin in margins), strict=True)
        members, counts, self._offsets = map(np.concatenate, by_score)
        self._members = tf.constant(members)
        self._runs = np.c_[np.cumsum(counts) - counts, counts].astype(float)
        self._scores = _stacked([np.r_[span] for span in spans])

    def typical(
        self, table: np.ndarray, count: int, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        """The table, with the mean of `count` fillings for a number, or the mode for a label."""
        result = table.copy()
        for rows in chunks(len(table), count * len(self._columns)):
            fillings = self.spread(table[rows], count, None if shifts is None else shifts[rows])
            for d in np.flatnonzero(np.isnan(table[rows]).any(axis=0)):
                own = fillings[:, (gaps := np.isnan(table[rows, d])), d]
                result[rows, d][gaps] = stats.mode(own).mode if self._is_label[d] else own.mean(0)
        return result

    def spread(self, table: np.ndarray, count: int, shifts: np.ndarray | None = None) -> np.ndarray:
        """The table, filled in `count` ways [count, N, D] that cover each row's gaps evenly."""
        return self.filled(table, even_noise(len(self._columns), count), shifts)

    def filled(
        self, table: np.ndarray, noise: np.ndarray, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        """The table [count, N, D], filled from standard normal noise [N or 1, S, count]."""
        N, (S, count) = len(table), noise.shape[1:]
        result, noise = np.repeat(table[None], count, axis=0), np.broadcast_to(noise, (N, S, count))
        incomplete = np.flatnonzero(np.isnan(table).any(axis=1))
        for rows in (incomplete[at] for at in chunks(len(incomplete), S * max(S, count))):
            with tf.init_scope():
                own = None if shifts is None else shifts[rows]
                result[:, rows] = self.in_graph(tf.constant(table[rows]), noise[rows], own)
        return result

    def in_graph(
        self, table: tf.Tensor, noise: np.ndarray, shifts: np.ndarray | None = None
    ) -> tf.Tensor:
        """As `filled`, for all the rows at once. It can be traced."""
        mean, cov = self.conditional(table, shifts)
        cov += 1e-9 * np.eye(len(self._columns))
        scores = mean[..., None] + tf.matmul(tf.linalg.cholesky(cov), noise)
        gaps, copies = tf.where(tf.math.is_nan(table)), [1, 1, noise.shape[-1]]
        values = self._values_at(scores, *tf.unstack(gaps, 2, axis=1))
        result = tf.tensor_scatter_nd_update(tf.tile(table[..., None], copies), gaps, values)
        return tf.transpose(result, [2, 0, 1])

    def conditional(self, table: tf.Tensor, shifts: np.ndarray | None) -> list[tf.Tensor]:
        """The scores' mean [N, S] and covariance [N, S, S] given each row's cells.

        This is `propagation.condition`, with a fixed number of sweeps.
        """
        (low, high, anchor), identity = self._intervals(table), np.eye(len(self._columns))
        anchors = tf.one_hot(tf.cast(anchor, tf.int32), len(identity), dtype=low.dtype)
        less, more = identity - anchors, identity + anchors
        centre = tf.constant(self.copula.mean + (0.0 if shifts is None else shifts))
        low, high = (end - tf.linalg.matvec(less, centre) for end in (low, high))
        prior = tf.reduce_sum(tf.matmul(less, self.copula.covariance) * less, -1)
        inverse = tf.matmul(more, np.linalg.inv(self.copula.covariance), transpose_a=True) @ more
        is_loose = (high - low >= NARROW) & (tf.math.is_finite(low) | tf.math.is_finite(high))

        def combined(factors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """The differences' mean, and R, where their covariance is RᵀR."""
            chol = tf.linalg.cholesky(inverse + tf.linalg.diag(factors[0]))
            root = tf.linalg.triangular_solve(chol, identity)
            return tf.linalg.matvec(root, tf.linalg.matvec(root, factors[1]), True), root

        def sweep(factors: tf.Tensor) -> list[tf.Tensor]:
            mean, root = combined(factors)
            variance = tf.reduce_sum(tf.square(root), -2)
            rest = 1.0 / tf.maximum(1.0 / variance - factors[0], 1 / EXACT)
            better = _factors(low, high, rest * (mean / variance - factors[1]), rest)
            return [tf.where(is_loose, factors + DAMPING * (better - factors), factors)]

        first, goes_on = _factors(low, high, tf.zeros_like(low), prior), tf.reduce_any(is_loose)
        (last,) = tf.while_loop(lambda _: goes_on, sweep, [first], maximum_iterations=_SWEEPS)
        mean, root = combined(last)
        root = tf.matmul(root, more, transpose_b=True)
        return [centre + tf.linalg.matvec(more, mean), tf.matmul(root, root, transpose_a=True)]

    def _intervals(self, table: tf.Tensor) -> list[tf.Tensor]:
        """The three parts of `Intervals`, each [N, S]."""
        x = tf.gather(tf.transpose(table), self._columns)
        is_gap = tf.math.is_nan(x)
        x = tf.where(is_gap, self._knots[:, :1], x)
        above = tf.minimum(tf.searchsorted(self._knots, x), self._knots.shape[1] - 1)
        ends = tf.maximum(above - 1, 0), above
        left, right = (tf.gather(self._knots, at, batch_dims=1) for at in ends)
        before, after = (tf.gather(self._at_knots, at, batch_dims=1) for at in ends)
        share = tf.clip_by_value(tf.math.divide_no_nan(x - left, right - left), 0.0, 1.0)
        between = before[..., 3] + share * (after[..., 3] - before[..., 3])
        is_blank = is_gap | (self._is_class[self._columns, None] & (x != right))
        found = tf.stack([between, between, -tf.ones_like(x)], -1)
        found = tf.where((x == right)[..., None], after[..., :3], found)
        found = tf.where(is_blank[..., None], np.array([-np.inf, np.inf, -1.0]), found)
        return list(tf.unstack(tf.transpose(found), 3))

    def _values_at(self, scores: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        """The values [G, count] that scores [N, S, count] stand for in some cells.

        They stay within the range of the margin's sample.
        """
        _, S, count = scores.shape
        positions = tf.gather(self._scores, columns)
        own = tf.gather(tf.reshape(scores, [-1, count]), S * rows[:, None] + positions)
        largest = tf.argmax(own + tf.gather(self._offsets, positions)[..., None], 1)
        chosen = tf.gather(positions, largest, batch_dims=1)
        start, size = tf.unstack(tf.gather(self._runs, chosen), 2, axis=-1)
        is_class, is_label = (
            tf.gather(x[:, None], columns) for x in (self._is_class, self._is_label)
        )
        # A score's later digits are as good as uniform, and pick among classes that share it.
        levels = tf.where(is_class, 1e3 * own[:, -1] % 1.0, _normal_cdf(own[:, 0])) * size
        places = tf.where(is_label, tf.floor(levels), levels - 0.5)
        places = start + tf.clip_by_value(places, 0.0, size - 1)
        left, right = (
            tf.gather(self._members, tf.cast(whole, tf.int32))
            for whole in (tf.floor(places), tf.math.ceil(places))
        )
        return left + places % 1.0 * (right - left)


@functools.cache
def even_noise(width: int, count: int) -> np.ndarray:
    """[1, width, count] in opposite pairs, of unit variance, and as uncorrelated as can be."""
    left, _, right = np.linalg.svd(sobol_normals(width, count // 2).T, full_matrices=False)
    noise = np.hstack([left @ right, -left @ right])
    return np.asarray(noise / noise.std(axis=1, keepdims=True))[None]


def _factors(low: tf.Tensor, high: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """The precisions and the shifts [2, N, S], as `Factors.matching`."""
    sd = tf.sqrt(variance)
    a, b = (tf.clip_by_value((end - mean) / sd, -30.0, 30.0) for end in (low, high))
    mass = tf.where(a > -b, _normal_cdf(-a) - _normal_cdf(-b), _normal_cdf(b) - _normal_cdf(a))
    left, right = (tf.exp(-0.5 * end**2) / (math.sqrt(2 * math.pi) * mass) for end in (a, b))
    is_point = b - a < NARROW
    move = tf.where(is_point, (a + b) / 2, left - right)
    kept = tf.where(is_point, (b - a) ** 2 / 12, 1.0 + a * left - b * right - move**2)
    total = 1.0 / tf.maximum(kept * variance, 1 / EXACT)
    precision = tf.maximum(total - 1 / variance, 0.0)
    return tf.stack([precision, precision * mean + total * sd * move])


def _normal_cdf(z: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.math.erfc(z / -math.sqrt(2))


def _stacked(rows: Sequence[np.ndarray]) -> tf.Tensor:
    """Each is lengthened by repeating its last entry."""
    positions = np.arange(max(map(len, rows)))
    return tf.constant(np.array([row.take(positions, axis=0, mode="clip") for row in rows]))
