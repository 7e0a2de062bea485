"""Reading the table that a model is built from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import pandas as pd
from gpflow.kernels import Kernel

from ..core.gaps import InputDistribution, columns_with_gaps
from ..core.points import kernel_columns
from ..core.pseudo_rows import PseudoRows
from ..kernels.features import TimeAxis
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood, Outputs, name_outputs
from ..structure import copied
from ..tables import (
    InputSchema,
    encode_data,
    has_column_names,
    output_columns,
    require_observations,
)
from ..tables.columns import own_columns
from ..tables.data import naming_output
from ..tables.data_checks import label_warnings, leak_warnings, name_warnings, number_warnings
from ..tables.flags import flag_names, flag_warnings
from ..tables.frames import collected
from ..tables.groups import Groups, named_as_groups, read_groups
from ..tables.inputs import input_title
from ..warning import DataWarning, warn
from .agreement import proposed
from .periodicity import time_basis
from .residuals import Basis, Residuals, additive_residuals


class Terms(NamedTuple):
    """What the default kernel has beside its smooth term."""

    linear: bool
    axes: Sequence[TimeAxis]


class Table(NamedTuple):
    """The rows that observe anything, with the model's own copies of what the caller gave.

    :ivar Y: a column for each output. A censored value stands as its limit, with no flag.
    :ivar start: each function's typical value and its spread.
    :ivar y_is_real: whether Y holds function values or residuals, in place of observations.
    :ivar inputs: the distribution from which X's gaps were filled, if it had any.
    """

    X: np.ndarray
    Y: np.ndarray
    num_rows: int
    schema: InputSchema
    likelihood: HeterogeneousLikelihood
    kernels: list[Kernel] | None
    start: tuple[np.ndarray, np.ndarray]
    kernel_type: type | None = None
    groups: Groups = {}  # noqa: RUF012 (it is never changed)
    terms: Terms | None = None
    y_is_real: bool = False
    inputs: InputDistribution | None = None

    def residuals(self, inputs: Sequence[int], less_time: bool = False) -> Residuals:
        """Y less an additive effect of some inputs, and perhaps its seasons and slopes."""
        outputs = [Gaussian() if self.y_is_real else o for o in self.likelihood.outputs.values()]
        basis = self._time_basis() if less_time else None
        categories = self.schema.category_positions
        return additive_residuals(self.X, self.Y, outputs, inputs, categories, basis)

    def _time_basis(self) -> Basis | None:
        if self.terms is None or not self.terms.axes:
            return None
        columns = kernel_columns(self.schema, self.likelihood)
        return time_basis([(self.X[:, columns[axis.column]], axis) for axis in self.terms.axes])


def read_table(
    X: Any,
    Y: Any,
    outputs: Outputs | None,
    kernels: Sequence[Kernel] | None,
    shared: Sequence[Sequence[str | int]],
    every_output: bool = True,
    groups: Any = False,
    automatic_groups: bool = False,
) -> Table:
    """Check and encode the data, and fit copies of the likelihoods to its labels and scale."""
    X, Y = collected(X, Y)
    named = named_as_groups(groups)
    schema, inputs = InputSchema.from_data(X, named), own_columns(X, "X")
    groups = read_groups(groups, schema, automatic_groups)
    schema = schema.with_groups({d for key in groups for d in key})
    if isinstance(outputs, HeterogeneousLikelihood):
        raise TypeError("from_data takes the outputs themselves, and builds their container.")
    given = None if outputs is None else name_outputs(outputs)
    by_name = isinstance(outputs, Mapping)
    flags = flag_names(o for o in (given or {}).values() if isinstance(o, OutputLikelihood))
    columns = output_columns(Y, list(given) if given and by_name else None, by_name, flags)
    _warn(leak_warnings(inputs, columns))
    raw_flags = {name: columns[name] for name in flags}
    columns = {n: y for n, y in columns.items() if n not in flags or n in (given or ())}
    if given is None:
        given = dict(proposed(columns))
    if len(given) != len(columns):
        raise ValueError(
            f"Y has {len(columns)} columns, but there are {len(given)} likelihoods. Give one for "
            "each column, or a dictionary that names the columns to use."
        )

    kernel_type, kernels = (kernels, None) if isinstance(kernels, type) else (None, kernels)
    # One copy of both keeps whatever the kernels and likelihoods share with each other.
    copies, kernels = copied((list(given.values()), listed(kernels)))
    likelihood = HeterogeneousLikelihood(dict(zip(columns, copies, strict=True)), shared=shared)
    likelihood.named = by_name or has_column_names(Y)
    # Labels that the caller listed are meant as they stand.
    unlisted = [n for n, o in likelihood.outputs.items() if outputs is None or o.labels is None]
    for name, output in likelihood.outputs.items():
        with naming_output(name):
            output.drop_profile()
            output.bind_inputs(schema.names)
            output.adopt_labels(columns[name])

    X, Y = encode_data(
        (X, Y), schema, likelihood.outputs, likelihood.named, columns_with_gaps(schema, likelihood)
    )
    Y = likelihood.values(Y)
    seen = ~np.isnan(Y)
    for p, (name, output) in enumerate(likelihood.outputs.items()):
        for flag, side in output.censoring_flags.items():
            _warn(flag_warnings(raw_flags[flag], flag, side, name, seen[:, p]))
    if every_output or not seen.any():
        require_observations(Y, list(columns))
    _warn(_doubts(schema, inputs, likelihood, {name: columns[name] for name in unlisted}, named))
    useful = seen.any(axis=1)
    distribution = InputDistribution.of(X[useful], schema) if np.isnan(X).any() else None
    X = distribution.typical(X) if distribution else X
    for output, copy in zip(likelihood.outputs.values(), copies, strict=True):
        rows, same = np.nonzero(seen & [other is copy for other in copies])
        output.adapt(X[rows], Y[rows, same])
    start = likelihood.function_start(X, Y)
    return Table(
        X[useful],
        Y[useful],
        len(X),
        schema,
        likelihood,
        kernels,
        start,
        kernel_type,
        groups=groups,
        inputs=distribution,
    )


def pseudo_table(
    rows: PseudoRows, schema: InputSchema, likelihood: HeterogeneousLikelihood, scales: np.ndarray
) -> Table:
    """A table of where each pseudo-row puts each output's location.

    :param scales: each function's spread, which holds back a site that says little.
    """
    columns = []
    for own, output, indices in zip(
        rows.outputs, likelihood.outputs.values(), likelihood.function_indices, strict=True
    ):
        k = 0 if output.kind == "categorical" else output.starts_with_location - 1
        precision = own.precision + np.diag(1 / np.square(scales[list(indices)]))
        peak = own.centre + np.linalg.solve(precision, own.slope[..., None])[..., 0]
        columns.append(np.where(own.mass > 0, peak[:, k], np.nan))
    X, start = rows.X.astype(gpflow.default_float()), (0 * scales, scales)
    return Table(X, np.transpose(columns), len(X), schema, likelihood, None, start, y_is_real=True)


def listed(kernels: Sequence[Kernel] | None) -> list[Kernel] | None:
    if kernels is None:
        return None
    if isinstance(kernels, Kernel) or not all(isinstance(k, Kernel) for k in kernels):
        raise TypeError("kernels must be a list of GPflow kernels, one for each latent.")
    return list(kernels)


def _doubts(
    schema: InputSchema,
    inputs: Mapping[str, pd.Series],
    likelihood: HeterogeneousLikelihood,
    outputs: Mapping[str, pd.Series],
    named: set[str],
) -> Iterator[str]:
    for column in schema.columns:
        yield from name_warnings(column.name, input_title(column.name))
        doubts = label_warnings if column.kind == "category" else number_warnings
        if column.group and column.kind != "category":
            continue
        # A group that the caller named is meant as labels, however few rows each has.
        values = inputs[column.name]
        values = values.astype("category") if column.name in named else values
        yield from doubts(values, input_title(column.name))
    for name, values in outputs.items():
        doubts = number_warnings if likelihood.outputs[name].labels is None else label_warnings
        yield from doubts(values, f"Output {name!r}")


def _warn(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        warn(doubt, DataWarning)
