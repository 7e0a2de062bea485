"""A stream's levels of cells, which have room for a fixed number and are laid out as rows come."""

from collections.abc import Sequence

import gpflow
import numpy as np

from ..core.cells import CellLevel, Cells
from ..core.level import Level, padded_q
from ..initialise.levels import SAMPLE, cell_level, starting_loadings
from ..initialise.resolution import COARSE_LENGTHSCALE, Resolution, search_resolutions
from ..initialise.screening import Space
from ..initialise.spaces import space_of
from ..initialise.table import Table
from ..optimise.scales import LOCAL_SHARE
from .view import StreamGP

MOST_CELLS = 1024
_ROWS_PER_CELL = 8  # The fewest pseudo-rows.
_COARSER = 16  # How many fine cells a coarse one holds.


def room_for_cells(num_pseudo_rows: int) -> int:
    return int(np.clip(num_pseudo_rows // _ROWS_PER_CELL, 2, MOST_CELLS))


def with_room(level: CellLevel, cells: int) -> CellLevel:
    """A copy that has room for that many cells. They need no tree, as they are few."""
    (_, M, d), D = level.Z.shape, level.sample.shape[1]
    tree = Cells(np.zeros((cells, d)), np.ones(cells), np.zeros((1, 4)), np.zeros((1, cells)), 0)
    space = level.columns, level.origin.numpy(), level.axes.numpy()
    roomy = CellLevel(
        np.zeros((SAMPLE, D)),
        *space,
        tree,
        np.zeros((cells, M, d)),
        np.ones(cells),
        1.0,
        level.W.numpy(),
    )
    _copy_cells(level, roomy)
    gpflow.set_trainable(roomy.lengthscale, level.lengthscale.trainable)
    return roomy


def starting_cells(levels: list[CellLevel], cells: int) -> list[Level]:
    """A coarse and a fine level for each space, whatever a sample needed, since more will come."""
    found: list[Level] = []
    for own in _by_space(levels):
        found += [with_room(own[0], max(cells // 4, own[0].num_cells)), with_room(own[-1], cells)]
    return found


def lay_cells(gp: StreamGP, table: Table) -> None:
    """Make new cells for the rows of a table. Their q starts at the prior."""
    inputs = [d for d in range(table.X.shape[1]) if d not in gp.schema.group_positions]
    X, residuals = table.X, table.residuals(inputs)
    for own in _by_space(gp.levels):
        fine, space = own[-1], space_of(X, residuals, own[-1].columns)
        if space.axes.shape != fine.axes.shape:
            space = Space(fine.columns, fine.origin.numpy(), fine.axes.numpy())
        *coarse, found = search_resolutions(space.points(X), residuals, len(X) / fine.num_cells)
        coarse += [found._replace(rows=_COARSER * found.rows, lengthscale=COARSE_LENGTHSCALE)]
        for level in own:
            _lay(level, X, space, found if level is fine else coarse[0])


def restart_loadings(gp: StreamGP) -> None:
    """Give each level a W that suits the functions' spreads."""
    shares = LOCAL_SHARE * gp.model.function_start.numpy()[1]
    rng = np.random.default_rng(0)
    for level in (each for each in gp.levels if each.W.trainable):
        mixed = len(level.W.shape) == 2
        W = starting_loadings(gp.likelihood, shares, level.W.shape[-1], rng if mixed else None)
        level.W.assign(W.astype(level.W.dtype.as_numpy_dtype))


def _by_space(levels: Sequence[Level]) -> list[list[CellLevel]]:
    """The levels of cells that share their inputs, coarse to fine."""
    found: dict[tuple[int, ...], list[CellLevel]] = {}
    for level in (each for each in levels if isinstance(each, CellLevel)):
        found.setdefault(level.columns, []).append(level)
    return list(found.values())


def _lay(level: CellLevel, X: np.ndarray, space: Space, resolution: Resolution) -> None:
    W, M = level.W.numpy(), level.num_inducing
    while (fresh := cell_level(X, space, resolution, W, 0, M)).num_cells > level.num_cells:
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
