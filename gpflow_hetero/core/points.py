"""Distances between inputs that ignore their units, and rows that cover a set of inputs."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2, vq
from scipy.spatial.distance import cdist

from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..tables import InputSchema

_ROWS_PER_CENTRE = 30


def input_scales(X: np.ndarray, categories: Sequence[int] = ()) -> np.ndarray:
    """A typical distance along each column of X [N, D]. Categories are one apart."""
    X = winsorised(X)
    varies = np.ptp(X, axis=0) > 0
    scales = np.where(varies, X.std(axis=0), np.maximum(np.abs(X[0]), 1.0))
    scales[list(categories)] = 1.0
    return scales


def embed(X: np.ndarray, columns: Sequence[int], categories: Sequence[int]) -> np.ndarray:
    """Unit-free coordinates for some columns of X, in which the default kernel is isotropic."""
    clipped = winsorised(X)
    standard = (clipped - clipped.mean(axis=0)) / input_scales(X)
    parts = [
        (X[:, [c]] == np.unique(X[:, c])) * 0.5**0.5 if c in categories else standard[:, [c]]
        for c in columns
    ]
    return np.hstack(parts)


def kernel_space(
    X: np.ndarray, schema: InputSchema, likelihood: HeterogeneousLikelihood
) -> np.ndarray:
    """Unit-free coordinates of X's rows, in which to spread points evenly."""
    columns = kernel_columns(schema, likelihood)
    if not columns and schema.group_positions:
        return np.zeros((len(X), 1))
    return embed(X, columns or range(X.shape[1]), schema.category_positions)


def kernel_columns(schema: InputSchema, likelihood: HeterogeneousLikelihood) -> list[int]:
    """The columns of X that are not groups, exposures or trials."""
    offsets = {c for output in likelihood.outputs.values() for c in output.input_columns}
    return [c for c in range(len(schema.names)) if c not in {*offsets, *schema.group_positions}]


def matern32(distance: np.ndarray) -> np.ndarray:
    """The Matérn 3/2 correlation at a distance in lengthscales."""
    r = np.sqrt(3.0) * distance
    return (1.0 + r) * np.exp(-r)


def distinct_rows(points: np.ndarray) -> np.ndarray:
    """As `np.unique` along the first axis, but in the order of their first rows, and faster."""
    return points[~pd.DataFrame(points).duplicated().to_numpy()]


def first_and_repeats(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each distinct row, and which of those each row is."""
    keys = pd.util.hash_pandas_object(pd.DataFrame(points + 0.0), index=False)
    repeats = pd.factorize(keys)[0]
    return np.unique(repeats, return_index=True)[1], repeats


def spread_rows(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of `count` distinct rows that cover `points` [N, D], or of all there are.

    They are the rows nearest to k-means centres. Real rows keep category codes, exposures and
    other whole numbers valid, which the centres themselves would not.
    """
    return spread_sets(points, count, 1, rng)[0]


def spread_sets(
    points: np.ndarray, count: int, num_sets: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Several different answers of `spread_rows`."""
    rows = np.unique(points, axis=0, return_index=True)[1]
    if len(rows) <= count:
        return [rows] * num_sets
    return [_near_centres(points, rows, count, rng) for _ in range(num_sets)]


def _near_centres(
    points: np.ndarray, rows: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    rows = rng.permutation(rows)[: _ROWS_PER_CENTRE * count]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres = kmeans2(points[rows], _far_apart(points[rows], count, rng), minit="matrix")[0]
    nearest = np.unique(vq(centres, points[rows])[0])
    spare = np.setdiff1d(np.arange(len(rows)), nearest)[: count - len(nearest)]
    return rows[np.concatenate([nearest, spare])]


def winsorised(X: np.ndarray) -> np.ndarray:
    """X with wild values, such as a 999 for "unknown", moved to a fence beyond the others."""
    low = np.quantile(X, 0.01, axis=0, method="higher")
    high = np.quantile(X, 0.99, axis=0, method="lower")
    margin = np.where((high > low) & (len(X) >= 20), high - low, np.inf)
    return np.clip(X, low - margin, high + margin)


def _far_apart(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeds. SciPy's own take time quadratic in `count` in the versions we support."""
    chosen = [0]
    distances = np.full(len(points), np.inf)
    for _ in range(count - 1):
        distances = np.minimum(distances, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
        shares = np.cumsum(distances)
        chosen.append(int(shares.searchsorted(rng.random() * shares[-1], "right")))
    return points[chosen]
