"""How far a merged fit has gone from where a module's site can be trusted.

A site is a quadratic about its module's own fit. A module that saw one class, or only small values,
has a fit that is far from the merged one, and its site says little there that is true.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.natural import positive_part
from ..core.scatter import root_of, with_scatter
from ..core.view import SparseGP
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.arrays import as_tensor
from .alignment import Aligned
from .part import Contribution, Part

TOLERANCE = 0.05  # In nats for each row.
_SLACK = 0.5  # A site that objects strongly need not be exact about how strongly.
_LEAST_INFORMATION = 0.5
_DRAWS = 400


class Loss(NamedTuple):
    """The nats that each row of one module's output loses under a merged fit, beside its own.

    :ivar by_site: as its site has it, and `true` by the merged likelihood itself.
    :ivar chance: the part of that which the module's own uncertainty accounts for.
    :ivar information: the precision of all its rows together, in the direction that has least.
    """

    part: Part
    output: Contribution
    by_site: float
    true: float
    chance: float
    information: float


def stale_ones(found: Sequence[Loss]) -> list[Loss]:
    """Those whose site is wrong about their loss, or would be. A Gaussian's never is."""
    return [loss for loss in found if not is_gaussian(loss.output) and not _holds(loss)]


def _holds(loss: Loss) -> bool:
    # A function that has no units says nothing with less curvature than a row or two give.
    is_empty = loss.output.likelihood.link != "identity" and loss.information < _LEAST_INFORMATION
    error = abs(loss.true - loss.by_site)
    return error <= TOLERANCE + _SLACK * abs(loss.by_site) and not is_empty


def is_gaussian(output: Contribution) -> bool:
    return (
        isinstance(output.likelihood, Gaussian) and output.likelihood.gaussian_noise() is not None
    )


def losses(aligned: Aligned, gp: SparseGP, positions: set[int]) -> list[Loss]:
    """For what the modules say about some outputs, on rows that are drawn from their own fits."""
    found = [
        (part, output, output.fit[0])
        for part in aligned.parts
        for output in part.outputs
        if output.position in positions and output.fit and output.own.likelihood.has_samples
    ]
    if not found:
        return []
    prior, ends = gp.prior(), np.cumsum([len(points) for *_, points in found])[:-1]
    X = tf.constant(np.vstack([points for *_, points in found]), prior.Z.dtype)
    means = np.split(gp.predictor().marginals(X).mean, ends)
    pairs = zip(found, means, strict=True)
    return [_loss(part, output, mean, aligned.scatter) for (part, output, _), mean in pairs]


def _loss(part: Part, output: Contribution, f: np.ndarray, scatter: np.ndarray | None) -> Loss:
    """:param f: the merged mean of all the functions, at the module's points."""
    assert output.fit is not None
    own, own_scatter, rng = output.own.likelihood, part.scatter(output), np.random.default_rng(0)
    rows = np.resize(rng.permutation(len(f)), _DRAWS)
    f, (X, mean, variance) = f[rows], (array[rows].astype(f.dtype) for array in output.fit)
    y = own.sample(X, mean + rng.normal(size=mean.shape) @ root_of(own_scatter).T, rng)

    at_own = [tf.constant(mean), _certain(mean)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at_own)
        before = _expected(own, own_scatter, X, y, *at_own)
    slope, by_cov = tape.gradient(before, at_own, unconnected_gradients="zero")
    curvature, move = positive_part(-2.0 * by_cov).numpy(), f @ output.mixing.T - mean
    by_site = np.einsum("nk,nkl,nl->", move, curvature, move) / (2 * _DRAWS)
    by_site -= np.sum(slope * move) / _DRAWS
    chance = np.einsum("nk,nkk->", variance, curvature) / (2 * _DRAWS)

    functions = list(output.functions)
    common = np.zeros((len(functions), 1)) if scatter is None else scatter[functions]
    merged = f[:, functions], _certain(f[:, functions])
    after = _expected(output.likelihood, common @ common.T, X, output.translated(y), *merged)
    information = (output.own.observations or _DRAWS) * np.linalg.eigvalsh(curvature.mean(axis=0))[
        0
    ]
    return Loss(part, output, by_site, float(np.mean(before - after)), chance, information)


def _certain(mean: np.ndarray) -> tf.Tensor:
    """Covariances that are negligible, but in which a gradient can still be taken."""
    sizes = np.clip(np.abs(mean).max(axis=0), 1e-12, 1.0)
    return tf.linalg.diag(np.broadcast_to(np.square(1e-3 * sizes), mean.shape))


def _expected(
    likelihood: OutputLikelihood, scatter: np.ndarray, X: np.ndarray, y: np.ndarray, *f: Any
) -> tf.Tensor:
    def plain(mean: Any, cov: Any) -> tf.Tensor:
        return likelihood.expected_log_prob(X, mean, cov, y)

    if not scatter.any():
        return plain(*f)
    return with_scatter(plain, *map(as_tensor, (*f, root_of(scatter))))
