"""How much each input adds to a model's predictions."""

from collections.abc import Iterable
from typing import Any

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.gaps import InputDistribution, columns_with_gaps
from ..core.mixture import MixturePredictor, has_gaps
from ..core.sources import view_of
from ..core.view import SparseGP
from ..tables.columns import listed_names
from ..tables.data import require_observations, sample_rows

_MOST_ROWS = 2000


def importance(
    model: gpflow.models.GPModel, data: Any, inputs: Iterable[Any] | None = None
) -> pd.DataFrame:
    """The nats that each value of held-out `data = (X, Y)` loses when an input is not known.

    The result has a row for each input, the most important first, and a column for each output.
    An unknown input is inferred from the others, as a missing one is. So an input that the others
    give away scores near zero, much as it would if the model were fitted again without it. An
    unknown group is a new one. Exposures and the like must be known, and get no row.

    :param data: up to about 2,000 of its rows are used.
    :param inputs: those to score, by default all. A list among them is hidden together, as in
        `["age", ["lon", "lat"]]`.
    """
    gp = view_of(model)
    if gp.has_own_predictions():
        raise TypeError(
            f"importance needs the model's kernel and q to give its predictions, but "
            f"{type(model).__name__} has its own predict_f."
        )
    X, Y = sample_rows(*gp.encode(data, fill=False), _MOST_ROWS)
    require_observations(Y, gp.output_names)
    names, can_lack = gp.schema.names, columns_with_gaps(gp.schema, gp.likelihood)
    inputs = [names[d] for d in sorted(can_lack)] if inputs is None else listed_names(inputs)
    sets = [gp.schema.positions(listed_names(each), "inputs") for each in inputs]
    for d in (d for columns in sets for d in columns if d not in can_lack):
        raise ValueError(f"A likelihood reads {names[d]!r}, so it must be known. Leave it out.")

    distribution = getattr(model, "input_distribution", None) or InputDistribution.of(X, gp.schema)
    whole = _mean_log_densities(gp, distribution, X, Y)
    losses = {}
    for columns in sets:
        hidden = np.where(np.isin(range(len(names)), columns), np.nan, X)
        without = _mean_log_densities(gp, distribution, hidden, Y)
        losses[" and ".join(names[d] for d in columns)] = whole - without
    table = pd.DataFrame.from_dict(losses, "index", columns=gp.output_names)
    order = table.sum(axis=1).sort_values(ascending=False, kind="stable").index
    return table.loc[order].rename_axis(index="input", columns="output")


def _mean_log_densities(
    gp: SparseGP, distribution: InputDistribution, X: np.ndarray, Y: np.ndarray
) -> np.ndarray:
    """Of each output's observed values, [P]."""
    predictor = MixturePredictor(gp.predictor(), distribution) if has_gaps(X) else gp.predictor()
    blocks = gp.blocks_of(predictor.marginals(tf.constant(X)))
    densities = gp.likelihood.predictive_log_probs(distribution.typical(X), blocks, Y)
    return np.sum(densities, axis=0) / np.sum(~np.isnan(gp.likelihood.values(Y)), axis=0)
