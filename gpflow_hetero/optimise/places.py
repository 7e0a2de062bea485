"""Coordinates in which rows are near if the kernel's local terms take them to be alike."""

import numpy as np
import tensorflow as tf

from ..core.gram import TableBank
from ..core.view import SparseGP
from ..memory import chunks

_MOST_AXES = 16
_ROWS_TO_FIT = 1500


class Places:
    """They are linear in the kernel's `basis`, so that cells can keep them as one matrix.

    :param X: rows that span the data.
    """

    def __init__(self, gp: SparseGP, X: np.ndarray) -> None:
        assert gp.cells is not None
        self._gp, self._basis = gp, gp.cells.basis
        self._X = tf.constant(X[:: 1 + len(X) // _ROWS_TO_FIT])
        basis = self._basis(self._X).numpy().astype(float)
        basis -= basis.mean(axis=0)
        self._gram = basis.T @ basis
        self._inverse = np.linalg.solve(self._gram + 1e-3 * np.eye(len(self._gram)), basis.T)

    def projection(self) -> np.ndarray:
        """[F, d], for the kernel's present parameters."""
        bank, W = (prior := self._gp.prior()).kernels, prior.W.numpy()
        assert isinstance(bank, TableBank)
        sizes = np.linalg.norm(W / (np.linalg.norm(W, axis=1, keepdims=True) + 1e-300), axis=0)
        found = [np.hstack(sizes[:, None, None] * each.numpy()) for each in bank.places(self._X)]
        matrix = self._inverse @ np.hstack([np.zeros((len(self._X), 1)), *found])
        if matrix.shape[1] > _MOST_AXES:
            matrix = matrix @ np.linalg.eigh(matrix.T @ self._gram @ matrix)[1][:, -_MOST_AXES:]
        return np.asarray(matrix)

    def of(self, X: np.ndarray, projection: np.ndarray) -> np.ndarray:
        parts = (tf.constant(X[rows]) for rows in chunks(len(X), len(projection)))
        return np.vstack([self._basis(part).numpy() @ projection for part in parts])
