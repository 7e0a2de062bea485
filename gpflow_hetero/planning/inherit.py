"""Planning a model whose kernel takes after those of fitted ones."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from gpflow import kernels as gk
from gpflow.keras import tf_keras

from ..core.prior import latent_kernels
from ..core.view import SparseGP
from ..initialise.periodicity import shows_trend
from ..initialise.table import Table
from ..kernels import CategoryMatern32, Linear, Smooth, TableKernel, Term, TimeAxis
from ..kernels.table import table_kernels, time_terms
from ..structure import averaged, copied, structure
from ..tables import InputSchema
from .options import Options
from .plan import Plan
from .time import FEWEST_CYCLES, possible_seasons

# A fitted model's inputs, and its kernel over all latents.
Source = tuple[InputSchema, gk.Kernel]

# Rows that stand in for the data show no detail, and nothing of the noise.
STAND_IN = Options(detail=False, varying_noise=False)

_STATIONARY = {gk.SquaredExponential, gk.Matern12, gk.Matern32, gk.Matern52}


def plan_of(gp: SparseGP) -> Plan:
    """Enough of the plan that a model has now to describe it."""
    (M, Q), kernel = gp.model.q_mu.shape, gp.model.kernel
    nothing = np.zeros((2, gp.likelihood.latent_dim))
    table = Table(*gp.no_rows(), 0, gp.schema, gp.likelihood, tuple(nothing))
    kernels = latent_kernels(kernel, Q)
    if not all(isinstance(each, TableKernel) for each in kernels):
        return Plan(table, Q, M, kernels=kernels, levels=gp.levels)
    terms = [
        term.renamed(_names_read(each, gp.schema).__getitem__)
        for each in table_kernels(kernel)
        for term in each.terms
    ]
    terms = [term for term in terms if {*term.columns} <= {*table.kernel_names}]
    return Plan(table, Q, M, terms, levels=gp.levels, exact=gp.cells is not None)


def like_model(gp: SparseGP, table: Table, keep_kernels: bool) -> Options:
    """For a model of a fitted one's size and kind of kernel.

    :param keep_kernels: whether kernels other than the default one keep their values.
    """
    kernel, (M, Q) = gp.model.kernel, gp.model.q_mu.shape
    if keep_kernels:
        options = dataclasses.replace(STAND_IN, kernels=copied(list(kernel.kernels)))
    elif table_kernels(kernel):
        options = with_terms_of([(gp.schema, kernel)], table)
    else:
        kind = type(kernel.kernels[0])
        is_own_class = issubclass(kind, gk.IsotropicStationary) and kind is not CategoryMatern32
        options = dataclasses.replace(STAND_IN, kernels=kind if is_own_class else gk.Matern32)
    return dataclasses.replace(options, num_latent_gps=Q, num_inducing=M)


def like_modules(sources: Sequence[Source], table: Table, num_latents: int) -> Options:
    """If all the modules chose one kind of kernel, an ensemble starts with that kind too."""
    theirs = [kernel for _, outer in sources for kernel in latent_kernels(outer, 1)]
    kinds, plain = set(map(type, theirs)), dataclasses.replace(STAND_IN, kernels=gk.Matern32)
    if TableKernel in kinds:
        return with_terms_of(sources, table)
    if len(kinds) > 1 or table.schema.category_positions:
        return plain
    if kinds <= _STATIONARY:
        # Lengthscales from small regions say little about the whole, so they are found afresh.
        return dataclasses.replace(plain, kernels=kinds.pop())
    forms, leaves, _ = zip(*map(structure, theirs), strict=True)
    if len(set(forms)) > 1 or any(s.named and s.names != table.schema.names for s, _ in sources):
        return plain
    # The mean of two networks' weights would be like neither.
    if any(isinstance(part, tf_keras.layers.Layer) for part in theirs[0].submodules):
        leaves = leaves[:1]
    kernels = [averaged(theirs[0], leaves, [1] * len(leaves)) for _ in range(num_latents)]
    return dataclasses.replace(plain, kernels=kernels)


def with_terms_of(sources: Sequence[Source], table: Table, linear: bool = False) -> Options:
    """For a default kernel with every term that any source has in the table's inputs.

    :param linear: whether it has the smooth and the linear term in any case.
    """
    by_kernel: list[list[Term]] = [[Smooth(), Linear()]] if linear else []
    found = defaultdict(list)
    for schema, outer in sources:
        for kernel in table_kernels(outer):
            names = _names_read(kernel, schema if schema.named else table.schema)
            inherited = (term.inherited() for term in kernel.terms)
            by_kernel.append([t.renamed(names.__getitem__) for t in inherited if t is not None])
            for axis in kernel.features.axes:
                found[names[axis.column]].append(axis)
    own = table.kernel_names
    axes = [_joined(column, found[name]) for column, name in enumerate(own) if name in found]
    terms = [term for term in _merged(by_kernel) if {*term.columns} <= {*own}]
    return dataclasses.replace(STAND_IN, terms=terms, axes=axes)


def with_whole_record(options: Options, table: Table, spans: Sequence[np.ndarray]) -> Options:
    """With the seasons that only the joined record is long enough for, and a trend that it shows.

    A season that the data does not bear out fades as the ensemble is fitted.

    :param spans: the range [D] of each module's inputs.
    """
    axes, values = list(options.axes), table.residuals([]).with_gaps()
    for column, d in enumerate(table.kernel_columns):
        t, longest = table.X[:, d], max(span[d] for span in spans)
        if table.schema.columns[d].kind != "datetime":
            continue
        own = [axis for axis in axes if axis.column == column]
        possible = possible_seasons(t)
        new = [p for p in possible if longest < FEWEST_CYCLES * p]
        rises = np.ptp(t) >= FEWEST_CYCLES * longest and shows_trend(t, possible, values)
        if new or rises:
            clock = own[0].clock.numpy() if own else None
            added = TimeAxis(
                column, bool(rises), new, dated=True, clock=clock, damped=any(table.log_links)
            )
            axes = [axis for axis in axes if axis not in own] + [_joined(column, [*own, added])]
    axes.sort(key=lambda axis: axis.column)
    of_time = [t.renamed(table.kernel_names.__getitem__) for t in time_terms(axes)]
    return dataclasses.replace(options, terms=_merged([options.terms or (), of_time]), axes=axes)


def _names_read(kernel: TableKernel, schema: InputSchema) -> list[str]:
    return list(map(str, np.array(schema.names)[kernel.active_dims]))


def _merged(by_kernel: Iterable[Sequence[Term]]) -> list[Term]:
    """The terms of several kernels. Those of one form become one, unless one kernel has both."""
    alike = defaultdict(list)
    for terms in by_kernel:
        seen: Counter[Hashable] = Counter()
        for term in terms:
            form, leaves, _ = structure(term)
            seen[form] += 1
            alike[form, seen[form]].append((term, leaves))
    return [
        averaged(same[0][0], [leaves for _, leaves in same], [1] * len(same))
        for same in alike.values()
    ]


def _joined(column: int, axes: Sequence[TimeAxis]) -> TimeAxis:
    clocks = [axis.clock.numpy() for axis in axes]
    return TimeAxis(
        column,
        any(axis.trend for axis in axes),
        sorted({period for axis in axes for period in axis.periods}),
        all(axis.cyclic for axis in axes),
        axes[0].dated,
        # Sources in different time zones have only UTC in common.
        clocks[0] if all(np.array_equal(clock, clocks[0]) for clock in clocks) else None,
        any(axis.damped for axis in axes),
    )
