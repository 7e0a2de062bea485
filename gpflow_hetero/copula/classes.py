"""The chance that each of K Gaussian scores is the largest, and the offsets that set it."""

import numpy as np
from scipy import special

from ..likelihoods.quadrature import sobol_rule
from ..memory import chunks
from .matrices import power

# A softmax stands in for the maximum, which makes the averages smooth. It acts as Gumbel noise on
# the scores, so that much variance is first taken from them.
_TEMPERATURE = 0.15
_GUMBEL_VARIANCE = (np.pi * _TEMPERATURE) ** 2 / 6
_NODES, _MOST_STEPS = 1024, 30


def class_probabilities(mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """P(score k is the largest) [N, K], for a mean [N, K] and a covariance [N or 1, K, K]."""
    return _averages(mean, _root(cov), _NODES)[0]


def class_offsets(
    probabilities: np.ndarray,
    cov: np.ndarray,
    start: np.ndarray | None = None,
    nodes: int = _NODES,
    tolerance: float = 1e-6,
) -> np.ndarray:
    """The mean at which `class_probabilities` gives these ones, by Newton steps on their logs."""
    target, root = np.log(np.maximum(probabilities, 1e-12)), _root(cov)
    offsets = 0.7 * special.ndtri(np.exp(target) * (1 - 1e-12)) if start is None else start.copy()
    rows, identity = np.arange(len(target)), np.eye(target.shape[1])
    for _ in range(_MOST_STEPS):
        found, products = _averages(offsets[rows], root[rows % len(root)], nodes)
        gap = target[rows] - np.log(found)
        # A shift of all the offsets changes nothing, so the last term rules one out.
        slopes = (identity - products / found[..., None]) / _TEMPERATURE + 1e-6 * identity
        step = np.linalg.solve(slopes + found[:, None], gap[..., None])[..., 0]
        offsets[rows] += step / np.maximum(np.abs(step).max(1, keepdims=True), 1)
        if not len(rows := rows[np.abs(gap).max(axis=1) > tolerance**0.5]):
            break
    return offsets


def _root(cov: np.ndarray) -> np.ndarray:
    centring = np.eye(cov.shape[-1]) - 1 / cov.shape[-1]
    return power(centring @ cov @ centring - _GUMBEL_VARIANCE * centring, 0.5)


def _averages(mean: np.ndarray, root: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """E p [N, K] and E p pᵀ [N, K, K], where p is the softmax of the scores."""
    N, K = mean.shape
    noise, products = sobol_rule(K, max(nodes, 1 << (4 * K).bit_length()))[0].T, np.empty((N, K, K))
    root = np.broadcast_to(root, products.shape)
    for rows in chunks(N, noise.size):
        logits = (mean[rows, :, None] + root[rows] @ noise) / _TEMPERATURE
        p = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -300.0))
        p /= p.sum(axis=1, keepdims=True)
        products[rows] = p @ p.transpose(0, 2, 1) / noise.shape[1]
    return products.sum(axis=2), products
