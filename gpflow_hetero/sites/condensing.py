"""From rows to pseudo-rows, and from many pseudo-rows to fewer."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.gaps import is_unlabelled
from ..core.level import groupings_of
from ..core.points import kernel_columns
from ..core.pseudo_rows import PseudoRows
from ..core.view import SparseGP
from .from_rows import RowSites, in_kept_form, observed_row_sites
from .neighbourhoods import means, merged_neighbours, totals
from .sketch import FEWEST_ROWS

# The mean [N, J] of the functions at some inputs.
Fit = Callable[[np.ndarray], np.ndarray]


def as_pseudo_rows(gp: SparseGP, rows: Batch, compiled: RowSites | None = None) -> PseudoRows:
    """One for each row."""
    found = PseudoRows.blank(rows.X, gp.likelihood.function_indices)
    observed = ~np.isnan(gp.likelihood.values(rows.Y).T)
    weights = [rows.weight[seen] for seen in observed]
    kept = map(
        in_kept_form, observed_row_sites(gp, rows, compiled), weights, gp.outputs, gp.noises()
    )
    for own, seen, (sites, log_values) in zip(found.outputs, observed, kept, strict=True):
        own.log_value[seen] = log_values
        own.mass[seen], own.precision[seen] = rows.weight[seen], sites.precision[:, :, 0, :, 0]
        own.slope[seen], own.centre[seen] = sites.slope[..., 0], sites.centre[..., 0]
    return found


def condensed(
    gp: SparseGP, rows: PseudoRows, most: int, least: Any, fit: Fit | None = None
) -> PseudoRows:
    """With neighbours joined, each with others of its own groups. See `merged_neighbours`.

    The joint site says how far the functions are from the fit. So it is exact at the fit, however
    much the inputs differ.
    """
    if len(rows.X) <= most and np.all(rows.mass >= least):
        return rows
    fit, labels = fit or gp.mean_at, rows.X[:, list(gp.schema.group_positions)]
    labels[is_unlabelled(labels)] = np.inf
    kinds = np.unique(np.column_stack([labels, 0 * rows.mass]), axis=0, return_inverse=True)[1]
    least = np.broadcast_to(least, kinds.size)
    owner = merged_neighbours(places_of(gp, rows.X), rows.mass, kinds.ravel(), most, least)
    if (alone := np.bincount(owner)[owner] == 1).all():
        return rows
    joined = _joined(gp, rows.take(~alone), np.unique(owner[~alone], return_inverse=True)[1], fit)
    return PseudoRows.concatenate([rows.take(alone), joined])


def least_mass(gp: SparseGP) -> int:
    """The rows that a stream's pseudo-row stands for. A group's curve needs each of its few."""
    has_curves = any(grouping.columns for grouping in groupings_of(gp.levels))
    return 0 if has_curves else FEWEST_ROWS


def places_of(gp: SparseGP, X: np.ndarray) -> np.ndarray:
    """Coordinates in which near rows have much the same local latents."""
    spaces = {level.detail_columns: level for level in gp.levels if level.detail_columns}
    found = [level.coordinates(tf.constant(X, level.W.dtype)) for level in spaces.values()]
    return np.hstack(found or [gp.kernel_space(X)]).astype(float)


def number_columns(gp: SparseGP) -> list[int]:
    """Those that the kernel sees, and that hold no labels."""
    return sorted({*kernel_columns(gp.schema, gp.likelihood)} - {*gp.schema.category_positions})


def _joined(gp: SparseGP, rows: PseudoRows, owner: np.ndarray, fit: Fit) -> PseudoRows:
    # Labels and exposures have no mean, so those of the heaviest member stand.
    by_mass = np.argsort(-rows.mass, kind="stable")
    X = rows.X[by_mass[np.unique(owner[by_mass], return_index=True)[1]]]
    numbers, total = number_columns(gp), functools.partial(totals, owner=owner)
    X[:, numbers] = means(rows.X[:, numbers], owner, rows.mass)
    at_rows, at_centroids = np.split(fit(np.vstack([rows.X, X])), [len(owner)])
    outputs = [
        own.recentred(at_rows[:, indices]).summed(total, at_centroids[:, indices])
        for own, (_, indices) in zip(rows.outputs, gp.outputs_and_functions(), strict=True)
    ]
    return PseudoRows(X, outputs)
