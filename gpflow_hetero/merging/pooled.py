"""The module of a default model whose rows are at hand. It holds tables, and no sites."""

import math
from collections import defaultdict
from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.kernels import LinearCoregionalization

from ..core.batch import Rows
from ..core.gaps import spare_labels
from ..core.view import SparseGP
from ..kernels.table import table_kernels
from ..likelihoods import OutputLikelihood
from ..likelihoods.varying import is_wild
from ..optimise.places import Places
from ..pooling.inputs import RankedInputs
from ..pooling.tables import Context, PlainTable, PooledTable
from ..sites.condensing import places_of
from ..sites.values import value_and_class
from ..structure import copied
from .disclosure import Rule, coarse_kernel, refuse_few
from .findings import Findings, Landmarks, ModuleOutput
from .withheld import columns_of_people, people_of, without_people

_USUAL_POINTS, _USUAL_POOLS = 256, 4096


def suits_tables(gp: SparseGP, X: np.ndarray, least: int) -> bool:
    """Whether these rows stand for all that the model knows, and sites would not do.

    Sites cannot carry the default kernel or local latents, or leave out a column of ids.
    """
    kernel = gp.model.kernel
    if not (gp.needs_rows or gp.held) or not isinstance(kernel, LinearCoregionalization):
        return False
    has_ids = columns_of_people(gp.schema, X, np.ones(len(X)), least)
    return bool(gp.held or table_kernels(kernel) or gp.levels or has_ids)


def module_of_tables(
    gp: SparseGP, rows: Rows, least: int, points: int | None, pools: int | None
) -> Findings:
    """:param points: the most of each table, like `pools`."""
    X, Y = (np.array(each, float) for each in rows)
    schema, columns = gp.schema, gp.likelihood.columns
    most = (
        points or _USUAL_POINTS,
        pools or points or (_USUAL_POOLS if pools is None else _USUAL_POINTS),
    )
    is_plain = least == 1 and len(X) <= most[1]
    ids = columns_of_people(schema, X, np.ones(len(X)), least)
    schema = schema.with_groups({*schema.group_positions, *ids})
    for p, output in enumerate(() if is_plain else gp.outputs):
        Y[_wild_rows(output, X, Y[:, p])[:, None], columns[p]] = np.nan
    rule = Rule.of_rows(gp, schema, (X, Y), least)
    labels, people = rule.labels, people_of(schema, X)
    # A label that is both withheld and rare would single its rows out.
    usable = np.flatnonzero(labels.are_usable(X))
    refuse_few(len({*people[usable]}), least)
    places, X, Y, people = _places(gp, X)[usable], X[usable], Y[usable], people[usable]
    X = labels.recoded(labels.blurred(X))
    for d in schema.group_positions:
        X[:, d] = np.unique(X[:, d], return_inverse=True)[1]

    shown, kept = without_people(labels.schema), rule.functions
    functions = [tuple(map(kept.index, gp.function_indices[p])) for p in rule.outputs]
    likelihoods = copied([gp.outputs[p].portable() for p in rule.outputs])
    grid = RankedInputs.of(X, shown, (people, least)).grid()
    context = Context(shown, likelihoods, functions, coarse_kernel(gp.model.kernel, grid, kept))
    seen, alike = ~np.isnan(Y[:, rule.outputs]), defaultdict(list)
    for position, own in enumerate(seen.T):
        alike[own.tobytes()].append(position)
    tables: list[PlainTable | PooledTable] = []
    marks = [Landmarks(X[:0], np.zeros(0, int), np.zeros(0), np.zeros(0))]
    for positions in alike.values():
        if len({*people[own := seen[:, positions[0]]]}) < least:
            continue
        observed = {p: Y[own][:, columns[rule.outputs[p]]] for p in positions}
        if is_plain:
            tables.append(PlainTable(X[own], positions, list(observed.values())))
            centres = shown.anonymous(X[own][:: math.ceil(own.sum() / most[0])])
        else:
            crowd = people[own], least
            tables.append(
                table := PooledTable.of(context, X[own], observed, places[own], crowd, most)
            )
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
