"""Turning what a model's methods are given into tensors, inside or outside `tf.function`."""

from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..internals import is_under_xla
from ..tables.data import split_pair
from ..tables.inputs import Encoded, InputSchema


def input_tensor(X: Any, encode: Callable[[Any], np.ndarray], schema: InputSchema) -> tf.Tensor:
    """X as [..., N, D]. A tensor stays connected, so that gradients reach it."""
    if _has_leading_axes(X):
        X = tf.constant(X)
    if not _is_tensor(X):
        return tf.constant(encode(X))
    X = _as_inputs(X, schema)
    if tf.executing_eagerly():
        encode(_as_rows(X))
    return _with_valid_codes(X, schema)


def data_tensors(
    data: Any,
    encode: Callable[[Any], tuple[np.ndarray, np.ndarray]],
    schema: InputSchema,
    outputs: tuple[str, ...],
) -> tuple[tf.Tensor, tf.Tensor]:
    """X [..., N, D] and Y [..., N, P]. While tracing, only their shapes can be checked."""
    X, Y = split_pair(data, "The data")
    if tf.executing_eagerly() or not (_is_tensor(X) or _is_tensor(Y)):
        with tf.init_scope():
            X, Y = (tf.constant(a) if _has_leading_axes(a) else a for a in (X, Y))
        values = [_as_rows(a) if _is_tensor(a) else a for a in (X, Y)]
        with tf.init_scope():
            arrays = encode(values)
        if _is_tensor(X):
            # Encoding may fill in missing inputs.
            X = _as_inputs(X, schema)
            X = tf.where(tf.math.is_nan(X), tf.reshape(tf.cast(arrays[0], X.dtype), tf.shape(X)), X)
        X, Y = (given if _is_tensor(given) else a for given, a in zip((X, Y), arrays, strict=True))
    X, Y = _as_inputs(X, schema), _as_columns(Y, outputs, "Y")
    if not X.shape[:-1].is_compatible_with(Y.shape[:-1]):
        raise ValueError(f"X has shape {X.shape} and Y {Y.shape}, but they need the same rows.")
    return _with_valid_codes(X, schema), Y


def is_traced(X: Any) -> bool:
    return tf.is_tensor(X) and not tf.executing_eagerly() and tf.get_static_value(X) is None


def complete(X: tf.Tensor) -> tf.Tensor:
    """X, which a graph checks for gaps as it runs."""
    problem = "X has a missing value, which this traced call cannot take. See model.encode."
    return checked(X, tf.math.is_nan(X), problem) if is_traced(X) else X


def checked(X: tf.Tensor, bad: tf.Tensor, problem: str) -> tf.Tensor:
    """X, unless any cell is `bad`. XLA drops assertions, so there its row becomes NaN."""
    if is_under_xla():
        return tf.where(tf.reduce_any(bad, -1, keepdims=True), tf.constant(np.nan, X.dtype), X)
    with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(bad), [problem])]):
        return tf.identity(X)


def as_default_float(array: np.ndarray) -> np.ndarray:
    return array.astype(gpflow.default_float(), copy=False)


def as_matrix(tensor: tf.Tensor) -> tf.Tensor:
    """[..., N, D] with its leading axes merged into the rows."""
    return tensor if tensor.shape.rank == 2 else tf.reshape(tensor, [-1, tensor.shape[-1]])


def with_axes_of(X: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Values for each row of `as_matrix(X)`, with X's leading axes."""
    if X.shape.rank == 2:
        return values
    return tf.reshape(values, tf.concat([tf.shape(X)[:-1], tf.shape(values)[1:]], 0))


def _with_valid_codes(X: tf.Tensor, schema: InputSchema) -> tf.Tensor:
    """A traced X cannot be encoded, so its graph does the checks."""
    if not is_traced(X):
        return X
    bad, problem = tf.math.is_inf(X), "X has an infinite value, or a code that stands for no label."
    labelled = list(schema.category_positions)
    if labelled:
        low, high = np.full((2, len(schema.names)), np.inf) * [[-1], [1]]
        for d, column in ((d, schema.columns[d]) for d in labelled):
            low[d] = -np.inf if column.group or column.series else 0
            high[d] = np.inf if column.group else len(column.labels)
        bad |= (low > X) | (high <= X) | ((X % 1 > 0) & np.isin(range(len(low)), labelled))
    return checked(X, bad, problem)


def _has_leading_axes(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 2


def _as_inputs(values: Any, schema: InputSchema) -> tf.Tensor:
    """With the flags of gaps, unless it has them."""
    flagged = schema.flagged_positions
    if not flagged or tf.convert_to_tensor(values).shape[-1:] != [len(schema.given.names)]:
        return _as_columns(values, schema.names, "X")
    X = _as_columns(values, schema.given.names, "X")
    return tf.concat([X, tf.cast(tf.math.is_nan(tf.gather(X, flagged, axis=-1)), X.dtype)], -1)


def _as_rows(tensor: tf.Tensor) -> np.ndarray:
    array = np.asarray(tensor.numpy()).view(Encoded)
    return array.reshape(-1, array.shape[-1]) if _has_leading_axes(array) else array


def _is_tensor(value: Any) -> bool:
    return tf.is_tensor(value) or isinstance(value, gpflow.Parameter)


def _as_columns(values: Any, names: tuple[str, ...], title: str) -> tf.Tensor:
    tensor = tf.cast(tf.convert_to_tensor(values), gpflow.default_float())
    if tensor.shape.rank == 1 and len(names) == 1:
        return tensor[:, None]
    if tensor.shape.rank is None:
        return tf.ensure_shape(tensor, [None, len(names)])
    if tensor.shape.rank < 2 or tensor.shape[-1] not in (None, len(names)):
        raise ValueError(
            f"{title} has shape {tensor.shape}, but it needs a column for each of {list(names)}."
        )
    return tf.ensure_shape(tensor, [*tensor.shape[:-1], len(names)])
