"""Predictions that come a few rows at a time, which are worth a graph."""

import weakref
from typing import Any

import tensorflow as tf

from ..fork import is_forked
from .compiled import Compiler
from .marginals import Blocks
from .mixture import has_gaps
from .view import SparseGP

# A trace costs about as much as so many eager calls, and saves little on more rows.
_CALLS, _MOST_ROWS = 10, 64
_calls: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def compiled_blocks(gp: SparseGP, X: tf.Tensor) -> Blocks | None:
    """None, unless the model keeps being asked for a few complete rows."""
    if not 0 < len(X) <= _MOST_ROWS or has_gaps(X) or is_forked():
        return None
    _calls[gp.model] = _calls.get(gp.model, 0) + 1
    if _calls[gp.model] <= _CALLS or (compiler := Compiler(gp)).has_user_code:
        return None
    gp.warn_of_stale_cells()
    return compiler.run(_blocks, gp, data=(X,))


def _blocks(gp: SparseGP, data: tuple[tf.Tensor]) -> Blocks:
    return gp.blocks_of(gp.predictor().marginals(*data, in_parts=False))
