"""Natural gradients for q and Adam for the rest, on minibatches."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .objectives import Objective, State
from .schedule import Schedule
from .steps import Step, bad_start, stuck

_MOMENTUM, _MEMORY = 0.9, 0.95
_MAX_RETRIES = 12
# A pass of more batches is never finished, so rows are drawn without listing them all.
_LONGEST_PASS = 20_000

Batch = tuple[tf.Tensor, tf.Tensor]


class Walker(NamedTuple):
    """A state, with Adam's running moments of its gradient."""

    state: State
    first: tf.Tensor
    second: tf.Tensor


def adam_step(
    objective: Objective, walker: Walker, settings: tf.Tensor, X: tf.Tensor, Y: tf.Tensor
) -> tuple[tf.Tensor, Walker]:
    """The objective at `walker`, or -inf if it cannot go on from there, and the next walker.

    :param settings: the weight of a row, the natural step size and Adam's step size.
    """
    weight, natural_size, adam_size = tf.unstack(settings)
    value, gradient, q = objective.on_batch(walker.state, X, Y, weight, natural_size)
    gradient -= objective.coordinates.penalty(walker.state.theta)[1]
    first = _MOMENTUM * walker.first + (1 - _MOMENTUM) * gradient
    second = _MEMORY * walker.second + (1 - _MEMORY) * tf.square(gradient)
    theta = walker.state.theta + adam_size * first / (tf.sqrt(second) + 1e-6)
    finite = tf.math.is_finite(value + tf.reduce_sum(second))
    return tf.where(finite, value, -np.inf), Walker(State(theta, q), first, second)


def climb_adam(
    step: Callable[..., tuple[tf.Tensor, Walker]],
    state: State,
    batches: Iterator[Batch],
    num_rows: int,
    schedule: Schedule,
) -> Iterator[Step]:
    """Climb until the schedule ends. A step that ruins the bound is undone and retried smaller."""
    zeros = tf.zeros_like(state.theta)
    good = walker = Walker(state, zeros, zeros)
    caution, last_value = 1.0, -np.inf

    def advance(start: Walker, count: int, batch: Batch) -> tuple[float, Walker]:
        natural_size, adam_size = schedule.sizes()
        adam_size *= np.sqrt(1 - _MEMORY**count) / (1 - _MOMENTUM**count)
        settings = [num_rows / len(batch[0]), caution * natural_size, caution * adam_size]
        value, moved = step(start, tf.constant(settings, zeros.dtype), *batch)
        return float(value), moved

    for count, batch in zip(itertools.count(1), batches):
        value, moved = advance(walker, count, batch)
        if count == 1 and value == -np.inf:
            raise bad_start()
        retries = 0
        # A fall may only be the luck of the draw, so judge the last good state on the same rows.
        while value < last_value - schedule.ruinous_fall:
            caution *= 0.25
            last_value, smaller = advance(good, count, batch)
            if value > last_value - schedule.ruinous_fall:
                caution *= 4
                break
            retries += 1
            if retries > _MAX_RETRIES or last_value == -np.inf:
                raise stuck()
            walker = smaller
            value, moved = advance(walker, count, batch)

        good, walker, last_value = walker, moved, value
        natural_size, adam_size = (caution * size for size in schedule.sizes())
        caution = min(1.0, caution * 1.25)
        schedule.record(value, len(batch[0]))
        sizes = {"natural": natural_size, "adam": adam_size}
        yield Step(good.state, value, retries, schedule.converged, sizes)


def minibatches(X: np.ndarray, Y: np.ndarray, count: int, seed: int) -> Iterator[Batch]:
    """Endless passes over the rows in a fresh order, each cut into `count` equal batches."""
    rng = np.random.default_rng(seed)
    if count == 1:
        yield from itertools.repeat((tf.constant(X), tf.constant(Y)))
    while count > _LONGEST_PASS:
        rows = np.sort(rng.integers(len(X), size=len(X) // count))
        yield tf.constant(X[rows]), tf.constant(Y[rows])
    while True:
        for rows in np.resize(rng.permutation(len(X)), (count, -(-len(X) // count))):
            yield tf.constant(X[rows]), tf.constant(Y[rows])
