"""Natural gradients for q and Adam for the rest, on minibatches."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from .objectives import BoundObjective, Frame, Iterate
from .steps import BadStartError, Step, stuck

_WARM_UP = 15
_SHORTEST_WINDOW, _LONGEST_WINDOW = 25, 400
_MOMENTUM, _MEMORY = 0.9, 0.95
_MAX_RETRIES = 12
# A fall is out of the ordinary if it is this many times the median change over so many batches.
_UNUSUAL, _RECENT = 10, 25
# With more batches than this a pass is never finished, so rows are drawn without a permutation.
_LONGEST_PASS = 20_000


class Schedule:
    """Warms up, holds the step sizes while the bound climbs, then lowers them to nearly zero.

    The bound is averaged over whole passes through the data, so that the batches' noise cancels.

    :param tolerance: the gain in nats over 100 steps below which the climb counts as over.
    :param num_values: the number of observed cells.
    """

    def __init__(
        self,
        natural_size: float,
        adam_size: float,
        tolerance: float,
        batches_per_pass: int,
        num_values: int,
        max_steps: int,
    ) -> None:
        self._sizes = natural_size, adam_size
        self._tolerance = tolerance
        self._max_steps = max_steps
        passes = math.ceil(_SHORTEST_WINDOW / batches_per_pass)
        self._window = min(passes * batches_per_pass, _LONGEST_WINDOW)
        self.largest_fall = float(num_values)
        self._steps = 0
        self._total = self._rows = 0.0
        self._averages: list[float] = []
        # The sizes must come down before the steps run out, whether or not the climb is over.
        self._decay = (0.6 * max_steps, float(max_steps))
        self._levelled = False
        # Without the noise of minibatches there is little to average out.
        self._decay_share = 1.0 if batches_per_pass > 1 else 0.25

    @property
    def converged(self) -> bool:
        return self._levelled and self._steps >= self._decay[1]

    def sizes(self) -> tuple[float, float]:
        """The sizes of the next natural step and Adam step."""
        warm = min(1.0, (self._steps + 1) / _WARM_UP)
        start, end = self._decay
        decay = min(1.0, max(0.0, end - self._steps) / (end - start))
        natural_size, adam_size = self._sizes
        # Adam warms up more slowly, since while q is near the prior it would shrink the signal.
        return natural_size * warm * (0.1 + 0.9 * decay), adam_size * warm**2 * decay

    def record(self, value: float, rows: int) -> None:
        self._steps += 1
        self._total += value * rows
        self._rows += rows
        if self._steps % self._window:
            return
        self._averages.append(self._total / self._rows)
        self._total = self._rows = 0.0
        back = math.ceil(60 / self._window)
        if len(self._averages) > back and self._steps < self._decay[0]:
            gain = (self._averages[-1] - self._averages[-1 - back]) * 100 / (back * self._window)
            if gain < self._tolerance:
                self._levelled = True
                end = min(self._steps * (1 + self._decay_share), self._max_steps)
                self._decay = (float(self._steps), end)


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
    objective: BoundObjective, frame: Frame, state: AdamState, settings: tf.Tensor, batch: Batch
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
