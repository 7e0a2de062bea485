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
from ..sites.neighbourhoods import totals
from ..tables.columns import listed_names
from ..tables.data import require_observations, sample_rows
from ..tables.weights import counted_rows

_MOST_ROWS = 2000


def importance(
    model: gpflow.models.GPModel,
    data: Any,
    inputs: Iterable[Any] | None = None,
    *,
    weights: Any = None,
) -> pd.DataFrame:
    """The nats that each value of held-out `data = (X, Y)` loses when an input is not known.

    The result has a row for each input, the most important first, and a column for each output.
    Their standard errors follow, as "price_se" and so on. Those allow for the rows of a group being
    alike, and take the fit as given.

    An unknown input is inferred from the others, as a missing one is. So an input that the others
    give away scores near zero, much as it would if the model were fitted again without it. An
    unknown group is a new one. Exposures and the like must be known, and get no row.

    :param data: up to about 2,000 of its rows are used.
    :param inputs: those to score, by default all. A list among them is hidden together, as in
        `["age", ["lon", "lat"]]`.
    :param weights: of the rows in the mean, as for `evaluate`.
    """
    gp = view_of(model)
    if gp.has_own_predictions():
        raise TypeError(
            f"importance needs the model's kernel and q to give its predictions, but "
            f"{type(model).__name__} has its own predict_f."
        )
    data, weight = counted_rows(data, weights)
    X, Y = gp.encode(data, fill=False)
    rows, Y = sample_rows(np.arange(len(X)), Y, _MOST_ROWS)
    X, weight = X[rows], 1.0 if weight is None else weight.to_numpy()[rows, None]
    require_observations(Y, gp.output_names)
    names, can_lack = gp.schema.names, columns_with_gaps(gp.schema, gp.likelihood)
    inputs = [names[d] for d in sorted(can_lack)] if inputs is None else listed_names(inputs)
    sets = [gp.schema.positions(listed_names(each), "inputs") for each in inputs]
    for d in (d for columns in sets for d in columns if d not in can_lack):
        raise ValueError(f"A likelihood reads {names[d]!r}, so it must be known. Leave it out.")

    distribution = getattr(model, "input_distribution", None) or InputDistribution.of(X, gp.schema)
    whole = _log_densities(gp, distribution, X, Y)
    seen = weight * ~np.isnan(gp.likelihood.values(Y))
    groups = distribution.typical(X).T[list(gp.schema.group_positions)]
    clusters = [np.arange(len(X)), *(pd.factorize(labels)[0] for labels in groups)]
    losses = {}
    for columns in sets:
        hidden = np.where(np.isin(range(len(names)), columns), np.nan, X)
        each = whole - _log_densities(gp, distribution, hidden, Y)
        mean = np.average(each, 0, seen)
        errors = [_standard_error(seen * (each - mean), seen, own) for own in clusters]
        losses[" and ".join(names[d] for d in columns)] = [*mean, *np.fmax.reduce(errors)]
    titles = [*gp.output_names, *(f"{name}_se" for name in gp.output_names)]
    table = pd.DataFrame.from_dict(losses, "index", columns=titles)
    sums = table.iloc[:, : len(gp.outputs)].sum(axis=1)
    order = sums.sort_values(ascending=False, kind="stable").index
    return table.loc[order].rename_axis(index="input", columns="output")


def _log_densities(
    gp: SparseGP, distribution: InputDistribution, X: np.ndarray, Y: np.ndarray
) -> np.ndarray:
    """[N, P], with zero for what is not observed."""
    predictor = MixturePredictor(gp.predictor(), distribution) if has_gaps(X) else gp.predictor()
    blocks = gp.blocks_of(predictor.marginals(tf.constant(X)))
    return gp.likelihood.predictive_log_probs(distribution.typical(X), blocks, Y).numpy()


def _standard_error(departures: np.ndarray, seen: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Of each column's mean, if the clusters of rows are independent. One cluster gives NaN."""
    count = np.count_nonzero(totals(seen, cluster), axis=0)
    squares = np.square(totals(departures, cluster)).sum(axis=0)
    variances = squares * count / np.where(count > 1, count - 1, np.nan)
    return np.asarray(np.sqrt(variances) / seen.sum(axis=0))
