"""Merging modules that hold tables: a model is fitted to rows that stand in for all of theirs."""

import dataclasses
from typing import Any

import gpflow
import numpy as np

from ..core.batch import Batch
from ..core.gaps import made_up_labels
from ..initialise.table import Table
from ..planning.choose import choose
from ..planning.inherit import with_terms_of
from ..planning.options import Options
from ..planning.plan import Plan
from .alignment import Aligned, align
from .inputs import recoded
from .making import module_of
from .module import GPModule
from .pilot import pilot_fit
from .pooled import context_of
from .start import like_its_modules

_MOST_ROWS = 1_000_000


def stand_in_rows(aligned: Aligned) -> Batch:
    """In the ensemble's terms. No two modules share a group, so each site has its own level."""
    likelihood, found, taken = aligned.likelihood, [], 0
    total = sum(table.num_rows for module in aligned.modules for table in module.tables)
    groups = list(aligned.schema.group_positions)
    for site, part in enumerate(aligned.parts):
        module = part.module
        for table in module.tables:
            X, observed, weight = table.draw(context_of(module), min(1.0, _MOST_ROWS / total))
            X = recoded(X, module.schema, aligned.schema)
            for d in groups:
                own = np.unique(X[:, d], return_inverse=True)[1]
                X[:, d] = made_up_labels(own + (taken if own.any() else site), not own.any())
                taken += own.max(initial=0) + 1
            Y = np.full((len(X), likelihood.observation_dim), np.nan)
            for p, values in observed.items():
                output = part.outputs[p]
                values = np.c_[output.translated(values[:, 0]), values[:, 1:]]
                Y[:, likelihood.columns[output.position]] = values
            found.append((X, Y, weight))
    columns = zip(*found, strict=True)
    rows = Batch.of(*(np.concatenate(each).astype(gpflow.default_float()) for each in columns))
    # A fixed order makes the fit the same whatever the modules' order.
    return rows.take(np.lexsort(aligned.schema.anonymous(rows.X).T))


def plan_for(aligned: Aligned, rows: Batch, options: Options) -> Plan:
    """As `from_data` would make it, with the modules' kind of kernel."""
    groups: Any = {(d,): () for d in aligned.schema.group_positions}
    table = _table(aligned, rows)._replace(groups=groups)
    options = dataclasses.replace(options, detail="auto", varying_noise="auto", finds_panels=True)
    return choose(table, like_its_modules(aligned, table, options))


def with_sites(module: GPModule) -> GPModule:
    """A module that has sites in place of any tables, to be merged with others that have."""
    if not module.tables:
        return module
    aligned = align({"The module": module})
    table = _table(aligned, rows := stand_in_rows(aligned))
    options = with_terms_of([(module.schema, module.kernel)], table, linear=True)
    found = module_of(pilot_fit(table, rows.Y, options, weight=rows.weight), rows)
    pairs = zip(found.outputs, aligned.function_names, strict=True)
    outputs = tuple(output._replace(name=name) for output, name in pairs)
    return GPModule(**vars(dataclasses.replace(found, outputs=outputs, copula=aligned.copula)))


def _table(aligned: Aligned, rows: Batch) -> Table:
    """The likelihoods start afresh, as cut points and the like must suit all the rows."""
    (X, Y), likelihood = rows.rows, aligned.likelihood
    for output, y in zip(likelihood.outputs.values(), likelihood.values(Y).T, strict=True):
        output.restart(X, y)
    return Table.of(X, Y, aligned.schema, likelihood)
