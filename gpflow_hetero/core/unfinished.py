"""Noticing that a user's own loop has moved q since the cells or the copula were learnt.

Each of those keeps the `mark` of the q that it belongs to.
"""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..warning import UsageWarning, warn

_UNFINISHED = "The model has been trained outside gh.fit"


def mark(q_mu: Any) -> float:
    return float(np.linalg.norm(np.asarray(q_mu).astype(float)))


def has_moved(kept: Any, q_mu: Any) -> bool:
    """:param kept: a scalar tensor. NaN stands for a part that `finish` would leave alone."""
    with tf.init_scope():
        now = mark(q_mu)
        return abs(now - float(np.asarray(kept))) > 1e-5 * now


def warn_if_unfinished(kept: Any, q_mu: Any, part: str) -> None:
    if has_moved(kept, q_mu):
        warn(f"{_UNFINISHED}, and {part} out of date. Call gh.finish(model, (X, Y)).", UsageWarning)


@contextlib.contextmanager
def while_training() -> Iterator[None]:
    """For what watches a loop, which cannot be finished yet."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _UNFINISHED)
        yield
