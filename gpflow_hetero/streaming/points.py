"""Moving a stream's inducing points, so that they cover its old inputs and its new ones."""

import numpy as np
import tensorflow as tf

from ..core.prior import inducing_sets
from .selection import greedy_variance_selection
from .view import StreamGP

_MOST_CANDIDATES = 600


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
        chosen = greedy_variance_selection(K, own, len(present), active.shape[1])
        if chosen != list(range(len(present))):
            spare = active.shape[1] - len(chosen)
            points.Z.assign(np.pad(pool[chosen], ((0, spare), (0, 0)), "edge"))
            active[index], changed = np.arange(active.shape[1]) < len(chosen), True
    model.active.assign(active)
    return changed


def _thinned(inputs: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(inputs) <= _MOST_CANDIDATES:
        return inputs, mass
    # Importance sampling: inputs of little mass are kept at random, and reweighted.
    total = mass.sum(axis=1)
    chance = np.minimum(1.0, _MOST_CANDIDATES * np.sqrt(total) / np.sqrt(total).sum())
    kept = np.random.default_rng(0).uniform(size=len(inputs)) < chance
    return inputs[kept], mass[kept] / chance[kept, None]
