"""How strongly the data pulls on a straight line in each input, beyond what the fit has taken up.

The priors hold weak effects near zero, and this pull is what they resist. With it, `effect` can
work out what an input's effect would be without them.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ..core.groups import groupings_of
from ..core.view import SparseGP
from ..storage import NUMERIC, saved
from ..tables import InputColumn
from .from_rows import observed_row_sites, row_sites

_MOST_ROWS = 10_000


@saved(by_input=[NUMERIC], counts=NUMERIC, by_group=[NUMERIC])
@dataclass(frozen=True, eq=False, repr=False)
class InputGradients:
    """The gradients of the log likelihood at a fit.

    :ivar by_input: for each input, that [F, J] in the weights of its `linear_features`.
    :ivar counts: the values [P] of each output that they come from.
    :ivar by_group: for each kind of group, the rows [G, P] of each group that observe each output.
    """

    by_input: list[np.ndarray]
    counts: np.ndarray
    by_group: list[np.ndarray]


def linear_features(column: InputColumn, x: np.ndarray) -> np.ndarray:
    """[N, F]: a constant, and then the number, or an indicator for each label."""
    if column.group:
        return np.ones((len(x), 1))
    own = x[:, None] == np.arange(len(column.labels)) if column.labels else x[:, None]
    return np.column_stack([np.ones(len(x)), own])


def input_gradients(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> InputGradients | None:
    """From some rows and the model's sites. None for so many rows that the priors hardly matter."""
    if len(X) > _MOST_ROWS:
        return None
    widths = [linear_features(column, np.zeros(0)).shape[1] for column in gp.schema.columns]
    totals = [np.zeros((width, gp.likelihood.latent_dim)) for width in widths]
    groupings, firsts = groupings_of(gp.levels), [group[0] for group in gp.likelihood.groups]
    by_group = [np.zeros((each.labels.shape[0], len(firsts))) for each in groupings]
    for points, slopes in _slopes(gp, X, Y):
        for rows, grouping in zip(by_group, groupings, strict=True):
            groups, known = map(np.asarray, grouping.locate(tf.constant(points)))
            np.add.at(rows, groups[:, 0], known * (slopes[:, firsts] != 0))
        for total, column, x in zip(totals, gp.schema.columns, points.T, strict=True):
            total += linear_features(column, x).T @ slopes
    counts = np.sum(~np.isnan(gp.likelihood.values(Y)), axis=0)
    if not gp.needs_rows or gp.sites_hold_all_data:
        counts += [count or 0 for count in gp.counts()]
    return InputGradients(totals, counts.astype(float), by_group)


def _slopes(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Points [N, D], with the log likelihood's gradient [N, J] in the functions there."""
    for sites in observed_row_sites(functools.partial(row_sites, gp), X, Y) if len(X) else ():
        yield sites.points[:, 0], np.einsum("bkj,bk->bj", sites.mixing, sites.slope[..., 0])
    for sites in gp.sites():
        points = np.concatenate(sites.points)
        f = gp.marginals(tf.constant(points)).mean.numpy().reshape(*sites.points.shape[:2], -1)
        sites, _ = sites.recentred(np.einsum("bkj,bsj->bks", sites.mixing, f))
        yield points, np.concatenate(np.einsum("bkj,bks->bsj", sites.mixing, sites.slope))
    if gp.pseudo_rows is not None and len((rows := gp.at_own_noise(gp.pseudo_rows.in_use())).X):
        f = gp.marginals(tf.constant(rows.X)).mean.numpy()
        for own, group in zip(rows.outputs, map(list, gp.likelihood.groups), strict=True):
            yield rows.X, own.recentred(f[:, group]).slope @ np.eye(f.shape[1])[group]
