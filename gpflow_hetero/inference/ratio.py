"""Sites from a fitted q alone: the ratio q / p of Eq. 3.11."""

import warnings
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy.linalg import solve_triangular

from .conditional import Whitened, joint_latents, marginals
from .prior import LatentPrior, jittered_cholesky
from .sites import Sites

_LARGEST_JOINT_SITE = 1500

# Given a latent's position and its ratio, a better site for it, or None.
Repair = Callable[[int, Sites], Sites | None]


def ratio_sites(prior: LatentPrior, q: Whitened, repair: Repair | None = None) -> list[Sites]:
    """q(f) / p(f), jointly over all the functions.

    If the latents can be read back from the functions, that is a product of one site for each.
    Where W only just allows it, such sites claim to know tiny differences between functions
    precisely. And of the combinations of functions that W cannot move, the ratio says nothing,
    although the data agreed that they stay put. Repaired sites give both kinds of combination
    the ordinary precision of the others.
    """
    W, Q = prior.W.numpy(), prior.W.shape[1]
    Z = np.broadcast_to(prior.Z, (Q, *prior.Z.shape[1:]))
    spreads = np.sqrt(np.mean(prior.kernels.diagonal(prior.Z[0]), axis=1))
    sizes = np.linalg.norm(W * spreads, axis=1)
    sizes[sizes == 0] = 1.0
    directions, strengths, _ = np.linalg.svd(W * spreads / sizes[:, None])
    rank = int(np.sum(strengths > strengths[0] * (0.05 if repair else 1e-7)))
    if rank == 0:
        return []
    if rank < Q:
        sites = [_joint_ratio(prior, q, Z, directions[:, :rank].T / sizes)]
    else:
        unmix = np.linalg.pinv(W / sizes[:, None]) / sizes
        sites = [_latent_ratio(prior, q, latent, Z[latent], unmix[latent]) for latent in range(Q)]
        if repair:
            sites = [repair(latent, site) or site for latent, site in enumerate(sites)]
    unmoved = directions[:, rank:].T / sizes if repair else []
    return sites + [_hold(prior, q, s, mixing, sizes, rank) for mixing in unmoved for s in sites]


def _latent_ratio(
    prior: LatentPrior, q: Whitened, latent: int, Z: np.ndarray, mixing: np.ndarray
) -> Sites:
    chol, mean = prior.chol[latent].numpy(), q.mean[latent].numpy()
    basis, deviations, _ = np.linalg.svd(q.root[latent])
    slope, precision = _ratio(chol, mean, deviations**2, basis)
    offset = (prior.mean_function(tf.constant(Z)).numpy() * mixing).sum(axis=1)
    return _single(Z, mixing[None], chol @ mean + offset, slope, precision)


def _hold(
    prior: LatentPrior, q: Whitened, like: Sites, mixing: np.ndarray, sizes: np.ndarray, rank: int
) -> Sites:
    """Sites that keep one combination of the functions at q's mean, as firmly as `like` do."""
    B, S, D = like.points.shape
    centre = marginals(prior, q, tf.constant(like.points.reshape(-1, D))).mean.numpy() @ mixing
    shares = np.square(like.mixing * sizes).sum(axis=-1) / rank
    precision = np.einsum("bk,bkskt->bst", shares, like.precision)
    return Sites(
        like.points,
        np.tile(mixing, (B, 1, 1)),
        centre.reshape(B, 1, S),
        np.zeros((B, 1, S)),
        precision.reshape(B, 1, S, 1, S),
    )


def latent_ratio_at(
    prior: LatentPrior, q: Whitened, latent: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """One latent's q / p at any points: the centre, slope, precision and log value there."""
    X = tf.constant(points)
    mean, cov = (part[latent].numpy() for part in joint_latents(prior, q, X))
    chol, whitened, variances, basis = _relative(
        prior.kernels.matrix(X[None])[latent].numpy(), mean, cov
    )
    height = 0.5 * (whitened @ whitened - np.log(np.minimum(variances, 1.0)).sum())
    return mean, *_ratio(chol, whitened, variances, basis), height


def _relative(
    prior_cov: np.ndarray, mean: np.ndarray, cov: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The prior's factor, and under it a whitened mean and the covariance's eigensystem."""
    chol = jittered_cholesky(tf.constant(prior_cov)).numpy()
    half = solve_triangular(chol, cov - prior_cov, lower=True)
    changes, basis = np.linalg.eigh(solve_triangular(chol, half.T, lower=True))
    return chol, solve_triangular(chol, mean, lower=True), np.maximum(1.0 + changes, 1e-12), basis


def _joint_ratio(prior: LatentPrior, q: Whitened, Z: np.ndarray, mixing: np.ndarray) -> Sites:
    points = np.unique(Z.reshape(-1, Z.shape[-1]), axis=0)
    count = min(len(points), max(_LARGEST_JOINT_SITE // len(mixing), Z.shape[1]))
    points = tf.constant(points[np.linspace(0, len(points) - 1, count).round().astype(int)])
    loadings, size = mixing @ prior.W.numpy(), len(mixing) * count

    def mixed(cov: tf.Tensor) -> np.ndarray:
        return np.einsum("kq,lq,qst->kslt", loadings, loadings, cov).reshape(size, size)

    mean, cov = joint_latents(prior, q, points)
    prior_cov = mixed(prior.kernels.matrix(points[None]))
    slope, precision = _ratio(*_relative(prior_cov, (loadings @ mean.numpy()).ravel(), mixed(cov)))
    centre = mixing @ marginals(prior, q, points).mean.numpy().T
    return _single(points.numpy(), mixing, centre, slope, precision)


def _ratio(
    chol: np.ndarray, mean: np.ndarray, variances: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """About q's mean, the slope L⁻ᵀm and precision L⁻ᵀ(S⁻¹ - I)L⁻¹, from S's eigenvectors."""
    if variances.max() > 1.5:
        warnings.warn(
            f"The model's posterior variance is up to {variances.max():.1f} times its prior's, "
            "which usually means that training had not converged. The excess is dropped.",
            stacklevel=2,
        )
    gains = np.maximum(1.0 / variances - 1.0, 0.0)
    factor = solve_triangular(chol, basis * np.sqrt(gains), lower=True, trans="T")
    return solve_triangular(chol, mean, lower=True, trans="T"), factor @ factor.T


def _single(
    points: np.ndarray,
    mixing: np.ndarray,
    centre: np.ndarray,
    slope: np.ndarray,
    precision: np.ndarray,
) -> Sites:
    K, S = len(mixing), len(points)
    return Sites(
        np.array(points[None]),
        mixing[None],
        centre.reshape(1, K, S),
        slope.reshape(1, K, S),
        precision.reshape(1, K, S, K, S),
    )
