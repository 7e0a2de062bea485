"""Searches for the constant function values that fit a column best, whatever the links."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import optimize

from . import parameters
from .arrays import Array, as_array, as_tensor
from .base import OutputLikelihood, Start

_MOST_STARTING_COST = 10.0  # In nats a row.


def search_one(likelihood: OutputLikelihood, X: Array, y: Array) -> Start:
    """`function_start` for one function, from a grid."""
    centre, spread = parameters.centre(y), parameters.spread(y)
    # Whatever the link, the best constant is near one of these.
    log_size = math.log(abs(centre) or 0.5 / len(y))
    offsets = np.linspace(-6.0, 6.0, 121)
    unit_free = np.concatenate([offsets, log_size + offsets, offsets - log_size])
    candidates = np.append(unit_free, centre + spread * offsets / 6)
    stride = max(1, len(y) // 500)
    X, y = X[::stride], y[::stride]
    F = np.broadcast_to(candidates[:, None, None], (len(candidates), len(y), 1))
    fits = as_array(tf.reduce_mean(likelihood.conditional_log_prob(X, F, y), 1))
    best = candidates[np.argmax(np.where(np.isfinite(fits), fits, -np.inf))]
    in_units = abs(best - centre) < spread and abs(best) > 10 + abs(log_size)
    return np.array([best]), np.array([spread if in_units else 1.0])


def search_several(likelihood: OutputLikelihood, X: Array, y: Array, located: Array) -> Start:
    """`function_start` by optimisation. `located [J]` marks the functions in the units of y."""
    dim, spread = likelihood.latent_dim, parameters.spread(y)
    scale = np.where(located, spread, 1.0 if dim == 1 else 0.5)
    if len(y) == 0:
        return np.zeros(dim), scale
    stride = max(1, len(y) // 1000)
    inputs, values = as_tensor(X[::stride]), as_tensor(y[::stride])

    def loss(f: Array) -> float:
        F = np.broadcast_to(f, (len(values), dim))
        value = -float(np.mean(likelihood.conditional_log_prob(inputs, F, values)))
        return value if math.isfinite(value) else 1e300

    # Which argument carries the units of y is not known, so try each.
    size = math.log(np.mean(np.abs(y)) or 1.0)
    guesses = [0.0, size, -size, math.log(spread)]
    options = [[float(np.median(y))] if here else guesses for here in located]
    start = min(map(np.array, itertools.islice(itertools.product(*options), 256)), key=loss)
    # The bounds keep it finite where the likelihood has no maximum, as for a constant y.
    best = optimize.minimize(
        lambda step: loss(start + scale * step),
        np.zeros(dim),
        method="Powell",
        bounds=[(-8.0, 8.0)] * dim,
        options={"xtol": 1e-2, "ftol": 1e-5, "maxfev": 100 * dim},
    )
    least = loss(start)
    if best.fun < least:
        start, least = start + scale * best.x, best.fun

    # A wide start can ruin the bound where links nest, as in a Weibull's exp(exp f).
    # Twice the spread leaves room for what W mixes in.
    mean, cov = (np.stack([each] * len(values)) for each in (start, np.diag(4 * scale**2)))
    for share in 0.5 ** np.arange(4):
        expected = likelihood.expected_log_prob(inputs, mean, share**2 * cov, values)
        if -np.mean(expected) < least + _MOST_STARTING_COST:
            break
    return start, share * scale


def invert_link(link: Callable[[tf.Tensor], tf.Tensor], values: Array) -> Array:
    """The f at which `link` is nearest to each of the `values`, from a grid."""
    sizes = np.geomspace(1e-12, 1e12, 20_001)
    candidates = np.concatenate([sizes, -sizes])
    images = as_array(link(as_tensor(candidates[:, None])))
    return np.asarray(candidates[np.nanargmin(np.abs(images - values), axis=0)])
