"""Rows that a stream or an ensemble keeps, and that count in its bound beside any new ones."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import NUMERIC, saved
from .batch import Batch


@saved(X=NUMERIC, Y=NUMERIC, weight=NUMERIC)
class RowStore(gpflow.Module):
    """Encoded rows. Their number may change, and a traced function follows that."""

    def __init__(self, X: np.ndarray, Y: np.ndarray, weight: Any = 1.0) -> None:
        super().__init__()
        self.X, self.Y = (state_variable(each, shape=(None, each.shape[1])) for each in (X, Y))
        self.weight = state_variable(weight * np.ones(len(X)), shape=(None,))

    def read(self) -> Batch:
        return Batch.of(*map(tf.convert_to_tensor, (self.X, self.Y, self.weight)))

    def numpy(self) -> Batch:
        return Batch.of(self.X.numpy(), self.Y.numpy(), self.weight.numpy())
