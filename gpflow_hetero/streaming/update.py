"""One update of a stream: make room for a batch, learn from it, and fold it into the sites."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from ..core.compiled import Compiler
from ..core.prior import inducing_sets
from ..core.sites import Sites
from ..optimise.driver import Optimiser, Settings
from ..optimise.objectives import NaturalObjective
from ..optimise.steps import Step, TrainingError
from ..sites.from_rows import observed_row_sites, row_sites
from . import steps
from .absorb import append_rows, merge_rows
from .points import place_points
from .recycling import can_recycle, clock_of, recycle
from .restart import Restart, propose_restart, restart_kernels, restart_outputs
from .selection import COVERED
from .thesis import carry_latents
from .view import StreamGP

T = TypeVar("T")

COSTLY = 0.03  # The nats for each value at which the inducing points are too few.
_LOST = 0.9  # The share of a row's prior variance that they miss, if they have lost it.
_ROWS_AT_ONCE = 2500
# Hyperparameters learnt from fewer values would overfit, and leave overconfident sites for good.
_FEWEST_TO_LEARN = 20
# A row is badly covered if the points miss this many times as much as they do on average.
_BADLY_COVERED = 5.0
_FULL_STEPS, _MINIBATCH_STEPS = 100, 1000
# Each step pays for the sites whatever its batch, so full batches are worth it on larger jobs.
_FULL_BATCH_LIMIT = 4e8
# A site with slope g and precision λ rises g² / 2λ nats to its peak, and a floor on λ caps that.
# The cap is (df + 1) / 2 with df = 4: the rise of a Student's t's Gaussian bound at a far outlier.
_MOST_GAIN = 2.5


class Update:
    """The steps of an update, on rows that each observe something. The caller can undo them.

    :ivar cost: the nats for each value that the bound loses between the inducing points.
    :ivar bound: its latest value, and `sizes` are those of the optimiser's latest step.
    """

    def __init__(self, gp: StreamGP, compiler: Compiler, X: np.ndarray, Y: np.ndarray) -> None:
        self.gp, self.X, self.Y = gp, X, Y
        self._values = gp.likelihood.values(Y)
        self.steps, self.cost, self.bound = 0, 0.0, math.nan
        self.sizes: dict[str, float] | None = None
        self._model, self._compiler, self._restarted = gp.model, compiler, False
        self._chunks = [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(X), _ROWS_AT_ONCE)]
        self._sample = np.random.default_rng(0).permutation(len(X))[:_ROWS_AT_ONCE]

        previews = [self._run(steps.preview, rows) for rows in self._chunks]
        densities, worst, usual = zip(*previews, strict=True)
        self.log_density = np.where(np.isnan(self._values), np.nan, np.vstack(densities))
        full = self._model.active.numpy().all(axis=1)
        allowed = np.maximum(full * _BADLY_COVERED * usual[0].numpy(), COVERED)
        self._covered = bool(np.all(np.max(worst, axis=0) <= allowed))

    def begin(self, filtering: bool, faded_for: float) -> None:
        """Fade the past, revisit the starting values, and move the inducing points.

        :param faded_for: the rows of an abandoned batch, for which the past has faded already.
        """
        model = self._model
        if model.half_life is not None:
            factor = self.gp.fading(max(len(self.X) - faded_for, 0))
            for store in (*model.memories, *model.inherited, model.summary):
                store.fade(factor)
        self._clock = clock_of(self.gp, self.X)
        recycled = self._recycle()
        self._moments_before = [site.moments.read_value() for site in model.memories]
        self._count()

        fresh = None if filtering else propose_restart(self.gp, self.X, self._values)
        if fresh is not None:
            self._restarted = True
            restart_outputs(self.gp, fresh, fresh.rescaled)
        if fresh is not None or recycled or not self._covered:
            self._place_points()
        if fresh is not None and model.carry == "sites":
            self._keep_if_better(fresh)

    @contextlib.contextmanager
    def left_to_user(self) -> Iterator[None]:
        """Fit q to the batch for a user's loop. A copy made meanwhile has not counted the batch."""
        self._run(steps.fit_q, self._sample)
        for site, moments in zip(self._model.memories, self._moments_before, strict=True):
            site.moments.assign(moments)
        yield
        self._count()

    def learn(self, max_steps: int | None, settings: Settings) -> None:
        """Climb the bound, for fewer steps the less the batch adds to what is known."""
        model, is_thesis = self._model, self._model.carry == "thesis"
        counts, _, variances = np.transpose([site.moments.numpy() for site in model.memories])
        if not np.any((counts >= _FEWEST_TO_LEARN) & (variances > 0)):
            return
        # The hyperparameters should move by about the root of the batch's share of the data.
        share = np.max(np.sum(~np.isnan(self._values), axis=0) / np.maximum(counts, 1.0))
        effort = max(math.sqrt(share), 0.7 * self._restarted)
        # The thesis's site sits at the new inducing points, so they stay where they were put.
        fixed = [points.Z for points in inducing_sets(model.inducing_variable) if is_thesis]
        optimiser = Optimiser(NaturalObjective(self.gp, fixed), self._compiler, _FULL_BATCH_LIMIT)
        usual = _FULL_STEPS if optimiser.is_full_batch(len(self.X), settings) else _MINIBATCH_STEPS
        settings = dataclasses.replace(settings, max_steps=max_steps or 2 + round(usual * effort))

        def observe(step: Step, commit: object) -> None:
            self.steps, self.bound, self.sizes = self.steps + 1, step.value, step.sizes

        for _ in range(3):
            optimiser.run(self.X, self.Y, settings, observe, trust_radius=0.5 * effort)
            # Shorter lengthscales may call for more points, and those for shorter lengthscales.
            in_use = model.active.numpy()
            if effort < 0.3 or in_use.all() or is_thesis or not self._place_points():
                break
            if model.active.numpy().sum() < 1.2 * in_use.sum():
                break

    def absorb(self, in_turn: bool) -> None:
        """Fold the rows into the sites, each about the best q.

        :param in_turn: for a large batch that q has not been fitted to, which goes in by chunks.
        """
        if in_turn or len(self._chunks) == 1:
            for rows in self._chunks:
                bound, cost, sites = self._run(steps.fit_q, rows)
                self.bound, observed = float(bound), ~np.isnan(self._values[rows].T)
                pairs = zip(sites, observed, strict=True)
                self._fold([own.numpy().take(seen) for own, seen in pairs], [rows])
        else:
            sites = observed_row_sites(lambda data: row_sites(self.gp, data), self.X, self.Y)
            self._fold(sites, self._chunks)
            cost = self._run(steps.fit_q_to_sites)
        self.cost = self._for_each_value(cost)

    def is_left_behind(self) -> bool:
        """Whether the batch comes after all the others, and no inducing point has followed it."""
        if self._clock is None:
            return False
        return bool(np.min(self._run(steps.preview, self._sample).worst_residual) > _LOST)

    def scalars(self) -> dict[str, float]:
        """What a log records about an update that has been absorbed."""
        surprises = {
            f"surprise/{name}": -np.nanmean(densities)
            for name, densities in zip(self.gp.output_names, self.log_density.T, strict=True)
            if not np.isnan(densities).all()
        }
        return surprises | {"inducing/in_use": self.gp.points_in_use(), "inducing/cost": self.cost}

    def _run(self, function: Callable[..., T], rows: Any = None) -> T:
        data = None if rows is None else (tf.constant(self.X[rows]), tf.constant(self.Y[rows]))
        return self._compiler.run(function, self.gp, data=data)

    def _for_each_value(self, cost: Any) -> float:
        values = sum(site.moments.numpy()[0] for site in self._model.memories)
        return max(float(cost), 0.0) / float(values)

    def _recycle(self) -> bool:
        if self._clock is None or not can_recycle(self.gp):
            return False
        is_crowded = self._for_each_value(self._run(steps.fit_q_to_sites)) > COSTLY / 2
        if not (is_crowded and recycle(self.gp, self.X, self._clock)):
            return False
        self._run(steps.fit_q_to_sites)
        return True

    def _count(self) -> None:
        for site, y in zip(self._model.memories, self._values.T, strict=True):
            if not np.isnan(y).all():
                site.count(y[~np.isnan(y)])

    def _place_points(self) -> bool:
        before = self.gp.prior()
        q = self.gp.q(before)
        if not place_points(self.gp, self.X, self._values):
            return False
        if self._model.carry == "thesis":
            carry_latents(self.gp, before, q)
        self._run(steps.fit_q_to_sites)
        return True

    def _keep_if_better(self, fresh: Restart) -> None:
        """Keep the fresh starting values if their bound already beats that of the learnt ones."""
        present = float(self._run(steps.fit_q, self._sample).bound)
        kept = self._compiler.snapshot()
        restart_kernels(self.gp, fresh)
        restart_outputs(self.gp, fresh, list(range(self._values.shape[1])))
        if not self._place_points():
            self._run(steps.fit_q_to_sites)
        if np.nan_to_num(float(self._run(steps.fit_q, self._sample).bound), nan=-np.inf) <= present:
            self._compiler.restore(kept)

    def _fold(self, by_output: list[Sites], chunks: list[slice]) -> None:
        """Add the sites of the rows in `chunks` to each output's."""
        gp, model = self.gp, self._model
        if not all(np.isfinite(array).all() for rows in by_output for array in rows):
            raise TrainingError(
                "The batch gave values that are not finite, so the stream is unchanged. Look for "
                "extreme values in it, or choose a likelihood with heavier tails."
            )
        model.summary.absorb(
            gp.summarised_variables(),
            lambda: sum(float(self._run(steps.expected_log_likelihood, rows)) for rows in chunks),
        )
        for (output, store), noise, rows in zip(
            gp.outputs_and_sites(), gp.noises(), by_output, strict=True
        ):
            if not len(rows.points):
                continue
            squares = 0.0
            if noise is not None:
                rows = rows.tempered(float(noise))
                squares = np.square(rows.slope).sum()
            elif output.latent_dim == 1:
                rows = _with_least_curvature(rows, output.heavy_tailed)
            arguments = store.in_use(), store.locations()[1], rows, store.slots
            site, mass, height = append_rows(*arguments) or merge_rows(gp, *arguments)
            store.replace(site, mass, height - 0.5 * squares)
        if model.carry == "thesis":
            prior = gp.prior()
            carry_latents(gp, prior, gp.q(prior))


def _with_least_curvature(rows: Sites, heavy_tailed: bool) -> Sites:
    """An outlier has a slope but no curvature, so its site would reward W for growing for ever."""
    floor = np.square(rows.slope[..., None, None]) / (2 * _MOST_GAIN)
    flat = heavy_tailed | (rows.precision <= 0)
    return rows._replace(precision=np.maximum(rows.precision, floor * flat))
