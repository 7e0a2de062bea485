"""How strongly the data pulls on a simple curve in each input, beyond what the fit has taken up.

The priors hold weak effects near zero, and this pull is what they resist. With it, `effect` can
work out what an input's effect would be without them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.level import groupings_of
from ..core.view import SparseGP
from ..storage import NUMERIC, saved
from ..tables import InputColumn
from .from_rows import observed_row_sites

_MOST_ROWS = 10_000
HALF_WAVES = np.arange(2, 6)
_ENDS = 0.01, 0.99  # The quantiles of a number between which its waves lie.


@saved(by_input=[NUMERIC], ends=NUMERIC, counts=NUMERIC, by_group=[NUMERIC])
@dataclass(frozen=True, eq=False, repr=False)
class InputGradients:
    """The gradients of the log likelihood at a fit.

    :ivar by_input: for each input, that [F, J] in the weights of its `curve_features`.
    :ivar ends: [D, 2], where each input's waves begin and end.
    :ivar counts: the values [P] of each output that they come from.
    :ivar by_group: for each kind of group, the rows [G, P] of each group that observe each output.
    """

    by_input: list[np.ndarray]
    ends: np.ndarray
    counts: np.ndarray
    by_group: list[np.ndarray]


def curve_features(column: InputColumn, x: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[N, F]: a constant, and then an indicator for each label, or the number and a few waves."""
    ones = np.ones((len(x), 1))
    if column.group:
        return ones
    if column.labels:
        return np.hstack([ones, x[:, None] == np.arange(len(column.labels))])
    angles = np.interp(x, ends, [0, np.pi])[:, None] * HALF_WAVES
    return np.column_stack([ones, x, np.cos(angles)])


def input_gradients(
    gp: SparseGP, X: np.ndarray, Y: np.ndarray, converged: bool = True
) -> InputGradients:
    """From some rows and the model's sites.

    The rows are only counted if their pull is not the priors' doing, or if they are so many that
    the priors hardly matter.
    """
    counts = np.array([np.sum(~np.isnan(Y[:, own[0]])) for own in gp.likelihood.columns])
    if gp.held is not None:
        X, Y, *_ = gp.for_training(Batch.of(X, Y))
    if len(X) > _MOST_ROWS or not converged:
        X, Y = gp.no_rows()
    ends = np.quantile(X if len(X) else gp.known_inputs(), _ENDS, axis=0).T
    inputs = list(zip(gp.schema.columns, ends, strict=True))
    widths = [curve_features(column, np.zeros(0), own).shape[1] for column, own in inputs]
    totals = [np.zeros((width, gp.likelihood.latent_dim)) for width in widths]
    groupings = groupings_of(gp.levels)
    firsts = [indices[0] for indices in gp.likelihood.function_indices]
    by_group = [np.zeros((each.labels.shape[0], len(firsts))) for each in groupings]
    for points, slopes in _slopes(gp, X, Y):
        for rows, grouping in zip(by_group, groupings, strict=True):
            groups, known = map(np.asarray, grouping.locate(tf.constant(points)))
            np.add.at(rows, groups[:, 0], known * (slopes[:, firsts] != 0))
        for total, (column, own), x in zip(totals, inputs, points.T, strict=True):
            total += curve_features(column, x, own).T @ slopes
    if not gp.needs_rows or gp.sites_hold_all_data:
        counts += [count or 0 for count in gp.counts()]
    return InputGradients(totals, ends, counts.astype(float), by_group)


def _slopes(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Points [N, D], with the log likelihood's gradient [N, J] in the functions there."""
    for sites in observed_row_sites(gp, X, Y, f=gp.fitted) if len(X) else ():
        yield sites.points[:, 0], np.einsum("bkj,bk->bj", sites.mixing, sites.slope[..., 0])
    for sites in gp.sites():
        points = np.concatenate(sites.points)
        f = gp.mean_at(points).reshape(*sites.points.shape[:2], -1)
        sites, _ = sites.recentred(np.einsum("bkj,bsj->bks", sites.mixing, f))
        yield points, np.concatenate(np.einsum("bkj,bks->bsj", sites.mixing, sites.slope))
    if gp.pseudo_rows is not None and len((rows := gp.at_own_noise(gp.pseudo_rows.in_use())).X):
        f = gp.mean_at(rows.X)
        for own, (_, indices) in zip(rows.outputs, gp.outputs_and_functions(), strict=True):
            yield rows.X, own.recentred(f[:, indices]).slope @ np.eye(f.shape[1])[indices]
