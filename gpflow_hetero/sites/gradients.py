"""How strongly the data pulls on a simple curve in each input, beyond what the fit has taken up.

The priors hold weak effects near zero, and this pull is what they resist. With it, `effect` can
work out what an input's effect would be without them, for a model that holds no rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.level import groupings_of
from ..core.sites import Sites
from ..core.view import SparseGP
from ..memory import slices
from ..storage import NUMERIC, OPTIONAL, saved
from ..tables import InputColumn
from .from_rows import observed_row_sites

_ROWS_AT_ONCE = 50_000
HALF_WAVES = np.arange(2, 6)
ENDS = 0.01, 0.99  # The quantiles of a number between which its waves lie.


@saved(by_input=[NUMERIC], ends=NUMERIC, counts=NUMERIC, by_group=[NUMERIC], information=OPTIONAL)
@dataclass(frozen=True, eq=False, repr=False)
class InputGradients:
    """The gradients of the log likelihood at a fit.

    :ivar by_input: for each input, that [F, J] in the weights of its `curve_features`.
    :ivar ends: [D, 2], where each input's waves begin and end.
    :ivar counts: the values [P] of each output that they come from, each by its weight.
    :ivar by_group: for each kind of group, the rows [G, P] of each group that observe each output.
    :ivar information: [J], the curvature in a shift of each function, if it is known.
    """

    by_input: list[np.ndarray]
    ends: np.ndarray
    counts: np.ndarray
    by_group: list[np.ndarray]
    information: np.ndarray | None


def curve_features(column: InputColumn, x: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[N, F]: a constant, and then an indicator for each label, or the number and a few waves."""
    ones = np.ones((len(x), 1))
    if column.group:
        return ones
    if column.labels:
        return np.hstack([ones, x[:, None] == np.arange(len(column.labels))])
    angles = np.interp(x, ends, [0, np.pi])[:, None] * HALF_WAVES
    return np.column_stack([ones, x, np.cos(angles)])


def input_gradients(gp: SparseGP, rows: Batch, converged: bool = True) -> InputGradients:
    """From some rows and the model's sites.

    The rows are only counted if the fit is unfinished, or if the model holds them.
    """
    counts = np.array([rows.weight[~np.isnan(rows.Y[:, p])].sum() for p in range(len(gp.outputs))])
    if not gp.needs_rows or gp.sites_hold_all_data:
        counts += [count or 0 for count in gp.counts()]
    is_wanted = converged and gp.own_rows() is None
    X = rows.X[:: 1 + len(rows.X) // _ROWS_AT_ONCE] if len(rows.X) else gp.known_inputs()
    ends = np.quantile(X, ENDS, axis=0).T
    inputs, J = list(zip(gp.schema.columns, ends, strict=True)), gp.likelihood.latent_dim
    widths = [curve_features(column, np.zeros(0), own).shape[1] for column, own in inputs]
    totals, information = [np.zeros((width, J)) for width in widths], np.zeros(J)
    groupings = groupings_of(gp.levels)
    firsts = [indices[0] for indices in gp.likelihood.function_indices]
    by_group = [np.zeros((each.labels.shape[0], len(firsts))) for each in groupings]
    for points, slopes, curvature in _expansions(gp, rows) if is_wanted else ():
        information += curvature
        for own, grouping in zip(by_group, groupings, strict=True):
            groups, known = map(np.asarray, grouping.locate(tf.constant(points)))
            np.add.at(own, groups[:, 0], known * (slopes[:, firsts] != 0))
        for total, (column, own), x in zip(totals, inputs, points.T, strict=True):
            total += curve_features(column, x, own).T @ slopes
    return InputGradients(totals, ends, counts, by_group, information if is_wanted else None)


def _expansions(gp: SparseGP, rows: Batch) -> Iterator[tuple[np.ndarray, ...]]:
    """Points [N, D], the log likelihood's gradient [N, J] there, and its curvature [J] in all."""
    for part in slices(len(rows.X), _ROWS_AT_ONCE):
        for sites in observed_row_sites(gp, rows.take(part)):
            yield _expansion(sites)
    for sites in gp.sites():
        f = gp.mean_at(np.concatenate(sites.points)).reshape(*sites.points.shape[:2], -1)
        yield _expansion(sites.recentred(np.einsum("bkj,bsj->bks", sites.mixing, f))[0])
    if gp.pseudo_rows is not None and len((past := gp.at_own_noise(gp.pseudo_rows.in_use())).X):
        f = gp.mean_at(past.X)
        for own, (_, indices) in zip(past.outputs, gp.outputs_and_functions(), strict=True):
            mixing, curvature = np.eye(f.shape[1])[indices], np.einsum("nkk->k", own.precision)
            yield past.X, own.recentred(f[:, indices]).slope @ mixing, curvature @ mixing


def _expansion(sites: Sites) -> tuple[np.ndarray, ...]:
    slopes = np.einsum("bkj,bks->bsj", sites.mixing, sites.slope)
    curvature = np.einsum("bkj,bkl,blj->j", sites.mixing, sites.precision.sum((2, 4)), sites.mixing)
    return *(each.reshape(-1, each.shape[-1]) for each in (sites.points, slopes)), curvature
