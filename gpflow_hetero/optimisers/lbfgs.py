"""L-BFGS on the whole data, for jobs small enough to find the best q at every step.

SciPy's version cannot be used here. Its line search gives up at a value that is not finite, takes
steps of any length, and has no way to carry q along with the point that it accepts.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .objectives import Evaluation, Objective, State
from .steps import Step, bad_start, stuck

_MEMORY = 30
_WINDOW = 10
_MAX_HALVINGS = 12


Evaluate = Callable[[State], tuple[Evaluation, tf.Tensor]]


class _Point(NamedTuple):
    """`value` and `gradient` are those of the bound less the penalty."""

    state: State
    value: float
    gradient: np.ndarray
    bound: float


def penalised(
    objective: Objective, state: State, X: tf.Tensor, Y: tf.Tensor
) -> tuple[Evaluation, tf.Tensor]:
    """The objective on all the rows less its penalty, and the objective alone."""
    value, gradient, q = objective.on_all(state, X, Y)
    penalty, slope = objective.coordinates.penalty(state.theta)
    return Evaluation(value - penalty, gradient - slope, q), value


def climb_lbfgs(evaluate: Evaluate, state: State, enough: float, reach: float) -> Iterator[Step]:
    """Climb until the last few steps together gain less than `enough` nats.

    :param reach: the most that the first step may change any coordinate.
    """
    state, value, gradient, bound = _visit(evaluate, state)
    if not np.isfinite(value):
        raise bad_start()
    yield Step(state, bound, converged=not gradient.any())

    pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    recent = deque([value], maxlen=_WINDOW + 1)
    while True:
        move = _direction(gradient, pairs)
        move *= min(1.0, reach / np.abs(move).max())
        for retries in range(_MAX_HALVINGS):  # noqa: B007
            trial = State(state.theta + tf.constant(move, state.theta.dtype), state.q)
            trial, new_value, new_gradient, new_bound = _visit(evaluate, trial)
            promise = gradient @ move
            if new_value >= value + 1e-4 * promise:
                break
            # The top of the parabola through both values, within limits.
            move *= np.clip(0.5 * promise / (promise + value - new_value), 0.1, 0.5)
        else:
            if not pairs:
                if new_value == -np.inf:
                    raise stuck()
                # Not even the gradient leads up, so what is left is rounding.
                yield Step(state, bound, _MAX_HALVINGS, converged=True)
                return
            pairs.clear()
            continue

        change = gradient - new_gradient
        if move @ change > 1e-8 * np.linalg.norm(move) * np.linalg.norm(change):
            pairs.append((move, change))
        else:
            pairs.clear()
        longest = np.abs(move).max()
        reach = max(2 * longest, 0.1 * reach) if retries else max(reach, min(2 * longest, 2.0))
        state, value, gradient, bound = trial, new_value, new_gradient, new_bound
        recent.append(value)
        flat = len(recent) > _WINDOW and value - recent[0] < enough
        yield Step(state, bound, retries, flat or not gradient.any(), {"lbfgs": longest})


def _visit(evaluate: Evaluate, state: State) -> _Point:
    result, bound = evaluate(state)
    value, gradient = float(result.value), result.gradient.numpy().astype(float)
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        value = -np.inf
    return _Point(State(state.theta, result.q), value, gradient, float(bound))


def _direction(gradient: np.ndarray, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The two-loop recursion (Nocedal, 1980) over past moves and the gradient lost along each."""
    if not pairs:
        return gradient / np.abs(gradient).max()
    move = gradient.copy()
    weights = []
    for step, change in reversed(pairs):
        weights.append(step @ move / (step @ change))
        move -= weights[-1] * change
    step, change = pairs[-1]
    move *= step @ change / (change @ change)
    for (step, change), weight in zip(pairs, reversed(weights), strict=True):
        move += (weight - change @ move / (step @ change)) * step
    return move
