"""Fitting a stream to its sites and some rows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.prior import inducing_sets
from ..memory import slices
from ..optimise.driver import Optimiser, Settings
from ..optimise.exact import ExactOptimiser
from ..optimise.objectives import NaturalObjective
from ..optimise.steps import Step
from ..sites.neighbourhoods import sample
from . import steps
from .points import place_points
from .thesis import carry_latents
from .view import ENOUGH_VALUES, StreamGP

T = TypeVar("T")

_ROWS_AT_ONCE = 2500
_FULL_STEPS, _MINIBATCH_STEPS, _PASSES = 100, 1000, 20
_PASSES_FOR_Q = 5
# Each step pays for the sites whatever its batch, so full batches are worth it on larger jobs.
_FULL_BATCH_LIMIT = 4e8


class Trainer:
    """:ivar steps: taken so far. `bound` is the latest value, and `sizes` are the latest step's."""

    def __init__(
        self, gp: StreamGP, compiler: Compiler, settings: Settings, max_steps: int | None
    ) -> None:
        self.gp, self.compiler = gp, compiler
        self._settings, self.max_steps = settings, max_steps
        self.steps, self.bound = 0, math.nan
        self.sizes: dict[str, float] | None = None

    def run(self, function: Callable[..., T], rows: Batch | None = None) -> T:
        data = None if rows is None else rows.tensors()
        return self.compiler.run(function, self.gp, data=data)

    def fit_q(self, rows: Batch) -> None:
        """Make q the best for the sites and these rows, or for a sample of very many."""
        self.run(steps.fit_q, sample_of(rows))

    def place_points(self, rows: Batch) -> bool:
        """Move the inducing points to cover the past and these rows, and say if any moved."""
        gp, before = self.gp, self.gp.prior()
        q = gp.q(before)
        if not place_points(gp, rows.X, gp.likelihood.values(rows.Y)):
            return False
        if gp.model.carry == "thesis":
            carry_latents(gp, (before, q))
        self.run(steps.fit_q_to_sites)
        return True

    def can_learn(self) -> bool:
        """Hyperparameters from a few values would overfit, and leave overconfident sites."""
        counts, _, variances = self.gp.moments()
        return bool(np.any((counts >= ENOUGH_VALUES) & (variances > 0)))

    def learn(self, rows: Batch, effort: float) -> None:
        """Climb the bound.

        :param effort: the share of a whole fit's steps to take, and of their length.
        """
        model, settings = self.gp.model, self._settings
        is_thesis = model.carry == "thesis"
        # The thesis's site sits at the new inducing points, so they stay where they were put.
        fixed = [points.Z for points in inducing_sets(model.inducing_variable) if is_thesis]
        optimiser = Optimiser(NaturalObjective(self.gp, fixed), self.compiler, _FULL_BATCH_LIMIT)
        usual = _FULL_STEPS if optimiser.is_full_batch(len(rows.X), settings) else _MINIBATCH_STEPS
        count = self.max_steps or 2 + round(usual * effort)
        settings = dataclasses.replace(settings, max_steps=count)

        for _ in range(3):
            optimiser.run(rows, settings, self._observe, 0.5 * effort)
            # Shorter lengthscales may call for more points, and those for shorter lengthscales.
            in_use = model.active.numpy()
            if effort < 0.3 or in_use.all() or is_thesis or not self.place_points(rows):
                break
            self.fit_q(rows)
            if model.active.numpy().sum() < 1.2 * in_use.sum():
                break

    def learn_local(self, rows: Batch, effort: float) -> None:
        """As `learn`, in passes over the rows and pseudo-rows. With no effort it fits q alone."""
        passes = (self.max_steps or round(_PASSES * effort)) if effort else 0
        settings = dataclasses.replace(self._settings, max_steps=_PASSES_FOR_Q + passes)
        optimiser = Optimiser(NaturalObjective(self.gp), self.compiler)
        observe = self._observe if effort else lambda *_: None
        self.bound = optimiser.run(rows, settings, observe, 0.5 * effort).value

    def exact(self) -> ExactOptimiser:
        return ExactOptimiser(self.gp, self.compiler)

    def learn_exact(self, rows: Batch, share: float) -> None:
        """As `learn`, on blocks of these rows and of those that the stream holds."""
        count = self.max_steps or Settings.max_steps
        settings = dataclasses.replace(self._settings, max_steps=count)
        self.exact().run(rows, settings, self._observe, share)

    def _observe(self, step: Step, commit: Any) -> None:
        self.steps, self.bound, self.sizes = self.steps + 1, step.value, step.sizes


def sample_of(rows: Batch) -> Batch:
    return rows.take(sample(len(rows.X), _ROWS_AT_ONCE))


def chunks_of(rows: Batch) -> list[Batch]:
    return list(map(rows.take, slices(len(rows.X), _ROWS_AT_ONCE)))
