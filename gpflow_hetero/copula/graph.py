"""`TableCopula.spread` in TensorFlow, so that traced and exported predictions can take gaps."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .normal import NARROW
from .propagation import DAMPING, EXACT
from .table import TableCopula, even_noise

_SWEEPS = 5


class GraphCopula:
    """Each margin is a row of some tables, so a graph does not grow with the columns."""

    def __init__(self, copula: TableCopula, count: int) -> None:
        self._copula, self._noise = copula, even_noise(len(copula.mean), count)
        margins, spans = copula.margins, copula.spans
        self._columns = np.repeat(range(len(margins)), [margin.width for margin in margins])
        knots, at_knots = [], []
        for margin, span in zip(margins, spans, strict=True):
            values, mean = np.unique(margin.values), copula.mean[None, span]
            low, high, anchor = margin.intervals(values, mean)
            beside = margin.intervals(np.nextafter(values, np.inf), mean).low
            anchor = np.where(anchor < 0, -1, anchor + span.start)
            knots += [values] * margin.width
            at_knots += list(np.transpose([low, high, anchor, beside]))
        self._knots, self._at_knots = _stacked(knots), _stacked(at_knots)
        self._is_class = np.array([margin.width > 1 for margin in margins])
        self._is_label = np.array([margin.labelled for margin in margins])
        members, counts, offsets = zip(*(margin.by_score() for margin in margins), strict=True)
        self._members, self._offsets = _stacked(members), _stacked(offsets)
        self._runs = _stacked([np.c_[np.cumsum(own) - own, own] for own in counts]).astype(float)
        self._scores = _stacked([np.r_[span] for span in spans])

    def spread(self, table: tf.Tensor) -> tf.Tensor:
        """A table [N, D] of float64, filled in `count` ways [count, N, D]."""
        mean, cov = self._conditional(*self._intervals(table))
        cov = (cov + tf.linalg.matrix_transpose(cov)) / 2 + 1e-9 * np.eye(len(self._noise))
        scores = mean + self._copula.mean[:, None] + tf.matmul(tf.linalg.cholesky(cov), self._noise)
        values = self._values_at(tf.transpose(scores, [1, 2, 0]))
        return tf.where(tf.math.is_nan(table), tf.transpose(values, [1, 2, 0]), table)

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

    def _conditional(self, low: tf.Tensor, high: tf.Tensor, anchor: tf.Tensor) -> list[tf.Tensor]:
        """The scores' mean [N, S, 1] and covariance, by expectation propagation."""
        identity = np.eye(len(self._noise))
        anchors = tf.one_hot(tf.cast(anchor, tf.int32), len(identity), dtype=low.dtype)
        less, more = identity - anchors, identity + anchors
        prior = tf.matmul(tf.matmul(less, self._copula.covariance), less, transpose_b=True)
        inverse, is_loose = tf.linalg.inv(prior), high - low >= NARROW

        def combined(factors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            cov = tf.linalg.inv(inverse + tf.linalg.diag(factors[0]))
            return tf.linalg.matvec(cov, factors[1]), cov

        def sweep(factors: tf.Tensor) -> list[tf.Tensor]:
            mean, cov = combined(factors)
            variance = tf.linalg.diag_part(cov)
            rest = 1.0 / tf.maximum(1.0 / variance - factors[0], 1 / EXACT)
            better = _factors(low, high, rest * (mean / variance - factors[1]), rest)
            return [tf.where(is_loose, factors + DAMPING * (better - factors), factors)]

        first = _factors(low, high, tf.zeros_like(low), tf.linalg.diag_part(prior))
        (last,) = tf.while_loop(lambda _: True, sweep, [first], maximum_iterations=_SWEEPS)
        mean, cov = combined(last)
        return [more @ mean[..., None], tf.matmul(more @ cov, more, transpose_b=True)]

    def _values_at(self, scores: tf.Tensor) -> tf.Tensor:
        """[D, count, N] from [S, count, N], as `Margin.values_at`."""
        own = tf.gather(scores, self._scores)
        chosen = tf.argmax(own + self._offsets[..., None, None], 1)
        start, count = tf.unstack(tf.gather(self._runs, chosen, batch_dims=1), 2, axis=-1)
        digits = 1e3 * own[:, -1] % 1.0
        levels = tf.where(self._is_class[:, None, None], digits, _normal_cdf(own[:, 0])) * count
        places = tf.where(self._is_label[:, None, None], tf.floor(levels), levels - 0.5)
        places = start + tf.clip_by_value(places, 0.0, count - 1)
        left, right = (
            tf.gather(self._members, tf.cast(whole, tf.int32), batch_dims=1)
            for whole in (tf.floor(places), tf.math.ceil(places))
        )
        return left + places % 1.0 * (right - left)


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


def _stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Each is lengthened by repeating its last entry."""
    positions = np.arange(max(map(len, rows)))
    return np.array([row.take(positions, axis=0, mode="clip") for row in rows])
