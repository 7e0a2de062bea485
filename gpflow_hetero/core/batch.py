"""Rows as the bound takes them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

NO_SLOT = -1
# Encoded X and Y.
Rows = tuple[np.ndarray, np.ndarray]


class Batch(NamedTuple):
    """Encoded rows, as arrays or tensors.

    :ivar Y: as the likelihood takes it, with NaN for what is not observed.
    :ivar weight: [N], the factor on each row's log likelihood.
    :ivar slot: [N], the place of each pseudo-row in the model's store. A real row has `NO_SLOT`.
    """

    X: Any
    Y: Any
    weight: Any
    slot: Any

    @classmethod
    def of(cls, X: Any, Y: Any, weight: Any = 1.0) -> "Batch":
        """Real rows, with one weight or with a weight each."""
        if tf.is_tensor(X):
            weights = tf.ones(tf.shape(X)[:1], X.dtype) * weight
            return cls(X, Y, weights, tf.fill(tf.shape(X)[:1], NO_SLOT))
        # Broadcasting takes no memory, which matters for rows that are mapped from a file.
        columns = np.asarray(weight, X.dtype), np.int32(NO_SLOT)
        return cls(X, Y, *(np.broadcast_to(column, len(X)) for column in columns))

    @property
    def rows(self) -> Rows:
        return self.X, self.Y

    @classmethod
    def stacked(cls, several: Iterable["Batch"]) -> "Batch":
        """Of arrays."""
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def take(self, rows: Any) -> "Batch":
        """Some of the rows of arrays."""
        return Batch(*(array[rows] for array in self))

    def tensors(self, rows: Any = slice(None)) -> "Batch":
        return Batch(*map(tf.constant, self.take(rows)))

    def scaled(self, factor: Any) -> "Batch":
        return self._replace(weight=factor * self.weight)

    def followed_by(self, other: "Batch") -> "Batch":
        pairs = zip(self, other, strict=True)
        return Batch(*(tf.concat([tf.cast(own, more.dtype), more], 0) for own, more in pairs))
