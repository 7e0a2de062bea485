"""Dividing each output's variance among its inputs, time, detail, groups and noise.

The share of the noise is exact, under the model. The rest is divided in proportion to how much each
part moves the output's linearised mean.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.components import components, fine_times, has_components
from ..core.gaps import columns_with_gaps
from ..core.predict import Predictor
from ..core.view import SparseGP
from .means import directions_of_means


class Part(NamedTuple):
    """:ivar kind: "input", "trend", "season", "noise", or the kind of a level."""

    kind: str
    name: str


NOISE = Part("noise", "noise")


def divide_variance(gp: SparseGP, X: np.ndarray) -> tuple[np.ndarray, dict[Part, np.ndarray]]:
    """The root mean square [P] of the noise, NaN for classes, and each part's share [P].

    :param X: complete rows that are like the data, and in no known group.
    """
    rng, likelihood = np.random.default_rng(0), gp.likelihood
    # An exposure scales an output, but is nothing that the model has found.
    read = sorted({*range(X.shape[1])} - columns_with_gaps(gp.schema, likelihood))
    X[:, read] = np.quantile(X[:, read], 0.5, axis=0, method="lower")
    f = gp.predictor().marginals(tf.constant(X))
    root = f.root().numpy()
    F = f.mean.numpy() + np.einsum("njr,nr->nj", root, rng.normal(size=root.shape[::2]))
    F = F.astype(X.dtype)
    directions = directions_of_means(gp, X, F)

    widths = [output.moment_dim for output in gp.outputs]
    by_output = np.repeat(np.eye(len(widths)), widths, axis=1)
    parts = _global_parts(gp, X, directions, rng) | _local_parts(gp, X, directions)
    parts = {part: by_output @ variances for part, variances in parts.items()}
    signal = by_output @ np.var(likelihood.conditional_mean(X, F), axis=0)
    noise = np.mean(likelihood.conditional_variance(X, F), axis=0)
    noise = np.add.reduceat(noise, np.cumsum([0, *widths[:-1]]))

    scale = _ratio(_ratio(signal, signal + noise), sum(parts.values()))
    shares = {part: scale * variances for part, variances in parts.items() if part != NOISE}
    shares[NOISE] = np.ones(len(widths)) - sum(shares.values())
    has_units = [output.kind in ("continuous", "count") for output in gp.outputs]
    return np.where(has_units, np.sqrt(noise), np.nan), shares


def _global_parts(
    gp: SparseGP, X: np.ndarray, directions: np.ndarray, rng: np.random.Generator
) -> dict[Part, np.ndarray]:
    """Variances [C]. What is still uncertain in the global latents counts as noise."""
    prior, schema = gp.prior(), gp.schema
    predictor = Predictor(prior, [], [gp.q(prior)])
    f, times = predictor.marginals(tf.constant(X)), gp.time_axes() if has_components(gp) else {}
    means, order = f.mean.numpy() @ directions.T, rng.permutation(len(X))
    parts: dict[Part, np.ndarray] = {}
    for d in sorted(columns_with_gaps(schema, gp.likelihood) - {*schema.group_positions}):
        if d in times:
            parts |= _parts_of_time(gp, predictor, X, d, directions)
            continue
        # Sobol's total index: half the mean square change when only this input is drawn again.
        shuffled = np.where(np.arange(X.shape[1]) == d, X[order], X)
        change = predictor.marginals(tf.constant(shuffled)).mean.numpy() @ directions.T - means
        parts[Part("input", schema.names[d])] = 0.5 * np.mean(np.square(change), axis=0)
    # Inputs that interact or go together would otherwise count more than once.
    scale = _ratio(means.var(axis=0), sum(parts.values()))
    parts = {part: scale * variances for part, variances in parts.items()}
    if gp.has_cells():
        f = Predictor(prior, [], [gp.q(prior)], cells=gp.cell_posterior()).marginals(tf.constant(X))
        parts[Part("detail", "detail")] = np.var(f.mean.numpy() @ directions.T - means, axis=0)
    uncertain = np.square(directions @ f.W.numpy()) @ np.mean(f.latent_variance, axis=0)
    return parts | {NOISE: uncertain}


def _parts_of_time(
    gp: SparseGP, predictor: Predictor, X: np.ndarray, d: int, directions: np.ndarray
) -> dict[Part, np.ndarray]:
    """With the other inputs as they are in the most typical row."""
    axis, name, first, last = gp.time_axes()[d], gp.schema.names[d], X[:, d].min(), X[:, d].max()
    t = fine_times(axis, first, last)
    distances = np.abs(X - np.median(X, axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
    rows = np.tile(X[distances.sum(axis=1).argmin()], (len(t), 1))
    rows[:, d] = t
    found = components(gp, predictor, directions, d, rows)
    curves = {
        Part("season", f"{axis.name_of(period)} in {name}"): season
        for period, season in found.seasons.items()
    }
    if found.calendar is not None:
        curves[Part("season", f"calendar of {name}")] = found.calendar
    if axis.trend:
        curves[Part("trend", f"trend in {name}")] = found.trend
    curves[Part("input", name)] = found.rest if axis.trend else found.rest + found.trend
    at_rows = np.searchsorted(t, X[:, d]).clip(max=len(t) - 1)
    return {part: curve[at_rows].var(axis=0) for part, curve in curves.items()}


def _local_parts(gp: SparseGP, X: np.ndarray, directions: np.ndarray) -> dict[Part, np.ndarray]:
    parts: dict[Part, np.ndarray] = {}
    for level in gp.levels:
        loadings = directions @ level.loadings().numpy()
        for title, variances in level.variances(tf.constant(X), loadings, gp.schema.names).items():
            parts[Part(level.kind, title)] = parts.get(Part(level.kind, title), 0.0) + variances
    if gp.nugget is not None:
        variances = np.square(directions @ gp.nugget.numpy()).sum(axis=1)
        parts[Part("group", "omitted groups or detail")] = variances
    return parts


def _ratio(part: np.ndarray, whole: Any) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.inf)
