"""One update of a stream: make room for a batch, learn from it, and fold it into the sites."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.sites import Sites
from ..optimise.steps import TrainingError
from ..sites.from_rows import observed_row_sites, row_sites
from . import steps
from .absorb import fold_rows
from .recycling import can_recycle, clock_of, recycle
from .review import has_doubled, probe_sites, review, stale_sites
from .selection import COVERED
from .thesis import carry_latents
from .trainer import Rows, Trainer, chunks_of, sample_of

COSTLY = 0.03  # The nats for each value at which the inducing points are too few.
_LOST = 0.9  # The share of a row's prior variance that they miss, if they have lost it.
# A row is badly covered if the points miss this many times as much as they do on average.
_BADLY_COVERED = 5.0


class Update:
    """The steps of an update, on rows that each observe something. The caller can undo them.

    :ivar cost: the nats for each value that the bound loses between the inducing points.
    """

    def __init__(self, trainer: Trainer, rows: Rows) -> None:
        self.trainer, self.gp, self.rows, self.cost = trainer, trainer.gp, rows, 0.0
        self._model, self._values = self.gp.model, self.gp.likelihood.values(rows[1])
        self._is_reviewed = self._is_fitted = False

        previews = [trainer.run(steps.preview, chunk) for chunk in chunks_of(rows)]
        densities, worst, usual = zip(*previews, strict=True)
        self.log_density = np.where(np.isnan(self._values), np.nan, np.vstack(densities))
        full = self._model.active.numpy().all(axis=1)
        allowed = np.maximum(full * _BADLY_COVERED * usual[0].numpy(), COVERED)
        self._covered = bool(np.all(np.max(worst, axis=0) <= allowed))

    def begin(self, filtering: bool, faded_for: float) -> None:
        """Fade the past, move the inducing points, and review the past if that is due.

        :param faded_for: the rows of an abandoned batch, for which the past has faded already.
        """
        model, gp = self._model, self.gp
        if model.half_life is not None:
            factor = gp.fading(max(len(self._values) - faded_for, 0))
            for store in (*model.memories, *model.inherited, model.summary):
                store.fade(factor)
        self._clock = clock_of(gp, self.rows[0])
        recycled = self._recycle()
        self._moments_before = [site.moments.read_value() for site in model.memories]
        self._count()
        if recycled or not self._covered:
            self.trainer.place_points(self.rows)

        self._probes = {} if filtering else probe_sites(gp)
        if not filtering and has_doubled(gp):
            self._is_reviewed = True
            self._is_fitted = review(self.trainer, self.rows, self._probes, set())

    @contextlib.contextmanager
    def left_to_user(self) -> Iterator[None]:
        """Fit q to the batch for a user's loop. A copy made meanwhile has not counted the batch."""
        self.trainer.fit_q(self.rows)
        if self._review_if_stale():
            self.trainer.fit_q(self.rows)
        for site, moments in zip(self._model.memories, self._moments_before, strict=True):
            site.moments.assign(moments)
        yield
        self._count()

    def learn(self) -> None:
        """Climb the bound, for fewer steps the less the batch adds to what is known."""
        if self._is_fitted or not self.trainer.can_learn():
            return
        # The hyperparameters should move by about the root of the batch's share of the data.
        added = np.sum(~np.isnan(self._values), axis=0)
        effort = math.sqrt(np.max(added / np.maximum(self.gp.moments()[0], 1.0)))
        self.trainer.learn(self.rows, effort)
        if self._review_if_stale():
            self.trainer.learn(self.rows, effort)

    def absorb(self, in_turn: bool) -> None:
        """Fold the rows into the sites, each about the best q, and into the sketches.

        :param in_turn: for a large batch that q has not been fitted to, which goes in by chunks.
        """
        gp, trainer, chunks = self.gp, self.trainer, chunks_of(self.rows)
        if in_turn or len(chunks) == 1:
            for chunk in chunks:
                bound, cost, sites = trainer.run(steps.fit_q, chunk)
                trainer.bound, observed = float(bound), ~np.isnan(gp.likelihood.values(chunk[1]).T)
                pairs = zip(sites, observed, strict=True)
                self._fold([own.numpy().take(seen) for own, seen in pairs], [chunk])
        else:
            self._fold(observed_row_sites(lambda data: row_sites(gp, data), *self.rows), chunks)
            cost = trainer.run(steps.fit_q_to_sites)
        self.cost = self._for_each_value(cost)
        self._sketch()

    def is_left_behind(self) -> bool:
        """Whether the batch comes after all the others, and no inducing point has followed it."""
        if self._clock is None:
            return False
        preview = self.trainer.run(steps.preview, sample_of(self.rows))
        return bool(np.min(preview.worst_residual) > _LOST)

    def scalars(self) -> dict[str, float]:
        """What a log records about an update that has been absorbed."""
        surprises = {
            f"surprise/{name}": -np.nanmean(densities)
            for name, densities in zip(self.gp.output_names, self.log_density.T, strict=True)
            if not np.isnan(densities).all()
        }
        return surprises | {"inducing/in_use": self.gp.points_in_use(), "inducing/cost": self.cost}

    def _for_each_value(self, cost: Any) -> float:
        return max(float(cost), 0.0) / float(self.gp.moments()[0].sum())

    def _recycle(self) -> bool:
        if self._clock is None or not can_recycle(self.gp):
            return False
        is_crowded = self._for_each_value(self.trainer.run(steps.fit_q_to_sites)) > COSTLY / 2
        if not (is_crowded and recycle(self.gp, self.rows[0], self._clock)):
            return False
        self.trainer.run(steps.fit_q_to_sites)
        return True

    def _count(self) -> None:
        for site, y in zip(self._model.memories, self._values.T, strict=True):
            if not np.isnan(y).all():
                site.count(y[~np.isnan(y)])

    def _review_if_stale(self) -> bool:
        if self._is_reviewed or not (stale := stale_sites(self.gp, self._probes)):
            return False
        review(self.trainer, self.rows, self._probes, stale)
        return True

    def _fold(self, by_output: list[Sites], chunks: list[Rows]) -> None:
        """Add the sites of the rows in `chunks` to each output's."""
        gp, run = self.gp, self.trainer.run
        if not all(np.isfinite(array).all() for rows in by_output for array in rows):
            raise TrainingError(
                "The batch gave values that are not finite, so the stream is unchanged. Look for "
                "extreme values in it, or choose a likelihood with heavier tails."
            )
        self._model.summary.absorb(
            gp.summarised_variables(),
            lambda: sum(float(run(steps.expected_log_likelihood, chunk)) for chunk in chunks),
        )
        for p, rows in enumerate(by_output):
            if len(rows.points):
                fold_rows(gp, p, rows)
        if self._model.carry == "thesis":
            prior = gp.prior()
            carry_latents(gp, prior, gp.q(prior))

    def _sketch(self) -> None:
        (X, Y), columns = self.rows, self.gp.likelihood.columns
        for p, (output, site) in enumerate(self.gp.outputs_and_sites()):
            if (seen := ~np.isnan(self._values[:, p])).any():
                observed, store = Y[seen][:, columns[p]], site.sketch
                store.write(store.read().absorbing(output, X[seen], observed, store.slots))
