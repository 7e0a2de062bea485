"""A level of groups, in which each label has its own offset or its own curve."""

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..state import state_variable
from ..storage import INTEGER, NUMERIC, OPTIONAL, saved
from ..transforms import value_of
from .level import Level, matern32_between


@saved(key=[INTEGER], labels=NUMERIC, lengthscales=OPTIONAL, curve_share=OPTIONAL)
class GroupLevel(Level):
    """Latents whose kernel is (1 - curve_share) + curve_share · Matérn 3/2, within a group.

    A label that is not among `labels` belongs to no cell, so its latents are at their prior.

    :param key: the columns of X that together hold a row's label.
    :param labels: the values of those columns for each group, in lexical order, [C, len(key)].
    :param columns: the inputs that a group's curve runs over. With none, it is flat.
    """

    def __init__(
        self,
        key: tuple[int, ...],
        labels: np.ndarray,
        columns: tuple[int, ...],
        Z: np.ndarray,
        lengthscales: np.ndarray,
        W: np.ndarray,
    ) -> None:
        super().__init__(columns, Z, W)
        self.key, self.labels = key, state_variable(labels)
        self.lengthscales = self.curve_share = None
        if columns:
            positive = gpflow.utilities.positive(lower=0.0)
            self.lengthscales = gpflow.Parameter(lengthscales, transform=positive)
            self.curve_share = gpflow.Parameter(0.5, transform=tfp.bijectors.Sigmoid())

    def coordinates(self, X: tf.Tensor) -> tf.Tensor:
        return tf.gather(X, tf.constant(self.columns, tf.int32), axis=1)

    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        given, count = tf.gather(X, self.key, axis=1), self.labels.shape[0]
        # Each column in turn narrows the search, among the labels that agree on those before it.
        first = tf.zeros(count, tf.int64), tf.zeros(tf.shape(X)[:1], tf.int64)
        for values in zip(*(tf.unstack(a, axis=1) for a in (self.labels, given)), strict=True):
            ranks = (tf.searchsorted(tf.sort(values[0]), v, out_type=tf.int64) for v in values)
            codes = [start * count + rank for start, rank in zip(first, ranks, strict=True)]
            first = tuple(tf.searchsorted(codes[0], c, out_type=tf.int64) for c in codes)
        cells = tf.minimum(tf.cast(first[1], tf.int32), count - 1)
        known = tf.reduce_all(tf.gather(self.labels, cells) == given, axis=1)
        return cells[:, None], tf.cast(known, X.dtype)[:, None]

    def covariance(self, cells: tf.Tensor, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        if not self.columns:
            return tf.ones([tf.shape(left)[0], tf.shape(left)[1], tf.shape(right)[1]], left.dtype)
        scale, share = value_of(self.lengthscales), value_of(self.curve_share)
        return 1.0 - share + share * matern32_between(left / scale, right / scale)

    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        given, points = tf.gather(X, self.key, axis=1), self.coordinates(X)[None]
        same = tf.cast(tf.reduce_all(given[:, None] == given, axis=-1), X.dtype)
        return same * self.covariance(None, points, points)[0]
