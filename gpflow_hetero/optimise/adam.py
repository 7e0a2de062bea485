"""Natural gradients for q and Adam for the rest, on minibatches."""

import itertools
import statistics
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from .objectives import Frame, Iterate, Objective
from .schedule import Schedule
from .steps import BadStartError, Step, stuck

_MOMENTUM, _MEMORY = 0.9, 0.95
_MAX_RETRIES = 12
# A fall is out of the ordinary if it is this many times the median change over so many batches.
_UNUSUAL, _RECENT = 10, 25
# With more batches than this a pass is never finished, so rows are drawn without a permutation.
_LONGEST_PASS = 20_000


class AdamState(NamedTuple):
    """An iterate, with the running moments of its gradient."""

    iterate: Iterate
    first: tf.Tensor
    second: tf.Tensor


class Clipping:
    """Scales down the step on a batch whose bound falls far more than those of others do.

    Under an exp link, one far-off row can cost a batch 1e9 nats. A full step would fit q to that
    row alone, and swamp Adam's moments for hundreds of steps.

    :param least: a fall in nats that is never clipped.
    :ivar last: the bound on the last batch, with its fall clipped too.
    """

    def __init__(self, least: float) -> None:
        self._least, self._changes = least, deque([0.0], _RECENT)
        self.last = -np.inf

    def share(self, value: float) -> float:
        """How much of its step a batch with this bound may take."""
        usual = self._least + _UNUSUAL * statistics.median(self._changes)
        return usual / fall if (fall := self.last - value) > usual else 1.0

    def record(self, value: float) -> None:
        if self.last > -np.inf:
            change = value - self.last
            value = self.last + self.share(value) * change
            self._changes.append(abs(change))
        self.last = value


def adam_step(
    objective: Objective, frame: Frame, state: AdamState, settings: tf.Tensor, batch: Batch
) -> tuple[tf.Tensor, AdamState]:
    """The bound at `state`, or -inf if training cannot go on from there, and the next state.

    :param settings: the weight of a row, the natural step size, Adam's step size, and the share
        of its step that `Clipping` allows the batch.
    """
    weight, natural_size, adam_size, share = tf.unstack(settings)
    size = share * natural_size
    _, gradient, q, bound = objective.on_batch(frame, state.iterate, weight, size, batch)
    gradient *= share
    first = _MOMENTUM * state.first + (1 - _MOMENTUM) * gradient
    second = _MEMORY * state.second + (1 - _MEMORY) * tf.square(gradient)
    theta = state.iterate.theta + adam_size * first / (tf.sqrt(second) + 1e-6)
    finite = tf.math.is_finite(bound + tf.reduce_sum(second))
    return tf.where(finite, bound, -np.inf), AdamState(Iterate(theta, q), first, second)


def climb_adam(
    step: Callable[..., tuple[tf.Tensor, AdamState]],
    start: Iterate,
    batches: Iterator[Batch],
    num_rows: int,
    schedule: Schedule,
) -> Iterator[Step]:
    """Climb until the schedule ends. A step that wrecks the bound is retried smaller."""
    zeros = tf.zeros_like(start.theta)
    good = state = AdamState(start, zeros, zeros)
    damping, clipping = 1.0, Clipping(schedule.largest_fall)

    def advance(origin: AdamState, count: int, batch: Batch) -> tuple[float, AdamState]:
        natural_size, adam_size = schedule.sizes()
        adam_size *= np.sqrt(1 - _MEMORY**count) / (1 - _MOMENTUM**count)
        settings = [num_rows / len(batch.X), damping * natural_size, damping * adam_size]
        value, moved = step(origin, tf.constant([*settings, 1.0], zeros.dtype), data=batch)
        if 0 < (share := clipping.share(float(value))) < 1:
            _, moved = step(origin, tf.constant([*settings, share], zeros.dtype), data=batch)
        return float(value), moved

    for count, batch in zip(itertools.count(1), batches):
        value, moved = advance(state, count, batch)
        if count == 1 and value == -np.inf:
            raise BadStartError
        retries, expected = 0, clipping.last
        # A fall may be due to the batch alone, so evaluate the last good state on the same rows.
        while value < expected - schedule.largest_fall:
            damping *= 0.25
            expected, smaller = advance(good, count, batch)
            # The step is to blame only if it costs more than the batch does.
            if expected - value < max(schedule.largest_fall, clipping.last - expected):
                damping *= 4
                break
            retries += 1
            if retries > _MAX_RETRIES or expected == -np.inf:
                raise stuck()
            state = smaller
            value, moved = advance(state, count, batch)

        good, state = state, moved
        natural_size, adam_size = (damping * size for size in schedule.sizes())
        damping = min(1.0, damping * 1.25)
        clipping.record(value)
        schedule.record(clipping.last, len(batch.X))
        sizes = {"natural": natural_size, "adam": adam_size}
        yield Step(good.iterate, value, retries, schedule.converged, sizes)


def minibatches(data: Batch, count: int, seed: int) -> Iterator[Batch]:
    """Endless passes over the rows in a fresh order, each cut into `count` equal batches."""
    rng, N = np.random.default_rng(seed), len(data.X)
    if count == 1:
        yield from itertools.repeat(data.tensors())
    while count > _LONGEST_PASS:
        yield data.tensors(np.sort(rng.integers(N, size=N // count)))
    while True:
        yield from map(data.tensors, np.resize(rng.permutation(N), (count, -(-N // count))))
