"""The module of a default model whose rows are at hand. It holds tables, and no sites."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.kernels import LinearCoregionalization
from scipy.spatial import KDTree

from ..core.batch import Batch, Rows
from ..core.gaps import spare_labels
from ..core.view import SparseGP
from ..kernels.table import table_kernels
from ..likelihoods import OutputLikelihood
from ..likelihoods.varying import is_wild
from ..optimise.places import Places
from ..pooling.inputs import RankedInputs
from ..pooling.tables import Context, PlainTable, PooledTable
from ..sites.condensing import places_of
from ..sites.neighbourhoods import MOST_POOLED, People
from ..sites.values import value_and_class
from ..structure import copied
from ..tables import InputSchema
from .disclosure import Rule, coarse_kernel, shared_rows
from .findings import Findings, Landmarks, ModuleOutput
from .pooled_sites import known_counts
from .sizes import Sizes
from .withheld import Labels, census_of, columns_of_people, without_people

_NEIGHBOURS = 6


def suits_tables(gp: SparseGP, X: np.ndarray, least: int) -> bool:
    """Whether these rows stand for all that the model knows, and sites would not do.

    Sites cannot carry the default kernel or local latents, or leave out a column of ids.
    """
    kernel = gp.model.kernel
    if not (gp.needs_rows or gp.held) or not isinstance(kernel, LinearCoregionalization):
        return False
    has_ids = columns_of_people(gp.schema, X, least)
    return bool(gp.held or table_kernels(kernel) or gp.levels or has_ids)


def redrawn(gp: SparseGP) -> Rows | None:
    """In place of the rows of a model that has detail, some that are drawn from its fit."""
    levels: Any = [level for level in gp.levels if level.detail_columns]
    if not (levels and all(output.has_samples for output in gp.outputs)):
        return None
    rng, counts, own = np.random.default_rng(0), known_counts(gp), list(levels[0].detail_columns)
    sample = rng.permutation(np.unique(levels[0].sample.numpy(), axis=0))
    total = max(filter(None, counts), default=len(sample))
    rows = np.arange(int(min(total, MOST_POOLED))) % len(sample)
    # The level keeps a sample of the inputs, so further rows lie between neighbours in that.
    space = places_of(gp, sample)
    near = KDTree(space).query(space, range(2, 2 + _NEIGHBOURS))[1] % len(sample)
    X, others = sample[rows], sample[near[rows, rng.integers(_NEIGHBOURS, size=len(rows))]]
    X[:, own] += rng.uniform(0.1, 0.9, (len(X), 1)) * (others - X)[:, own]
    Y = gp.draw_values(X, gp.mean_at(X), rng)
    for columns, count in zip(gp.likelihood.columns, counts, strict=True):
        if count is not None:
            Y[math.ceil(count * len(X) / total) :, columns] = np.nan
    return X, Y


def module_of_tables(gp: SparseGP, rows: Batch, sizes: Sizes) -> Findings:
    least, limits = sizes.min_rows, sizes.of_a_table()
    (X, Y, weight), columns = (np.array(each, float) for each in rows[:3]), gp.likelihood.columns
    is_plain = least == 1 and len(X) <= limits.pools
    schema = gp.schema.replacing(columns_of_people(gp.schema, X, least), group=True)
    if not is_plain:
        for own, shown in zip(columns, _shown_values(gp, schema, X, Y, least).T, strict=True):
            Y[np.ix_(~shown, own)] = np.nan
    rule, places = Rule.of_rows(gp, schema, (X, Y), least), _places(gp, X)
    labels, people = rule.labels, rule.people
    X = labels.recoded(labels.blurred(X))
    for d in schema.group_positions:
        X[:, d] = np.unique(X[:, d], return_inverse=True)[1]

    shown, kept = without_people(labels.schema), rule.functions
    functions = [tuple(map(kept.index, gp.function_indices[p])) for p in rule.outputs]
    likelihoods = copied([gp.outputs[p].portable() for p in rule.outputs])
    grid = RankedInputs.of(X, shown, people).grid()
    context = Context(shown, likelihoods, functions, coarse_kernel(gp.model.kernel, grid, kept))
    _shorten(context.kernel, gp.levels)
    seen, alike = ~np.isnan(Y[:, rule.outputs]), defaultdict(list)
    for position, own in enumerate(seen.T):
        alike[own.tobytes()].append(position)
    tables: list[PlainTable | PooledTable] = []
    marks = [Landmarks(X[:0], np.zeros(0, int), np.zeros(0), np.zeros(0))]
    for positions in alike.values():
        if not (own := seen[:, positions[0]]).any():
            continue
        observed = {p: Y[own][:, columns[rule.outputs[p]]] for p in positions}
        if is_plain:
            tables.append(PlainTable(X[own], positions, list(observed.values()), weight[own]))
            centres = shown.anonymous(X[own][:: math.ceil(own.sum() / limits.points)])
        else:
            table = PooledTable.of(
                context, X[own], observed, weight[own], places[own], people.take(own), limits
            )
            tables.append(table)
            centres = table.points
        wanted = sorted({j for p in positions for j in functions[p]})
        marks.append(_landmarks(gp, rule, centres, wanted, schema.group_positions))

    names = [gp.function_names[p] for p in rule.outputs]
    return Findings(
        schema=shown,
        outputs=tuple(map(ModuleOutput, names, likelihoods, functions, seen.sum(axis=0).tolist())),
        named=gp.likelihood.named,
        sites=(),
        log_normaliser=0.0,
        landmarks=Landmarks.concatenate(marks),
        kernel=context.kernel,
        mean_function=gpflow.functions.Zero(),
        copula=gp.copula and gp.copula.among(rule.outputs, least),
        tables=tuple(tables),
    )


def context_of(module: Findings) -> Context:
    _, likelihoods, functions, *_ = zip(*module.outputs, strict=True)
    return Context(module.schema, likelihoods, functions, module.kernel)


def _shown_values(
    gp: SparseGP, schema: InputSchema, X: np.ndarray, Y: np.ndarray, least: int
) -> np.ndarray:
    """Which values [N, P] may be pooled. A label that is withheld and rare singles its rows out."""
    census, seen = census_of(schema, X), ~np.isnan(gp.likelihood.values(Y))
    shown = seen & Labels.of(schema, census, least).are_usable(X)[:, None]
    # An output that would lose its few values keeps them, so that the rule leaves it out.
    shown = np.where(shown.any(axis=0), shown, seen)
    for p, output in enumerate(gp.outputs):
        shown[_wild_rows(output, X, Y[:, p]), p] = False
    return shared_rows(shown, People(census.people, least))


def _shorten(kernel: LinearCoregionalization, levels: Sequence[Any]) -> None:
    """Give the default kernel the scale of any detail, so that the regressions can follow that."""
    for level in (each for each in levels if each.detail_columns):
        reach = float(level.lengthscale.numpy()) * np.median(level.scales)
        for own in table_kernels(kernel):
            lengths = np.full(level.sample.shape[1], np.inf)
            lengths[list(level.columns)] = reach / np.linalg.norm(level.axes, axis=1)
            own.lengthscales.assign(np.minimum(own.lengthscales.numpy(), lengths[own.active_dims]))
            own.weights.assign(np.ones(own.weights.shape))


def _wild_rows(output: OutputLikelihood, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One would show in its pool, and spoil the regression."""
    seen = np.flatnonzero(~np.isnan(y))
    values, classes = value_and_class(output, y[seen])
    rows = seen[classes == 0]
    return np.asarray(rows[is_wild(X[rows], values[classes == 0])])


def _places(gp: SparseGP, X: np.ndarray) -> np.ndarray:
    X = X.astype(gpflow.default_float())
    if gp.has_cells():
        places = Places(gp, X)
        return places.of(X, places.projection())
    return places_of(gp, X)


def _landmarks(
    gp: SparseGP, rule: Rule, points: np.ndarray, functions: Sequence[int], groups: Sequence[int]
) -> Landmarks:
    """The model's fit for a new person, rounded to about its uncertainty."""
    X = rule.labels.original(points)
    X[:, list(groups)] = spare_labels(1, 1)
    f = gp.predictor().marginals(tf.constant(X, gpflow.default_float()))
    own = [rule.functions[j] for j in functions]
    mean, variance = (np.asarray(each, float)[:, own].T.ravel() for each in (f.mean, f.variance()))
    step = 2 ** (np.round(2 * np.log2(variance.clip(1e-300))) / 4)
    function, points = np.repeat(functions, len(X)), np.tile(points, (len(own), 1))
    return Landmarks(points, function, np.round(3 * mean / step) * step / 3, np.square(step))
