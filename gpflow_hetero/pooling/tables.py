"""The rows that observe the same outputs, as a module holds them.

A pool has five rows or so, and is too wide to show how y runs within it. So a small regression
carries the shape, and the pools carry what it leaves. Rows that are drawn from both have about the
means, noise and straight effects of the real ones, and any model can be fitted to them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.gram import KernelBank
from ..likelihoods import OutputLikelihood
from ..sites.neighbourhoods import People, neighbourhoods, totals
from ..sites.sketch import Sketch, coordinates, labels_of_output
from ..sites.values import from_value_and_class, value_and_class
from ..storage import INTEGER, NUMERIC, saved
from ..tables import InputSchema
from .inputs import RankedInputs
from .outputs import ROWS_PER_PARAMETER, Design, Regression
from .people import Likeness, with_share

# Beside a spread of one in each input, these keep a pool to one class, and hardly to one label.
_CLASS_WEIGHT, _SHARE_OF_RANKS = 4.0, 0.3
_ROWS_AT_ONCE = 5000

# For some outputs by position, y and its censoring flags as columns.
Observed = Mapping[int, np.ndarray]


class Context(NamedTuple):
    """What a table needs of its module. `functions` has those of each output."""

    schema: InputSchema
    outputs: Sequence[OutputLikelihood]
    functions: Sequence[Sequence[int]]
    kernel: gpflow.kernels.LinearCoregionalization

    def covariance(self, p: int, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[N, S], of the function that sets an output's location."""
        X, Z = (tf.constant(each, self.kernel.W.dtype) for each in (X, points))
        location = self.functions[p][self.outputs[p].starts_with_location - 1]
        bank, shares = KernelBank.of(self.kernel.kernels, Z[0]), np.square(self.kernel.W[location])
        chunks = (X[n : n + _ROWS_AT_ONCE] for n in range(0, len(X), _ROWS_AT_ONCE))
        return np.hstack([np.tensordot(shares, bank.matrix(Z[None], x), 1) for x in chunks]).T


@saved(X=NUMERIC, positions=[INTEGER], observed=[NUMERIC], offset=NUMERIC)
class PlainTable(NamedTuple):
    """Rows that are not private, as they are. Groups are numbered from zero."""

    X: np.ndarray
    positions: Sequence[int]
    observed: Sequence[np.ndarray]
    offset: Any = 0.0

    @property
    def num_rows(self) -> int:
        return len(self.X)

    def draw(self, context: Context, share: float) -> tuple[np.ndarray, Observed]:
        rows = np.sort(
            np.random.default_rng(0).permutation(len(self.X))[: round(share * len(self.X))]
        )
        pairs = zip(self.positions, self.observed, strict=True)
        return self.X[rows] + self.offset, {p: own[rows] for p, own in pairs}


@saved(
    inputs=RankedInputs,
    points=NUMERIC,
    regressions=[Regression],
    sketch=Sketch,
    groups=[Likeness],
    offset=NUMERIC,
)
class PooledTable(NamedTuple):
    """:ivar points: the centres of larger pools, on which the regressions' curves rest.

    :ivar sketch: of the ranked inputs, and for each output its scaled residual, class and flags.
    :ivar offset: what is added to the inputs that are drawn.
    """

    inputs: RankedInputs
    points: np.ndarray
    regressions: Sequence[Regression]
    sketch: Sketch
    groups: Sequence[Likeness]
    offset: Any = 0.0

    @classmethod
    def of(
        cls,
        context: Context,
        X: np.ndarray,
        observed: Observed,
        places: np.ndarray,
        people: People,
        most: tuple[int, int],
    ) -> "PooledTable":
        """:param places: coordinates in which the model takes near rows to be alike.
        :param most: the points, and the pools.
        """
        (N, _), least, rng = X.shape, people[1], np.random.default_rng(0)
        inputs = RankedInputs.of(X, context.schema, people)
        ranked, labels = inputs.ranked(X), list(inputs.counts)
        ranks = _unit_spread(coordinates(ranked, labels), X.shape[1])
        places = np.c_[_unit_spread(places, X.shape[1]), _SHARE_OF_RANKS * ranks]
        count = min(most[0], N // ROWS_PER_PARAMETER)
        owner = neighbourhoods(places, np.ones(N), count, least, people)
        centres = Sketch.of_table(ranked, labels).combined(owner).rounded(least).centres()
        points = np.unique(inputs.restored(centres), axis=0)

        # Each row counts where the margins put it, so that no far input can be worked out.
        blurred, regressions, columns, apart = inputs.restored(ranked), [], [ranked], []
        for p, own in observed.items():
            y, classes = value_and_class(context.outputs[p], own[:, 0].astype(float))
            design, is_number = _design(context, p, inputs, blurred, points), classes == 0
            prior, few = context.covariance(p, points, points), (people[0][is_number], least)
            regressions.append(Regression.of(p, design.take(is_number), prior, y[is_number], few))
            levels = regressions[-1].residuals.level_of(y - regressions[-1].fit(design))
            # Random residuals hide a lone amount among a pool's zeros.
            left = regressions[-1].residuals.at(np.where(is_number, levels, rng.random(N)))
            columns += [left / (left.std() or 1.0), classes, own[:, 1:]]
            labels += labels_of_output(context.outputs[p])
            kinds = classes[:, None] == np.unique(classes)
            apart += [
                12**0.5 * is_number * (levels - 0.5),
                _CLASS_WEIGHT * np.c_[kinds, own[:, 1:]],
            ]
        # Wide pools gain from being narrow in y. Tight ones would lose the detail of a map.
        width = (
            np.square(places - (totals(places, owner) / np.bincount(owner)[:, None])[owner]).sum()
            / N
        )
        places = np.c_[places, min(3 * width, 2.0) * np.column_stack(apart) / len(observed) ** 0.5]
        rows = Sketch.of_table(table := np.column_stack(columns), labels)
        sketch = rows.combined(neighbourhoods(places, rows.mass, most[1], least, people))
        if ROWS_PER_PARAMETER * np.count_nonzero(sketch.gram.diagonal()) > N:
            sketch = sketch._replace(gram=np.diag(sketch.gram.diagonal()))
        traits = _traits(table, labels, X.shape[1])
        groups = [Likeness.of(d, X[:, d], traits) for d in context.schema.group_positions]
        return cls(inputs, points, regressions, sketch.rounded(least), groups)

    @property
    def positions(self) -> list[int]:
        return [each.position for each in self.regressions]

    @property
    def num_rows(self) -> int:
        return round(self.sketch.mass.sum())

    def draw(self, context: Context, share: float) -> tuple[np.ndarray, Observed]:
        """`share` times as many rows as it stands for, with made-up groups numbered from zero."""
        rng, labels, D = np.random.default_rng(0), self.sketch.labels, len(self.inputs.counts)
        table, members = self.sketch.table(share, rng), {}
        for each in self.groups:
            members[each.column] = own = each.made_up(_traits(table, labels, D), rng)
            # What is fixed for a real person is fixed for a made-up one.
            fixed = [d for d in range(D) if self.sketch.of_column(each.shares, d).max() == 1]
            table[:, fixed] = table[np.unique(own, return_index=True)[1][own]][:, fixed]
        X, observed, start = self.inputs.restored(table[:, :D]), {}, D
        for regression in self.regressions:
            output = context.outputs[p := regression.position]
            own = table[:, start : start + len(labels_of_output(output))]
            y, classes = np.zeros(len(X)), own[:, 1].astype(int)
            if (rows := classes == 0).any():
                residuals = regression.residuals.evenly(rows.sum())[
                    own[rows, 0].argsort().argsort()
                ]
                for each in self.groups:
                    between = self.sketch.of_column(each.shares, start).item()
                    residuals = with_share(residuals, members[each.column][rows], between)
                design = _design(context, p, self.inputs, X[rows], self.points)
                y[rows] = regression.values(design, residuals)
            observed[p] = np.c_[from_value_and_class(output, X, y, classes), own[:, 2:]]
            start += own.shape[1]
        for d, own in members.items():
            X[:, d] = own
        return X + self.offset, observed


def _design(
    context: Context, p: int, inputs: RankedInputs, X: np.ndarray, points: np.ndarray
) -> Design:
    return Design(
        inputs.lines(X, context.outputs[p].input_columns), context.covariance(p, X, points)
    )


def _traits(table: np.ndarray, labels: Sequence[int], inputs: int) -> np.ndarray:
    """Coordinates in which one person's rows are alike. There a zero is below every amount."""
    table, residuals = table.copy(), inputs + np.flatnonzero(np.equal(labels[inputs:], 0))
    table[:, residuals] = np.where(table[:, residuals + 1], -3.0, table[:, residuals])
    return coordinates(table, labels)


def _unit_spread(places: np.ndarray, width: int) -> np.ndarray:
    """Scaled to spread as much as that many standardised columns."""
    return np.asarray(places * np.sqrt(width / (places.var(axis=0).sum() or np.inf)))
