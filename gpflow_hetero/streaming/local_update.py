"""The update of a stream that has local latents, whose past is a store of pseudo-rows."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from ..core.batch import Batch
from ..core.level import grouped
from ..core.pseudo_rows import PseudoRows
from ..core.sites import Sites
from ..initialise.table import pseudo_table
from ..sites.condensing import as_pseudo_rows, condensed, least_mass, places_of
from ..sites.probe import GROSS
from ..sites.sketch import FEWEST_ROWS
from . import local_steps
from .points import place_points
from .recycling import COSTLY, can_recycle, recycle_pseudo_rows, too_few_points
from .restart import restart, restart_levels
from .review import probe_sites, rows_to_start_from, stale_sites
from .trainer import Trainer, chunks_of
from .update import UNSOLVED, Update

_UNRESOLVED = 0.5  # The share of their variance that the cells miss, at a batch outside them.


class LocalUpdate(Update):
    """:ivar _refits: whether all of q is fitted again, or only the batch's own cells."""

    def __init__(self, trainer: Trainer, batch: Batch) -> None:
        super().__init__(trainer, batch)
        self._store, self._stale = self._model.pseudo_rows, set[int]()
        unresolved = np.concatenate(self._preview(local_steps.preview)[0])
        self._is_covered, self._is_restarted = unresolved.mean() < _UNRESOLVED, False

    def learn(self) -> None:
        if self.trainer.can_learn():
            probes = probe_sites(self.gp) if self._refits else {}
            self.trainer.learn_local(self.batch, 1.0 if self._is_restarted else self._effort())
            self._stale = stale_sites(self.gp, probes, GROSS)

    def warnings(self) -> Iterator[str]:
        if self._stale:
            names = ", ".join(repr(self.gp.output_names[p]) for p in sorted(self._stale))
            yield (
                f"The fit of {names} has moved too far from where earlier rows were absorbed, so "
                "they are remembered poorly. Mix the batches better, or build the stream without "
                "detail and groups, since it can then review its past."
            )
        yield from self._if_outgrown()
        if self._model.active.numpy().all() and self._is_crowded(COSTLY):
            yield too_few_points(self.gp)

    def _let_go(self) -> None:
        count = self._store.in_use().mass.sum() + self.batch.weight.sum()
        self._refits = count >= (1 + UNSOLVED) * float(self._store.solved) or not self._is_covered
        if self._clock is not None and can_recycle(self.gp) and self._is_crowded(COSTLY / 2):
            recycle_pseudo_rows(self.gp, self.batch.X, self._clock)

    def _is_crowded(self, cost: float) -> bool:
        """Whether time has spread the global points that thinly. Only a whole fit asks."""
        is_asked = self._refits and self._clock is not None
        return bool(is_asked and self.trainer.run(local_steps.cost_of_gaps) > cost)

    def _make_room(self, filtering: bool) -> None:
        gp, X, past = self.gp, self.batch.X, self._store.in_use()
        for level in gp.levels:
            level.admit(X, gp.schema)
        count, everything = past.mass.sum() + self.batch.weight.sum(), np.vstack([past.X, X])
        if self.is_due:
            gp.mark_reviewed()
            # Fresh values need a whole fit.
            self._is_restarted = gp.first_options is not None and self.trainer.max_steps is None
        if self._refits and any(level.detail_columns for level in gp.levels):
            scales = self._model.function_start.numpy()[1]
            rows = PseudoRows.concatenate([past, self._as_pseudo_rows()])
            table = pseudo_table(gp.at_own_noise(rows), gp.schema, gp.likelihood, scales)
            for levels in grouped(gp.levels, type):
                levels[0].lay_out(levels, table)
        if self._is_restarted:
            restart(gp, *rows_to_start_from(gp, self.batch))
            restart_levels(gp, everything)
        for level in gp.levels:
            level.follow(everything, X)
        self._refits |= self._is_restarted
        if self._refits:
            self._store.solved.assign(count)
            if place_points(gp, X, self._values) or self._is_restarted:
                gp.reset_q()

    def _fit_q(self) -> None:
        if self._refits:
            effort = float(self._is_restarted and self.trainer.can_learn())
            self.trainer.learn_local(self.batch, effort)
        else:
            self.trainer.run(local_steps.fit_own_cells, self.batch)

    def _fold(self, is_fitted: bool) -> None:
        if not is_fitted:
            self._fit_q()
        gp, new = self.gp, self._as_pseudo_rows()
        self._summarise(new.outputs, chunks_of(self.batch))

        past, least = self._store.in_use(), least_mass(gp)
        past = self._shared_out(past) if least else past
        # An old pseudo-row may be light because it has faded, but it stands for enough rows.
        each = np.repeat([0, least], [len(past.X), len(new.X)])
        rows = PseudoRows.concatenate([past, new])
        self._store.write(condensed(gp, rows, self._store.slots, each, self._fit))

    def _as_pseudo_rows(self) -> PseudoRows:
        """The batch about the present fit, which also sets `cost`."""
        self.cost = 0.0

        def sites(chunk: Batch) -> list[Sites]:
            found, loss = self.trainer.compiler.run(local_steps.sites, self.gp, data=chunk)
            self.cost += float(loss) / np.sum(~np.isnan(self._values))
            return found

        return as_pseudo_rows(self.gp, self.batch, sites)

    def _shared_out(self, past: PseudoRows) -> PseudoRows:
        """With each heavy pseudo-row that a new row may join in halves, so that they multiply."""
        if not len(past.X):
            return past
        old, new = np.split(places_of(self.gp, np.vstack([past.X, self.batch.X])), [len(past.X)])
        near = np.isin(np.arange(len(old)), KDTree(old).query(new)[1])
        heavy = near & (past.mass >= 2 * FEWEST_ROWS)
        halved = past.weighted(np.where(heavy, 0.5, 1.0))
        return PseudoRows.concatenate([halved, halved.take(heavy)])

    def _fit(self, X: np.ndarray) -> np.ndarray:
        X = X.astype(self.batch.X.dtype)
        chunks = chunks_of(Batch.of(X, X))
        return np.vstack([self.trainer.run(local_steps.mean, each) for each in chunks])
