"""A rough picture of the outputs, in which to look for local structure before any fit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.points import winsorised
from ..likelihoods import OutputLikelihood

# Columns [n, F] at the rows whose numbers it is given.
Basis = Callable[[np.ndarray], np.ndarray]

_MOST_FEATURES, _MOST_KNOTS, _ROWS_PER_FEATURE = 300, 8, 10
_MOST_CLASSES = 4
SAMPLE_ROWS = 10_000  # That a quick regression learns from.


class Residuals(NamedTuple):
    """Columns [N, T] that stand for the outputs, with unit variance before anything was taken out.

    :ivar values: what an additive model of the inputs leaves, or zero where a column is not `seen`.
    :ivar outputs: the output that each column stands for.
    :ivar effects: the knots of each input in that model, and its effect [knots, T] at them.
    """

    values: np.ndarray
    seen: np.ndarray
    outputs: np.ndarray
    effects: dict[int, tuple[np.ndarray, np.ndarray]]

    def with_gaps(self) -> np.ndarray:
        """The values, with NaN where they are not seen."""
        return np.where(self.seen, self.values, np.nan)

    def by_output(self) -> np.ndarray:
        """[N, P], the first of those columns for each output."""
        return self.with_gaps()[:, np.unique(self.outputs, return_index=True)[1]]

    def effect(self, X: np.ndarray, inputs: Sequence[int], target: int) -> np.ndarray:
        """What some inputs added to one column, at any rows."""
        own = [(X[:, d], *self.effects[d]) for d in inputs]
        return np.sum([np.interp(x, at, effect[:, target]) for x, at, effect in own], axis=0)


def additive_residuals(
    X: np.ndarray,
    Y: np.ndarray,
    outputs: Sequence[OutputLikelihood],
    inputs: Sequence[int],
    categories: Sequence[int],
    further: Basis | None,
) -> Residuals:
    """Take a piecewise linear effect of each of the `inputs` out of every output.

    :param further: columns whose linear effects are taken out too.
    """
    pairs = zip(Y.T, outputs, strict=True)
    parts = [_as_numbers(per_unit(X, y, output), output) for y, output in pairs]
    targets = np.hstack(parts)
    seen, targets = ~np.isnan(targets), np.nan_to_num(targets)
    sample = np.random.default_rng(0).permutation(len(X))[:SAMPLE_ROWS]
    budget = min(_MOST_FEATURES, len(X) // _ROWS_PER_FEATURE) // max(len(inputs), 1)
    shares = np.linspace(0, 1, np.clip(budget, 2, _MOST_KNOTS))
    knots = {
        d: np.unique(X[sample, d] if d in categories else np.quantile(X[sample, d], shares))
        for d in inputs
    }

    def features(rows: np.ndarray) -> np.ndarray:
        hats = [
            np.interp(X[rows, d], at, one) for d, at in knots.items() for one in np.eye(len(at))
        ]
        return np.vstack([np.empty((0, len(rows))), *hats, *(further(rows).T if further else ())]).T

    basis = features(sample)
    weights = np.zeros((basis.shape[1], targets.shape[1]))
    for columns in observed_alike(seen[sample]):
        rows = seen[sample, columns[0]]
        A, y = basis[rows], targets[sample[rows]][:, columns]
        weights[:, columns] = np.linalg.solve(A.T @ A + np.eye(A.shape[1]), A.T @ y)
    for rows in np.array_split(np.arange(len(X)), -(-len(X) // SAMPLE_ROWS)):
        targets[rows] -= (features(rows) @ weights) * seen[rows]
    by_input = np.split(weights, np.cumsum([len(at) for at in knots.values()]))
    effects = {d: (at, part) for (d, at), part in zip(knots.items(), by_input, strict=False)}
    owners = np.repeat(np.arange(len(parts)), [each.shape[1] for each in parts])
    return Residuals(targets, seen, owners, effects)


def centred(values: np.ndarray, *labels: Any, by: str = "mean") -> np.ndarray:
    """Values [N, ...] less the mean or median of each label's rows, for each kind in turn.

    :param labels: each is [N], or [N, K] if several columns make up a label.
    """
    for own in labels:
        groups = pd.DataFrame(values).groupby(list(np.c_[own].T))
        values = values - groups.transform(by).to_numpy().reshape(values.shape)
    return values


def observed_alike(seen: np.ndarray) -> list[list[int]]:
    """The sets of columns that are seen on the same rows, and so can share linear algebra."""
    sets: dict[bytes, list[int]] = {}
    for column in range(seen.shape[-1]):
        sets.setdefault(seen[..., column].tobytes(), []).append(column)
    return list(sets.values())


def per_unit(X: np.ndarray, y: np.ndarray, output: OutputLikelihood) -> np.ndarray:
    """A count over its exposure or its trials."""
    amounts = X[:, list(output.input_columns if output.kind == "count" else ())].prod(axis=1)
    return np.asarray(y / np.where(amounts > 0, amounts, np.nan))


def _as_numbers(y: np.ndarray, output: OutputLikelihood) -> np.ndarray:
    """Standardised columns that are smooth where the output's functions are, with NaN as in y."""
    seen = ~np.isnan(y)
    if not seen.any():
        return y[:, None]
    values = y[seen, None]
    if output.kind == "categorical":
        classes, counts = np.unique(values, return_counts=True)
        values = 1.0 * (values == classes[np.argsort(-counts)[:_MOST_CLASSES]])
    elif output.support[0] == 0 and output.link != "identity" and values.any():
        values = np.log(values + values[values > 0].min() * (values.min() == 0))
    values = winsorised(values)
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    columns = np.full((len(y), values.shape[1]), np.nan)
    columns[seen] = (values - values.mean(axis=0)) / spread
    return columns
