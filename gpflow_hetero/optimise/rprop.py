"""Resilient propagation (Riedmiller and Braun, 1993), for models that are trained in passes.

Each coordinate has its own step, which grows while its gradient keeps its sign. That needs only a
few dozen passes, and unlike L-BFGS it is not misled by a q that is still improving.
"""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from .objectives import Iterate
from .passes import Pass, Passes
from .steps import BadStartError, Step, stuck

_GROWTH, _LONGEST_STEP = 1.3, 0.5
_MOST_TRUST = 0.8  # Full Newton steps for q overshoot where the likelihood is not Gaussian.
_WINDOW, _MAX_RETRIES = 5, 20
_NARROWING = 0.25


def climb_rprop(passes: Passes, start: Iterate, size: float, tolerance: float) -> Iterator[Step]:
    """Climb until the last few passes together gain less than `tolerance` nats.

    :param size: the first step in each coordinate.
    """
    last = _narrowed(passes, start)
    # The expansions are large, and only the last are needed.
    best = last._replace(used=[], found=[])
    if _value(last) == -np.inf:
        raise BadStartError
    yield Step(last.iterate, float(last.evaluation.bound))

    steps, trust, retries = np.full(start.theta.shape, size), _MOST_TRUST, 0
    # The first pass moves only q, since at the prior the gradient would shrink the signal.
    signs = np.zeros_like(steps)
    values = [_value(last)]
    while True:
        theta = last.iterate.theta + tf.constant(steps * signs, start.theta.dtype)
        trial = passes.next(last, theta, trust)
        # A pass may lose a little, as long as it is better than the worst of the last few.
        if _value(trial) < min(values[-_WINDOW:]) - tolerance:
            steps = np.where(signs == 0, steps, 0.5 * steps)
            trust, retries = 0.5 * trust, retries + 1
            if retries <= _MAX_RETRIES:
                continue
            if _value(trial) == -np.inf:
                raise stuck()
            yield Step(best.iterate, float(best.evaluation.bound), retries, converged=True)
            return

        last, best = trial, max(best, trial._replace(used=[], found=[]), key=_value)
        values.append(_value(last))
        old, signs = signs, np.sign(last.evaluation.gradient.numpy())
        steps *= np.select([old * signs > 0, old * signs < 0], [_GROWTH, 0.5], 1.0)
        steps = np.minimum(steps, _LONGEST_STEP)
        flat = _has_levelled(values, tolerance)
        sizes = {"natural": trust, "rprop": steps.max(initial=0.0)}
        yield Step(best.iterate, float(best.evaluation.bound), retries, flat, sizes)
        trust, retries = min(_MOST_TRUST, 1.5 * trust), 0


def _narrowed(passes: Passes, start: Iterate) -> Pass:
    """The start, with q made narrower for as long as that raises the bound.

    Under a wide q an exponential link has vast slopes, and Newton steps on them go astray.
    """
    last = passes.first(start)
    while True:
        qs = tuple(q._replace(root=_NARROWING * q.root) for q in last.iterate.q)
        trial = passes.first(start._replace(q=qs))
        if _value(trial) <= _value(last):
            return last
        last = trial


def _has_levelled(values: list[float], tolerance: float) -> bool:
    """Whether the last few values agree, or many have gone up and down without a new best."""
    level = len(values) > _WINDOW and np.ptp(values[-_WINDOW - 1 :]) <= tolerance
    return bool(level or max(values) <= max(values[: -4 * _WINDOW], default=-np.inf) + tolerance)


def _value(each: Pass) -> float:
    value, gradient = each.evaluation[:2]
    return float(value) if np.isfinite(value + tf.reduce_sum(gradient)) else -np.inf
