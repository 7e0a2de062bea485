"""Noticing that a user's own loop has moved q since the cells or the copula were learnt.

Each of those keeps the `mark` of the q that it belongs to.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from ..warning import UsageWarning, warn

UNFINISHED = "The model has been trained outside gh.fit"


def mark(q_mu: Any) -> float:
    return float(np.linalg.norm(np.asarray(q_mu, float)))


def warn_if_unfinished(kept: Any, q_mu: Any, part: str) -> None:
    """:param kept: a scalar tensor. NaN stands for a part that `finish` would leave alone."""
    with tf.init_scope():
        if abs(mark(q_mu) - float(np.asarray(kept))) > 1e-5 * mark(q_mu):
            warn(
                f"{UNFINISHED}, and {part} out of date. Call gh.finish(model, (X, Y)).",
                UsageWarning,
            )
