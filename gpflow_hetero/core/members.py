"""Which rows belong to which cells, packed so that each cell's algebra is a matrix product."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..internals import is_under_xla

_LENGTHS = 2 ** np.arange(7, dtype=np.int32)


class Members(NamedTuple):
    """The rows of each cell, in B chunks of one length S. The padding has a weight of zero."""

    cells: tf.Tensor  # [B]
    rows: tf.Tensor  # [B, S]
    weights: tf.Tensor  # [B, S]

    @classmethod
    def of(cls, cells: tf.Tensor, weights: tf.Tensor, length: Any = 1) -> "Members":
        """From each row's cells and weights, both [N, K].

        :param length: the rows in a chunk, or None for as many as suits the cells.
        """
        rows = tf.repeat(tf.range(tf.shape(cells)[0]), cells.shape[1])
        cells, weights = tf.reshape(cells, [-1]), tf.reshape(weights, [-1])
        if is_under_xla():
            return cls(cells, rows[:, None], weights[:, None])
        kept = tf.where(weights > 0)[:, 0]
        kept = tf.gather(kept, tf.argsort(tf.gather(cells, kept), stable=True))
        cells, rows, weights = (tf.gather(part, kept) for part in (cells, rows, weights))

        if length is None:
            density = tf.size(cells) // tf.maximum(tf.size(tf.unique(cells)[0]), 1)
            length = tf.reduce_max(tf.where(density >= 3 * _LENGTHS, _LENGTHS, 1))
        first, end = (tf.searchsorted(cells, cells, side) for side in ("left", "right"))
        starts = tf.cast(tf.where((tf.range(tf.size(cells)) - first) % length == 0), tf.int32)
        slots = starts + tf.range(length)
        inside = slots < tf.gather(end, starts)
        slots = tf.where(inside, slots, starts)
        weights = tf.gather(weights, slots) * tf.cast(inside, weights.dtype)
        return cls(tf.gather(cells, starts[:, 0]), tf.gather(rows, slots), weights)

    def over_pairs(self, values: tf.Tensor, X: tf.Tensor) -> tf.Tensor:
        """For chunks of one row, values [..., B, B] summed within cells into [..., N, N]."""
        values *= tf.cast(self.cells[:, None] == self.cells, values.dtype)
        rows, count = self.rows[:, 0], tf.shape(X)[0]
        for _ in range(2):
            sums = tf.math.unsorted_segment_sum(tf.transpose(values), rows, count)
            values = tf.linalg.matrix_transpose(tf.transpose(sums))
        return values
