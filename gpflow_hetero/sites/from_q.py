"""Sites from a fitted q alone: the ratio q / p of Eq. 3.11."""

import numpy as np
import tensorflow as tf
from scipy.linalg import solve_triangular

from ..core.marginals import joint_latents, mean_at
from ..core.prior import LatentPrior, jittered_cholesky
from ..core.sites import Sites
from ..core.variational import Whitened
from ..warning import FitWarning, warn

_LARGEST_JOINT_SITE = 1500


class Directions:
    """The combinations of the functions, [*, J], split by whether W can move them.

    :param tolerance: a direction counts as fixed if W moves it less than this share of the most.
    """

    def __init__(self, prior: LatentPrior, tolerance: float) -> None:
        loadings = prior.W.numpy() * np.sqrt(prior.mean_variances(prior.Z[0]))
        self.function_scales = np.linalg.norm(loadings, axis=1)
        self.function_scales[self.function_scales == 0] = 1.0
        vectors, strengths, _ = np.linalg.svd(loadings / self.function_scales[:, None])
        rank = int(np.sum(strengths > strengths[0] * tolerance))
        self.free, self.fixed = np.split(vectors.T / self.function_scales, [rank])


def ratio_sites(prior: LatentPrior, q: Whitened, directions: Directions) -> list[Sites]:
    """q(f) / p(f). If the latents can be read back from the functions, it is a site for each."""
    W, Q = prior.W.numpy(), prior.W.shape[1]
    Z, scales = np.broadcast_to(prior.Z, (Q, *prior.Z.shape[1:])), directions.function_scales
    if not len(directions.free):
        return []
    if len(directions.free) < Q:
        points = np.unique(Z.reshape(-1, Z.shape[-1]), axis=0)
        count = min(len(points), max(_LARGEST_JOINT_SITE // len(directions.free), Z.shape[1]))
        points = points[np.linspace(0, len(points) - 1, count).round().astype(int)]
        return [ratio_at(prior, q, points, directions.free)[0]]

    sites, unmix = [], np.linalg.pinv(W / scales[:, None]) / scales
    means, roots = map(np.array, q)
    for points, mixing, chol, mean, root in zip(
        Z, unmix, prior.chol.numpy(), means, roots, strict=True
    ):
        # At its own points a latent's q is whitened already.
        basis, deviations, _ = np.linalg.svd(root)
        offset = np.sum(np.asarray(prior.mean_function(tf.constant(points))) * mixing, axis=1)
        centre = chol @ mean + offset
        sites.append(_ratio(points, mixing[None], centre, chol, mean, deviations**2, basis))
    return sites


def ratio_at(
    prior: LatentPrior, q: Whitened, points: np.ndarray, mixing: np.ndarray
) -> tuple[Sites, float]:
    """q / p of the combinations `mixing` [K, J] at any points, and its log value at its centre."""
    X, loadings = tf.constant(points), mixing @ prior.W.numpy()

    def mixed(cov: tf.Tensor) -> np.ndarray:
        joint = np.einsum("kq,lq,qst->kslt", loadings, loadings, cov)
        return joint.reshape(len(mixing) * len(points), -1)

    mean, cov = joint_latents(prior, q, X)
    prior_cov = mixed(prior.kernels.matrix(X[None]))
    chol = jittered_cholesky(tf.constant(prior_cov, X.dtype)).numpy()
    half = solve_triangular(chol, mixed(cov) - prior_cov, lower=True)
    changes, basis = np.linalg.eigh(solve_triangular(chol, half.T, lower=True))
    variances = np.maximum(1.0 + changes, 1e-12)
    whitened = solve_triangular(chol, (loadings @ mean.numpy()).ravel(), lower=True)
    centre = mixing @ mean_at(prior, q, points).T
    log_value = 0.5 * (whitened @ whitened - np.log(np.minimum(variances, 1.0)).sum())
    return _ratio(points, mixing, centre, chol, whitened, variances, basis), log_value


def _ratio(
    points: np.ndarray,
    mixing: np.ndarray,
    centre: np.ndarray,
    chol: np.ndarray,
    mean: np.ndarray,
    variances: np.ndarray,
    basis: np.ndarray,
) -> Sites:
    """The site of slope L⁻ᵀm and precision L⁻ᵀ(S⁻¹ - I)L⁻¹, from S's eigenvalues and vectors."""
    if variances.max() > 1.5:
        warn(
            f"The model's posterior variance is up to {variances.max():.1f} times its prior's, "
            "which usually means that training had not converged. The excess is dropped.",
            FitWarning,
        )
    gains = np.maximum(1.0 / variances - 1.0, 0.0)
    factor = solve_triangular(chol, basis * np.sqrt(gains), lower=True, trans="T")
    slope = solve_triangular(chol, mean, lower=True, trans="T")
    shape = 1, len(mixing), len(points)
    precision = (factor @ factor.T).reshape(*shape, *shape[1:])
    centre, slope = centre.reshape(shape), slope.reshape(shape)
    return Sites(np.array(points[None]), mixing[None], centre, slope, precision)
