"""One update of a stream: make room for a batch, learn from it, and absorb it."""

import abc
import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..core.batch import Batch
from ..optimise.steps import TrainingError
from . import steps
from .recycling import clock_of
from .review import has_grown
from .trainer import Trainer, chunks_of

# Cells are laid out again once this share of the rows has come since they last were.
UNSOLVED = 0.1


class Update(abc.ABC):
    """The steps of an update, on rows that each observe something. The caller can undo them.

    :ivar log_density: of each value [N, P], before the update.
    :ivar is_due: whether the batch brings the stream to a review of its past.
    :ivar cost: the nats for each value that the bound loses between the inducing points.
    """

    log_density: np.ndarray
    is_due: bool

    def __init__(self, trainer: Trainer, batch: Batch) -> None:
        self.trainer, self.gp, self.batch, self.cost = trainer, trainer.gp, batch, 0.0
        self._model, self._values = self.gp.model, self.gp.likelihood.values(batch.Y)
        self._given, self._clock = batch, clock_of(self.gp, batch.X)

    def begin(self, filtering: bool, faded_for: float) -> None:
        """Fade the past, count the batch and make room for it.

        :param faded_for: the rows of an abandoned batch, for which the past has faded already.
        """
        if self._model.half_life is not None:
            factor = self.gp.fading(max(len(self._values) - faded_for, 0))
            for store in self.gp.stores():
                store.fade(factor)
        self._let_go()
        self._moments_before = [site.moments.read_value() for site in self._model.memories]
        self._count()
        self.is_due = not filtering and has_grown(self.gp)
        self._make_room(filtering)

    @contextlib.contextmanager
    def left_to_user(self) -> Iterator[None]:
        """Fit q to the batch for a user's loop. A copy made meanwhile has not counted the batch."""
        self._fit_q()
        for site, moments in zip(self._model.memories, self._moments_before, strict=True):
            site.moments.assign(moments)
        yield
        self._count()

    @abc.abstractmethod
    def learn(self) -> None:
        """Climb the bound, for fewer steps the less the batch adds to what is known."""

    def absorb(self, is_fitted: bool) -> None:
        """Fold the rows into what the stream keeps, each about the best q.

        :param is_fitted: whether q has been fitted to the batch already.
        """
        self._fold(is_fitted)
        X, Y, weight = self.gp.schema.anonymous(self.batch.X), self.batch.Y, self.batch.weight
        columns = self.gp.likelihood.columns
        for p, (output, site) in enumerate(self.gp.outputs_and_sites()):
            if site.sketch and (seen := ~np.isnan(self._values[:, p])).any():
                observed, store = Y[seen][:, columns[p]], site.sketch
                rows = X[seen], observed, weight[seen]
                store.write(store.read().absorbing(output, *rows, store.slots))

    @abc.abstractmethod
    def warnings(self) -> Iterator[str]:
        """What the user should be warned of, once the batch is absorbed."""

    def scalars(self) -> dict[str, float]:
        """What a log records about an update that has been absorbed."""
        surprises = {
            f"surprise/{name}": -np.nanmean(densities)
            for name, densities in zip(self.gp.output_names, self.log_density.T, strict=True)
            if not np.isnan(densities).all()
        }
        return surprises | {"inducing/in_use": self.gp.points_in_use(), "inducing/cost": self.cost}

    @abc.abstractmethod
    def _let_go(self) -> None:
        """Drop any of the past that is in the way."""

    @abc.abstractmethod
    def _make_room(self, filtering: bool) -> None: ...

    @abc.abstractmethod
    def _fit_q(self) -> None: ...

    @abc.abstractmethod
    def _fold(self, is_fitted: bool) -> None: ...

    def _preview(self, step: Callable[..., tuple]) -> list[tuple]:
        """Set `log_density` from a step's first result, and give its others for every chunk."""
        previews = (self.trainer.run(step, chunk) for chunk in chunks_of(self.batch))
        densities, *others = zip(*previews, strict=True)
        self.log_density = np.where(np.isnan(self._values), np.nan, np.vstack(densities))
        return others

    def _if_outgrown(self) -> Iterator[str]:
        if has_grown(self.gp) and self.trainer.can_learn() and not self.is_due:
            yield (
                "The data has grown much while filtering held the hyperparameters still, so the "
                "intervals may be too narrow. Absorb the next batch without filtering=True."
            )

    def _effort(self) -> float:
        """The hyperparameters should move by about the root of the batch's share of the data."""
        added = self._given.weight @ ~np.isnan(self._values)
        return math.sqrt(np.max(added / np.maximum(self.gp.moments()[0], 1.0)))

    def _count(self) -> None:
        for site, y in zip(self._model.memories, self._values.T, strict=True):
            if (seen := ~np.isnan(y)).any():
                site.count(self._given.take(seen), y[seen])

    def _summarise(self, sites: Iterable[Iterable[Any]], chunks: list[Batch]) -> None:
        """Check the sites of some rows, and keep what the rows say about the likelihoods."""
        if not all(np.isfinite(array).all() for own in sites for array in own):
            raise TrainingError(
                "The batch gave values that are not finite, so the stream is unchanged. Look for "
                "extreme values in it, or choose a likelihood with heavier tails."
            )
        self._model.parameter_summary.absorb(
            self.gp.summarised_variables(),
            lambda: sum(float(self.trainer.run(steps.expected_log_likelihood, c)) for c in chunks),
        )
