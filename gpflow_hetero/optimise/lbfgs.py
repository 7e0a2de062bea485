"""L-BFGS on the whole data, for jobs small enough to find the best q at every step.

SciPy's version cannot be used here. Its line search gives up at a value that is not finite, takes
steps of any length, and has no way to carry q along with the point that it accepts.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from .objectives import Evaluation, Iterate
from .steps import BadStartError, Step, stuck

_MEMORY = 30
_WINDOW = 10
_MAX_HALVINGS = 12


Evaluate = Callable[[Iterate], Evaluation]


def climb_lbfgs(
    evaluate: Evaluate, state: Iterate, tolerance: float, trust_radius: float
) -> Iterator[Step]:
    """Climb until the last few steps together gain less than `tolerance` nats.

    :param trust_radius: the most that the first step may change any coordinate.
    """
    state, value, gradient, bound = _visit(evaluate, state)
    if not np.isfinite(value):
        raise BadStartError
    yield Step(state, bound, converged=not gradient.any())

    pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    recent = deque([value], maxlen=_WINDOW + 1)
    while True:
        move = _direction(gradient, pairs)
        move *= min(1.0, trust_radius / np.abs(move).max())
        for retries in range(_MAX_HALVINGS):  # noqa: B007
            trial = Iterate(state.theta + tf.constant(move, state.theta.dtype), state.q)
            trial, new_value, new_gradient, new_bound = _visit(evaluate, trial)
            expected_gain = gradient @ move
            if new_value >= value + 1e-4 * expected_gain:
                break
            # The top of the parabola through both values, within limits.
            move *= np.clip(0.5 * expected_gain / (expected_gain + value - new_value), 0.1, 0.5)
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
        if retries:
            trust_radius = max(2 * longest, 0.1 * trust_radius)
        else:
            trust_radius = max(trust_radius, min(2 * longest, 2.0))
        state, value, gradient, bound = trial, new_value, new_gradient, new_bound
        recent.append(value)
        flat = len(recent) > _WINDOW and value - recent[0] < tolerance
        yield Step(state, bound, retries, flat or not gradient.any(), {"lbfgs": longest})


def _visit(evaluate: Evaluate, state: Iterate) -> tuple[Iterate, float, np.ndarray, float]:
    """The iterate with its best q, the objective, its gradient and the bound."""
    result = evaluate(state)
    value, gradient = float(result.value), result.gradient.numpy().astype(float)
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        value = -np.inf
    return Iterate(state.theta, result.q), value, gradient, float(result.bound)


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
