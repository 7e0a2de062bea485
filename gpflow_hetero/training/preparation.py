"""Checking a model and its data before training."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..core.sources import view_for_training
from ..core.view import SparseGP
from ..tables import require_observations
from .datasets import spill


def prepare(model: Any, data: Any) -> tuple[SparseGP, np.ndarray, np.ndarray]:
    """The model's view, and the rows of `data` that observe anything, checked and encoded."""
    if not isinstance(model, gpflow.models.SVGP):
        raise TypeError(
            f"fit trains an SVGP or one of this package's models, not a {type(model).__name__}. "
            "Use gpflow.optimizers.Scipy for models that hold their own data."
        )
    gp = view_for_training(model)
    if gp.sites_hold_all_data:
        raise TypeError(
            "A ContinualSVGP learns with stream.update((X, Y)), since fitting it twice would count "
            "a batch twice."
        )
    if data is None and not gp.needs_rows:
        data = gp.no_rows()

    if isinstance(data, tf.data.Dataset):
        (X, Y), total = spill(data, gp.encode_for_training, len(gp.schema.names), model.num_data)
    else:
        X, Y = gp.encode_for_training(data)
        total = len(X)
    if gp.needs_rows:
        require_observations(Y, list(gp.columns(Y.shape[1]).outputs))
    if isinstance(model.num_data, int) and total:
        model.num_data = total
    if isinstance(X, np.memmap):
        return gp, X, Y
    useful = ~np.isnan(Y).all(axis=1)
    return (gp, X, Y) if useful.all() else (gp, X[useful], Y[useful])
