"""Step sizes for minibatch training, and when to stop."""

import math

_WARM_UP = 15
_SHORTEST_WINDOW, _LONGEST_WINDOW = 25, 400


class Schedule:
    """Warms up, holds the step sizes while the bound climbs, then lowers them to nearly zero.

    The bound is averaged over whole passes through the data, in which the luck of the draw cancels.

    :param enough: the gain in nats over 100 steps below which the climb counts as over.
    :param num_values: the number of observed cells.
    """

    def __init__(
        self,
        natural_size: float,
        adam_size: float,
        enough: float,
        batches_per_pass: int,
        num_values: int,
        max_steps: int,
    ) -> None:
        self._sizes = natural_size, adam_size
        self._enough = enough
        self._max_steps = max_steps
        passes = math.ceil(_SHORTEST_WINDOW / batches_per_pass)
        self._window = min(passes * batches_per_pass, _LONGEST_WINDOW)
        self.ruinous_fall = float(num_values)
        self._steps = 0
        self._total = self._rows = 0.0
        self._averages: list[float] = []
        # The sizes must come down before the steps run out, whether or not the climb is over.
        self._cooling = (0.6 * max_steps, float(max_steps))
        self._levelled = False
        # Without the noise of minibatches there is little to average out.
        self._cooling_share = 1.0 if batches_per_pass > 1 else 0.25

    @property
    def converged(self) -> bool:
        return self._levelled and self._steps >= self._cooling[1]

    def sizes(self) -> tuple[float, float]:
        """The sizes of the next natural step and Adam step."""
        warm = min(1.0, (self._steps + 1) / _WARM_UP)
        start, end = self._cooling
        cool = min(1.0, max(0.0, end - self._steps) / (end - start))
        natural_size, adam_size = self._sizes
        # The hyperparameters wait for q, since under the prior they would all shrink the signal.
        return natural_size * warm * (0.1 + 0.9 * cool), adam_size * warm**2 * cool

    def record(self, value: float, rows: int) -> None:
        self._steps += 1
        self._total += value * rows
        self._rows += rows
        if self._steps % self._window:
            return
        self._averages.append(self._total / self._rows)
        self._total = self._rows = 0.0
        back = math.ceil(60 / self._window)
        if len(self._averages) > back and self._steps < self._cooling[0]:
            gain = (self._averages[-1] - self._averages[-1 - back]) * 100 / (back * self._window)
            if gain < self._enough:
                self._levelled = True
                end = min(self._steps * (1 + self._cooling_share), self._max_steps)
                self._cooling = (float(self._steps), end)
