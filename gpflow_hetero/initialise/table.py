"""Reading the table that a model is built from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
from gpflow.kernels import Kernel

from ..likelihoods.heterogeneous import HeterogeneousLikelihood, Outputs, name_outputs
from ..structure import copied
from ..tables import (
    InputSchema,
    encode_data,
    has_column_names,
    output_columns,
    require_observations,
)
from .proposal import propose_likelihoods


class Table(NamedTuple):
    """The rows that observe anything, with the model's own copies of what the caller gave.

    `start` holds each function's typical value and its spread.
    """

    X: np.ndarray
    Y: np.ndarray
    num_rows: int
    schema: InputSchema
    likelihood: HeterogeneousLikelihood
    kernels: list[Kernel] | None
    start: tuple[np.ndarray, np.ndarray]
    kernel_type: type = gpflow.kernels.Matern32


def read_table(
    X: Any,
    Y: Any,
    outputs: Outputs | None,
    kernels: Sequence[Kernel] | None,
    shared: Sequence[Sequence[str | int]],
    every_output: bool = True,
) -> Table:
    """Check and encode the data, and fit copies of the likelihoods to its labels and scale."""
    schema = InputSchema.from_data(X)
    if isinstance(outputs, HeterogeneousLikelihood):
        raise TypeError("from_data takes the outputs themselves, and builds their container.")
    given = None if outputs is None else name_outputs(outputs)
    by_name = isinstance(outputs, Mapping)
    columns = output_columns(Y, list(given) if given and by_name else None, by_name)
    if given is None:
        given = dict(propose_likelihoods(columns))
    if len(given) != len(columns):
        raise ValueError(
            f"Y has {len(columns)} columns, but there are {len(given)} likelihoods. Give one for "
            "each column, or a dictionary that names the columns to use."
        )

    # One copy of both keeps whatever the kernels and likelihoods share with each other.
    copies, kernels = copied((list(given.values()), listed(kernels)))
    likelihood = HeterogeneousLikelihood(dict(zip(columns, copies, strict=True)), shared=shared)
    likelihood.named = by_name or has_column_names(Y)
    for name, output in likelihood.outputs.items():
        try:
            output.bind_inputs(schema.names)
            output.adopt_labels(columns[name])
        except ValueError as error:
            raise ValueError(f"Output {name!r}: {error}") from error

    X, Y = encode_data((X, Y), schema, likelihood.outputs, likelihood.named)
    seen = ~np.isnan(Y)
    if every_output or not seen.any():
        require_observations(Y, list(columns))
    for output, copy in zip(likelihood.outputs.values(), copies, strict=True):
        rows, same = np.nonzero(seen & [other is copy for other in copies])
        output.adapt(X[rows], Y[rows, same])
    useful = seen.any(axis=1)
    return Table(
        X[useful], Y[useful], len(X), schema, likelihood, kernels, likelihood.function_start(X, Y)
    )


def listed(kernels: Sequence[Kernel] | None) -> list[Kernel] | None:
    if kernels is None:
        return None
    if isinstance(kernels, Kernel) or not all(isinstance(k, Kernel) for k in kernels):
        raise TypeError("kernels must be a list of GPflow kernels, one for each latent.")
    return list(kernels)
