"""Checking a model and its data before training."""

import logging
from typing import Any, NamedTuple

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.batch import Batch
from ..core.copies import Weighing, originals
from ..core.mixture import has_gaps
from ..core.sources import view_for_training
from ..core.view import SparseGP
from ..kernels.table import table_kernels
from ..likelihoods.varying import VaryingGaussian
from ..optimise.objectives import has_natural_gradients
from ..tables import require_observations, row_index
from ..tables.weights import warn_if_modelled
from ..warning import DataWarning, warn_each
from .datasets import spill

logger = logging.getLogger(__name__)

_ROWS_TO_CHECK = 5000


class Prepared(NamedTuple):
    """A model's view, and the rows that observe anything, checked and encoded.

    :ivar gaps: which inputs were missing, and have been filled in, if any was.
    :ivar rows: their index in the caller's table, unless that was a dataset.
    """

    gp: SparseGP
    batch: Batch
    gaps: np.ndarray | None
    rows: pd.Index | None


def prepare(model: Any, data: Any, weight: pd.Series | None = None) -> Prepared:
    """:param weight: as `counted_rows` gives it."""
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

    if weight is not None and not has_natural_gradients(gp):
        raise ValueError(
            "This model is trained by its own training_loss, which takes no weights. They need the "
            "standard bound, and a full q that is trained and has no prior."
        )
    if weight is not None:
        warn_if_modelled(weight, [*gp.schema.names, *gp.output_names])
    if hasattr(model, "weighing"):
        model.weighing = None

    gaps = None
    if isinstance(data, tf.data.Dataset):
        (X, Y), total = spill(data, gp.encode_for_training, len(gp.schema.names), model.num_data)
    else:
        X, Y = gp.encode_for_training(data, fill=False)
        gaps, total = np.isnan(X) if has_gaps(X) else None, len(X)
        X = gp.filled(X)
    if gp.needs_rows:
        require_observations(Y, list(gp.columns(Y.shape[1]).outputs))
    for output in gp.outputs if gp.uses_shrinkage else ():
        if isinstance(output, VaryingGaussian):
            output.hold_if_frozen()
    if isinstance(model.num_data, int) and total:
        model.num_data = total
    for level in gp.levels if len(X) else ():
        rows = tf.constant(X[:: 1 + len(X) // _ROWS_TO_CHECK])
        warn_each(level.stray_warnings(rows, gp.schema.names), DataWarning)
    if isinstance(X, np.memmap):
        return Prepared(gp, Batch.of(X, Y), gaps, None)
    useful = ~np.isnan(Y).all(axis=1)
    may_repeat = weight is None and table_kernels(model.kernel)
    if may_repeat and not (kept := originals(gp.outputs, X, Y)).all():
        logger.info("%d rows are copies of others, and are left out.", np.sum(useful & ~kept))
        useful &= kept
        if isinstance(model.num_data, int):
            model.num_data = int(kept.sum())
    positions = pd.RangeIndex(len(X)) if weight is None else weight.index
    rows = positions if (index := row_index(data[0])) is None else index
    batch = Batch.of(X, Y, 1.0 if weight is None else weight.to_numpy())
    if weight is not None and hasattr(model, "weighing"):
        model.weighing = Weighing.of(batch, bool(table_kernels(model.kernel)))
        batch = batch.scaled(1 / model.weighing.unit)
    if useful.all():
        return Prepared(gp, batch, gaps, rows)
    return Prepared(gp, batch.take(useful), None if gaps is None else gaps[useful], rows[useful])
