"""The fit of a model that has exact cells: its parameters from blocks, and then q."""

import contextlib
import math
from collections.abc import Iterable

import gpflow
import numpy as np

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.copies import counted_once
from ..core.gram import TableBank
from ..core.prior import inducing_sets
from ..core.unfinished import NO_MARK, have_moved, marks
from ..core.view import SparseGP
from ..internals import without_graph_rewrites
from ..memory import has_room
from ..tables.data import sample_rows
from .blocks import BlockEvidence, Blocks
from .driver import Optimiser, Settings, count_values, explain_bad_start
from .hidden_signal import hiding_outputs
from .objectives import Objective, has_natural_gradients, objective_of
from .posterior import add_to_cells, solve_cells
from .row_sites import SiteRefiner
from .steps import BadStartError, Observer, Step, TrainingError, stuck
from .uncertainty import climb_uncertain

_STEPS, _SHARE_TO_GO_ON = 120, 0.25
_BLOCK, _LARGEST_BLOCK = 256, 1000
_RATE = 0.18 / Settings.learning_rate
_MOST_ROWS = 50_000  # That the blocks are drawn from.


def optimiser_of(gp: SparseGP, compiler: Compiler, rows: int) -> "Optimiser | ExactOptimiser":
    if claim_cells(gp, rows):
        return ExactOptimiser(gp, compiler)
    return Optimiser(objective_of(gp), compiler)


def claim_cells(gp: SparseGP, rows: int, after_loop: bool = False) -> bool:
    """Whether the model's cells are to be solved for. If not, they stop counting as out of date.

    They stay as they are if q is restricted, and are emptied if they do not suit the job.

    :param after_loop: whether a frozen q that has moved counts as trained. A loop that takes
        natural gradients often freezes q, only to keep it from Adam.
    """
    if gp.cells is None:
        return False
    is_frozen = not gp.model.q_mu.trainable
    was_trained = is_frozen and after_loop and have_moved(gp.cells.marks, gp.model)[0]
    if gp.has_standard_bound() if was_trained else has_natural_gradients(gp):
        prior = gp.prior()
        is_default = isinstance(prior.kernels, TableBank) and not prior.dispatched
        if is_default and has_room(rows * gp.cells.numbers_for_a_row):
            return True
        gp.cells.clear()
    of_q = marks(gp.model)[0] if is_frozen and not was_trained else NO_MARK
    gp.cells.marks.assign([of_q, NO_MARK])
    return False


class ExactOptimiser:
    """It does what `Optimiser` does. A later run is short, as its data is much the same."""

    def __init__(self, gp: SparseGP, compiler: Compiler) -> None:
        points = [each.Z for each in inducing_sets(gp.model.inducing_variable)]
        self._objective = Objective(gp, [*gp.variational_parameters(), *points])
        self._gp, self._compiler, self._has_run = gp, compiler, False

    @without_graph_rewrites()
    def solve(self, data: Batch) -> None:
        """Find q alone."""
        everything = self._gp.for_training(data)
        self._solve(self._refiner(everything), everything)

    @without_graph_rewrites()
    def add(self, data: Batch) -> None:
        """Put a few more rows into the cells as they are laid out, which is far quicker."""
        add_to_cells(self._gp, self._compiler, self._refiner(self._gp.for_training(data)), data)

    @without_graph_rewrites()
    def run(
        self,
        data: Batch,
        settings: Settings,
        observe: Observer = lambda step, commit: None,
        share: float = 1.0,
    ) -> Step:
        """:param share: of a whole fit's steps, and of their length."""
        gp, start, left = self._gp, self._compiler.snapshot(), settings.max_steps - 1
        data, is_whole = gp.for_training(data), share == 1
        share *= _SHARE_TO_GO_ON if self._has_run else 1.0
        finer = math.sqrt(Settings.tolerance / max(settings.tolerance, 1e-30))
        wanted = math.ceil(share * _STEPS * finer) * bool(self._objective.coordinates.size)
        steps, rate = min(wanted, left), share * _RATE * settings.learning_rate
        count = count_values(data) if is_whole and steps == wanted else 0

        def learn(held: Iterable[gpflow.Parameter] = ()) -> Step:
            return self._learn(data, settings, observe, steps, rate, held, count)

        last = learn()
        assert gp.fitted is not None
        may_repeat = share == 1 and 0 < 3 * steps <= left
        if may_repeat and (outputs := hiding_outputs(gp, data, gp.fitted.mean)):
            # The kernel is learnt again under a constant noise, and then the noise alone.
            self._compiler.restore(start)
            with contextlib.ExitStack() as stack:
                for output in outputs:
                    stack.enter_context(output.held_constant())
                learn(p for output in outputs for p in output.profile.parameters)
            noises = {id(p) for output in outputs for p in output.parameters}
            last = learn(p for p in gp.model.parameters if id(p) not in noises)
        self._has_run, last = True, last._replace(converged=steps == wanted)
        observe(last, lambda: None)
        return last

    def _learn(
        self,
        data: Batch,
        settings: Settings,
        observe: Observer,
        steps: int,
        rate: float,
        held: Iterable[gpflow.Parameter],
        count: int,
    ) -> Step:
        """However it ends, the model holds good parameters, and their q."""
        before = self._compiler.snapshot()
        gp, objective, refiner = self._gp, self._objective, self._refiner(data)
        frame, start = objective.start(data.X, data.Y, settings.shrinkage)
        rng, last = np.random.default_rng(settings.seed), Step(start, -math.inf)
        sample = counted_once(data).take(rng.permutation(len(data.X))[:_MOST_ROWS])
        size = min(settings.batch_size or _BLOCK, _LARGEST_BLOCK)
        evidence = BlockEvidence(objective, self._compiler, refiner, frame, sample)
        blocks = Blocks(gp, sample.X, size, rng)

        def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, float]:
            share = len(rows := blocks()) / len(data.X)
            return *evidence(theta, rows, share), share

        def commit() -> None:
            """A watcher sees the posterior of one block's worth of the rows."""
            objective.commit(frame, last.iterate)
            solve_cells(gp, refiner, sample.take(slice(size)))

        def conclude() -> float:
            """The bound at the last step. If there is none, the model is as it was before."""
            bound = math.nan
            try:
                if last.value > -math.inf or not steps:
                    objective.commit(frame, last.iterate)
                    bound = self._solve(refiner, data)
            finally:
                if math.isnan(bound):
                    self._compiler.restore(before)
            return bound

        try:
            for last in climb_uncertain(objective, frame, evaluate, steps, rate, held, rng, count):
                observe(last, commit)
        except BadStartError:
            raise TrainingError(explain_bad_start(objective)) from None
        finally:
            bound = conclude()
        if math.isnan(bound):
            raise stuck()
        return Step(last.iterate, bound + float(objective.log_prior()))

    def _solve(self, refiner: SiteRefiner, data: Batch) -> float:
        bound, self._gp.fitted = solve_cells(self._gp, refiner, data)
        return bound

    def _refiner(self, data: Batch) -> SiteRefiner:
        start = self._gp.likelihood.function_start(*sample_rows(data.X, data.Y, _MOST_ROWS))
        return SiteRefiner(self._objective, self._compiler, start)
