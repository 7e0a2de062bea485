"""Noticing that a model has been trained since its cells or its copula were learnt.

Each of those keeps `marks` of the parameters that it belongs to.
"""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..warning import UsageWarning, warn

NO_MARK = -1.0
_UNFINISHED = "The model has been changed outside gh.fit"


def mark(values: Iterable[Any]) -> float:
    """A number that moves with any of these. The logarithm keeps large ones from hiding others."""
    return float(sum(np.log1p(np.abs(np.asarray(each).astype(float))).sum() for each in values))


def marks(model: Any) -> np.ndarray:
    """That of q, and that of the other parameters, which a copy from GPflow's `freeze` lacks."""
    owners = model.kernel, model.likelihood, model.mean_function, model.inducing_variable
    others = [p.unconstrained_variable for each in owners for p in getattr(each, "parameters", ())]
    with tf.init_scope():
        return np.array([mark([model.q_mu]), mark(others) if others else NO_MARK])


def have_moved(kept: Any, model: Any) -> np.ndarray:
    """For each of the `marks`, as far as it was kept and can be read now."""
    with tf.init_scope():
        now, kept = marks(model), np.asarray(kept)
    return (np.minimum(now, kept) != NO_MARK) & (np.abs(now - kept) > 1e-6 * now)


def warn_if_unfinished(kept: Any, model: Any, part: str) -> None:
    if have_moved(kept, model).any():
        warn(f"{_UNFINISHED}, and {part} out of date. Call gh.finish(model, (X, Y)).", UsageWarning)


@contextlib.contextmanager
def while_training() -> Iterator[None]:
    """For what watches a loop, which cannot be finished yet."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _UNFINISHED)
        yield
