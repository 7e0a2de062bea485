"""Pseudo-rows for a model that has local latents, from its q alone."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..core.cells import CellLevel
from ..core.groups import GroupLevel
from ..core.marginals import Conditional
from ..core.newton import Expansion, Quadratic, Vectors, conjugate_gradients
from ..core.pseudo_rows import PseudoRows
from ..core.view import SparseGP
from .condensing import as_pseudo_rows
from .neighbourhoods import totals

_DRAWS, _ITERATIONS = 8, 40
_RIDGE = 0.02  # It bounds the slopes, where the rows can hardly account for q.


def can_recover(gp: SparseGP) -> bool:
    """Whether the model knows where its rows lay, and can say what they were like."""
    level, outputs = gp.levels[0], gp.likelihood.outputs.values()
    is_map = all(isinstance(each, CellLevel) for each in gp.levels)
    is_cohort = len(gp.levels) == 1 and isinstance(level, GroupLevel) and not level.groupings[1:]
    return (is_map or is_cohort) and all(gp.counts()) and all(o.has_samples for o in outputs)


def recovered_pseudo_rows(gp: SparseGP) -> PseudoRows:
    """Those of which q is about the posterior. They have the curvature that rows there would."""
    X, shares = _inputs(gp)
    rows = _typical_sites(gp, X).weighted(shares * max(count or 0 for count in gp.counts()))
    rows = rows.take(rows.mass > 0)
    slope, outputs = _slopes(gp, rows), []
    sharing = np.bincount(np.concatenate(gp.function_indices))
    for own, indices in zip(rows.outputs, map(list, gp.function_indices), strict=True):
        outputs.append(own._replace(slope=(slope / sharing)[:, indices]))
    return rows._replace(outputs=outputs)


def _inputs(gp: SparseGP) -> tuple[np.ndarray, np.ndarray]:
    """Inputs that stand for the rows, and the share of the rows that each stands for."""
    level = gp.levels[0]
    if isinstance(level, CellLevel):
        return level.sample.numpy(), np.full(level.sample.shape[0], 1 / level.sample.shape[0])
    assert isinstance(level, GroupLevel)
    (grouping,), M = level.groupings, level.num_inducing
    known = gp.prior().Z.numpy()[0]
    X = np.repeat(known[np.arange(level.num_cells) % len(known)], M, axis=0)
    X[:, grouping.key] = np.repeat(grouping.labels.numpy(), M, axis=0)
    X[:, grouping.columns] = grouping.Z.numpy().reshape(len(X), -1)
    # A group's rows show in how far its precision has grown from the prior's.
    gained = np.square(np.linalg.inv(level.q().root.numpy())).sum(axis=(2, 3)) - M
    gained = np.maximum(gained.sum(axis=1), 0.0)
    return X, np.repeat(gained / (M * gained.sum() or 1.0), M)


def _typical_sites(gp: SparseGP, X: np.ndarray) -> PseudoRows:
    """The mean site of a row that is drawn from the fit at each of the inputs."""
    many, rng, likelihood = np.tile(X, (_DRAWS, 1)), np.random.default_rng(0), gp.likelihood
    F = np.tile(gp.predictor().marginals(tf.constant(X)).mean, (_DRAWS, 1))
    pairs = zip(likelihood.outputs.values(), map(list, likelihood.function_indices), strict=True)
    draws = np.column_stack([output.sample(many, F[:, indices], rng) for output, indices in pairs])
    Y = likelihood.uncensored(draws.astype(X.dtype))
    rows = as_pseudo_rows(gp, many, Y)
    owner = np.arange(len(many)) % len(X)
    means = [
        own.summed(lambda array: totals(array, owner) / _DRAWS, own.centre[: len(X)])
        for own in rows.outputs
    ]
    return gp.at_own_noise(PseudoRows(X, means))


def _slopes(gp: SparseGP, rows: PseudoRows) -> np.ndarray:
    """The least slopes [R, J] that hold q's mean where it is, against the prior's pull."""
    X, prior = tf.constant(rows.X), gp.prior()
    conditionals: list[Any] = [Conditional.at(prior, X), *(v.conditional(X) for v in gp.levels)]
    blocks = [tf.constant(-0.5 * own.precision, X.dtype) for own in rows.outputs]
    quadratic = Quadratic(Expansion.of(None, None, blocks), gp.function_indices, conditionals)
    means, roots = zip(*gp.all_q(prior), strict=True)

    def product(moves: Vectors) -> Vectors:
        return [a + _RIDGE * b for a, b in zip(quadratic.times(moves), moves, strict=True)]

    moves = conjugate_gradients(product, list(roots), list(means), 1e-6, _ITERATIONS)
    return np.asarray(quadratic.pull(quadratic.function(moves)))
