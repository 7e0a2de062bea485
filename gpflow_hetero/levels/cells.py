"""A level of fine detail, whose cells surround their centres and fade into each other."""

from collections.abc import Iterator, Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..core.level import (
    Level,
    grouped,
    matern32_between,
    padded_q,
    root_of_weights,
    squared_lengths,
    whitened_features,
)
from ..core.members import Members
from ..core.points import distinct_rows
from ..initialise.resolution import (
    COARSE_LENGTHSCALE,
    POINTS,
    Resolution,
    scales_of,
    search_resolutions,
)
from ..initialise.screening import Space
from ..initialise.spaces import space_of
from ..initialise.table import Table
from ..initialise.tiling import REACH, Cells, make_cells, place_points
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import value_of

# Saved models depend on these two, so they must not change.
_MOST_CELLS, _LEAST_WEIGHT = 8, 0.08  # Of a row, and as a share of its largest weight.
_SAMPLE, _FEW_STRAYS = 2000, 0.02
# A stream's most cells, the fewest pseudo-rows in each, and the fine cells in a coarse one.
_MOST_IN_A_STREAM, _ROWS_PER_CELL, _COARSER = 1024, 8, 16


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

    kind = "detail"
    columns: tuple[int, ...]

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

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        space: Space,
        resolution: Resolution,
        W: np.ndarray,
        seed: int,
        num_inducing: int | None = None,
    ) -> "CellLevel":
        """Cells that hold about equal numbers of distinct points."""
        points, rng = distinct_rows(space.points(X)), np.random.default_rng(seed)
        size = max(resolution.rows * len(points) / len(X), POINTS / 2)
        cells, rows, members = make_cells(points, size)
        Z = place_points(points[rows], members, num_inducing or min(POINTS, len(points)), rng)
        sample, scales = X[rng.permutation(len(X))[:_SAMPLE]], scales_of(Z, resolution.adaptation)
        level = cls(sample, *space, cells, Z, scales, resolution.lengthscale, W)
        # With a fixed kernel, a fit projects the rows onto the points only once.
        gpflow.set_trainable(level.lengthscale, False)
        return level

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

    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        (cells, weights), points = self.locate(X), self.coordinates(X) / value_of(self.lengthscale)
        members = Members.of(cells, weights)
        own = tf.gather(points, members.rows[:, 0]) / tf.gather(self.scales, members.cells)[:, None]
        inside = members.over_pairs(_weighted_kernel(own, members.weights[:, 0]), X)
        rest = 1.0 - tf.reduce_sum(weights, 1)
        return inside + _weighted_kernel(points / tf.reduce_mean(self.scales), rest)

    def stray_warnings(self, X: tf.Tensor, names: Sequence[str]) -> Iterator[str]:
        if (strays := np.mean(np.sum(self.locate(X)[1], axis=1) < 0.5)) > _FEW_STRAYS:
            yield (
                f"{strays:.0%} of the rows lie far from those that from_data saw, so they get no "
                "fine detail. Build the model from rows that cover them, or with detail=False."
            )

    def suits_a_stream(self) -> bool:
        return self.num_cells <= _MOST_IN_A_STREAM

    @classmethod
    def for_stream(
        cls, levels: Sequence["CellLevel"], max_groups: int, num_pseudo_rows: int, keep: bool
    ) -> list["CellLevel"]:
        """A sample gets a coarse and a fine level in each space, since more rows will come."""
        affordable = int(np.clip(num_pseudo_rows // _ROWS_PER_CELL, 2, _MOST_IN_A_STREAM))
        room = max(affordable, *(level.num_cells for level in levels))
        if keep:
            return [_with_room(level, room) for level in levels]
        found = []
        for own in _by_space(levels):
            coarse = _with_room(own[0], max(room // 4, own[0].num_cells))
            found += [coarse, _with_room(own[-1], room)]
        return found

    @classmethod
    def lay_out(cls, levels: Sequence["CellLevel"], table: Table) -> None:
        """The new cells' q starts at the prior."""
        inputs = [d for d in range(table.X.shape[1]) if d not in table.schema.group_positions]
        X, residuals = table.X, table.residuals(inputs)
        for own in _by_space(levels):
            fine, space = own[-1], space_of(X, residuals, own[-1].columns)
            if space.axes.shape != fine.axes.shape:
                space = Space(fine.columns, fine.origin.numpy(), fine.axes.numpy())
            *coarse, found = search_resolutions(space.points(X), residuals, len(X) / fine.num_cells)
            coarse += [found._replace(rows=_COARSER * found.rows, lengthscale=COARSE_LENGTHSCALE)]
            for level in own:
                _lay(level, X, space, found if level is fine else coarse[0])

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


def _with_room(level: CellLevel, cells: int) -> CellLevel:
    """A copy that has room for that many cells. They need no tree, as they are few."""
    (_, M, d), D = level.Z.shape, level.sample.shape[1]
    tree = Cells(np.zeros((cells, d)), np.ones(cells), np.zeros((1, 4)), np.zeros((1, cells)), 0)
    space = level.columns, level.origin.numpy(), level.axes.numpy()
    sample, Z = np.zeros((_SAMPLE, D)), np.zeros((cells, M, d))
    roomy = CellLevel(sample, *space, tree, Z, np.ones(cells), 1.0, level.W.numpy())
    _copy_cells(level, roomy)
    gpflow.set_trainable(roomy.lengthscale, level.lengthscale.trainable)
    return roomy


def _by_space(levels: Sequence[CellLevel]) -> list[list[CellLevel]]:
    """The levels of cells that share their inputs, coarse to fine."""
    return grouped(levels, lambda level: level.columns)


def _lay(level: CellLevel, X: np.ndarray, space: Space, resolution: Resolution) -> None:
    W, M = level.W.numpy(), level.num_inducing
    while (fresh := CellLevel.of(X, space, resolution, W, 0, M)).num_cells > level.num_cells:
        resolution = resolution._replace(rows=2 * resolution.rows)
    _copy_cells(fresh, level)


def _copy_cells(source: CellLevel, target: CellLevel) -> None:
    """The spare cells repeat the others, with q at the prior, and no row ever falls in them."""
    used, room = int(np.max(source.candidates)) + 1, target.num_cells
    for name in ("sample", "origin", "axes", "centres", "radii", "Z", "scales"):
        variable = getattr(target, name)
        variable.assign(np.resize(getattr(source, name).numpy(), variable.shape))
    target.scales[used:].assign(np.full(room - used, np.mean(source.scales)))
    target.candidates.assign(np.where(np.arange(room) < used, np.arange(room), -1)[None])
    target.lengthscale.assign(source.lengthscale)
    target.assign_q(padded_q(source.q(), room))
