"""The training step on a minibatch."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .batch import Batch
from .bound import Bound
from .marginals import Conditional, Marginals, fused_marginals
from .natural import natural_root, natural_step, weighted_gram
from .newton import Expansion, Quadratic, newton_step
from .prior import LatentPrior
from .variational import Whitened
from .view import SparseGP

_ITERATIONS = 8


def minibatch_step(
    gp: SparseGP,
    log_prior: Callable[[], Any],
    variables: Sequence[tf.Variable],
    qs: Sequence[Whitened],
    batch: Batch,
    num_batches: tf.Tensor,
    size: tf.Tensor,
) -> tuple[tf.Tensor, list[tf.Tensor], tuple[Whitened, ...]]:
    """The bound plus log prior, its gradients, and each q after a natural step of `size`.

    One backward pass serves both the variables and q.

    :param qs: the global q, and that of each level.
    :param num_batches: of this size, in all the data. The batch's weights already hold it.
    """
    (q, *local), X = qs, batch.X
    S, means = q.covariance(), [each.mean for each in qs]
    with tf.GradientTape() as tape:
        tape.watch((means, S))
        bound = Bound(gp, batch)
        shared, conditional, kl = _global_part(gp, bound.prior, X, q.mean, S)
        levels = [level.conditional(X) for level in gp.levels]
        f = Marginals.sum([shared, *(at(own) for at, own in zip(levels, local, strict=True))])
        blocks = f.blocks(gp.function_indices)
        value = bound(q, blocks, sum((each.kl() for each in qs), kl)) + log_prior()
    covs = [cov for _, cov in blocks if levels]
    gradients, slopes, by_variance, by_S, by_covs = tape.gradient(
        value,
        (list(variables), means, shared.latent_variance, S, covs),
        unconnected_gradients="zero",
    )
    added = _added_precision(conditional.A, by_variance, by_S) + bound.sites.added_precision
    if not levels:
        return value, gradients, (natural_step(q, slopes[0], added, size),)

    rows = Quadratic(Expansion.of(None, None, by_covs), gp.function_indices, [conditional, *levels])
    precisions = [added, *map(rows.precision, levels)]
    # A minibatch has few of a cell's rows, so a cell's q remembers at least one pass of them.
    sizes = [size, *[size / (1.0 + size * tf.maximum(num_batches - 1.0, 0.0))] * len(levels)]
    roots = list(map(natural_root, (each.root for each in qs), precisions, sizes))
    slopes = list(map(tf.convert_to_tensor, slopes))
    of_cells = added - rows.precision(conditional) if gp.has_cells() else None

    def curvature(moves: list[tf.Tensor]) -> list[tf.Tensor]:
        first, *rest = rows.times(moves)
        return [first if of_cells is None else first + tf.linalg.matvec(of_cells, moves[0]), *rest]

    return value, gradients, newton_step(qs, slopes, curvature, roots, 0.0, _ITERATIONS, sizes)


def _global_part(
    gp: SparseGP, prior: LatentPrior, X: tf.Tensor, m: tf.Tensor, S: tf.Tensor
) -> tuple[Marginals, Conditional, Any]:
    """As `fused_marginals`, with the KL divergence of any exact cells."""
    cells = gp.cells_for_the_bound()
    if cells is None:
        return *fused_marginals(prior, X, m, S), 0.0
    prior.chol = tf.identity(prior.chol)
    at = cells.conditional(prior, X).given_v(prior, X)
    latents = at.latents_under(m, S - tf.eye(m.shape[1], dtype=m.dtype))
    return Marginals.mix(at.W, at.offset, latents), at, cells.kl(prior, m, S)


def _added_precision(A: tf.Tensor, by_variance: tf.Tensor, by_S: tf.Tensor) -> tf.Tensor:
    """A diag(max(-2 ∂E/∂v, 0)) Aᵀ, which is -2 ∂E/∂S less the rows of negative curvature.

    Dropping those rows keeps S positive definite whatever a batch draws. They are few.
    """
    rows = tf.where(tf.reduce_max(by_variance, 1) > 0)[:, 0]
    excess = tf.nn.relu(tf.gather(by_variance, rows))
    return 2.0 * (weighted_gram(tf.gather(A, rows, axis=2), excess) - by_S)
