"""Training on rows that have missing inputs, by stochastic EM.

A gap's typical value is wrong by an amount that a fit would take for noise, in all the outputs at
once. So each gap is drawn again from what its row's outputs say about it, and training goes on.
"""

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.points import first_and_repeats
from ..core.predict import Predictor
from ..core.view import SparseGP
from ..optimise.steps import Step
from .runs import Runs

_ROUNDS, _FILLINGS, _ROWS_AT_ONCE = 3, 128, 200
# Another round is worth its time if the last one gained this many nats for each row.
_WORTH_ANOTHER = 0.1


def train_with_gaps(
    gp: SparseGP, runs: Runs, data: Batch, gaps: np.ndarray | None
) -> tuple[np.ndarray, Step]:
    """The inputs as they were last filled, and the last step.

    :param gaps: [N, D], which of the inputs were missing, or None if none was.
    """
    (X, Y), rng = data.rows, np.random.default_rng(runs.settings.seed)
    last = runs.run(data)
    # A row without a group's label is a group of its own, so there is nothing to draw.
    is_group = np.isin(range(X.shape[1]), gp.schema.group_positions)
    if gaps is None or not (gaps := gaps & ~is_group).any():
        return X, last
    for _ in range(_ROUNDS):
        if runs.steps_left <= 0:
            break
        X, before = redrawn(gp, X, Y, gaps, rng), last.value
        last = runs.run(data._replace(X=X))
        if last.value - before < _WORTH_ANOTHER * data.weight.sum():
            break
    return X, last


def redrawn(
    gp: SparseGP, X: np.ndarray, Y: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """X with one filling of each row's gaps, drawn by how well it explains the row's outputs."""
    X, incomplete = X.copy(), np.flatnonzero(gaps.any(axis=1))
    inputs, prior = gp.input_distribution(np.where(gaps, np.nan, X)), gp.prior()
    # Exact cells have learnt each row's present filling by heart, so they are left out.
    predictor = Predictor(prior, gp.levels, gp.all_q(prior), gp.nugget)
    for rows in np.array_split(incomplete, -(-len(incomplete) // _ROWS_AT_ONCE)):
        fillings = inputs.spread(np.where(gaps[rows], np.nan, X[rows]), _FILLINGS)
        flat, owners = np.concatenate(fillings), np.tile(rows, _FILLINGS)
        # A missing label has only a few different fillings.
        first, repeats = first_and_repeats(np.column_stack([flat, owners]))
        f = predictor.marginals(tf.constant(flat[first]))
        blocks = f.blocks(gp.likelihood.function_indices)
        fits = gp.likelihood.predictive_log_probs(flat[first], blocks, Y[owners[first]])
        weights = fits.numpy().sum(axis=1)[repeats].reshape(_FILLINGS, -1)
        chosen = np.argmax(weights + rng.gumbel(size=weights.shape), axis=0)
        X[rows] = fillings[chosen, np.arange(len(rows))]
    return X
