"""Moving a stream's inducing points, so that they cover its old inputs and its new ones."""

import gpflow
import numpy as np
import tensorflow as tf
from scipy.linalg import cholesky, solve_triangular

from ..core.prior import inducing_sets
from .view import StreamGP

MOST_CANDIDATES = 600
# A point is not worth adding once no input has this share of its prior variance left.
COVERED = 1e-5
_SHORTLIST = 16
# An exchange must gain this many times what it loses, as gradient steps place points more finely.
_MARGIN = 2.0


def place_points(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> bool:
    """Add or exchange trainable inducing points, and say if any changed. q is then out of date."""
    model, prior = gp.model, gp.prior()
    old, masses, _ = zip(*gp.site_points(), strict=True)
    # An input's weight for each output is the number of rows that it stands for.
    units = np.eye(len(old))
    old_mass = np.vstack([np.outer(mass, unit) for mass, unit in zip(masses, units, strict=True)])
    thinned = _thinned(np.vstack(old), old_mass), _thinned(X, ~np.isnan(Y) * 1.0)
    candidates, mass = (np.vstack(parts) for parts in zip(*thinned, strict=True))

    # A latent's points follow the outputs that load on it, and the rest a little: W may change.
    variances = prior.mean_variances(candidates)
    loadings = np.square(prior.W.numpy()) * variances
    loadings /= np.maximum(loadings.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    weights = mass @ [0.1 + loadings[own].mean(axis=0) for _, own in gp.outputs_and_functions()]

    sets, active, changed = inducing_sets(model.inducing_variable), model.active.numpy(), False
    for index, points in enumerate(sets):
        if not points.Z.trainable:
            continue
        present = points.Z.numpy()[active[index] > 0]
        pool = np.vstack([present, candidates])
        latents = [index] if len(sets) > 1 else range(len(variances))
        bank = prior.kernels.subset(latents)
        K = bank.matrix(tf.constant(pool[None])).numpy().astype(float).sum(axis=0)
        own = np.pad(weights[:, latents].sum(axis=1), (len(present), 0))
        chosen = _greedy_variance_selection(K, own, len(present), active.shape[1])
        if chosen != list(range(len(present))):
            spare = active.shape[1] - len(chosen)
            points.Z.assign(np.pad(pool[chosen], ((0, spare), (0, 0)), "edge"))
            active[index], changed = np.arange(active.shape[1]) < len(chosen), True
    model.active.assign(active)
    return changed


def _thinned(inputs: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(inputs) <= MOST_CANDIDATES:
        return inputs, mass
    # Importance sampling: inputs of little mass are kept at random, and reweighted.
    total = mass.sum(axis=1)
    chance = np.minimum(1.0, MOST_CANDIDATES * np.sqrt(total) / np.sqrt(total).sum())
    kept = np.random.default_rng(0).uniform(size=len(inputs)) < chance
    return inputs[kept], mass[kept] / chance[kept, None]


def _greedy_variance_selection(
    K: np.ndarray, weights: np.ndarray, start: int, capacity: int
) -> list[int]:
    """Up to `capacity` of C candidates that leave little of Σ weights · var(f | f at them).

    That sum is what the sparse bound loses. The first `start` candidates are the present points.
    Others are added while there is room, and then replace the least useful while that helps.

    :param K: the kernel between the candidates, [C, C].
    """
    chosen, variance = list(range(start)), np.diag(K)
    jitter = max(1e-7, capacity * np.finfo(gpflow.default_float()).eps) * variance.mean()
    for _ in range(2 * capacity):
        chol = cholesky(K[np.ix_(chosen, chosen)] + jitter * np.eye(len(chosen)), lower=True)
        inverse = solve_triangular(chol, np.eye(len(chosen)), lower=True)
        A = inverse @ K[chosen]
        left = variance - np.square(A).sum(axis=0)
        residual = weights * np.where(left > COVERED * variance, left, 0.0)
        if not residual.any():
            break

        # The largest residuals lie at the edges, so a sample in proportion to residual is added.
        levels = (np.arange(_SHORTLIST) + 0.5) / _SHORTLIST * residual.sum()
        listed = np.union1d(
            np.argsort(residual)[-_SHORTLIST:], np.searchsorted(residual.cumsum(), levels)
        )
        listed = listed[residual[listed] > 0]
        gains = np.square(K[listed] - A[:, listed].T @ A) @ weights / left[listed]
        if len(chosen) < capacity:
            chosen.append(listed[gains.argmax()])
            continue
        losses = np.square(inverse.T @ A) @ weights / np.square(inverse).sum(axis=0)
        if gains.max() <= _MARGIN * losses.min():
            break
        chosen[losses.argmin()] = listed[gains.argmax()]
    return chosen
