"""Reading the table that a model is built from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import pandas as pd

from ..core.gaps import InputDistribution, columns_with_gaps
from ..core.points import kernel_columns
from ..core.prior import columns_read
from ..core.pseudo_rows import PseudoRows
from ..kernels.features import TimeAxis
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood, Outputs, name_outputs
from ..likelihoods.varying import VaryingGaussian
from ..tables import (
    InputSchema,
    encode_data,
    has_column_names,
    output_columns,
    require_observations,
)
from ..tables.columns import own_columns, require_same_rows
from ..tables.data import naming_output
from ..tables.data_checks import label_warnings, leak_warnings
from ..tables.flags import flag_names, flag_warnings, since_warnings
from ..tables.frames import collected
from ..tables.groups import Groups, named_as_groups, read_groups
from ..tables.inputs import Encoded, input_title
from ..tables.wild import Wild
from ..warning import DataWarning, UsageWarning, warn, warn_each
from .agreement import proposed
from .discounting import Columns, WildCells
from .periodicity import time_basis
from .residuals import Residuals, additive_residuals


class Table(NamedTuple):
    """The rows that observe anything, and their likelihoods.

    :ivar Y: a column for each output. A censored value stands as its limit, with no flag.
    :ivar start: each function's typical value and its spread.
    :ivar y_is_real: whether Y holds function values or residuals, in place of observations.
    :ivar inputs: the distribution from which X's gaps were filled, if it had any.
    :ivar dates: X's own columns of dates by name, which know their time zones.
    :ivar gaps: which of X's cells were missing, if any was.
    :ivar wild: the values that were read as gaps, or None if all are to be taken as real.
    """

    X: np.ndarray
    Y: np.ndarray
    num_rows: int
    schema: InputSchema
    likelihood: HeterogeneousLikelihood
    start: tuple[np.ndarray, np.ndarray]
    groups: Groups = {}  # noqa: RUF012 (it is never changed)
    y_is_real: bool = False
    inputs: InputDistribution | None = None
    dates: Mapping[str, pd.Series] = {}
    gaps: np.ndarray | None = None
    wild: Wild | None = None

    @classmethod
    def of(
        cls, X: np.ndarray, Y: np.ndarray, schema: InputSchema, likelihood: HeterogeneousLikelihood
    ) -> "Table":
        """From rows that are already encoded."""
        values = likelihood.values(Y)
        return cls(X, values, len(X), schema, likelihood, likelihood.function_start(X, values))

    @property
    def kernel_columns(self) -> list[int]:
        return kernel_columns(self.schema, self.likelihood)

    @property
    def kernel_names(self) -> list[str]:
        return [self.schema.names[d] for d in self.kernel_columns]

    @property
    def numeric_columns(self) -> list[int]:
        """Those of the kernel's that hold numbers or dates."""
        return [d for d in self.kernel_columns if d not in self.schema.category_positions]

    @property
    def log_links(self) -> list[bool]:
        """For each output, whether a straight line in its function would be an exponential."""
        return [output.link == "log" for output in self.likelihood.outputs.values()]

    def take(self, rows: np.ndarray) -> "Table":
        gaps = None if self.gaps is None else self.gaps[rows]
        return self._replace(X=self.X[rows], Y=self.Y[rows], gaps=gaps)

    def observing(self, d: int) -> "Table":
        """The rows in which an input was not filled in."""
        return self if self.gaps is None else self.take(~self.gaps[:, d])

    def with_gaps(self) -> np.ndarray:
        """X before it was filled."""
        return self.X if self.gaps is None else np.where(self.gaps, np.nan, self.X)

    def read_as(self, schema: InputSchema) -> "Table":
        """The same rows, if some inputs have been given other parts, or flags for their gaps."""
        X = schema.encode(self.with_gaps().view(Encoded), gaps=range(len(schema.names)))
        inputs, gaps = InputDistribution.of(X, schema), np.isnan(X)
        X = inputs.typical(X) if gaps.any() else X
        return self._replace(X=X, schema=schema, inputs=inputs, gaps=gaps if gaps.any() else None)

    def residuals(self, inputs: Sequence[int], axes: Sequence[TimeAxis] = ()) -> Residuals:
        """Y less an additive effect of some inputs, and the seasons and slopes of some axes."""
        outputs = [Gaussian() if self.y_is_real else o for o in self.likelihood.outputs.values()]
        columns = self.kernel_columns
        basis = time_basis([(self.X[:, columns[a.column]], a) for a in axes]) if axes else None
        categories = self.schema.category_positions
        return additive_residuals(self.X, self.Y, outputs, inputs, categories, basis)


def read_table(
    X: Any,
    Y: Any,
    outputs: Outputs | None = None,
    shared: Sequence[Sequence[str | int]] = (),
    groups: Any = None,
    is_sample: bool = False,
    kernels: Any = None,
    keep_wild: bool = False,
) -> Table:
    """Check and encode the data, and fit the likelihoods to its labels and scale, in place.

    :param is_sample: whether a stream will bring more rows, and perhaps other outputs and labels.
    :param kernels: the caller's. A column that they read is theirs, and does not become a group.
    """
    X, Y = collected(X, Y)
    named = named_as_groups(groups)
    schema, inputs = InputSchema.from_data(X, named), own_columns(X, "X")
    read = columns_read(kernels, len(schema.names))
    groups = read_groups(groups, schema, range(len(schema.names)) if is_sample else read)
    schema = schema.replacing({d for key in groups for d in key}, group=True)
    for d in read.intersection(schema.group_positions, schema.category_positions):
        warn(
            f"The kernels read the group {schema.names[d]!r}, whose new and missing labels have "
            "codes far from the others. Leave it out of their active_dims.",
            UsageWarning,
        )

    given, columns, flags = _read_outputs(Y, outputs)
    require_same_rows({"X": X, "Y": Y})
    warn_each(leak_warnings(inputs, columns), DataWarning)
    cells = WildCells(schema, inputs, columns, not keep_wild)
    if unchosen := cells.for_proposals([name for name in given if given[name] is None]):
        given |= proposed(unchosen)
    # A noise that varies does so over the inputs of another table.
    plain = {id(o): o.portable() for o in given.values() if isinstance(o, VaryingGaussian)}
    own = [plain.get(id(output), output) for output in given.values()]
    likelihood = HeterogeneousLikelihood(dict(zip(columns, own, strict=True)), shared=shared)
    likelihood.named = isinstance(outputs, Mapping) or has_column_names(Y)
    # Labels that the caller listed are meant as they stand.
    unlisted = [n for n, o in likelihood.outputs.items() if n in unchosen or o.labels is None]
    for name, output in likelihood.outputs.items():
        with naming_output(name):
            output.bind_inputs(schema.names)
            output.adopt_labels(columns[name])

    gaps = columns_with_gaps(schema, likelihood)
    wild = cells.as_gaps(likelihood.outputs, unchosen, gaps)
    X, Y = encode_data((X, Y), schema, likelihood.outputs, likelihood.named, gaps, wild)
    Y = likelihood.values(Y)
    seen = ~np.isnan(Y)
    warn_each(_censoring_warnings(likelihood, flags, seen), DataWarning)
    if not is_sample or not seen.any():
        require_observations(Y, list(columns))
    warn_each(_input_warnings(schema, inputs, named), DataWarning)
    for name in (name for name in unlisted if likelihood.outputs[name].labels is not None):
        warn_each(label_warnings(columns[name], f"Output {name!r}"), DataWarning)

    useful = seen.any(axis=1)
    missing = np.isnan(X[useful]) if np.isnan(X).any() else None
    distribution = None if missing is None else InputDistribution.of(X[useful], schema)
    X = distribution.typical(X) if distribution else X
    for output, mine in zip(likelihood.outputs.values(), own, strict=True):
        rows, same = np.nonzero(seen & [other is mine for other in own])
        output.adapt(X[rows], Y[rows, same])
    dates = {c.name: inputs[c.name] for c in schema.columns if c.kind == "datetime"}
    table = Table(X[useful], Y[useful], len(X), schema, likelihood, likelihood.function_start(X, Y))
    table = table._replace(groups=groups, inputs=distribution, dates=dates, gaps=missing)
    return table if keep_wild else table._replace(wild=wild)


def _read_outputs(Y: Any, outputs: Outputs | None) -> tuple[dict[str, Any], Columns, Columns]:
    """Each output's likelihood or None, its column, and the columns of any censoring flags."""
    if isinstance(outputs, HeterogeneousLikelihood):
        raise TypeError("from_data takes the outputs themselves, and builds their container.")
    given, by_name = {} if outputs is None else name_outputs(outputs), isinstance(outputs, Mapping)
    flags = flag_names(o for o in given.values() if isinstance(o, OutputLikelihood))
    read = output_columns(Y, list(given) if by_name else None, by_name, flags)
    columns = {name: y for name, y in read.items() if name not in flags or name in given}
    likelihoods: list[Any] = [None] * len(columns) if outputs is None else list(given.values())
    if len(likelihoods) != len(columns):
        raise ValueError(
            f"Y has {len(columns)} columns, but there are {len(given)} likelihoods. Give one for "
            "each column, or a dictionary that names the columns to use."
        )
    chosen = dict(zip(columns, likelihoods, strict=True))
    return chosen, columns, {name: read[name] for name in flags}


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
        k = 0 if output.kind == "categorical" or output.starts_with_location else -1
        precision = own.precision + np.diag(1 / np.square(scales[list(indices)]))
        peak = own.centre + np.linalg.solve(precision, own.slope[..., None])[..., 0]
        columns.append(np.where(own.mass > 0, peak[:, k], np.nan))
    X, start = rows.X.astype(gpflow.default_float()), (0 * scales, scales)
    return Table(X, np.transpose(columns), len(X), schema, likelihood, start, y_is_real=True)


def _censoring_warnings(
    likelihood: HeterogeneousLikelihood, flags: Columns, seen: np.ndarray
) -> Iterator[str]:
    for (name, output), rows in zip(likelihood.outputs.items(), seen.T, strict=True):
        for flag, side in output.censoring_flags.items():
            yield from flag_warnings(flags[flag], flag, side, name, rows)
        for column in (n for n, role in output.censoring_times.items() if role == "since"):
            yield from since_warnings(flags[column], name, rows)


def _input_warnings(
    schema: InputSchema, inputs: Mapping[str, pd.Series], named: set[str]
) -> Iterator[str]:
    for column in (each for each in schema.columns if each.kind == "category"):
        # A group that the caller named is meant as labels, however few rows each has.
        values = inputs[column.name]
        values = values.astype("category") if column.name in named else values
        yield from label_warnings(values, input_title(column.name))
