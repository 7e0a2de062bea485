"""Adam on θ, with a Gaussian posterior over those of its elements that are `Deviations`."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..core.level import groupings_of
from ..deviations import COST_OF_SPREAD
from ..likelihoods import Gaussian
from ..likelihoods.varying import VaryingGaussian
from ..transforms import is_free
from .objectives import Frame, Iterate, Objective
from .priors import deviations_of
from .scales import is_unconstrained
from .steps import BadStartError, Step, stuck

_FIRST_SPREAD = math.exp(-2)
_TEMPERATURE = 0.5  # Independent spreads overstate how far θ may stray, so draws have less.
_MOMENTUM, _MEMORY = 0.8, 0.95
_MOST_RETRIES = 8
_FEWEST_FOR_A_NOISE = 60  # A far shorter run leaves a new noise to the next.


def climb_uncertain(
    objective: Objective,
    frame: Frame,
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray, float]],
    steps: int,
    rate: float,
    held: Iterable[Any],
    rng: np.random.Generator,
    count: int,
) -> Iterator[Step]:
    """Each step draws θ, and moves its mean and its log spread. The rate falls along a cosine.

    :param evaluate: gives the value and the gradient for some share of the rows, and that share.
    :param held: parameters to leave alone.
    :param count: the observed values in all the rows, or zero for a run that is cut short.
    """
    gp, mask, uncertainty = objective.gp, objective.coordinates.mask, Uncertainty(objective)
    usual = rate * ~mask(held) * np.where(mask(_variances(objective)), 2, 1)
    begins, boosts = _late_starters(objective)
    strength, origin = float(frame.strength), np.divide(*frame.axes.numpy())
    is_loading = mask(_loadings(objective))
    state = good = np.array([0 * usual, math.log(_FIRST_SPREAD) + 0 * usual])
    adam, freedoms, failures, step = _Adam(), [], 0, 0
    while step < steps:
        rates = usual * boosts * (step >= begins * max(steps, _FEWEST_FOR_A_NOISE))
        drawn = uncertainty.mask & (strength * rates > 0)
        noise = drawn * np.exp(state[1]) * rng.normal(0, _TEMPERATURE**0.5, len(rates))
        value, gradient, share = evaluate(state[0] + noise)
        if not np.isfinite(value + gradient.sum()):
            failures, state = failures + 1, (state + good) / 2
            if failures > _MOST_RETRIES:
                raise stuck() if step else BadStartError
            continue
        good, step = state, step + 1
        by_spread = gradient * noise / _TEMPERATURE
        # By Stein's lemma, this counts the drawn parameters that the rows determine.
        freedoms.append(-by_spread.sum() / share)
        move = adam(strength * share * uncertainty.slopes(*state) + [gradient, by_spread])
        # A large loading moves in proportion to its size.
        move *= np.where(is_loading, np.hypot(0.5, origin + state[0]), 1)
        size = (1 + math.cos(math.pi * step / (steps + 1))) / 2
        state, theta = state + size * rates * move, good[0]
        if step == steps and strength and count:
            freedom = max(float(np.median(freedoms[2 * steps // 3 :])), 0) + 2 * len(gp.outputs)
            factor = 1 + 2 * min(freedom / count, 1)
            theta = theta + (usual > 0) * _widening(objective, factor, origin + theta)
        iterate = Iterate(tf.constant(theta, frame.axes.dtype), ())
        yield Step(iterate, value / share, failures, sizes={"adam": size * rate})
        failures = 0


def _late_starters(objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """For each element of θ, the share of the steps that it waits, and a factor to catch up.

    An uneven noise would excuse the kernel where it fits worst, and heavy tails would excuse an
    even noise where it is largest. So a new noise learns them in that order.
    """
    outputs, mask = objective.gp.outputs, objective.coordinates.mask
    profiles = (each.profile for each in outputs if isinstance(each, VaryingGaussian))
    new = [each for each in profiles if not np.any(each.rises)]
    rises, odds = mask(each.rises for each in new), mask(each.odds for each in new)
    return rises / 3 + odds / 2, 1.0 + 2 * rises + odds


class _Adam:
    """Turns each gradient into a step of about unit size."""

    def __init__(self) -> None:
        self._mean, self._square, self._count = np.zeros(1), np.zeros(1), 0

    def __call__(self, slopes: np.ndarray) -> np.ndarray:
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * slopes
        self._square = _MEMORY * self._square + (1 - _MEMORY) * np.square(slopes)
        self._count += 1
        spread = np.sqrt(self._square / (1 - _MEMORY**self._count))
        return np.asarray(self._mean / (1 - _MOMENTUM**self._count) / (spread + 1e-8))


def _widening(objective: Objective, factor: float, values: np.ndarray) -> np.ndarray:
    """The change of θ that multiplies every variance of a regression, and so leaves its mean.

    Parameters fit their own rows better than new ones. The factor is Akaike's for that difference.

    :param values: those of θ's variables, over their scales.
    """
    gp, mask = objective.gp, objective.coordinates.mask
    noises = mask(filter(is_free, (o.variance for o in gp.outputs if isinstance(o, Gaussian))))
    variances = noises | mask(filter(is_free, (k.variance for k in gp.prior().kernels.kernels)))
    loadings = values * mask(filter(is_free, _loadings(objective)))
    return noises.any() * (math.log(factor) * variances + (math.sqrt(factor) - 1) * loadings)


def _loadings(objective: Objective) -> Iterator[Any]:
    owners = objective.gp.model.kernel, *objective.gp.levels
    return filter(is_unconstrained, (getattr(owner, "W", None) for owner in owners))


def _variances(objective: Objective) -> Iterator[Any]:
    """These may have to change by many orders of magnitude."""
    gp = objective.gp
    for owner in (*gp.prior().kernels.kernels, *gp.outputs, *groupings_of(gp.levels)):
        yield from (getattr(owner, name, None) for name in ("variance", "weights"))
        if isinstance(owner, VaryingGaussian):
            yield owner.profile.odds


class Uncertainty:
    """Build it while the model is at θ = 0. Each element has a mean and a spread of its own.

    :ivar mask: which elements of θ it covers.
    """

    def __init__(self, objective: Objective) -> None:
        self.mask, self._kinds = np.zeros(objective.coordinates.size, bool), []
        for each in deviations_of(objective.gp):
            own = objective.coordinates.mask([each.parameter])
            if own.any():
                self._kinds.append((own, np.ravel(each.values()), each.usual is not None))
                self.mask |= own

    def slopes(self, mean: np.ndarray, log_spread: np.ndarray) -> np.ndarray:
        """The gradients in both of a bound on E log prior + entropy, by Jensen's inequality."""
        found = np.array([0.0 * mean, self.mask])
        for own, start, is_centred in self._kinds:
            values, variances, count = start + mean[own], np.exp(2 * log_spread[own]), len(start)
            parts = [(values, variances, count, 1.0)]
            if is_centred:
                centre = np.full(count, values.mean())
                parts = [(values - centre, variances * (1 - 1 / count), count - 1, 1)]
                parts.append((centre, variances / count, 0, 1 / count))
            for values, variances, freedom, weight in parts:
                pull = weight * (freedom + 2) / (1 + weight * np.sum(values**2 + variances))
                if not is_centred:
                    pull += COST_OF_SPREAD / np.sqrt(count * np.sum(values**2 + variances))
                found[:, own] -= pull * np.array([values, variances])
        return found
