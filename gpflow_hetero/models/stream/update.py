"""One update of a stream: make room for a batch, learn from it, and fold it into the sites."""

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gpflow
import numpy as np
import tensorflow as tf

from ...inference.absorb import append_rows, merge_rows
from ...inference.compress import Interpolator, RowSites, row_sites
from ...inference.conditional import marginals, whitened_q
from ...inference.placement import COVERED
from ...inference.prior import inducing_sets
from ...likelihoods import StudentT
from ...logs import TrainingLog
from ...optimisers.objectives import State
from ...optimisers.optimiser import Settings
from ...optimisers.scales import step_scales
from ...optimisers.steps import Step, TrainingError
from ..defaults import kernel_space
from .memory import gaussian_noise
from .points import place_points
from .review import Review, restart_kernels, restart_outputs, review
from .thesis import carry_latents
from .workshop import Workshop

if TYPE_CHECKING:
    from ..continual import ContinualSVGP

_ROWS_AT_ONCE = 2500
# Hyperparameters learnt from fewer values would overfit, and leave overconfident sites for good.
_FEWEST_TO_LEARN = 20
# A row is badly covered if the points miss this many times as much as they do on average.
_BADLY_COVERED = 5.0
_FULL_STEPS, _MINIBATCH_STEPS = 100, 1000
_STUDENTS = (StudentT, gpflow.likelihoods.StudentT)
# The nats that an outlier's site may promise: what the tangent bound on a t with 4 df does.
_MOST_GAIN = 2.5


@dataclass(eq=False)
class UpdateReport:
    """What an update did.

    :ivar log_density: [N, P], each value's log predictive density before the batch was absorbed.
        It is NaN where nothing was observed, and throughout a skipped batch.
    :ivar skipped: whether the batch changed nothing, as it was empty or its id was known.
    :ivar steps: the steps taken on the hyperparameters.
    :ivar num_inducing: the most inducing points that any latent has in use.
    :ivar approximation_cost: the nats for each value so far that the bound loses to the gaps
        between the inducing points.
    """

    log_density: np.ndarray
    skipped: bool
    steps: int = 0
    num_inducing: int = 0
    approximation_cost: float = math.nan


class Update:
    """The steps of an update, on rows that each observe something. The caller can undo them."""

    def __init__(
        self, model: "ContinualSVGP", workshop: Workshop, X: np.ndarray, Y: np.ndarray
    ) -> None:
        self.model, self.workshop, self.X, self.Y = model, workshop, X, Y
        self.steps, self.cost, self._reviewed = 0, 0.0, False
        self._last = Step(State(None, ()), math.nan)
        starts = range(0, len(X), _ROWS_AT_ONCE)
        self._chunks = [slice(start, start + _ROWS_AT_ONCE) for start in starts]
        self._sample = np.random.default_rng(0).permutation(len(X))[:_ROWS_AT_ONCE]

        previews = [workshop.preview(*self._tensors(rows)) for rows in self._chunks]
        densities, worst, usual = zip(*previews, strict=True)
        self.log_density = np.where(np.isnan(Y), np.nan, np.vstack(densities))
        full = model.active.numpy().all(axis=1)
        allowed = np.maximum(full * _BADLY_COVERED * usual[0].numpy(), COVERED)
        self._covered = bool(np.all(np.max(worst, axis=0) <= allowed))

    def begin(self, filtering: bool) -> None:
        """Fade the past, revisit the starting values, and move the inducing points."""
        model = self.model
        if model.half_life is not None:
            factor = 0.5 ** (len(self.X) / model.half_life)
            for store in (*model.memories, *model.inherited, model.summary):
                store.fade(factor)
        for memory, y in zip(model.memories, self.Y.T, strict=True):
            if not np.isnan(y).all():
                memory.count(y[~np.isnan(y)])

        fresh = None if filtering else review(model, self.X, self.Y)
        if fresh is not None:
            self._reviewed = True
            restart_outputs(model, fresh, fresh.misjudged)
        if fresh is not None or not self._covered:
            self._place()
        if fresh is not None and model.carry == "sites":
            self._try_afresh(fresh)

    def prime(self) -> None:
        """Fit q to the batch, or to a sample of it, so that a user's loop has less to do."""
        self.workshop.digest(*self._tensors(self._sample))

    def learn(self, max_steps: int | None, settings: Settings) -> None:
        """Climb the bound, for fewer steps the less the batch adds to what is known."""
        counts, _, variances = np.transpose([m.moments.numpy() for m in self.model.memories])
        if not np.any((counts >= _FEWEST_TO_LEARN) & (variances > 0)):
            return
        news = math.sqrt(np.max(np.sum(~np.isnan(self.Y), axis=0) / np.maximum(counts, 1.0)))
        news = max(news, 0.7 * self._reviewed)
        optimiser = self.workshop.optimiser
        usual = _FULL_STEPS if optimiser.settles(len(self.X), settings) else _MINIBATCH_STEPS
        settings = dataclasses.replace(settings, max_steps=max_steps or 2 + round(usual * news))

        def count(step: Step) -> None:
            self.steps, self._last = self.steps + 1, step

        for _ in range(3):
            scales = step_scales(
                self.model, *self.model._extent(self.X, self.Y), settings.shrinkage
            )
            optimiser.run(self.X, self.Y, scales, settings, count, reach=0.5 * news)
            # Shorter lengthscales may call for more points, and those for shorter lengthscales.
            in_use = self.model.active.numpy()
            if news < 0.3 or in_use.all() or self.model.carry == "thesis" or not self._place():
                break
            if self.model.active.numpy().sum() < 1.2 * in_use.sum():
                break

    def absorb(self, in_turn: bool) -> None:
        """Fold the rows into the sites, each about the best q.

        :param in_turn: for a large batch that q has not been fitted to, which goes in by pieces.
        """
        if in_turn or len(self._chunks) == 1:
            for rows in self._chunks:
                digest = self.workshop.digest(*self._tensors(rows))
                cost, self._last = digest.cost, self._last._replace(value=float(digest.bound))
                self._fold(rows, [RowSites(*(t.numpy() for t in each)) for each in digest.rows])
        else:
            self._fold(slice(None), row_sites(self.model._row_sites, self.X, self.Y))
            cost = self.workshop.recall(*self._tensors(slice(0)))
        self.cost = max(float(cost), 0.0) / sum(float(m.moments[0]) for m in self.model.memories)

    def record(self, log: TrainingLog) -> None:
        """Log an update that has been absorbed. Figures are slow, so they grow rarer."""
        number = int(self.model.ledger.count)
        scalars = {
            f"surprise/{name}": -np.nanmean(densities)
            for name, densities in zip(self.model.output_names, self.log_density.T, strict=True)
            if not np.isnan(densities).all()
        }
        scalars |= {"inducing/in_use": self.model._in_use(), "inducing/cost": self.cost}
        log.progress(number, self._last.value, self._last.sizes, scalars)
        log.model(number, figures=number < 10 or number % 50 == 0)

    def _tensors(self, rows: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.constant(self.X[rows]), tf.constant(self.Y[rows])

    def _place(self) -> bool:
        before = self.model._prior()
        q = whitened_q(self.model, before)
        if not place_points(self.model, self.X, self.Y):
            return False
        if self.model.carry == "thesis":
            carry_latents(self.model, before, q)
        self.workshop.recall(*self._tensors(slice(0)))
        return True

    def _try_afresh(self, fresh: Review) -> None:
        """Keep the fresh starting values if they already beat all that was learnt."""
        sample = self._tensors(self._sample)
        present = float(self.workshop.digest(*sample).bound)
        kept = self.workshop.snapshot()
        restart_kernels(self.model, fresh)
        restart_outputs(self.model, fresh, list(range(self.Y.shape[1])))
        if not self._place():
            self.workshop.recall(*self._tensors(slice(0)))
        if np.nan_to_num(float(self.workshop.digest(*sample).bound), nan=-np.inf) <= present:
            self.workshop.restore(kept)

    def _fold(self, rows: slice, statistics: list[RowSites]) -> None:
        model, X, Y = self.model, self.X[rows], self.Y[rows]
        likelihood = model._outputs()
        if not all(np.isfinite(array).all() for each in statistics for array in each):
            raise TrainingError(
                "The batch gave values that are not finite, so the stream is unchanged. Look for "
                "extreme values in it, or choose a likelihood with heavier tails."
            )
        pieces = (
            [self._tensors(c) for c in self._chunks] if rows.stop is None else [self._tensors(rows)]
        )
        model.summary.absorb(
            likelihood, lambda: sum(float(self.workshop.expected(*p)) for p in pieces)
        )

        for p, output in enumerate(likelihood.outputs.values()):
            seen, memory = ~np.isnan(Y[:, p]), model.memories[p]
            if not seen.any():
                continue
            own, site = RowSites(*(array[seen] for array in statistics[p])), memory.footprint()
            if (noise := gaussian_noise(output)) is not None:
                own = own._replace(
                    slope=own.slope * float(noise), precision=own.precision * float(noise)
                )
                site = site._replace(height=site.height - 0.5 * np.square(own.slope).sum())
            elif output.latent_dim == 1:
                own = _with_a_peak(own, isinstance(getattr(output, "wrapped", output), _STUDENTS))
            memory.write(
                append_rows(site, X[seen], own, memory.slots)
                or merge_rows(site, X[seen], own, memory.slots, *self._merging_tools(p))
            )
        if model.carry == "thesis":
            prior = model._prior()
            carry_latents(model, prior, whitened_q(model, prior))

    def _merging_tools(self, p: int) -> tuple[Any, ...]:
        model, likelihood = self.model, self.model._outputs()
        prior, group = model._prior(), list(likelihood.groups[p])
        q = whitened_q(model, prior)
        # Frozen inducing points are all that the model will ever ask the site about.
        frozen = [s.Z.numpy() for s in inducing_sets(model.inducing_variable) if not s.Z.trainable]
        anchors = np.unique(np.vstack([self.X[:0], *frozen]), axis=0)
        return (
            anchors if len(anchors) <= model.memories[p].slots else anchors[:0],
            lambda X: kernel_space(X, model._schema, likelihood),
            lambda X: Interpolator(prior, group, X, model._schema.category_positions),
            lambda X: marginals(prior, q, tf.constant(X)).mean.numpy()[:, group],
        )


def _with_a_peak(rows: RowSites, heavy_tails: bool) -> RowSites:
    """An outlier has a slope but no curvature, so its site would reward W for growing for ever."""
    floor = np.square(rows.slope[..., None]) / (2 * _MOST_GAIN)
    flat = heavy_tails | (rows.precision <= 0)
    return rows._replace(precision=np.maximum(rows.precision, floor * flat))
