"""Reading a `tf.data.Dataset` that may be too large for memory."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from ..tables.data import split_pair
from ..warning import UsageWarning, warn

_ROWS_AT_ONCE = 50_000
# The limits for a dataset of unknown length, which may have no end.
_ROWS_TO_WARN = 20 * _ROWS_AT_ONCE
_MOST_BYTES = 2**30
_DECLARE = "set model.num_data to its number of rows"

Arrays = tuple[np.ndarray, np.ndarray]


def spill(
    dataset: tf.data.Dataset,
    encode: Callable[[Any], Arrays],
    num_inputs: int,
    num_data: Any,
) -> tuple[Arrays, int]:
    """The rows that observe anything, mapped from a temporary file, and the number of all rows.

    One pass checks every row before training starts. Minibatches can then be drawn from all over
    the data, so its order does no harm.

    :param num_data: the model's. A dataset that has just so many rows is taken as it is.
    """
    if _is_endless(dataset):
        raise ValueError("The dataset has no end. Leave out .repeat(): fit makes its own passes.")
    declared = int(num_data or 0)
    chunks = _read(dataset, encode, num_inputs)
    if dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY:
        chunks = _refuse_no_end(chunks, declared)
    if _is_repeated(dataset):
        chunks = _refuse_copies(chunks, declared)

    total = kept = 0
    with tempfile.TemporaryFile() as file:
        for X, Y in chunks:
            useful = np.hstack([X, Y])[~np.isnan(Y).all(axis=1)]
            file.write(useful.data)
            total, kept = total + len(X), kept + len(useful)
        if not kept:
            raise ValueError("The dataset observes nothing. Pass at least one row of X and Y.")
        file.flush()
        rows = np.memmap(file, useful.dtype, "r", shape=(kept, useful.shape[1]))
    return (rows[:, : X.shape[1]], rows[:, X.shape[1] :]), total


def _read(
    dataset: tf.data.Dataset, encode: Callable[[Any], Arrays], num_inputs: int
) -> Iterator[Arrays]:
    specs = split_pair(dataset.element_spec, "Each element of the dataset")
    dataset = (dataset.rebatch if _is_batched(specs, num_inputs) else dataset.batch)(_ROWS_AT_ONCE)
    for n, batch in enumerate(dataset.as_numpy_iterator()):
        try:
            yield encode([_as_table(part) for part in batch])
        except ValueError as error:
            first = n * _ROWS_AT_ONCE
            raise ValueError(f"Counting from row {first:,} of the dataset: {error}") from error


def _refuse_no_end(chunks: Iterator[Arrays], declared: int) -> Iterator[Arrays]:
    """Passes on chunks of unknown number, unless they cycle or pass the limit."""
    total = 0
    for X, Y in chunks:
        if not total and len(X) > declared == len(np.unique(_hashes(X, Y))):
            raise _repeats_error(len(X), declared)
        total += len(X)
        if total > max(declared, _MOST_BYTES // (X[0].nbytes + Y[0].nbytes)):
            raise ValueError(
                f"The dataset has not ended after {total:,} rows, and {_MOST_BYTES / 2**30:g} GiB "
                f"is the limit for one of unknown length. Give it an end, or {_DECLARE}."
            )
        if total == _ROWS_TO_WARN > declared:
            warn(
                f"The dataset has not ended after {total:,} rows, and fit reads all of it before "
                f"training. If it does have an end, {_DECLARE}.",
                UsageWarning,
            )
        yield X, Y


def _refuse_copies(chunks: Iterator[Arrays], declared: int) -> Iterator[Arrays]:
    """Passes on the chunks, and then raises if any row of the first has come twice."""
    first: Any = None
    total = matches = 0
    for X, Y in chunks:
        hashes = _hashes(X, Y)
        first = np.unique(hashes) if first is None else first
        total, matches = total + len(X), matches + int(np.isin(hashes, first).sum())
        yield X, Y
    if total not in (0, declared) and matches > len(first):
        raise _repeats_error(matches, len(first))


def _repeats_error(copies: int, distinct: int) -> ValueError:
    return ValueError(
        f"The dataset repeats itself: {copies:,} of its rows are copies of {distinct:,}, and each "
        "would count as a new observation in num_data. Pass every row once, without .repeat(): fit "
        f"makes its own passes. If they are separate observations, {_DECLARE}."
    )


def _hashes(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(np.hstack([X, Y])), index=False).to_numpy()


def _is_endless(dataset: tf.data.Dataset) -> bool:
    """Whether it is known to have no end. `cardinality` loses track of that at a filter."""
    if (length := dataset.cardinality()) != tf.data.UNKNOWN_CARDINALITY:
        return bool(length == tf.data.INFINITE_CARDINALITY)
    ends = type(dataset).__name__ in ("_TakeDataset", "_TakeWhileDataset")
    return not ends and _all_sources(_is_endless, dataset)


def _is_repeated(dataset: tf.data.Dataset) -> bool:
    """Whether its rows have been through `repeat`."""
    # tf.data has no public way to inspect a pipeline.
    is_repeat = type(dataset).__name__ == "_RepeatDataset"
    repeats = is_repeat and dataset._count != 1  # noqa: SLF001
    return bool(repeats) or _all_sources(_is_repeated, dataset)


def _all_sources(holds: Callable[[tf.data.Dataset], bool], dataset: tf.data.Dataset) -> bool:
    """Whether it is made from other datasets, and `holds` is true of them all."""
    # tf.data has no public way to inspect a pipeline.
    sources = dataset._inputs()  # noqa: SLF001
    return bool(sources) and all(map(holds, sources))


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
    return np.char.decode(part.astype(bytes), "utf-8") if part.dtype == object else part
