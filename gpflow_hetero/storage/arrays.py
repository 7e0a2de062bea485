"""Arrays as little-endian bytes in C order."""

import math
import re
from typing import Any

import numpy as np

from . import limits
from .errors import corrupt
from .versions import Buffer

_DTYPES = re.compile(
    r"\|(b1|[iu]1|S[1-9]\d{0,5})|<([iuf][248]|c8|c16|U[1-9]\d{0,5}|[mM]8(\[\w{1,8}\])?)"
)


def dtype_code(dtype: np.dtype) -> str | None:
    """NumPy's code for `dtype`, or None unless it is plain data on every platform."""
    code = dtype.str.replace(">", "<")
    return code if _DTYPES.fullmatch(code) else None


def append(buffer: bytearray, array: np.ndarray, code: str) -> list[Any]:
    """Add `array` to `buffer`, and return the node that finds it there."""
    offset = len(buffer)
    limits.require(offset + array.nbytes, limits.ARRAY_BYTES, "bytes of arrays")
    buffer += array.astype(code, copy=False).tobytes()
    return ["array", code, list(array.shape), offset]


class Reader:
    """Hands out arrays, and in all no more bytes than the buffer holds."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer, self._left = buffer, len(buffer)

    def take(self, node: Any) -> np.ndarray:
        match node:
            case ["array", str(code), list(shape), int(offset)] if len(shape) <= 32:
                if not _DTYPES.fullmatch(code):
                    raise corrupt(f"an array has the type {code[:20]!r}, which is not plain data.")
                if not all(type(length) is int and length >= 0 for length in shape):
                    raise corrupt("an array's shape is not a list of lengths.")
                dtype = np.dtype(code)
                # An empty array's other axes count too, as a sum over it would fill them.
                declared = math.prod(length or 1 for length in shape) * dtype.itemsize
                limits.require(declared, limits.ARRAY_BYTES, "bytes in one array")
                count = math.prod(shape)
                size = count * dtype.itemsize
                self._left -= size
                if self._left < 0 or not 0 <= offset <= len(self._buffer) - size:
                    raise corrupt("its arrays need more bytes than it holds.")
                flat = np.frombuffer(self._buffer, dtype, count, offset)
                return flat.reshape(shape).astype(dtype.newbyteorder("="))
        raise corrupt("an array is not described by a type, a shape and an offset.")
