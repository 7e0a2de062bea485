"""Questions put to a TensorFlow Probability distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from . import tails
from .arrays import Array, as_array, as_tensor


def describe(first: Any, second: Any) -> tuple[str, tuple[float, float]]:
    """The kind and the support of a family, from two members with different parameters."""
    if isinstance(first, tfp.distributions.Bernoulli | tfp.distributions.ProbitBernoulli):
        return "binary", (0.0, 1.0)
    try:
        bijectors = [each.experimental_default_event_space_bijector() for each in (first, second)]
    except NotImplementedError:
        return "continuous", (-np.inf, np.inf)
    if bijectors[0] is None:
        return "count", (0.0, np.inf)
    far = as_tensor([-1e30, 1e30])
    ends = np.sort([as_array(bijector.forward(far)).ravel() for bijector in bijectors])
    # An end that moves with the parameters is no limit on the data.
    fixed = (ends[0] == ends[1]) & (np.abs(ends[0]) < 1e20)
    low, high = np.where(fixed, np.round(ends[0], 12), [-np.inf, np.inf])
    return "continuous", (float(low), float(high))


def draw(distribution: Any, rng: np.random.Generator) -> Array:
    """One sample, which depends on `rng` alone and not on TensorFlow's global seed."""
    return as_array(distribution.sample(seed=tf.constant(rng.integers(2**31, size=2), tf.int32)))


def log_tail(given: Any, y: tf.Tensor, upper: bool, whole: bool) -> tf.Tensor:
    """As in `tails`, whose functions replace those of TFP's that underflow.

    :param whole: whether y is a count, so that P(Y ≥ y) is P(Y > y − 1).
    """
    tfd, family = tfp.distributions, type(given)
    if family is tfd.StudentT:
        return tails.student((y - given.loc) / given.scale, as_tensor(given.df), upper)
    if family is tfd.Poisson:
        return tails.poisson(y, given.log_rate_parameter(), upper)
    if family is tfd.NegativeBinomial:
        size = as_tensor(given.total_count)
        return tails.negative_binomial(y, size, given.logits_parameter(), upper)
    if family is tfd.Exponential:
        return tails.exponential(tf.math.log(y) + tf.math.log(given.rate), upper)
    if family is tfd.Weibull:
        return tails.exponential(given.concentration * tf.math.log(y / given.scale), upper)
    if family is tfd.Gamma:
        log_rate = given.log_rate if given.rate is None else tf.math.log(given.rate)
        return tails.gamma(as_tensor(given.concentration), log_rate + tf.math.log(y), upper)
    if family is tfd.Beta:
        logit = tf.math.log(y) - tf.math.log1p(-y)
        return tails.beta(given.concentration1, given.concentration0, logit, upper)
    if not upper:
        return ask(given, "log_cdf", y)
    return ask(given, "log_survival_function", y - 1.0 if whole else y)


def ask(distribution: Any, method: str, *arguments: Any) -> tf.Tensor:
    """Call a method that TFP does not define for every distribution."""
    bound: Callable[..., tf.Tensor] = getattr(distribution, method)
    try:
        return bound(*arguments)
    except NotImplementedError as error:
        raise NotImplementedError(
            f"TensorFlow Probability has no {method} for {type(distribution).__name__}. "
            "Estimate it from samples."
        ) from error
