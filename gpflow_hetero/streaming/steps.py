"""The parts of an update that are compiled. Each takes the view, and rows or None."""

from typing import NamedTuple

import tensorflow as tf

from ..core.batch import Batch
from ..core.bound import Bound
from ..core.marginals import Conditional
from ..core.optimal_q import optimal_q, optimal_q_for_sites
from ..core.sites import Sites
from ..sites.from_rows import row_sites
from .view import StreamGP


class Preview(NamedTuple):
    """Some rows before they are absorbed.

    :ivar worst_residual: [Q], the largest share of a row's prior variance that the points miss.
    :ivar usual_residual: [Q], the mean of that share over the old data.
    """

    log_density: tf.Tensor
    worst_residual: tf.Tensor
    usual_residual: tf.Tensor


def preview(gp: StreamGP, batch: Batch) -> Preview:
    (X, Y, *_), prior, sites = batch, gp.prior(), gp.model.memories
    new = Conditional.at(prior, X)
    old = Conditional.at(prior, tf.concat([site.points[0] for site in sites], 0))
    mass = tf.concat([site.mass for site in sites], 0)
    new_share, old_share = (
        tf.math.divide_no_nan(each.residual_variance(), each.prior_variance) for each in (new, old)
    )
    f = new(gp.q(prior)) if gp.nugget is None else gp.predictor().marginals(X)
    return Preview(
        gp.likelihood.predictive_log_probs(X, f.blocks(gp.function_indices), Y),
        tf.reduce_max(new_share, 1),
        tf.math.divide_no_nan(tf.linalg.matvec(old_share, mass), tf.reduce_sum(mass)),
    )


def fit_q(gp: StreamGP, batch: Batch) -> tuple[tf.Tensor, tf.Tensor, list[Sites]]:
    """Make q the best for the sites and these rows.

    :return: the bound, what it loses between the inducing points, and the rows' own sites.
    """
    bound = Bound(gp, batch)
    conditional = Conditional.at(bound.prior, batch.X)
    q = optimal_q(bound, conditional, gp.q(bound.prior))
    gp.assign_q(q)
    f, residual = conditional(q), conditional.residual_variance()
    rows, cost = row_sites(gp, batch, f), bound.sites.approximation_cost()
    for indices, sites in zip(gp.function_indices, rows, strict=True):
        W = tf.gather(f.W, indices)
        cost += 0.5 * tf.einsum("nkl,kq,lq,qn->", sites.precision[:, :, 0, :, 0], W, W, residual)
    return bound(q, f.blocks(gp.function_indices)), cost, rows


def fit_q_to_sites(gp: StreamGP, batch: None) -> tf.Tensor:
    """Make q the best for the sites alone, and return the approximation's cost."""
    bound = Bound(gp)
    gp.assign_q(optimal_q_for_sites(bound))
    return bound.sites.approximation_cost()


def bound_at_q(gp: StreamGP, batch: Batch) -> tf.Tensor:
    bound = Bound(gp, batch)
    return bound(gp.q(bound.prior), gp.marginals(batch.X).blocks(gp.function_indices))


def expected_log_likelihood(gp: StreamGP, batch: Batch) -> tf.Tensor:
    blocks = gp.marginals(batch.X).blocks(gp.function_indices)
    return tf.reduce_sum(gp.expected_log_likelihood(batch, blocks))
