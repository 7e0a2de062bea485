"""The update of a stream that has exact cells, whose past is some rows and a site for the rest."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.copies import originals
from ..core.level import groupings_of
from ..core.marginals import Conditional
from ..core.sites import Sites
from ..initialise.table import Table
from ..memory import slices
from ..planning.build import pivots
from ..planning.events import shows_other_shocks
from ..sites.from_rows import observed_row_sites
from . import local_steps
from .absorb import fold_rows
from .points import MOST_CANDIDATES
from .restart import move_points, restart, restart_levels
from .trainer import Trainer
from .update import UNSOLVED, Update
from .view import StreamGP

_FADED = 0.01  # The weight at which a row is let go.
# Rows join the cells as those are, unless that makes the cells too uneven.
_SLOTS_PER_ROW, _ADDED_AT_ONCE = 1.5, 128


class ExactUpdate(Update):
    """:ivar _adds: whether the batch is to join the cells as they are, with no steps.

    :ivar _is_solved: whether the cells have been laid out again with the batch.
    """

    def __init__(self, trainer: Trainer, batch: Batch) -> None:
        super().__init__(trainer, batch)
        self._preview(local_steps.preview)
        self._store, self._is_restarted, self._is_solved = self._model.held_rows, False, False

    def learn(self) -> None:
        if self.trainer.can_learn() and not self._adds:
            share = max(self._effort() ** 2, self._unsolved)
            is_whole = self._is_restarted or self.trainer.max_steps
            self.trainer.learn_exact(self.batch, 1.0 if is_whole else share)
            self._is_solved = True

    def warnings(self) -> Iterator[str]:
        return self._if_outgrown()

    def _let_go(self) -> None:
        serials, half_life = self._store.serials.numpy(), self._model.half_life or np.inf
        # A row may also be light because it came so.
        ages = serials.max(initial=0) - serials + len(self._values)
        is_recent = (0.5 ** (ages / half_life) > _FADED) & (self._model.weighing is not None)
        self._store.keep(is_recent | (self._store.weight.numpy() > _FADED))

    def _make_room(self, filtering: bool) -> None:
        gp, store, cells = self.gp, self._store, self._model.cells
        for level in gp.levels:
            level.admit(self.batch.X, gp.schema)
        # A stream that has just been built again has no hyperparameters to hold still.
        is_new = not any(site.reviewed[0] for site in self._model.memories)
        self.is_due |= is_new or (not filtering and self._brings_a_class())
        unsolved = float(store.unsolved) + (added := self.batch.weight.sum())
        self._unsolved = unsolved / (np.sum(store.weight) + added)
        is_routine = not (self.is_due or self.trainer.max_steps) and self._unsolved <= UNSOLVED
        # A series' points must follow its latest rows.
        has_curves = any(each.columns for each in groupings_of(gp.levels))
        self._adds = is_routine and cells.num_cells > 1 and not has_curves
        store.unsolved.assign(self._adds * unsolved)
        if self._adds:
            return
        # Of two copies, the later one stays, as it has faded less.
        X, Y = Batch.stacked([store.numpy(), self.batch]).rows
        is_weighted = self._model.weighing is not None
        kept = is_weighted | originals(gp.outputs, X[::-1], Y[::-1])[::-1]
        old, new = np.split(kept, [len(X) - len(self.batch.X)])
        store.keep(old)
        self.batch = self.batch.take(new)
        if not (filtering or self.is_due):
            table = Table.of(X[kept], Y[kept], gp.schema, gp.likelihood)
            self.is_due = shows_other_shocks(gp.model.kernel.kernels[0], table)
        # Fresh values need a whole fit.
        self._is_restarted = self.is_due and self.trainer.max_steps is None
        if self._is_restarted:
            gp.mark_reviewed()
            restart(gp, X[kept], Y[kept])
            restart_levels(gp, X)
        else:
            _follow_time(gp, X)
        for level in gp.levels:
            level.follow(X, X)

    def _brings_a_class(self) -> bool:
        """Whether it has more rows of some class than all the past."""
        past = self.gp.likelihood.values(self._store.Y.numpy())
        for output, old, new in zip(self.gp.outputs, past.T, self._values.T, strict=True):
            codes = getattr(output, "codes", ())
            if any(np.sum(new == code) > np.sum(old == code) for code in codes):
                return True
        return False

    def _fit_q(self) -> None:
        """A user's loop starts from here."""
        if self._is_restarted:
            self.learn()
        if not self._is_solved:
            self.trainer.exact().solve(self.batch)
        self._is_solved = self._adds = False

    def _fold(self, is_fitted: bool) -> None:
        gp, store, batch = self.gp, self._store, self.batch
        if self._is_restarted and not is_fitted:
            self.learn()
        is_added = self._adds and self._add(batch)
        if not (is_added or self._is_solved):
            store.unsolved.assign(0.0)
            self.trainer.exact().solve(batch)
        store.append(batch)
        if not is_added:
            fold_surplus(gp)

    def _add(self, batch: Batch) -> bool:
        """Say whether the cells had room for it all."""
        cells, optimiser = self._model.cells, self.trainer.exact()
        for part in slices(len(batch.X), _ADDED_AT_ONCE):
            optimiser.add(batch.take(part))
            if np.prod(tf.shape(cells.points)[:2]) > _SLOTS_PER_ROW * len(cells.X.numpy()):
                _follow_time(self.gp, np.vstack([self._store.X, batch.X]))
                return False
        return True


def fold_surplus(gp: StreamGP) -> None:
    """Move the rows that have no slot into the sites."""
    store = gp.model.held_rows
    if not (surplus := store.surplus()).any():
        return
    rows = store.numpy().take(surplus)
    seen = ~np.isnan(gp.likelihood.values(rows.Y).T)
    for p, (own, sites) in enumerate(zip(seen, observed_row_sites(gp, rows), strict=True)):
        if own.any():
            fold_rows(gp, p, _without_cells(gp, sites), rows.weight[own])
    store.keep(~surplus)


def _without_cells(gp: StreamGP, rows: Sites) -> Sites:
    """Rows' sites about the inducing points' fit. What their cells held now counts as noise."""
    prior, X, mixing = gp.prior(), tf.constant(rows.points[:, 0]), rows.mixing[0]
    f = Conditional.at(prior, X)
    W, centre = mixing @ prior.W.numpy(), f(gp.q(prior)).mean.numpy() @ mixing.T
    # The groups' effects stay out of the sites too.
    groups = sum(each.conditional(X)(each.q()).mean.numpy() @ mixing.T for each in gp.levels)
    rows = rows.recentred((centre + groups)[..., None])[0]
    slope, precision = rows.slope, rows.precision[:, :, 0, :, 0]
    missed = np.einsum("kq,lq,qn->nkl", W, W, f.residual_variance())
    kept = np.linalg.inv(np.eye(len(W)) + precision @ missed)
    precision = (kept @ precision)[:, :, None, :, None]
    return rows._replace(centre=centre[..., None], slope=kept @ slope, precision=precision)


def _follow_time(gp: StreamGP, X: np.ndarray) -> None:
    if not gp.time_axes():
        return
    kernel, count = gp.model.kernel.kernels[0], gp.model.q_mu.shape[0]
    X = np.vstack([X[:: -1 - len(X) // MOST_CANDIDATES], X[kernel.rows_of_events(X)]])
    move_points(gp, X[pivots(kernel, X, min(count, len(X)))])
