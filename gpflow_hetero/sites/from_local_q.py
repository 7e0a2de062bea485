"""Pseudo-rows for a model that has local latents, from its q alone."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.marginals import Conditional
from ..core.newton import Expansion, Quadratic, Vectors, conjugate_gradients
from ..core.pseudo_rows import PseudoRows
from ..core.view import SparseGP
from .condensing import as_pseudo_rows
from .neighbourhoods import means

_DRAWS, _ITERATIONS = 8, 40
_RIDGE = 0.02  # It bounds the slopes, where the rows can hardly account for q.


def can_recover(gp: SparseGP) -> bool:
    """Whether the model knows where its rows lay, and can say what they were like."""
    has_samples = all(output.has_samples for output in gp.outputs)
    return has_samples and all(gp.counts()) and _inputs(gp) is not None


def recovered_pseudo_rows(gp: SparseGP) -> PseudoRows:
    """Those of which q is about the posterior. They have the curvature that rows there would."""
    found = _inputs(gp)
    assert found is not None
    X, shares = found
    rows = _typical_sites(gp, X).weighted(shares * max(count or 0 for count in gp.counts()))
    rows = rows.take(rows.mass > 0)
    slope, outputs = _slopes(gp, rows), []
    sharing = np.bincount(np.concatenate(gp.function_indices))
    for own, indices in zip(rows.outputs, map(list, gp.function_indices), strict=True):
        outputs.append(own._replace(slope=(slope / sharing)[:, indices]))
    return rows._replace(outputs=outputs)


def _inputs(gp: SparseGP) -> tuple[np.ndarray, np.ndarray] | None:
    """The first level's typical rows, if they do for all the levels."""
    if len(gp.levels) > 1 and not all(level.detail_columns for level in gp.levels):
        return None
    return gp.levels[0].typical_rows(gp.prior().Z.numpy()[0])


def _typical_sites(gp: SparseGP, X: np.ndarray) -> PseudoRows:
    """The mean site of a row that is drawn from the fit at each of the inputs."""
    many, F = np.tile(X, (_DRAWS, 1)), np.tile(gp.mean_at(X), (_DRAWS, 1))
    rows = as_pseudo_rows(gp, Batch.of(many, gp.draw_values(many, F, np.random.default_rng(0))))
    owner = np.arange(len(many)) % len(X)
    outputs = [own.summed(lambda a: means(a, owner), own.centre[: len(X)]) for own in rows.outputs]
    return gp.at_own_noise(PseudoRows(X, outputs))


def _slopes(gp: SparseGP, rows: PseudoRows) -> np.ndarray:
    """The least slopes [R, J] that hold q's mean where it is, against the prior's pull."""
    X, prior = tf.constant(rows.X), gp.prior()
    conditionals: list[Any] = [Conditional.at(prior, X), *(v.conditional(X) for v in gp.levels)]
    blocks = [tf.constant(-0.5 * own.precision, X.dtype) for own in rows.outputs]
    quadratic = Quadratic(Expansion.of(None, None, blocks), gp.function_indices, conditionals)
    q_means, roots = zip(*gp.all_q(prior), strict=True)

    def product(moves: Vectors) -> Vectors:
        return [a + _RIDGE * b for a, b in zip(quadratic.times(moves), moves, strict=True)]

    moves = conjugate_gradients(product, list(roots), list(q_means), 1e-6, _ITERATIONS)
    return np.asarray(quadratic.pull(quadratic.function(moves)))
