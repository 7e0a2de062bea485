"""Starting values for W, which mixes latents into functions."""

import numpy as np

from ..likelihoods.heterogeneous import HeterogeneousLikelihood


def home_latents(likelihood: HeterogeneousLikelihood, num_latents: int) -> np.ndarray:
    """The latent that each function starts on. Every output's first function is served first."""
    slots = sorted((k, j) for indices in likelihood.function_indices for k, j in enumerate(indices))
    order = list(dict.fromkeys(j for _, j in slots))
    return np.argsort(order) % num_latents


def starting_loadings(
    likelihood: HeterogeneousLikelihood,
    spreads: np.ndarray,
    num_latents: int,
    rng: np.random.Generator | None,
    mixing: float = 0.2,
) -> np.ndarray:
    """W [J, Q] for latents of unit variance that give the functions these spreads.

    :param rng: for the loadings of size `mixing` that let latents serve other outputs. Without
        it, W is only its diagonal [J].
    """
    if rng is None:
        return spreads
    W = np.eye(num_latents)[home_latents(likelihood, num_latents)]
    W += rng.normal(size=W.shape) * mixing / np.sqrt(num_latents)
    return W * spreads[:, None]
