"""A level of fine detail, whose cells surround their centres and fade into each other."""

from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import value_of
from .level import Level, matern32_between, root_of_weights, squared_lengths, whitened_features
from .members import Members

# Saved models depend on these three, so they must not change.
REACH = 3.0  # A cell's weight ends at this many radii from its centre.
_MOST_CELLS, _LEAST_WEIGHT = 8, 0.08  # Of a row, and as a share of its largest weight.


class Cells(NamedTuple):
    """C cells, and a k-d tree that finds those near a point, with TensorFlow's operations alone.

    :ivar centres: [C, d].
    :ivar radii: [C], within which each cell's own rows lie.
    :ivar splits: each node's axis, threshold, and lower and upper child, [nodes, 4]. The leaves
        come first, and are their own children. The root is last.
    :ivar candidates: the cells that reach into each leaf, padded with -1, [leaves, K].
    """

    centres: np.ndarray
    radii: np.ndarray
    splits: np.ndarray
    candidates: np.ndarray
    depth: int


@saved(
    columns=[INTEGER],
    Z=NUMERIC,
    sample=NUMERIC,
    origin=NUMERIC,
    axes=NUMERIC,
    centres=NUMERIC,
    radii=NUMERIC,
    splits=NUMERIC,
    candidates=NUMERIC,
    depth=INTEGER,
    scales=NUMERIC,
    lengthscale=NUMERIC,
)
class CellLevel(Level):
    """Latents with a Matérn 3/2 kernel, whose lengthscale may differ from cell to cell.

    A cell's weight falls with a high power of the distance from its centre. So neighbours blend in
    a narrow band where there is data, and in a wide one across a gap. Beyond the reach of all the
    cells, the weight passes to a latent that has no inducing points.

    :param sample: some rows of X, at which a module or a stream can imitate the model.
    :param axes: maps the `columns` of X, less `origin`, to the level's coordinates, [columns, d].
    :param Z: each cell's inducing points [C, M, d], in those coordinates.
    :param scales: for each cell, about the distance between its inducing points, [C].
    :param lengthscale: as a multiple of those.
    """

    def __init__(
        self,
        sample: np.ndarray,
        columns: tuple[int, ...],
        origin: np.ndarray,
        axes: np.ndarray,
        cells: Cells,
        Z: np.ndarray,
        scales: np.ndarray,
        lengthscale: float,
        W: np.ndarray,
    ) -> None:
        super().__init__(len(Z), Z.shape[1], W)
        self.columns, self.Z, self.sample = columns, state_variable(Z), state_variable(sample)
        self.origin, self.axes, self.scales = map(state_variable, (origin, axes, scales))
        self.centres, self.radii, self.splits, self.candidates = map(state_variable, cells[:4])
        self.depth = cells.depth
        self.lengthscale = gpflow.Parameter(lengthscale, transform=gpflow.utilities.positive())

    def coordinates(self, X: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.gather(X, self.columns, axis=1) - self.origin, self.axes)

    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        points = self.coordinates(X)
        cells = tf.cast(tf.gather(self.candidates, self._leaves(points)), tf.int32)
        real, cells = tf.cast(cells >= 0, X.dtype), tf.maximum(cells, 0)
        radii = tf.gather(self.radii, cells)
        squares = squared_lengths(points[:, None], tf.gather(self.centres, cells))
        squares += tf.square(1e-3 * radii)
        inside = real * tf.clip_by_value((REACH - tf.sqrt(squares) / radii) / (REACH - 1), 0.0, 1.0)
        inside = tf.square(inside) * (3.0 - 2.0 * inside)

        # The power of the distance is 4 + 2d, which keeps a row in about two cells.
        nearness, order = tf.math.top_k(inside / squares, min(_MOST_CELLS + 1, cells.shape[1]))
        weights = tf.math.divide_no_nan(nearness, nearness[:, :1]) ** (2 + points.shape[1])
        # What is taken off each weight lets the small ones be dropped without a jump.
        least = tf.maximum(tf.reduce_sum(weights[:, _MOST_CELLS:], 1, keepdims=True), _LEAST_WEIGHT)
        weights = tf.nn.relu(weights - least)[:, :_MOST_CELLS]
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
        cells = tf.broadcast_to(cells, tf.shape(squares))
        cells = tf.gather(cells, order[:, :_MOST_CELLS], batch_dims=1)
        return cells, weights * tf.reduce_max(inside, 1, keepdims=True)

    def project(self, X: tf.Tensor, members: Members) -> tf.Tensor:
        scale = value_of(self.lengthscale) * tf.gather(self.scales, members.cells)[:, None, None]
        Z, points = tf.gather(self.Z, members.cells), tf.gather(self.coordinates(X), members.rows)
        A = whitened_features(matern32_between, Z / scale, points / scale)
        return A * members.weights[..., None]

    def kernel_parameters(self) -> list[gpflow.Parameter]:
        return [self.lengthscale]

    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        (cells, weights), points = self.locate(X), self.coordinates(X) / value_of(self.lengthscale)
        members = Members.of(cells, weights)
        own = tf.gather(points, members.rows[:, 0]) / tf.gather(self.scales, members.cells)[:, None]
        inside = members.over_pairs(_weighted_kernel(own, members.weights[:, 0]), X)
        rest = 1.0 - tf.reduce_sum(weights, 1)
        return inside + _weighted_kernel(points / tf.reduce_mean(self.scales), rest)

    def _leaves(self, points: tf.Tensor) -> tf.Tensor:
        """The leaf [N] of each point, or [1] if all share it."""
        points = tf.stop_gradient(points)
        nodes = tf.fill(tf.shape(points)[:1] if self.depth else [1], self.splits.shape[0] - 1)
        for _ in range(self.depth):
            axis, threshold, lower, upper = tf.unstack(tf.gather(self.splits, nodes), 4, axis=1)
            along = tf.gather(points, tf.cast(axis, tf.int32), batch_dims=1)
            nodes = tf.cast(tf.where(along < threshold, lower, upper), tf.int32)
        return nodes


def _weighted_kernel(points: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    roots = root_of_weights(weights)
    return roots[:, None] * matern32_between(points, points) * roots
