"""Keeping memory bounded: rows go through in chunks, and what cannot fit is refused."""

import os
from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from .autograph import map_fn

_SETTING, _USUAL_GIB = "GPFLOW_HETERO_MEMORY_GIB", 4
NUMBERS_AT_ONCE = 2**21


def _limit() -> float:
    """In bytes. It is read from the environment, which Dask's workers can be given too."""
    return float(os.environ.get(_SETTING, _USUAL_GIB)) * 2**30


def has_room(numbers: float) -> bool:
    return bool(numbers * np.dtype(gpflow.default_float()).itemsize <= _limit())


def require_room(what: str, numbers: float, remedy: str) -> None:
    """Refuse a request that needs this many floats at once, if they would be vast."""
    size = numbers * np.dtype(gpflow.default_float()).itemsize
    if size > _limit():
        raise ValueError(
            f"{what} would take {size / 2**30:,.1f} GiB, and the limit is {_limit() / 2**30:g} "
            f"GiB. {remedy} Or raise the limit with the environment variable {_SETTING}."
        )


def require_room_for_draws(count: int, rows: int, width: int) -> None:
    """:param width: the floats that one draw at one row needs."""
    what = f"{count:,} draws at {rows:,} rows"
    require_room(what, int(count) * rows * width, "Ask for fewer at a time.")


def slices(rows: int, size: int = 4096) -> list[slice]:
    """All the rows, `size` at a time."""
    return [slice(start, start + size) for start in range(0, rows, size)]


def chunks(rows: int, numbers_in_a_row: int) -> list[slice]:
    """The `slices` whose arrays stay small."""
    return slices(rows, max(NUMBERS_AT_ONCE // max(numbers_in_a_row, 1), 1))


def in_chunks(function: Callable[..., tf.Tensor], size: Any, *tensors: tf.Tensor) -> tf.Tensor:
    """Apply `function` to at most `size` rows at a time, which bounds its memory."""
    known = tensors[0].shape[0]
    if known is not None and not tf.is_tensor(size) and known <= size:
        return function(*tensors)
    rows = tf.shape(tensors[0])[0]
    count = tf.maximum((rows + size - 1) // size, 1)
    length = (rows + count - 1) // count
    index = tf.reshape(tf.minimum(tf.range(count * length), rows - 1), [count, length])
    parts = map_fn(
        lambda chunk: function(*(tf.gather(tensor, chunk) for tensor in tensors)),
        index,
        fn_output_signature=tensors[0].dtype,
        parallel_iterations=1,
    )
    flat = tf.reshape(parts, tf.concat([[count * length], tf.shape(parts)[2:]], 0))
    return tf.ensure_shape(flat, [None, *parts.shape[2:]])[:rows]
