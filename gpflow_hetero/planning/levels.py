"""The levels of local latents that `from_data` adds, for groups and for detail."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..core.level import Level, groupings_of
from ..core.partition import depth_for
from ..core.points import distinct_rows
from ..initialise.residuals import Residuals
from ..initialise.resolution import search_resolutions
from ..initialise.screening import Space
from ..initialise.spaces import find_spaces, space_of
from ..initialise.table import Table
from ..kernels import TimeAxis
from ..levels.cells import CellLevel
from ..levels.groups import GroupLevel
from ..levels.nesting import group_levels, labels_of, survey_groups, take_out
from ..levels.series import Series
from ..tables.columns import listed_names
from .loadings import starting_loadings
from .options import Options, is_auto
from .panels import find_panel, series_of
from .points import is_short

logger = logging.getLogger(__name__)

_MOST_LATENTS_IN_CELLS = 50_000
_MOST_WIDE_CELLS = 256  # In over three dimensions, each row must look at nearly every cell.
_LEAST_SPREAD = 0.1  # Of a function's spread, that a level starts with.


def choose_levels(
    table: Table, options: Options, num_latents: int, axes: Sequence[TimeAxis] = ()
) -> list[Level]:
    """Those of the groups and of a panel, and then of the detail.

    Exact cells resolve most detail better than levels do. So where a model may have them, the
    search for detail only counts if it finds a map or a long series that has no dates. A stream
    always has them.
    """
    X, schema, seed, rng = table.X, table.schema, options.seed, np.random.default_rng(options.seed)
    numeric, named = table.numeric_columns, _read_detail(options.detail, table)
    panel = find_panel(table) if options.finds_panels else None
    if not (table.groups or panel or named or named is None):
        return []
    inputs = [d for d in range(X.shape[1]) if d not in schema.group_positions]
    residuals = table.residuals(inputs, axes)

    def loadings(spreads: np.ndarray) -> np.ndarray:
        shares = _shares(table, residuals, spreads)
        mixer = None if options.independent else rng
        return starting_loadings(table.likelihood, shares * table.start[1], num_latents, mixer)

    groups = {key: over for key, over in table.groups.items() if not panel or key != panel.key}
    kinds, residuals = survey_groups(X, schema, groups, residuals, numeric)
    # A stream cannot tell which groups will stay within others, so none share a level.
    families = [[kind] for kind in kinds] if options.is_sample else [kinds]
    levels: list[Level] = [
        level for each in families for level in group_levels(X, each, loadings, num_latents, seed)
    ]
    if panel:
        own = take_out(table.residuals([], axes), labels_of(X, schema, panel.key)[1])[1]
        series = series_of(panel, table, options, axes, num_latents, max(*own, _LEAST_SPREAD))
        levels.append(GroupLevel([series], loadings(own)))

    if named is not None:
        spaces = [space_of(X, residuals, columns) for columns in named]
    elif is_short(table, axes, num_latents):
        spaces = []
    elif options.allows_cells and not need_inducing_points(levels):
        keeps_cells = options.is_sample or any(axis.dated for axis in axes)
        spaces = [] if keeps_cells else _better_than_cells(table, residuals, num_latents)
    else:
        spaces = find_spaces(X, residuals, numeric)
    for space in spaces:
        most = _MOST_LATENTS_IN_CELLS / num_latents
        fewest = len(X) / (most if space.axes.shape[1] <= 3 else min(most, _MOST_WIDE_CELLS))
        for each in search_resolutions(space.points(X), residuals, fewest):
            levels.append(CellLevel.of(X, space, each, loadings(each.spreads), seed))
            logger.info(
                "Detail in %s gets a level of %d cell(s) with %d inducing points each.",
                " and ".join(repr(schema.names[d]) for d in space.columns),
                levels[-1].num_cells,
                levels[-1].num_inducing,
            )
    return levels


def need_inducing_points(levels: Sequence[Level]) -> bool:
    """Whether any has detail or curves. Those fit better and sooner without exact cells."""
    curves = (each.columns for each in groupings_of(levels) if not isinstance(each, Series))
    return any(level.detail_columns for level in levels) or any(curves)


def _better_than_cells(table: Table, residuals: Residuals, num_latents: int) -> list[Space]:
    """A large table's detail, if it takes in every input or joins two, as a day and an hour."""
    columns = table.kernel_columns
    if depth_for(len(distinct_rows(table.X[:, columns])), num_latents) == 0:
        return []
    spaces = find_spaces(table.X, residuals, table.numeric_columns)
    is_map = any({*space.columns} >= {*columns} for space in spaces)
    is_series = any(space.axes.shape[1] < len(space.columns) for space in spaces)
    return spaces if is_map or is_series else []


def _read_detail(detail: Any, table: Table) -> list[tuple[int, ...]] | None:
    """The sets of inputs that the caller named, or None if they are to be found."""
    if detail is True or is_auto(detail):
        return None
    if detail is False:
        return []
    given = listed_names(detail)
    sets = given if all(map(is_list_like, given)) else [given]
    named = [table.schema.positions(names, "detail") for names in sets if len(names)]
    for d in (d for columns in named for d in columns if d not in table.numeric_columns):
        raise ValueError(
            f"detail names {table.schema.names[d]!r}, which holds labels, exposures or trials. "
            "Detail runs over numbers or dates. To give each label its own level, use groups=."
        )
    return named


def _shares(table: Table, residuals: Residuals, spreads: np.ndarray) -> np.ndarray:
    """The share of each function's spread that a level explains, given that of each residual's."""
    likelihood, outputs = table.likelihood, table.likelihood.outputs.values()
    shares = np.full(likelihood.latent_dim, _LEAST_SPREAD)
    for p, (output, indices) in enumerate(zip(outputs, likelihood.function_indices, strict=True)):
        # A function that only sets the noise starts with little.
        location = indices[0 if output.starts_with_location else -1]
        own = list(indices) if output.kind == "categorical" else [location]
        shares[own] = max(spreads[residuals.outputs == p].mean(), _LEAST_SPREAD)
    return shares
