"""Chooses the loop that suits a job's size, and leaves the model in a good state come what may."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ..memory import require_room
from .adam import adam_step, climb_adam, minibatches
from .coordinates import Scales
from .lbfgs import climb_lbfgs, penalised
from .objectives import NaturalObjective, Objective, State
from .schedule import Schedule
from .steps import Compiled, Step

# Finding the best q takes about (N + QM) (QM)² operations. Below the first limit that is done
# at every step. Below the second, a few such steps finish what the minibatches began.
_SETTLE_ALWAYS, _SETTLE_AT_END = 1.5e7, 1e9
_BATCH_SIZE = 500


@dataclass(frozen=True)
class Settings:
    """See `fit`."""

    max_steps: int = 5000
    batch_size: int | None = None
    learning_rate: float = 0.04
    tolerance: float = 3e-3
    seed: int = 0
    shrinkage: float = 1.0

    def __post_init__(self) -> None:
        for name in ("max_steps", "batch_size"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate!r}.")
        for name in ("tolerance", "shrinkage"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be zero or more, not {getattr(self, name)!r}.")


class Optimiser:
    """Trains one model, on as many data sets as it is given, and traces each loop at most once.

    :param one_job: a promise to call `run` only once. The shapes are then known, and it is faster.
    """

    def __init__(
        self,
        objective: Objective,
        jit_compile: bool = False,
        settle_limit: float | None = None,
        one_job: bool = False,
    ) -> None:
        # Latents that share the data take more iterations to settle.
        self._settle_limit = settle_limit or _SETTLE_ALWAYS / objective.model.q_mu.shape[1]
        self.objective = objective
        self._on_all = Compiled(functools.partial(penalised, objective), jit_compile, one_job)
        self._adam_step = Compiled(functools.partial(adam_step, objective), jit_compile, one_job)

    def run(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        scales: Scales,
        settings: Settings,
        observe: Callable[[Step], None] = lambda step: None,
        reach: float = 0.5,
    ) -> Step:
        """Climb from the model's present state. However that ends, it holds the last good one."""
        last = Step(self.objective.start(scales), -math.inf)
        try:
            for count, last in enumerate(self._steps(last.state, X, Y, settings, reach), 1):  # noqa: B020
                observe(last)
                if last.converged or count == settings.max_steps:
                    break
        finally:
            self.objective.commit(last.state)
        return last

    def settles(self, rows: int, settings: Settings) -> bool:
        """Whether a job of this many rows goes to L-BFGS, with the best q at every step."""
        limit = self._settle_limit if self.objective.coordinates.size else _SETTLE_AT_END
        return not rows or (self._work(rows) <= limit and (settings.batch_size or rows) >= rows)

    def _work(self, rows: int) -> int:
        size = int(np.prod(self.objective.model.q_mu.shape))
        return (rows + size) * size * (size if isinstance(self.objective, NaturalObjective) else 1)

    def _steps(
        self, state: State, X: np.ndarray, Y: np.ndarray, settings: Settings, reach: float
    ) -> Iterator[Step]:
        # Without rows, the inducing values measure how much the sites can say.
        size, stride = int(np.prod(self.objective.model.q_mu.shape)), 1 + len(Y) // 1_000_000
        num_values = stride * int(np.sum(~np.isnan(Y[::stride]))) or size
        enough = settings.tolerance * num_values
        num_latents, work = self.objective.model.q_mu.shape[1], self._work(len(X))
        natural = isinstance(self.objective, NaturalObjective)

        # With few parameters L-BFGS converges fast, so it can afford to wait out a plateau.
        fine = enough / 30 * min(1.0, self.objective.coordinates.size / 100)

        def on_all(state: State) -> Iterator[Step]:
            data = tf.constant(X), tf.constant(Y)
            return climb_lbfgs(lambda s: self._on_all(s, *data), state, fine, reach)

        if self.settles(len(X), settings):
            yield from on_all(state)
            return

        if settings.batch_size is None:
            count = max(1, round(len(X) / _BATCH_SIZE))
        else:
            count = math.ceil(len(X) / settings.batch_size)
        rows = math.ceil(len(X) / count)
        require_room(f"A minibatch of {rows:,} rows", 6 * size * rows, "Lower batch_size.")
        # Latents that overlap all answer the same residual, so together they may move at most once.
        natural_size = min(0.25 if count > 1 else 0.5, 1.0 / num_latents)
        schedule = Schedule(
            natural_size, settings.learning_rate, enough, count, num_values, settings.max_steps
        )
        batches = minibatches(X, Y, count, settings.seed)
        for step in climb_adam(self._adam_step, state, batches, len(X), schedule):
            if step.converged and natural and count > 1 and work <= _SETTLE_AT_END:
                for finish in itertools.islice(on_all(step.state), int(2 * _SETTLE_AT_END / work)):
                    if finish.converged:
                        break
                step = finish._replace(converged=True)
            yield step
