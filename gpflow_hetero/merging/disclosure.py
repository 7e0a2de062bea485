"""What a module may hold: nothing about fewer than `min_rows` rows, or that many people.

This is disclosure control, as networks of health data practise it. It is not differential privacy.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..core.batch import Rows
from ..core.points import input_scales
from ..core.view import SparseGP
from ..initialise.warps import choose_warps, warped
from ..kernels import TableKernel
from ..kernels.features import Features
from ..kernels.learnt import LearntInputs
from ..kernels.term import EventTerm
from ..likelihoods import OutputLikelihood
from ..sites.neighbourhoods import People
from ..sites.pools import Census
from ..structure import copied
from ..tables import InputSchema
from ..tables.inputs import WITHHELD, input_title
from ..warning import DataWarning, warn
from .withheld import Labels, census_of, columns_of_people

OPT_OUT = "If the data is not private, pass min_rows=1."


class Rule:
    """What one model's module may show. It warns of what is kept back, or refuses the model.

    :param counts: of each output's values, and `people` of those who have telling ones.
    :param least: the fewest rows, and people, in a pool.
    :ivar outputs: the positions of those that may be shown, and `functions` theirs.
    """

    def __init__(
        self,
        gp: SparseGP,
        schema: InputSchema,
        census: Census,
        counts: Sequence[int],
        people: Sequence[int],
        least: int,
    ) -> None:
        self.census, self.counts, self.least = census, counts, least
        if max(people) < least:
            raise ValueError(
                f"The data has too few rows or people to hide any one of them: {max(people)}, "
                f"where min_rows is {least}. {OPT_OUT}"
            )
        self.outputs = [p for p, count in enumerate(people) if not 0 < count < least]
        self.functions = sorted(
            {j for p in self.outputs for j in gp.likelihood.function_indices[p]}
        )
        for p in sorted({*range(len(people))}.difference(self.outputs)):
            warn(
                f"The module leaves out {gp.output_names[p]!r}, which has values for too few rows "
                f"or people: {people[p]}, where min_rows is {least}. {OPT_OUT}",
                DataWarning,
            )
        if ids := columns_of_people(schema, census.X, least, census.mass):
            raise ValueError(
                f"{input_title(schema.names[ids[0]])} seems to name people, so a module must not "
                f"list it. Name it in groups=, or make the module with data=. {OPT_OUT}"
            )
        for d, count in gp.input_counts().items():
            if count < least:
                raise ValueError(
                    f"{input_title(schema.names[d])} has only {count} value(s), which a module "
                    f"would give away. Fit the model without it. {OPT_OUT}"
                )
        self.labels = Labels.of(schema, census, least)
        for d in np.flatnonzero((self.labels.blurred(census.X) != census.X).any(axis=0)):
            warn(
                f"{input_title(schema.names[d])} has labels that fewer than {least} rows or "
                f"people have. The module calls them all {WITHHELD!r}, so an ensemble cannot tell "
                f"them apart. {OPT_OUT}",
                DataWarning,
            )

    @classmethod
    def of_rows(cls, gp: SparseGP, schema: InputSchema, rows: Rows, least: int) -> "Rule":
        census, values = census_of(schema, rows[0]), gp.likelihood.values(rows[1]).T
        people = [len({*census.people[own]}) for own in map(_telling, gp.outputs, values)]
        return cls(gp, schema, census, np.sum(~np.isnan(values), axis=1).tolist(), people, least)

    @property
    def people(self) -> People:
        return People(self.census.people, self.least)


def shared_rows(seen: np.ndarray, people: People) -> np.ndarray:
    """Of the rows [N, P] that observe each output, those that may be summed up for it.

    Two outputs whose rows differ by a few people get their common rows, as subtracting their
    summaries would give those people away.
    """
    seen = seen.copy()
    while True:
        patterns, which = np.unique(seen, axis=1, return_inverse=True)
        pairs = itertools.combinations(np.flatnonzero(people.are_common(patterns)), 2)
        near = (
            (a, b) for a, b in pairs if not people.take(patterns[:, a] != patterns[:, b]).are_enough
        )
        if (pair := next(near, None)) is None:
            return seen
        seen[:, np.isin(which.ravel(), pair)] = patterns[:, pair].all(axis=1, keepdims=True)


def coarse_kernel(kernel: Any, points: np.ndarray, functions: Sequence[int] | None) -> Any:
    """A copy whose default features come from a module's points, in place of rows.

    :param functions: the rows of W to keep, if not all.
    """
    kernel = copied(kernel)
    if functions is not None and isinstance(kernel, gpflow.kernels.LinearCoregionalization):
        kernel.W = gpflow.Parameter(tf.gather(kernel.W, functions))
    parts = kernel, *kernel.submodules
    owners = (each for each in parts if isinstance(getattr(each, "features", None), Features))
    # Latents share their features, so each is started once.
    for features, columns in {each.features: each.active_dims for each in owners}.items():
        _start_from(features, points[:, columns])
    for own in (each for each in parts if isinstance(each, TableKernel)):
        own.terms = [t.inherited() if isinstance(t, EventTerm) else t for t in own.terms]
    return kernel


def _start_from(features: Features, X: np.ndarray) -> None:
    warps = choose_warps(X, list(features.linear))
    features.warps.assign(warps.astype(features.warps.dtype.as_numpy_dtype))
    scales = input_scales(X, np.flatnonzero(features.labels).tolist())
    for variable, value in (features.centres, X.mean(axis=0)), (features.scales, scales):
        variable.assign(value.astype(variable.dtype.as_numpy_dtype))
    features.bent.assign(0 * features.bent)
    if (learnt := features.learnt) is not None:
        # A label's scale is about its own few rows, so it stays behind.
        numbers = warped(X, warps)[:, features.numbers]
        features.learnt = LearntInputs(numbers, learnt.free.numpy(), learnt.counts)
        features.learnt.slopes, features.learnt.mixing = learnt.slopes, learnt.mixing


def _telling(output: OutputLikelihood, y: np.ndarray) -> np.ndarray:
    """The rows that an output must have enough of: any that have amounts, or else all it has."""
    is_count = output.kind == "count"
    amounts = ~np.isnan(y) & ~np.isin(y, 0 if is_count else output.atoms)
    has_amounts = np.any(y > 1) if is_count else output.kind == "continuous" and amounts.any()
    return amounts if has_amounts else ~np.isnan(y)
