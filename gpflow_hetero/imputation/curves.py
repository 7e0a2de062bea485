"""What the complete columns of a table say about the scores of the others, by a GP for each."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from ..copula.estimate import each_alone, information_of
from ..copula.intervals import Intervals
from ..likelihoods import Gaussian
from ..models.heterogeneous import HeterogeneousSVGP
from ..training.fit import fit

_MOST_CLASSES, _MOST_LEVERAGE, _ROWS_DRAWN_JOINTLY = 4, 0.95, 1000


class Curve(NamedTuple):
    """One score's GP.

    :ivar position: of the score among all.
    :ivar mean: at each row [N], as if its own cell were missing.
    """

    position: int
    model: HeterogeneousSVGP
    mean: np.ndarray
    gaps: np.ndarray

    def errors(self, inputs: pd.DataFrame, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws [count, N] of how far the mean is off in the gaps. Neighbours err together."""
        gp, errors = self.model.as_sparse_gp(), np.zeros((count, len(inputs)))
        rows, predictor = np.flatnonzero(self.gaps), gp.predictor()
        for part in np.array_split(rows, -(-len(rows) // _ROWS_DRAWN_JOINTLY)):
            X = tf.constant(gp.encode_inputs(inputs.iloc[part]))
            draws = predictor.sample(
                X,
                count,
                lambda shape: tf.constant(rng.normal(size=shape), gp.prior().Z.dtype),
                True,
            )
            errors[:, part] = draws[..., 0] - self.mean[part]
        return errors


def fit_curves(
    inputs: pd.DataFrame, columns: Sequence[Intervals], gaps: np.ndarray, seed: int
) -> list[Curve]:
    """:param gaps: [N, D], where each of the `columns` is missing."""
    curves, start = [], 0
    for column, missing in zip(columns, gaps.T, strict=True):
        if missing.any() and column.seen.any():
            mean, variance = each_alone([column])
            # An interval's own mean lies nearer to zero than the score's does.
            targets = mean / information_of(variance)[0][~missing].mean(axis=0)
            for k, y in enumerate(np.where(missing, np.nan, targets.T)[:_MOST_CLASSES]):
                curves.append(_curve(start + k, inputs, y, seed))
        start += column.low.shape[1]
    return curves


def _curve(position: int, inputs: pd.DataFrame, y: np.ndarray, seed: int) -> Curve:
    # The columns have been questioned already, and the caller cannot act on advice about a fit.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = HeterogeneousSVGP.from_data(inputs, y, [Gaussian()], seed=seed)
        fit(model, (inputs, y), seed=seed, progress=False)
    gp, gaps = model.as_sparse_gp(), np.isnan(y)
    X, predictor = tf.constant(gp.encode_inputs(inputs)), gp.predictor()
    f, noise = predictor.marginals(X), gp.likelihood.outputs["y0"].gaussian_noise()
    leverage = ((f.variance() - predictor.unresolved(X).variance()) / noise).numpy()[:, 0]
    leverage, mean = np.clip(leverage, 0.0, _MOST_LEVERAGE), f.mean.numpy()[:, 0]
    return Curve(
        position, model, np.where(gaps, mean, (mean - leverage * y) / (1 - leverage)), gaps
    )
