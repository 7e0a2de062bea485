"""The compiled parts of an update that has local latents. Each takes the view, and rows."""

import dataclasses
from typing import Any

import tensorflow as tf

from ..core.batch import Batch
from ..core.level import Level, LocalConditional
from ..core.marginals import Conditional, Marginals
from ..core.natural import root_of_inverse
from ..core.newton import Expansion, Quadratic, Vectors, newton_step
from ..core.sites import Sites
from ..core.variational import Whitened
from ..sites.from_rows import row_sites
from .view import StreamGP

_NEWTON_STEPS, _ITERATIONS, _TOLERANCE = 12, 10, 1e-4


def preview(gp: StreamGP, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    """The log densities [N, P], and the most [N] that any cells miss of their variance."""
    (X, Y, *_), unresolved = batch, tf.zeros_like(batch.X[:, 0])
    for level in (each for each in gp.levels if each.detail_columns):
        q = level.q()
        missed = level.conditional(X)(q._replace(root=0.0 * q.root)).latent_variance[:, 0]
        unresolved = tf.maximum(unresolved, missed)
    blocks = gp.predictor().marginals(X, in_parts=False).blocks(gp.function_indices)
    return gp.likelihood.predictive_log_probs(X, blocks, Y), unresolved


def mean(gp: StreamGP, batch: Batch) -> tf.Tensor:
    return gp.marginals(batch.X).mean


def sites(gp: StreamGP, batch: Batch) -> tuple[list[Sites], tf.Tensor]:
    """The rows' sites, and what their bound loses between the inducing points."""
    found = row_sites(gp, batch)
    blocks = gp.predictor().unresolved(batch.X).blocks(gp.function_indices)
    pairs = zip(found, blocks, strict=True)
    losses = [tf.reduce_sum(own.precision[:, :, 0, :, 0] * cov) for own, (_, cov) in pairs]
    return found, 0.5 * tf.add_n(losses)


def cost_of_gaps(gp: StreamGP, batch: None) -> tf.Tensor:
    """The nats for each old value that the bound loses between the global inducing points."""
    assert gp.pseudo_rows is not None
    (X, outputs), prior = gp.pseudo_rows.read(), gp.prior()
    residual, losses = Conditional.at(prior, X).residual_variance(), []
    for own, indices, noise in zip(outputs, gp.function_indices, gp.noises(), strict=True):
        W = tf.gather(prior.W, indices)
        loss = 0.5 * tf.einsum("nkl,kq,lq,qn->", own.precision, W, W, residual)
        losses.append(loss if noise is None else loss / noise)
    return tf.math.divide_no_nan(tf.add_n(losses), tf.reduce_sum([own.mass for own in outputs]))


def fit_own_cells(gp: StreamGP, batch: Batch) -> tf.Tensor:
    """Fit the q of the cells that hold these rows, to them and those cells' pseudo-rows.

    All other q stay as they are, so the work hardly grows with the stream.
    """
    assert gp.pseudo_rows is not None
    past, touched = gp.pseudo_rows.read(), [_cells_of(level, batch.X) for level in gp.levels]
    pairs = zip(gp.levels, touched, strict=True)
    near = sum(_weight_in(level, past.X, own) for level, own in pairs)
    batch = gp.with_past(batch, near * sum(own.mass for own in past.outputs) > 0)
    X = batch.X
    prior, before = gp.prior(), [level.q() for level in gp.levels]
    shared = Conditional.at(prior, X)(gp.q(prior))
    cells, conditionals = zip(*(_compact(level.conditional(X)) for level in gp.levels), strict=True)
    free = [tf.gather(own, at)[:, None, None] for own, at in zip(touched, cells, strict=True)]

    def only_free(vectors: Vectors) -> Vectors:
        return [mask * each for mask, each in zip(free, vectors, strict=True)]

    def improve(qs: list[Whitened], _: tf.Tensor) -> tuple[list[Whitened], tf.Tensor]:
        f = Marginals.sum([shared, *(at(q) for at, q in zip(conditionals, qs, strict=True))])
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch((f.mean, f.latent_variance))
            blocks = f.blocks(gp.function_indices)
            value = tf.reduce_sum(gp.expected_log_likelihood(batch, blocks))
        sources = f.mean, [cov for _, cov in blocks]
        gradients = tape.gradient(value, sources, unconnected_gradients="zero")
        rows = Quadratic(Expansion.of(f.mean, *gradients), gp.function_indices, conditionals)
        means = [q.mean for q in qs]
        roots = [root_of_inverse(rows.precision(each)) for each in conditionals]
        slopes = only_free(list(map(tf.subtract, rows.slopes(gradients[0]), means)))
        moved = newton_step(
            qs, slopes, lambda moves: only_free(rows.times(moves)), roots, _TOLERANCE, _ITERATIONS
        )
        steps = zip(slopes, moved, means, strict=True)
        gain = 0.5 * tf.add_n([tf.reduce_sum(g * (q.mean - mean)) for g, q, mean in steps])
        return [
            new._replace(root=tf.where(mask[..., None] > 0, new.root, old.root))
            for new, old, mask in zip(moved, qs, free, strict=True)
        ], gain

    start = [Whitened(*(tf.gather(a, at) for a in q)) for q, at in zip(before, cells, strict=True)]
    found, gain = tf.while_loop(
        lambda _, gain: gain > _TOLERANCE,
        improve,
        (start, tf.ones([], X.dtype)),
        maximum_iterations=_NEWTON_STEPS,
    )
    for level, at, *both in zip(gp.levels, cells, before, found, strict=True):
        merged = (
            tf.tensor_scatter_nd_update(a, at[:, None], b) for a, b in zip(*both, strict=True)
        )
        level.assign_q(Whitened(*merged))
    return gain


def _cells_of(level: Level, X: tf.Tensor) -> tf.Tensor:
    """One for each of the C cells that holds any of the rows, and zero for the rest."""
    cells, weights = level.locate(X)
    return tf.sign(tf.math.unsorted_segment_sum(weights, cells, level.num_cells))


def _weight_in(level: Level, X: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    cells, weights = level.locate(X)
    return tf.reduce_sum(tf.gather(chosen, cells) * weights, 1)


def _compact(conditional: LocalConditional) -> tuple[tf.Tensor, Any]:
    """The cells that have members, and the conditional of a level that has only those."""
    cells, places = tf.unique(conditional.members.cells)
    members = conditional.members._replace(cells=places)
    return cells, dataclasses.replace(conditional, members=members, num_cells=tf.size(cells))
