"""Exact cells, which keep all that the inducing points miss among neighbouring rows."""

from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..kernels.features import Coordinates, Features
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from .batch import Batch
from .cell_posterior import CellPosterior
from .partition import Partition
from .unfinished import NO_MARK

_ARRAYS = "X", "Y", "weight", "points", "precisions", "targets", "projection", "planes"


class Layout(NamedTuple):
    """:ivar projection: [F, d], from the kernel's `basis` to the space that `planes` divide."""

    projection: np.ndarray
    tree: Partition


@saved(features=Features, columns=[INTEGER], marks=NUMERIC, **dict.fromkeys(_ARRAYS, NUMERIC))
class ExactCells(gpflow.Module):
    """A model's cells. There are none until it is fitted, and then they hold its rows.

    :param columns: those of X that the `features` describe.
    :ivar points: [C, S, D], the distinct inputs in each cell.
    :ivar precisions: [C, Q, S], of each latent's site at each point, and `targets` their means.
    :ivar marks: of the parameters at which they were solved for. See `unfinished`.
    """

    def __init__(
        self, features: Features, columns: list[int], inputs: int, outputs: int, latents: int
    ) -> None:
        super().__init__()
        self.features, self.columns = features, tuple(columns)
        self.X, self.Y, self.weight = _empty(None, inputs), _empty(None, outputs), _empty(None)
        self.points = _empty(None, None, inputs)
        self.precisions, self.targets = _empty(None, latents, None), _empty(None, latents, None)
        self.projection, self.planes = _empty(None, None), _empty(None, None)
        self.marks = state_variable([0.0, NO_MARK], np.float64)  # Only q counts at first.
        self.clear()

    @property
    def num_cells(self) -> int:
        with tf.init_scope():
            return int(tf.shape(self.points)[0]) if tf.size(self.X) else 0

    @property
    def numbers_for_a_row(self) -> int:
        return int(2 * self.X.shape[1] + self.Y.shape[1] + 2 * self.targets.shape[1])

    def clear(self) -> None:
        """Leave one point with no site, since XLA compiles even a branch that it does not take."""
        for variable in (self.points, self.precisions, self.targets):
            variable.assign(tf.zeros([size or 1 for size in variable.shape], variable.dtype))
        for variable in (self.X, self.Y, self.weight):
            variable.assign(variable[:0])
        self.projection.assign(0.0 * tf.transpose(self.basis(self.points[0])))
        self.planes.assign(tf.zeros([0, 2], self.planes.dtype))

    def hold(self, rows: Batch, layout: Layout, points: np.ndarray, sites: np.ndarray) -> None:
        """:param sites: the precisions and the targets."""
        values = *rows[:3], points, *sites, layout.projection, layout.tree.planes
        for name, value in zip(_ARRAYS, values, strict=True):
            getattr(self, name).assign(np.asarray(value, self.X.dtype.as_numpy_dtype))

    def add(
        self, rows: Batch, cells: np.ndarray, precisions: np.ndarray, targets: np.ndarray
    ) -> None:
        """Give each row a new point in its cell, with these sites [Q, N]."""
        points, sites = self.points.numpy(), np.stack([self.precisions, self.targets])
        slots = sites[0].any(axis=1).sum(axis=1)[cells] + np.sum(
            np.tril(cells[:, None] == cells, -1), axis=1
        )
        no, extra = (0, 0), (0, max(slots.max() + 1 - points.shape[1], 0))
        points, sites = np.pad(points, (no, extra, no), "edge"), np.pad(sites, (no, no, no, extra))
        points[cells, slots] = rows.X
        sites[:, cells, :, slots] = np.transpose([precisions, targets], (2, 0, 1))
        rows = Batch.stacked([self.rows(), rows])
        tree = Partition(self.planes.numpy(), np.zeros(0))
        self.hold(rows, Layout(self.projection.numpy(), tree), points, sites)

    def rows(self) -> Batch:
        return Batch.of(self.X.numpy(), self.Y.numpy(), self.weight.numpy())

    def basis(self, X: tf.Tensor) -> tf.Tensor:
        return Coordinates(self.features, tf.gather(X, self.columns, axis=1), None).basis

    @property
    def arrays(self) -> tuple[tf.Variable, ...]:
        """Those that predictions read."""
        return self.points, self.precisions, self.targets, self.projection, self.planes

    def posterior(self) -> CellPosterior:
        arrays = map(tf.convert_to_tensor, self.arrays)
        return CellPosterior(self.basis, *arrays, are_laid_out=self.num_cells > 0)


def _empty(*shape: int | None) -> tf.Variable:
    return state_variable(np.zeros([size or 0 for size in shape]), shape=shape)
