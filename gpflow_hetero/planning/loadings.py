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


def with_spreads_apart(W: np.ndarray, likelihood: HeterogeneousLikelihood) -> np.ndarray:
    """W, in which a latent that is meant for an output's spread leaves its mean alone.

    Latents have independent posteriors, which suit two that share a well-known mean badly.
    """
    W, homes = W.copy(), home_latents(likelihood, W.shape[1])
    for output, own in zip(likelihood.outputs.values(), likelihood.function_indices, strict=True):
        if output.nested_likelihoods[-1].spread_needs_both and homes[own[0]] != homes[own[1]]:
            W[own[1], homes[own[0]]] = W[own[0], homes[own[0]]]
    return W
