"""Chooses the loop that suits a job's size, and leaves the model in a good state come what may."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.batch import NO_SLOT, Batch
from ..core.compiled import Compiler
from ..kernels.table import table_kernels
from ..memory import has_room, require_room
from .adam import Schedule, adam_step, climb_adam, minibatches
from .lbfgs import climb_lbfgs
from .objectives import BoundObjective, Frame, Iterate, NaturalObjective, Objective
from .passes import Passes, numbers_held
from .rprop import climb_rprop
from .steps import BadStartError, Observer, Step, TrainingError

# Finding the best q takes about (N + QM) (QM)² operations. Below the first limit that is done
# at every step. Below the second, a few such steps finish what the minibatches began.
_FULL_BATCH_ALWAYS, _FULL_BATCH_AT_END = 1.5e7, 1e9
_BATCH_SIZE = 500
# Every minibatch pays for K(Z, Z). With this many points, a few dozen passes cost less in all.
_MANY_POINTS, _MOST_ROWS_IN_PASSES = 160, 8000
_FEW_VALUES, _MANY_VALUES = 60, 50_000
_RPROP_PER_ADAM = 2.5  # The ratio of their first steps.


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
    """Trains a model, for `fit`, `fit_modules` and a stream's `update` alike.

    :param full_batch_limit: the most operations for which every step finds the best q.
    """

    def __init__(
        self, objective: BoundObjective, compiler: Compiler, full_batch_limit: float | None = None
    ) -> None:
        self._objective, self._compiler = objective, compiler
        self._natural = isinstance(objective, NaturalObjective)
        points, self._num_latents = objective.gp.model.q_mu.shape
        self._q_size = points * self._num_latents
        levels = objective.gp.levels if self._natural else ()
        self._local_size = sum(level.q_mu.shape[1] for level in levels)
        moves_points = objective.gp.model.inducing_variable.trainable_variables or not self._natural
        if not objective.coordinates.size:
            self._full_batch_limit = _FULL_BATCH_AT_END
        elif moves_points:
            # Latents that share the data take more iterations to find their best q.
            self._full_batch_limit = full_batch_limit or _FULL_BATCH_ALWAYS / self._num_latents
        else:
            # With few parameters L-BFGS needs few steps, so each may cost more.
            self._full_batch_limit = full_batch_limit or _FULL_BATCH_AT_END / self._num_latents

    def run(
        self,
        data: Batch,
        settings: Settings,
        observe: Observer = lambda step, commit: None,
        trust_radius: float = 0.5,
    ) -> Step:
        """Climb from the model's present state. However that ends, it holds the last good one.

        :param trust_radius: the longest first step in θ. With local latents, zero fits q alone.
        """
        data = self._objective.gp.for_training(data) if self._natural else data
        frame, start = self._objective.start(data.X, data.Y, settings.shrinkage)
        last = Step(start, -math.inf)

        def commit() -> None:
            self._objective.commit(frame, last.iterate)

        steps = self._steps(frame, start, data, settings, trust_radius)
        try:
            for last in itertools.islice(steps, settings.max_steps):
                observe(last, commit)
                if last.converged:
                    break
        except BadStartError:
            raise TrainingError(explain_bad_start(self._objective)) from None
        finally:
            commit()
        return last

    def is_full_batch(self, rows: int, settings: Settings) -> bool:
        """Whether a job of this many rows goes to L-BFGS, with the best q at every step."""
        affordable = self._work(rows) <= self._full_batch_limit
        return not rows or (affordable and (settings.batch_size or rows) >= rows)

    def _suits_passes(self, rows: int, settings: Settings) -> bool:
        """Local latents need them. A wide table's default model is several times faster in them."""
        gp = self._objective.gp
        is_default = self._natural and table_kernels(gp.model.kernel) and not gp.sites_hold_all_data
        is_wide = gp.model.q_mu.shape[0] > _MANY_POINTS and rows <= _MOST_ROWS_IN_PASSES
        is_faster = is_default and is_wide and not self.is_full_batch(rows, settings)
        return bool((self._local_size or is_faster) and has_room(numbers_held(gp, rows)))

    def _work(self, rows: int) -> float:
        if self._local_size:
            return math.inf  # Only passes solve for the q of local latents.
        return (rows + self._q_size) * self._q_size ** (2 if self._natural else 1)

    def _steps(
        self, frame: Frame, start: Iterate, data: Batch, settings: Settings, trust_radius: float
    ) -> Iterator[Step]:
        objective, N = self._objective, len(data.X)
        # Without rows, the inducing values measure how much the sites can say.
        num_values = count_values(data) or self._q_size
        tolerance = settings.tolerance * num_values * (np.mean(data.weight) if N else 1.0)

        def lbfgs(start: Iterate) -> Iterator[Step]:
            batch = data.tensors() if N else None
            on_all = type(objective).on_all
            evaluate = functools.partial(self._compiler.run, on_all, objective, frame, data=batch)
            # With few parameters L-BFGS converges fast, so it can afford to wait out a plateau.
            strict = tolerance / 30 * min(1.0, objective.coordinates.size / 100)
            return climb_lbfgs(evaluate, start, strict, trust_radius)

        whole = (settings.batch_size or N) >= N
        if whole and self._suits_passes(N, settings):
            # The variances of local latents are worth finding precisely, if the job is small.
            share = min(1.0, num_values / _MANY_VALUES) if self._local_size else 1.0
            strict = max(tolerance * share, _FEW_VALUES * settings.tolerance)
            passes = Passes(objective, self._compiler, frame, data)
            size = min(_RPROP_PER_ADAM * settings.learning_rate, trust_radius)
            yield from climb_rprop(passes, start, size, strict)
            return
        if self.is_full_batch(N, settings):
            yield from lbfgs(start)
            return

        if settings.batch_size is None:
            # Every step pays for the q of every cell, so a batch should cost at least as much.
            count = max(1, round(N / max(_BATCH_SIZE, self._local_size)))
        else:
            count = math.ceil(N / settings.batch_size)
        rows = math.ceil(N / count)
        require_room(f"A minibatch of {rows:,} rows", 6 * self._q_size * rows, "Lower batch_size.")
        # Overlapping latents all move to explain the same residual, so their steps add up.
        natural_size = min(0.25 if count > 1 else 0.5, 1.0 / self._num_latents)
        schedule = Schedule(
            natural_size, settings.learning_rate, tolerance, count, num_values, settings.max_steps
        )
        step = functools.partial(self._compiler.run, adam_step, objective, frame)
        batches, work = minibatches(data, count, settings.seed), self._work(N)
        for taken, each in enumerate(climb_adam(step, start, batches, N, schedule), 1):
            if each.converged and self._natural and count > 1 and work <= _FULL_BATCH_AT_END:
                affordable = int(2 * _FULL_BATCH_AT_END / work)
                affordable, last = min(affordable, settings.max_steps - taken), each
                for last in itertools.islice(lbfgs(each.iterate), affordable):
                    if last.converged:
                        break
                each = last._replace(converged=True)
            yield each


def explain_bad_start(objective: Objective) -> str:
    if not np.isfinite(objective.log_prior()):
        return "A parameter starts at a value that its prior does not allow. Change either."
    likelihood = type(objective.gp.model.likelihood).__name__
    return (
        "The bound or its gradient is not finite at the model's present parameters. Check that "
        f"the kernel, the mean and the likelihood, {likelihood}, give finite values at the "
        "scale of the data. HeterogeneousSVGP.from_data chooses starting values that do."
    )


def count_values(data: Batch) -> int:
    """About how many are observed. A pseudo-row gives two: a mean and a spread."""
    stride = 1 + len(data.Y) // 1_000_000
    real, pseudo = np.sum(~np.isnan(data.Y[::stride])), np.sum(data.slot[::stride] != NO_SLOT)
    return stride * int(real + 2 * pseudo)
