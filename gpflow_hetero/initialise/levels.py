"""The levels of local latents that `from_data` adds, for groups and for detail."""

import logging
import math
from typing import Any

import gpflow
import numpy as np
from pandas.api.types import is_list_like

from ..core.cells import CellLevel
from ..core.level import Level
from ..core.points import distinct_rows, kernel_columns
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..tables.columns import listed_names
from .cells import make_cells, place_points
from .groups import group_levels, survey_groups
from .parts import home_latents, is_exact
from .residuals import Residuals
from .resolution import POINTS, Resolution, scales_of, search_resolutions
from .screening import Space
from .spaces import find_spaces, space_of
from .table import Table

logger = logging.getLogger(__name__)

_MOST_LATENTS_IN_CELLS = 50_000
_MOST_WIDE_CELLS = 256  # In over three dimensions, each row must look at nearly every cell.
SAMPLE = 2000
_LEAST_SPREAD = 0.1  # Of a function's spread, that a level starts with.
_GLOBAL_WORK = 3e5  # The rows times the global inducing values that are cheap beside a level.


def starting_levels(
    table: Table, detail: Any, num_latents: int, independent: bool, seed: int, nest: bool = True
) -> list[Level]:
    """Those of the groups, and then of the cells.

    :param detail: "auto", False, or the inputs that have it.
    :param nest: whether groups that lie within others may share their level.
    """
    X, schema, rng = table.X, table.schema, np.random.default_rng(seed)
    numeric = [
        d for d in kernel_columns(schema, table.likelihood) if d not in schema.category_positions
    ]
    named = _read_detail(detail, table, numeric)
    if not (table.groups or named or named is None):
        return []
    inputs = [d for d in range(X.shape[1]) if d not in schema.group_positions]
    residuals = table.residuals(inputs, less_time=True)

    def loadings(spreads: np.ndarray) -> np.ndarray:
        return _loadings(table, residuals, spreads, num_latents, None if independent else rng)

    kinds, residuals = survey_groups(X, schema, table.groups, residuals, numeric)
    families = [kinds] if nest else [[kind] for kind in kinds]
    levels: list[Level] = [
        level for each in families for level in group_levels(X, each, loadings, num_latents, seed)
    ]

    if named is None and is_exact(table, num_latents):
        spaces = []
    elif named is None:
        spaces = find_spaces(X, residuals, numeric)
    else:
        spaces = [space_of(X, residuals, columns) for columns in named]
    for space in spaces:
        most = _MOST_LATENTS_IN_CELLS / num_latents
        fewest = len(X) / (most if space.axes.shape[1] <= 3 else min(most, _MOST_WIDE_CELLS))
        for each in search_resolutions(space.points(X), residuals, fewest):
            levels.append(cell_level(X, space, each, loadings(each.spreads), seed))
            logger.info(
                "Detail in %s gets a level of %d cell(s) with %d inducing points each.",
                " and ".join(repr(schema.names[d]) for d in space.columns),
                levels[-1].num_cells,
                levels[-1].num_inducing,
            )
    return levels


def most_global_points(table: Table, levels: list[Level], num_latents: int, rows: int) -> float:
    """Every pass evaluates the global latents at every row, so beside levels they are smaller."""
    if not levels:
        return math.inf
    covered = {d for level in levels if isinstance(level, CellLevel) for d in level.columns}
    fewest = 1 if covered >= {*kernel_columns(table.schema, table.likelihood)} else 3
    return POINTS * max(fewest, int(_GLOBAL_WORK / (rows * num_latents * POINTS)))


def cell_level(
    X: np.ndarray,
    space: Space,
    resolution: Resolution,
    W: np.ndarray,
    seed: int,
    num_inducing: int | None = None,
) -> CellLevel:
    """Cells that hold about equal numbers of distinct points."""
    points = distinct_rows(space.points(X))
    cells, rows, members = make_cells(
        points, max(resolution.rows * len(points) / len(X), POINTS / 2)
    )
    rng = np.random.default_rng(seed)
    Z = place_points(points[rows], members, num_inducing or min(POINTS, len(points)), rng)
    sample, scales = X[rng.permutation(len(X))[:SAMPLE]], scales_of(Z, resolution.adaptation)
    level = CellLevel(sample, *space, cells, Z, scales, resolution.lengthscale, W)
    # With a fixed kernel, a fit projects the rows onto the points only once.
    gpflow.set_trainable(level.lengthscale, False)
    return level


def _read_detail(detail: Any, table: Table, numeric: list[int]) -> list[tuple[int, ...]] | None:
    """The sets of inputs that the caller named, or None if they are to be found."""
    if detail is True or (isinstance(detail, str) and detail == "auto"):
        return None
    if detail is False:
        return []
    given = listed_names(detail)
    sets = given if all(map(is_list_like, given)) else [given]
    named = [table.schema.positions(names, "detail") for names in sets if len(names)]
    for d in (d for columns in named for d in columns if d not in numeric):
        raise ValueError(
            f"detail names {table.schema.names[d]!r}, which holds labels, exposures or trials. "
            "Detail runs over numbers or dates. To give each label its own level, use groups=."
        )
    return named


def _loadings(
    table: Table,
    residuals: Residuals,
    spreads: np.ndarray,
    num_latents: int,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """W, given the share of each residual's spread that a level explains."""
    likelihood, outputs = table.likelihood, table.likelihood.outputs.values()
    shares = np.full(likelihood.latent_dim, _LEAST_SPREAD)
    for p, (output, indices) in enumerate(zip(outputs, likelihood.function_indices, strict=True)):
        # A function that only sets the noise starts with little.
        own = (
            indices if output.kind == "categorical" else [indices[output.starts_with_location - 1]]
        )
        shares[list(own)] = max(spreads[residuals.outputs == p].mean(), _LEAST_SPREAD)
    return starting_loadings(likelihood, shares * table.start[1], num_latents, rng)


def starting_loadings(
    likelihood: HeterogeneousLikelihood,
    spreads: np.ndarray,
    num_latents: int,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """W [J, Q] for a level that has these spreads in the functions.

    :param rng: for the small loadings that let latents serve other outputs. Without, W is [J].
    """
    if rng is None:
        return spreads
    W = np.eye(num_latents)[home_latents(likelihood, num_latents)]
    W += rng.normal(size=W.shape) * 0.2 / np.sqrt(num_latents)
    return W * spreads[:, None]
