"""Recovering where a model's data lay, from its q alone.

The ratio q / p pins the function at the inducing points. Training moves those far from the data
wherever the data looks flat, and another kernel then takes the pins at their word. But at the
optimum S⁻¹ - I = Σₙ λₙ a(xₙ) a(xₙ)ᵀ with a(x) = L⁻¹ k(Z, x), so weights on candidate points that
reproduce it are a stand-in for the rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.optimize import nnls

from ..core.gaps import InputDistribution
from ..core.gram import is_stationary
from ..core.marginals import Conditional, mean_at
from ..core.prior import LatentPrior
from ..core.sites import Sites
from ..core.variational import Whitened
from .from_q import Directions, ratio_sites

_ROUNDS, _DRAWS, _CANDIDATES = 4, 400, 300
_MOST_POINTS, _LIKELY_INPUTS = 40, 600
_TOLERATED_MISFIT = 0.1
_RIDGE = 1e-3
_LEAST_EXPLAINED = 0.1
# Candidates may have this many times the least posterior variance.
_LOOSEST = 10.0
_MOST_NOISE = 0.01


def recovered_sites(
    prior: LatentPrior, q: Whitened, categories: Sequence[int], inputs: InputDistribution | None
) -> list[Sites]:
    """The ratio q / p, repaired so that it stays right under another prior.

    Each latent's site moves to where its data lay, if that can be found. About combinations of
    the functions that W can hardly move, the ratio says nothing or far too much, although the data
    agreed that they stay put. They get the ordinary precision of the others.

    :param inputs: their distribution, if the model knows it.
    """
    directions = Directions(prior, tolerance=0.05)
    sites = ratio_sites(prior, q, directions)
    if len(directions.free) == prior.W.shape[1]:
        sites = [
            _recover_among(prior, q, inputs, latent, ratio)
            or _recover(prior, q, categories, latent, ratio)
            or ratio
            for latent, ratio in enumerate(sites)
        ]
    pins = [_pin(prior, q, s, mixing, directions) for mixing in directions.fixed for s in sites]
    return sites + pins


def _pin(
    prior: LatentPrior, q: Whitened, like: Sites, mixing: np.ndarray, directions: Directions
) -> Sites:
    """Sites that keep one combination of the functions at q's mean, as firmly as `like` do."""
    B, S, D = like.points.shape
    centre = mean_at(prior, q, like.points.reshape(-1, D)) @ mixing
    shares = np.square(like.mixing * directions.function_scales).sum(-1) / len(directions.free)
    precision = np.einsum("bk,bkskt->bst", shares, like.precision)
    return Sites.blank(like.points, np.tile(mixing, (B, 1, 1)))._replace(
        centre=centre.reshape(B, 1, S), precision=precision.reshape(B, 1, S, 1, S)
    )


def _recover(
    prior: LatentPrior, q: Whitened, categories: Sequence[int], latent: int, ratio: Sites
) -> Sites | None:
    """Pointwise sites that give one latent the same q as `ratio` does, if there are any."""
    Z, root = ratio.points[0], q.root[latent].numpy()
    # Scaled by S^½ on both sides, so that every direction counts by its relative error.
    target = np.eye(len(Z)) - root.T @ root
    if _is_optimiser_noise(target):
        return ratio.tempered(0.0)
    if len(Z) > _MOST_POINTS or np.linalg.norm(target) < 1e-9:
        return None

    rng = np.random.default_rng(0)
    upper = np.triu_indices(len(Z))
    entry_weights = np.where(upper[0] == upper[1], 1.0, np.sqrt(2.0))
    radius = _search_radius(prior, latent, Z)
    categories = [*categories, *_code_columns(Z, prior.kernels.kernels[latent])]
    support = kept = Z
    for _ in range(_ROUNDS):
        near = _draw_near(np.vstack([support, kept[:5]]), radius, categories, rng)
        pool = np.vstack([support, kept[:20], near])
        A, variance, explained = _features(prior, q, latent, pool)
        order = np.argsort(variance)
        least = np.median(variance[order[: len(Z)]])
        tight = order[variance[order] <= _LOOSEST * least]
        # Sorting keeps the last round's answer, which comes first in the pool.
        chosen = np.sort(tight)[:_CANDIDATES]
        scaled = root.T @ A[:, chosen]
        design = entry_weights[:, None] * scaled[upper[0]] * scaled[upper[1]]
        lengths = np.linalg.norm(design, axis=0)
        # A point that the inducing points can hardly see would need a weight without limit.
        visible = (lengths > 1e-3 * lengths.max()) & (explained[chosen] > _LEAST_EXPLAINED)
        chosen, design, lengths = chosen[visible], design[:, visible], lengths[visible]
        if not visible.any():
            return None
        try:
            weights, misfit = nnls(design / lengths, entry_weights * target[upper])
        except RuntimeError:  # It ran out of iterations.
            return None
        used = weights > 0
        if not used.any():
            return None
        support, kept = pool[chosen[used]], pool[tight]
        weights = weights[used] / lengths[used]
        if misfit < 1e-3 * np.linalg.norm(target):
            break
    if misfit > _TOLERATED_MISFIT * np.linalg.norm(target):
        return None
    return _pointwise(prior, q, latent, ratio, support, weights)


def _recover_among(
    prior: LatentPrior, q: Whitened, inputs: InputDistribution | None, latent: int, ratio: Sites
) -> Sites | None:
    """As `_recover`, at draws of the inputs. With many inputs, a search can find false places."""
    if inputs is None:
        return None
    pool = inputs.sample(_LIKELY_INPUTS, ratio.points.shape[-1]).astype(ratio.points.dtype)
    root = q.root[latent].numpy().astype(float)
    scaled = root.T @ _features(prior, q, latent, pool)[0]
    target = np.eye(len(root)) - root.T @ root
    # The normal equations are no larger for more inducing points.
    gram, overlaps = np.square(scaled.T @ scaled), np.sum(scaled * (target @ scaled), axis=0)
    if not gram.any():
        return None
    chol = np.linalg.cholesky(gram + 1e-6 * gram.diagonal().mean() * np.eye(len(gram)))
    try:
        weights = nnls(chol.T, np.linalg.solve(chol, overlaps))[0]
    except RuntimeError:
        return None
    misfit = np.linalg.norm((scaled * weights) @ scaled.T - target)
    if misfit >= _TOLERATED_MISFIT * np.linalg.norm(target):
        return None
    return _pointwise(prior, q, latent, ratio, pool[weights > 0], weights[weights > 0])


def _pointwise(
    prior: LatentPrior,
    q: Whitened,
    latent: int,
    ratio: Sites,
    support: np.ndarray,
    weights: np.ndarray,
) -> Sites:
    """Sites of these precisions, with the least residuals that pull the prior's mean to q's."""
    A, mean = _features(prior, q, latent, support)[0], q.mean[latent].numpy()
    added = (A * weights) @ A.T
    ridge = _RIDGE * min(1.0, np.trace(added)) * np.eye(len(A))
    slope = weights * (A.T @ np.linalg.solve(added + ridge, mean))
    centre = mean_at(prior, q, support) @ ratio.mixing[0, 0]
    mixing = np.repeat(ratio.mixing, len(support), axis=0)
    precision = weights.reshape(-1, 1, 1, 1, 1)
    return Sites(support[:, None], mixing, centre[:, None, None], slope[:, None, None], precision)


def _is_optimiser_noise(narrowing: np.ndarray) -> bool:
    """Whether q is the prior, but for errors that widen it about as much as they narrow it.

    That happens when a kernel's variance collapses, and dividing by it would turn them into pins.
    """
    # No diagonal entry exceeds the largest eigenvalue, so a fitted q needs no decomposition.
    if narrowing.diagonal().max() >= _MOST_NOISE:
        return False
    least, most = np.linalg.eigvalsh(narrowing)[[0, -1]]
    return bool(most < min(_MOST_NOISE, -10 * least))


def _features(
    prior: LatentPrior, q: Whitened, latent: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """a(x), q's variance, and the share of the prior's that the inducing points explain."""
    conditional = Conditional.at(prior, tf.constant(points))
    A, variance = conditional.A, conditional.latents(q)[1]
    explained = tf.math.divide_no_nan(tf.reduce_sum(tf.square(A), 1), conditional.prior_variance)
    return A[latent].numpy(), variance[latent].numpy(), explained[latent].numpy()


def _search_radius(prior: LatentPrior, latent: int, Z: np.ndarray) -> np.ndarray:
    """How far from the inducing points to look, along each input."""
    kernel, radius = prior.kernels.kernels[latent], np.ptp(Z, axis=0)
    if hasattr(kernel, "lengthscales"):
        columns = np.arange(Z.shape[1])[kernel.active_dims]
        radius[columns] = np.maximum(radius[columns], np.asarray(kernel.lengthscales))
    return radius


def _code_columns(Z: np.ndarray, kernel: Any) -> list[int]:
    """The columns that may hold codes, as a Coregion's does. Only their own values are valid."""
    return [] if is_stationary(kernel) else list(np.flatnonzero((Z.round() == Z).all(axis=0)))


def _draw_near(
    seeds: np.ndarray, radius: np.ndarray, categories: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Points between and around the seeds, at distances that span three orders of magnitude."""
    first, second = seeds[rng.integers(len(seeds), size=(2, _DRAWS))]
    share = rng.uniform(size=(_DRAWS, 1)) * rng.integers(2, size=(_DRAWS, 1))
    distance = radius * 10 ** rng.uniform(-3, 0, (_DRAWS, 1))
    points = first + share * (second - first) + distance * rng.normal(size=first.shape)
    points[:, list(categories)] = first[:, list(categories)]
    return points.astype(seeds.dtype)
