"""Reading a `tf.data.Dataset` that may be too large for memory."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.batch import Rows
from ..tables.data import split_pair
from ..tables.inputs import Encoded
from ..warning import DataWarning, warn

_ROWS_AT_ONCE = 50_000
_MOST_UNDECLARED_ROWS = 1_000_000  # A dataset of unknown length may have no end.
_DECLARE = "set model.num_data to its number of rows"


def spill(
    dataset: tf.data.Dataset, encode: Callable[[Any], Rows], num_inputs: int, num_data: Any
) -> tuple[Rows, int]:
    """The rows that observe anything, mapped from a temporary file, and the number of all rows.

    One pass checks every row before training starts. Minibatches can then be drawn from all over
    the data, so its order does no harm.

    :param num_data: the model's. A dataset that has just so many rows is taken as it is.
    """
    length, declared = dataset.cardinality(), int(num_data or 0)
    if length == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset has no end. Leave out .repeat(): fit makes its own passes.")

    total = kept = 0
    with tempfile.TemporaryFile() as file:
        for X, Y in _read(dataset, encode, num_inputs):
            useful = np.hstack([X, Y])[~np.isnan(Y).all(axis=1)]
            file.write(useful.data)
            total, kept = total + len(X), kept + len(useful)
            if length < 0 and total > max(declared, _MOST_UNDECLARED_ROWS):
                raise ValueError(
                    f"The dataset has not ended after {total:,} rows, and the limit for one of "
                    f"unknown length is {_MOST_UNDECLARED_ROWS:,}. Leave out any .repeat(). If it "
                    f"does have an end, {_DECLARE}."
                )
        if not kept:
            raise ValueError("The dataset observes nothing. Pass at least one row of X and Y.")
        file.flush()
        rows = np.memmap(file, useful.dtype, "r", shape=(kept, useful.shape[1]))
    if total != declared and pd.DataFrame(rows[:_ROWS_AT_ONCE]).duplicated().mean() >= 0.5:
        warn(
            "Half or more of the dataset's first rows are copies, and each counts as a new "
            f"observation. Leave out any .repeat(). If they are separate observations, {_DECLARE}.",
            DataWarning,
        )
    return (rows[:, : X.shape[1]], rows[:, X.shape[1] :]), total


def _read(
    dataset: tf.data.Dataset, encode: Callable[[Any], Rows], num_inputs: int
) -> Iterator[Rows]:
    specs = split_pair(dataset.element_spec, "Each element of the dataset")
    dataset = (dataset.rebatch if _is_batched(specs, num_inputs) else dataset.batch)(_ROWS_AT_ONCE)
    for n, batch in enumerate(dataset.as_numpy_iterator()):
        try:
            yield encode([_as_table(part) for part in batch])
        except ValueError as error:
            first = n * _ROWS_AT_ONCE
            raise ValueError(f"Counting from row {first:,} of the dataset: {error}") from error


def _is_batched(specs: Any, num_inputs: int) -> bool:
    """Whether elements are batches: their first axis has no fixed size, or one row lacks it."""
    shapes = [spec.shape for spec in tf.nest.flatten(specs)]
    if any(shape.rank is None for shape in shapes):
        raise ValueError("The dataset's shapes are unknown. Declare them with tf.ensure_shape.")
    if any(shape.rank == 0 for shape in shapes):
        return False
    if any(isinstance(part, Mapping) for part in specs):
        return True
    is_flat_x = num_inputs == 1 and shapes[0][0] != 1
    return is_flat_x or any(shape.rank > 1 or shape[0] is None for shape in shapes)


def _as_table(part: Any) -> Any:
    if isinstance(part, Mapping):
        return pd.DataFrame({name: _as_table(column) for name, column in part.items()})
    # TensorFlow holds text as bytes.
    is_text = part.dtype == object
    return np.char.decode(part.astype(bytes), "utf-8") if is_text else part.view(Encoded)
