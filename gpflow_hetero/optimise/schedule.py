"""Step sizes for minibatch training, and when to stop."""

import math

_WARM_UP = 15
_SHORTEST_WINDOW, _LONGEST_WINDOW = 25, 400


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
