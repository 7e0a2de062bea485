"""The update of a stream that has only global latents, whose past is a site for each output."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.batch import Batch
from ..core.sites import Sites
from ..sites.from_rows import observed_row_sites
from . import steps
from .absorb import fold_rows
from .points import COVERED
from .recycling import COSTLY, can_recycle, recycle, too_few_points
from .review import probe_sites, review, stale_sites
from .thesis import carry_latents
from .trainer import Trainer, chunks_of, sample_of
from .update import Update

_LOST = 0.9  # The share of a row's prior variance that they miss, if they have lost it.
# A row is badly covered if the points miss this many times as much as they do on average.
_BADLY_COVERED = 5.0


class GlobalUpdate(Update):
    def __init__(self, trainer: Trainer, batch: Batch) -> None:
        super().__init__(trainer, batch)
        self._is_fitted = False
        worst, usual = self._preview(steps.preview)
        full = self._model.active.numpy().all(axis=1)
        allowed = np.maximum(full * _BADLY_COVERED * usual[0].numpy(), COVERED)
        self._covered = bool(np.all(np.max(worst, axis=0) <= allowed))

    def learn(self) -> None:
        if self._is_fitted or not self.trainer.can_learn():
            return
        self.trainer.learn(self.batch, self._effort())
        if self._review_if_stale():
            self.trainer.learn(self.batch, self._effort())

    def warnings(self) -> Iterator[str]:
        if not self._model.active.numpy().all():
            return
        if self._is_left_behind():
            problem = "none lies near the latest rows, so the stream no longer learns from them"
            yield too_few_points(self.gp, problem)
        elif self.cost > COSTLY:
            yield too_few_points(self.gp)

    def _let_go(self) -> None:
        if self._clock is None or not can_recycle(self.gp):
            return
        is_crowded = self._for_each_value(self.trainer.run(steps.fit_q_to_sites)) > COSTLY / 2
        if is_crowded and recycle(self.gp, self.batch.X, self._clock):
            self.trainer.run(steps.fit_q_to_sites)
            self._covered = False

    def _make_room(self, filtering: bool) -> None:
        if not self._covered:
            self.trainer.place_points(self.batch)
        self._probes = {} if filtering else probe_sites(self.gp)
        if self.is_due:
            self._is_fitted = review(self.trainer, self.batch, self._probes, set())

    def _fit_q(self) -> None:
        self.trainer.fit_q(self.batch)
        if self._review_if_stale():
            self.trainer.fit_q(self.batch)

    def _fold(self, is_fitted: bool) -> None:
        gp, trainer, chunks = self.gp, self.trainer, chunks_of(self.batch)
        if is_fitted and len(chunks) > 1:
            self._add(observed_row_sites(gp, self.batch), chunks)
            cost = trainer.run(steps.fit_q_to_sites)
        else:
            for chunk in chunks:
                bound, cost, sites = trainer.run(steps.fit_q, chunk)
                trainer.bound, observed = float(bound), ~np.isnan(gp.likelihood.values(chunk.Y).T)
                pairs = zip(sites, observed, strict=True)
                self._add([own.numpy().take(seen) for own, seen in pairs], [chunk])
        self.cost = self._for_each_value(cost)

    def _add(self, by_output: list[Sites], chunks: list[Batch]) -> None:
        """Add the sites of the rows in `chunks` to each output's."""
        self._summarise(by_output, chunks)
        _, Y, weight, _ = Batch.stacked(chunks)
        for p, rows in enumerate(by_output):
            if len(rows.points):
                fold_rows(self.gp, p, rows, weight[~np.isnan(Y[:, p])])
        if self._model.carry == "thesis":
            carry_latents(self.gp)

    def _is_left_behind(self) -> bool:
        """Whether the batch comes after all the others, and no inducing point has followed it."""
        if self._clock is None:
            return False
        preview = self.trainer.run(steps.preview, sample_of(self.batch))
        return bool(np.min(preview.worst_residual) > _LOST)

    def _for_each_value(self, cost: Any) -> float:
        return max(float(cost), 0.0) / float(self.gp.moments()[0].sum())

    def _review_if_stale(self) -> bool:
        if self.is_due or not (stale := stale_sites(self.gp, self._probes)):
            return False
        review(self.trainer, self.batch, self._probes, stale)
        return True
