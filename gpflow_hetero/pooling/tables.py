"""The rows that observe the same outputs, as a module holds them.

A pool has five rows or so, and is too wide to show how y runs within it. So a small regression
carries the shape, and the pools carry what it leaves. Rows that are drawn from both have about the
means, noise and straight effects of the real ones, and any model can be fitted to them.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.gram import KernelBank
from ..likelihoods import OutputLikelihood
from ..memory import slices
from ..sites.neighbourhoods import People, means, sample
from ..sites.sketch import Sketch, coordinates, labels_of_output
from ..sites.values import censoring_classes, from_value_and_class, value_and_class, with_censoring
from ..storage import INTEGER, NUMERIC, saved
from ..tables import InputSchema
from .inputs import RankedInputs
from .outputs import ROWS_PER_PARAMETER, Design, Regression
from .people import Likeness, with_share

# Beside a spread of one in each input, these keep a pool to one class, and hardly to one label.
_CLASS_WEIGHT, _SHARE_OF_RANKS = 4.0, 0.3
# The weight of y in pooling: for each unit of the variance within pools, and at most.
_PER_WIDTH, _HEAVIEST = 3.0, 2.0
_MOST_WEIGHTS, _NUMBERS_HELD = 32, 3e7

# For some outputs by position, y and what censors it, as columns.
Observed = Mapping[int, np.ndarray]


class Limits(NamedTuple):
    """The most of each that a table may have."""

    points: int
    pools: int


class Context(NamedTuple):
    """What a table needs of its module. `functions` has those of each output."""

    schema: InputSchema
    outputs: Sequence[OutputLikelihood]
    functions: Sequence[Sequence[int]]
    kernel: gpflow.kernels.LinearCoregionalization

    def columns_read(self, positions: Iterable[int]) -> list[int]:
        """The inputs that those outputs' likelihoods read, such as exposures."""
        return sorted({d for p in positions for d in self.outputs[p].input_columns})

    def covariance(self, p: int, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[N, S], of the function that sets an output's location."""
        X, Z = (tf.constant(each, self.kernel.W.dtype) for each in (X, points))
        location = self.functions[p][self.outputs[p].starts_with_location - 1]
        bank, shares = KernelBank.of(self.kernel.kernels, Z[0]), np.square(self.kernel.W[location])
        chunks = (X[part] for part in slices(len(X)))
        return np.hstack([np.tensordot(shares, bank.matrix(Z[None], x), 1) for x in chunks]).T


@saved(X=NUMERIC, positions=[INTEGER], observed=[NUMERIC], weight=NUMERIC, offset=NUMERIC)
class PlainTable(NamedTuple):
    """Rows that are not private, as they are. Groups are numbered from zero."""

    X: np.ndarray
    positions: Sequence[int]
    observed: Sequence[np.ndarray]
    weight: np.ndarray
    offset: Any = 0.0

    @property
    def num_rows(self) -> int:
        return len(self.X)

    def draw(self, context: Context, share: float) -> tuple[np.ndarray, Observed, np.ndarray]:
        rows = sample(len(self.X), round(share * len(self.X)))
        pairs = zip(self.positions, self.observed, strict=True)
        return self.X[rows] + self.offset, {p: own[rows] for p, own in pairs}, self.weight[rows]


@saved(
    inputs=RankedInputs,
    points=NUMERIC,
    regressions=[Regression],
    sketch=Sketch,
    groups=[Likeness],
    weights=NUMERIC,
    offset=NUMERIC,
)
class PooledTable(NamedTuple):
    """:ivar points: the centres of larger pools, on which the regressions' curves rest.

    :ivar sketch: of the ranked inputs, and for each output its scaled residual, class and flags.
    :ivar weights: those that its rows have. If there are several, the sketch's last column says
        which.
    :ivar offset: what is added to the inputs that are drawn.
    """

    inputs: RankedInputs
    points: np.ndarray
    regressions: Sequence[Regression]
    sketch: Sketch
    groups: Sequence[Likeness]
    weights: np.ndarray
    offset: Any = 0.0

    @classmethod
    def of(
        cls,
        context: Context,
        X: np.ndarray,
        observed: Observed,
        weight: np.ndarray,
        places: np.ndarray,
        people: People,
        limits: Limits,
    ) -> "PooledTable":
        """:param places: coordinates in which the model takes near rows to be alike."""
        (N, D), least = X.shape, people.fewest
        inputs = RankedInputs.of(X, context.schema, people)
        ranked, labels = inputs.ranked(X), list(inputs.counts)
        # No kernel sees an exposure or a known variance, but y depends on it.
        read = context.columns_read(observed)
        ranks = _SHARE_OF_RANKS * _unit_spread(coordinates(ranked, labels), D)
        places = np.c_[_unit_spread(places, D), ranks, _unit_spread(ranked[:, read], D)]
        count = int(min(limits.points, N / ROWS_PER_PARAMETER, _NUMBERS_HELD / N))
        owner = people.pools(places, count)
        centres = Sketch.of_table(ranked, labels).combined(owner).rounded(least).centres()
        points = np.unique(inputs.restored(centres), axis=0)

        # Each row counts where the margins put it, so that no far input can be worked out.
        rows = inputs.restored(ranked)
        found = (
            _regressed(context, p, inputs, points, rows, y, people) for p, y in observed.items()
        )
        regressions, columns, by_value = zip(*found, strict=True)
        table = np.column_stack([ranked, *columns])
        labels += [count for p in observed for count in labels_of_output(context.outputs[p])]
        weights, classes = _weight_classes(weight, people)
        # Wide pools gain from being narrow in y. Tight ones would lose the detail of a map.
        squares = np.square(places - means(places, owner)[owner]).sum()
        share = min(_PER_WIDTH * squares / N, _HEAVIEST)
        space = np.c_[places, share * np.hstack(by_value) / len(observed) ** 0.5]
        if len(weights) > 1:
            # Within a pool, weights are drawn without regard to the classes of y.
            table, labels = np.c_[table, classes], [*labels, len(weights)]
            space = np.c_[places, _HEAVIEST * np.hstack(by_value), _unit_spread(table[:, -1:], 1)]
        sketch = Sketch.of_table(table, labels).combined(people.pools(space, limits.pools))
        if ROWS_PER_PARAMETER * np.count_nonzero(sketch.gram.diagonal()) > N:
            sketch = sketch._replace(gram=np.diag(sketch.gram.diagonal()))
        traits, ids = _traits(table, labels, D), context.schema.group_positions
        groups = sorted((Likeness.of(d, X, ids, traits) for d in ids), key=lambda each: each.groups)
        return cls(inputs, points, regressions, sketch.rounded(least), groups, weights)

    @property
    def positions(self) -> list[int]:
        return [each.position for each in self.regressions]

    @property
    def num_rows(self) -> int:
        return round(self.sketch.mass.sum())

    def draw(self, context: Context, share: float) -> tuple[np.ndarray, Observed, np.ndarray]:
        """`share` times as many rows as it stands for, with made-up groups numbered from zero."""
        rng, labels, D = np.random.default_rng(0), self.sketch.labels, len(self.inputs.counts)
        table, members = self.sketch.table(share, rng), dict[int, np.ndarray]()
        for each in self.groups:
            outer = [members[d] for d in each.within]
            members[each.column] = own = each.made_up(_traits(table, labels, D), outer, rng)
            # What is fixed for a real person is fixed for a made-up one.
            fixed = [d for d in range(D) if self.sketch.of_column(each.shares, d).max() == 1]
            table[:, fixed] = table[np.unique(own, return_index=True)[1][own]][:, fixed]
        # Exposures keep their total, so that counts keep their rate.
        for d in (d for d in context.columns_read(self.positions) if not labels[d]):
            table[:, d] = (table[:, d].argsort().argsort() + 0.5) / len(table)
        X, observed, start = self.inputs.restored(table[:, :D]), {}, D
        for regression in self.regressions:
            output = context.outputs[p := regression.position]
            own = table[:, start : start + len(labels_of_output(output))]
            y, classes = np.zeros(len(X)), own[:, 1].astype(int)
            if (rows := classes == 0).any():
                ranks = own[rows, 0].argsort().argsort()
                residuals = regression.residuals.evenly(rows.sum())[ranks]
                for each in self.groups:
                    between = self.sketch.of_column(each.shares, start).item()
                    residuals = with_share(residuals, members[each.column][rows], between)
                waves = len(regression.weights) - len(self.points)
                design = _design(context, p, self.inputs, X[rows], self.points, waves)
                y[rows] = regression.values(design, residuals)
            y = from_value_and_class(output, X, y, classes)
            observed[p] = with_censoring(output, y, own[:, 2:])
            start += own.shape[1]
        for d, own in members.items():
            X[:, d] = own
        which = table[:, -1].astype(int) if len(self.weights) > 1 else np.zeros(len(X), int)
        return X + self.offset, observed, self.weights[which]


def _regressed(
    context: Context,
    p: int,
    inputs: RankedInputs,
    points: np.ndarray,
    X: np.ndarray,
    observed: np.ndarray,
    people: People,
) -> tuple[Regression, np.ndarray, np.ndarray]:
    """One output's regression, its columns of the sketch, and coordinates to pool its values in."""
    output, flags = context.outputs[p], censoring_classes(context.outputs[p], observed)
    y, classes = value_and_class(output, observed[:, 0].astype(float))
    rows = classes == 0
    # The waves may take half of the parameters that are allowed.
    own, prior = people.take(rows), context.covariance(p, points, points)
    design = _design(context, p, inputs, X, points, own.number // (2 * ROWS_PER_PARAMETER))
    regression = Regression.of(p, design.take(rows), prior, y[rows], own, output.kind == "count")
    levels = regression.residuals.level_of(y - regression.fit(design))
    # Random residuals hide a lone amount among a pool's zeros.
    left = regression.residuals.at(np.where(rows, levels, np.random.default_rng(p).random(len(X))))
    marks, gaps = np.split(flags, [len(output.censoring_flags)], axis=1)
    kinds = _CLASS_WEIGHT * np.c_[classes[:, None] == np.unique(classes), marks]
    by_value = np.c_[12**0.5 * rows * (levels - 0.5), kinds, _unit_spread(gaps, gaps.shape[1])]
    return regression, np.c_[left / (left.std() or 1.0), classes, flags], by_value


def _weight_classes(weight: np.ndarray, people: People) -> tuple[np.ndarray, np.ndarray]:
    """A few weights in order, each the mean of enough people's, and which one each row has."""
    if not np.ptp(weight):
        return weight[:1], np.zeros(len(weight))
    owner = people.pools(np.log(weight)[:, None], _MOST_WEIGHTS)
    return np.unique(np.exp(np.log(means(weight, owner)).round(2))[owner], return_inverse=True)


def _design(
    context: Context, p: int, inputs: RankedInputs, X: np.ndarray, points: np.ndarray, waves: int
) -> Design:
    lines = inputs.lines(X, context.outputs[p].input_columns)
    return Design(lines, context.covariance(p, X, points), inputs.waves(X, waves))


def _traits(table: np.ndarray, labels: Sequence[int], inputs: int) -> np.ndarray:
    """Coordinates in which one person's rows are alike. There a zero is below every amount."""
    table, residuals = table.copy(), inputs + np.flatnonzero(np.equal(labels[inputs:], 0))
    table[:, residuals] = np.where(table[:, residuals + 1], -3.0, table[:, residuals])
    return coordinates(table, labels)


def _unit_spread(places: np.ndarray, width: int) -> np.ndarray:
    """Scaled to spread as much as that many standardised columns."""
    return np.asarray(places * np.sqrt(width / (places.var(axis=0).sum() or np.inf)))
