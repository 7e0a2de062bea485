"""Choosing a model's structure from its table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import gpflow
import numpy as np

from ..core.copies import originals
from ..initialise.identifiers import numbered_groups, without_row_numbers
from ..initialise.metric import default_metric, time_columns
from ..initialise.table import Table, read_table
from ..initialise.telling_gaps import telling_gaps
from ..kernels import Additive, Drift, Linear, Rough, Term, TimeAxis
from ..kernels.table import usual_terms
from ..likelihoods.heterogeneous import Outputs
from ..structure import copied
from ..tables.columns import listed_names
from ..threads import one_blas_thread
from .events import with_events_found
from .levels import choose_levels, need_inducing_points
from .options import ARGUMENTS, Options, is_auto
from .panels import find_panel, with_log_links
from .plan import Plan, is_classes, require_count
from .points import USUAL_POINTS, count_points, points_beside_cells, warn_of_few_points
from .request import proposed_names
from .time import plan_time
from .varying_noise import vary_noise

_MOST_DEFAULT_LATENTS, _MOST_CLASSES = 12, 40


def plan(
    X: Any,
    Y: Any,
    outputs: Outputs | None = None,
    *,
    shared: Sequence[Sequence[str | int]] = (),
    groups: Any = None,
    stream: bool = False,
    **options: Any,
) -> Plan:
    """What `HeterogeneousSVGP.from_data` would build from the same arguments.

    :param stream: plan as `ContinualSVGP.from_data` does, for a stream that will outgrow its rows.
    """
    for name in options.keys() - ARGUMENTS:
        raise TypeError(f"plan takes the arguments of from_data, and {name!r} is not one.")
    return read_and_choose(X, Y, outputs, shared, groups, Options(**options, is_sample=stream))


def read_and_choose(
    X: Any, Y: Any, outputs: Outputs | None, shared: Any, groups: Any, asked: Options
) -> Plan:
    # One copy of both keeps whatever the kernels and likelihoods share with each other.
    outputs, kernels = copied(
        (dict(outputs) if isinstance(outputs, Mapping) else outputs, asked.kernels)
    )
    with one_blas_thread():
        table = read_table(X, Y, outputs, shared, groups, asked.is_sample, kernels, asked.keep_wild)
        if kernels is None:
            asked = dataclasses.replace(asked, finds_panels=groups is not False)
            table = _as_it_is_meant(table, asked, groups is not False)
        if asked.finds_panels and not asked.is_sample and (panel := find_panel(table)):
            table = table._replace(schema=table.schema.replacing(panel.key, series=True))
            table = with_log_links(table, panel, proposed_names(table.likelihood, outputs))
        return choose(table, dataclasses.replace(asked, kernels=kernels))


def _as_it_is_meant(table: Table, options: Options, finds_groups: bool) -> Table:
    """Without row numbers or copied rows, and with groups for ids and inputs for telling gaps."""
    given = options.trend, options.seasons, options.detail
    words = {
        str(name) for each in given for names in listed_names(each) for name in listed_names(names)
    }
    named = {d for d, name in enumerate(table.schema.names) if {name, str(d)} & words}
    named.update(d for over in table.groups.values() for d in over or ())
    table = without_row_numbers(table, named)
    kept = originals(list(table.likelihood.outputs.values()), table.X, table.Y)
    once = table.take(kept)
    ids = numbered_groups(once, named) if finds_groups and not options.is_sample else []
    schema = table.schema.replacing(ids, group=True)
    schema = schema.flagging(telling_gaps(once._replace(schema=schema)))
    if schema != table.schema or not kept.all():
        table = table.read_as(schema).take(kept)
    return table._replace(groups=table.groups | {(d,): None for d in ids})


def choose(table: Table, options: Options) -> Plan:
    """Settle whatever the options leave open. The plan shares their kernels."""
    kernels, (terms, axes) = options.kernels, _terms(table, options)
    if not table.kernel_columns and not options.own_kernels:
        if not table.schema.group_positions:
            raise ValueError(
                "X holds only exposures, trials or known variances. Add a column for the GP to "
                "vary over. A constant one gives a single pooled value."
            )
        kernels, terms = gpflow.kernels.Constant, []
    num_latents, rng = count_latents(table, options), np.random.default_rng(options.seed)
    if options.varying_noise and not options.is_sample:
        table = vary_noise(table, axes)
    levels = choose_levels(table, options, num_latents, axes)
    exact = bool(terms) and options.allows_cells and not need_inducing_points(levels)
    if exact:
        # A stream without cells has sites, which hold at one noise.
        table = vary_noise(table, axes) if options.varying_noise and options.is_sample else table
        is_open = options.num_latent_gps is None and not options.independent
        if is_open and is_classes(table.likelihood) and table.likelihood.latent_dim < _MOST_CLASSES:
            num_latents = table.likelihood.latent_dim + 1
        # An input whose phase alone matters gives a rough term nothing to compare.
        has_places = len(table.kernel_columns) > sum(axis.cyclic for axis in axes)
        has_lines = any(isinstance(term, Linear) for term in terms)
        terms = [*terms, *([Additive()] if has_lines else []), *([Rough()] if has_places else [])]
        names = table.kernel_names
        terms += [Drift(names[a.column], p) for a in axes if not a.cyclic for p in a.periods]
    chosen = Plan(
        table,
        num_latents,
        num_inducing=options.num_inducing
        or (points_beside_cells(terms) if exact else USUAL_POINTS),
        terms=tuple(terms),
        axes=tuple(axes),
        kernels=kernels,
        levels=tuple(levels),
        independent=options.independent,
        exact=exact,
        stream=options.is_sample,
        metric=default_metric(table, axes, terms, exact, rng) if terms else None,
        rng=rng,
    )
    if exact:
        return chosen
    if options.num_inducing is None:
        return dataclasses.replace(chosen, num_inducing=count_points(chosen, options.is_pilot))
    if options.terms is None:
        warn_of_few_points(chosen)
    return chosen


def count_latents(table: Table, options: Options) -> int:
    num_functions, kernels = table.likelihood.latent_dim, options.own_kernels
    if kernels is not None:
        require_count("the list of kernels", len(kernels))
    demands = {
        "num_latent_gps": options.num_latent_gps,
        "the list of kernels": None if kernels is None else len(kernels),
        "independent=True": num_functions if options.independent else None,
    }
    counts = {source: count for source, count in demands.items() if count is not None}
    if len(set(counts.values())) > 1:
        clash = " and ".join(f"{source} asks for {count}" for source, count in counts.items())
        raise ValueError(f"The number of latents is unclear: {clash}.")
    return int(next(iter(counts.values()), min(num_functions, _MOST_DEFAULT_LATENTS)))


def _terms(table: Table, options: Options) -> tuple[Sequence[Term], Sequence[TimeAxis]]:
    """Those of the default kernel, with its axes, or none if the caller has replaced it."""
    if options.kernels is not None:
        trend, seasons = (not is_auto(each) and each for each in (options.trend, options.seasons))
        if plan_time(table, dataclasses.replace(options, trend=trend, seasons=seasons))[0]:
            raise ValueError(
                "trend=, seasons= and holidays= add terms to the default kernel, so they cannot go "
                "with kernels=. Add a Linear or a Periodic kernel to your own."
            )
        return [], []
    columns = [table.schema.columns[d] for d in table.kernel_columns]
    terms, axes = options.terms, options.axes
    if terms is None:
        axes, found = plan_time(table, options)
        terms = [term.renamed(lambda d: columns[d].name) for term in usual_terms(axes, True)]
        terms += found
    else:
        terms = with_events_found(terms, axes, table)
    if len(time_columns(columns, axes)) == len(columns):
        terms = [term for term in terms if not isinstance(term, Linear)]
    return terms, axes
