"""The fine structure that a module carries."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.nugget import root_of
from ..core.pseudo_rows import PseudoRows
from ..core.view import SparseGP
from ..sites.condensing import condensed
from ..sites.from_local_q import can_recover, recovered_pseudo_rows
from ..sites.sketch import FEWEST_ROWS
from ..storage import INTEGER, NUMERIC, saved

_USUAL_PSEUDO_ROWS = 2048


@saved(rows=PseudoRows, spaces=[[INTEGER]], nugget=NUMERIC)
class Detail(NamedTuple):
    """Pseudo-rows that each stand for several rows, with each site at its own noise.

    :ivar spaces: the sets of inputs that have fine structure.
    :ivar nugget: the covariance [J, J] between groups, which counts as noise.
    """

    rows: PseudoRows
    spaces: Sequence[Sequence[int]]
    nugget: np.ndarray

    def shifted(self, move: np.ndarray) -> "Detail":
        return self._replace(rows=self.rows._replace(X=self.rows.X + move))


def without_groups(gp: SparseGP) -> SparseGP:
    """A view in which every label is a new one, so that the groups are a nugget."""
    flat, J = copy.copy(gp), gp.likelihood.latent_dim
    flat.levels = [level for level in gp.levels if level.detail_columns]
    roots = [level.loadings() for level in gp.levels if not level.detail_columns]
    if roots:
        root = np.hstack([*roots, np.zeros((J, 0)) if gp.nugget is None else gp.nugget])
        flat.nugget = tf.constant(root_of(root @ root.T), gpflow.default_float())
    return flat


def detail_of(gp: SparseGP, most: int | None) -> Detail | None:
    """That of the levels of a model whose rows are not at hand, if it has any. It is not pooled."""
    cells = without_groups(gp)
    if most == 0 or not cells.levels or (rows := _pseudo_rows(cells)) is None:
        return None
    # A module says nothing about any one group.
    rows = rows._replace(X=gp.schema.anonymous(rows.X))
    rows = condensed(cells, rows, most or _USUAL_PSEUDO_ROWS, FEWEST_ROWS)
    root = np.zeros((gp.likelihood.latent_dim, 0)) if cells.nugget is None else cells.nugget
    spaces = list(dict.fromkeys(level.detail_columns for level in cells.levels))
    return Detail(rows, spaces, np.inner(root, root))


def _pseudo_rows(gp: SparseGP) -> PseudoRows | None:
    if gp.sites_hold_all_data and gp.pseudo_rows is not None and not gp.schema.group_positions:
        return gp.at_own_noise(rows) if len((rows := gp.pseudo_rows.in_use()).X) else None
    return recovered_pseudo_rows(gp) if can_recover(gp) else None
