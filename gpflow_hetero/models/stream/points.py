"""Moving a stream's inducing points, so that they cover its old inputs and its new ones."""

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from ...inference.placement import cover
from ...inference.prior import inducing_sets

if TYPE_CHECKING:
    from ..continual import ContinualSVGP

_MOST_CANDIDATES = 600


def place_points(model: "ContinualSVGP", X: np.ndarray, Y: np.ndarray) -> bool:
    """Add or exchange trainable inducing points, and say if any changed. q is then out of date."""
    prior, likelihood = model._prior(), model._outputs()
    old = [memory.footprint() for memory in model.memories]
    # Each input's weight for each output: the rows that it stands for.
    inputs = [np.vstack([site.points for site in old]), X]
    masses = [
        np.vstack([np.outer(s.mass, unit) for s, unit in zip(old, np.eye(len(old)), strict=True)])
    ]
    thinned = [_thinned(*pair) for pair in zip(inputs, [*masses, ~np.isnan(Y) * 1.0], strict=True)]
    candidates, mass = (np.vstack(parts) for parts in zip(*thinned, strict=True))

    # A latent serves the outputs that load on it, and a little the rest, which may come to.
    variances = np.mean(prior.kernels.diagonal(tf.constant(candidates)), axis=1)
    loadings = np.square(prior.W.numpy()) * variances
    loadings /= np.maximum(loadings.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    weights = mass @ [0.1 + loadings[list(group)].mean(axis=0) for group in likelihood.groups]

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
        chosen = cover(K, own, len(present), active.shape[1])
        if chosen != list(range(len(present))):
            points.Z.assign(
                np.pad(pool[chosen], ((0, active.shape[1] - len(chosen)), (0, 0)), "edge")
            )
            active[index], changed = np.arange(active.shape[1]) < len(chosen), True
    model.active.assign(active)
    return changed


def _thinned(inputs: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(inputs) <= _MOST_CANDIDATES:
        return inputs, mass
    # Light inputs are kept by chance and stand in for the others. Heavy ones always are.
    total = mass.sum(axis=1)
    chance = np.minimum(1.0, _MOST_CANDIDATES * np.sqrt(total) / np.sqrt(total).sum())
    kept = np.random.default_rng(0).uniform(size=len(inputs)) < chance
    return inputs[kept], mass[kept] / chance[kept, None]
