"""A Matérn kernel for tables that have category columns."""

from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType
from gpflow.utilities.ops import square_distance

from ..storage import INTEGER, saved


@saved(categories=[INTEGER])
class CategoryMatern32(gpflow.kernels.Matern32):
    """A Matérn 3/2 kernel in which any two different categories are one unit apart.

    This is the ordinary kernel on a one-hot coding, so the order of the labels plays no part.

    :param categories: which of the kernel's active columns hold category codes.
    :param lengthscales: one for each active column, categories included.
    """

    def __init__(
        self,
        categories: Sequence[int],
        lengthscales: TensorType,
        variance: TensorType = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(variance=variance, lengthscales=lengthscales, **kwargs)
        if not self.ard:
            raise ValueError("CategoryMatern32 needs one lengthscale for each active column.")
        self.categories = tuple(int(column) for column in categories)

    def scaled_squared_euclid_dist(self, X: TensorType, X2: TensorType | None = None) -> tf.Tensor:
        numeric = np.ones(self.lengthscales.shape)
        numeric[list(self.categories)] = 0.0
        weights = numeric / self.lengthscales
        distance = square_distance(X * weights, None if X2 is None else X2 * weights)
        for column in self.categories:
            codes = X[..., column]
            if X2 is None:
                differ = tf.not_equal(codes[..., :, None], codes[..., None, :])
            else:
                differ = tf.not_equal(
                    tf.reshape(codes, [-1, 1]), tf.reshape(X2[..., column], [1, -1])
                )
                differ = tf.reshape(differ, tf.shape(distance))
            distance += tf.cast(differ, distance.dtype) / self.lengthscales[column] ** 2
        return distance
