"""What some columns of a table say about the scores of the others, by a GP for each."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from ..copula.estimate import each_alone, information_of
from ..copula.intervals import spans_of
from ..copula.margins import Margin
from ..copula.table import intervals_of
from ..likelihoods import Gaussian
from ..models.heterogeneous import HeterogeneousSVGP
from ..planning.choose import read_and_choose
from ..planning.options import Options
from ..training.fit import fit
from .cells import CodedColumn

_MOST_CLASSES, _MOST_LEVERAGE, _ROWS_DRAWN_JOINTLY = 4, 0.95, 1000
_FEW_GAPS = 0.05


class Curve(NamedTuple):
    """One score's GP.

    :ivar position: of the score among all.
    :ivar X: the model's encoded inputs.
    :ivar mean: at each row [N], as if its own cell were missing.
    """

    position: int
    model: HeterogeneousSVGP
    X: np.ndarray
    mean: np.ndarray
    gaps: np.ndarray

    def errors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws [count, N] of how far the mean is off in the gaps. Neighbours err together."""
        gp, errors = self.model.as_sparse_gp(), np.zeros((count, len(self.X)))
        rows = np.flatnonzero(self.gaps)
        for part in np.array_split(rows, -(-len(rows) // _ROWS_DRAWN_JOINTLY)):
            errors[:, part] = gp.draw_functions(self.X[part], count, rng)[..., 0] - self.mean[part]
        return errors


def fit_curves(table: Sequence[CodedColumn], margins: Sequence[Margin], seed: int) -> list[Curve]:
    """For the columns with gaps, from those without, and from any that a copula cannot hold."""
    values = np.array([column.values for column in table]).T
    gaps, spans = np.isnan(values), spans_of([margin.width for margin in margins])
    sources = [d for d, pair in enumerate(zip(table, margins, strict=True)) if _is_source(*pair)]
    if not sources:
        return []
    columns = intervals_of(values, margins, np.zeros((len(values), spans[-1].stop)))
    alone, curves = [each_alone([column]) for column in columns], []
    for d in np.flatnonzero(gaps.any(axis=0)):
        others, seen = [k for k in sources if k != d], ~gaps[:, d]
        if not (others and columns[d].seen.any()):
            continue
        # A score's mean given its interval is shrunk to zero, so divide by the share explained.
        targets = alone[d][0] / information_of(alone[d][1])[0][seen].mean(axis=0)
        # What is linear in the scores of numbers is left to the copula, which extrapolates well.
        linear = [alone[k][0] for k in others if not (table[k].labelled or table[k].kind == "M")]
        design = np.hstack([np.ones((len(values), 1)), *linear])
        ridge = design[seen].T @ design[seen] + np.eye(design.shape[1])
        targets -= design @ np.linalg.solve(ridge, design[seen].T @ targets[seen])
        inputs = pd.DataFrame({k: table[k].series.array for k in others})
        for k, y in enumerate(np.where(seen, targets.T, np.nan)[:_MOST_CLASSES]):
            curves.append(_curve(spans[d].start + k, inputs, y, seed))
    return curves


def _is_source(column: CodedColumn, margin: Margin) -> bool:
    gaps = np.isnan(column.values).mean()
    usable = not gaps or margin.shares_scores or (column.kind == "M" and gaps <= _FEW_GAPS)
    return bool(usable and np.ptp(margin.values))


def _curve(position: int, inputs: pd.DataFrame, y: np.ndarray, seed: int) -> Curve:
    # `read_column` has warned about the columns, and the caller cannot act on advice about a fit.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        options = Options(varying_noise=False, seed=seed, keep_wild=True, is_sparse=True)
        plan = read_and_choose(inputs, y, [Gaussian()], (), None, options)
        model = HeterogeneousSVGP.from_plan(plan)
        fit(model, (inputs, y), seed=seed, progress=False)
    gp, gaps = model.as_sparse_gp(), np.isnan(y)
    X, noise = gp.encode_inputs(inputs), gp.likelihood.outputs["y0"].gaussian_noise()
    filled, predictor = tf.constant(gp.without_gaps(X)), gp.predictor()
    fitted = predictor.marginals(filled).variance() - predictor.unresolved(filled).variance()
    leverage = np.clip((fitted / noise).numpy()[:, 0], 0.0, _MOST_LEVERAGE)
    mean = gp.predictor_at(X).marginals(tf.constant(X)).mean.numpy()[:, 0]
    left_out = np.where(gaps, mean, (mean - leverage * y) / (1 - leverage))
    return Curve(position, model, X, left_out, gaps)
