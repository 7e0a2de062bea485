"""A sketch of one output's rows: pseudo-rows, each of which stands for several neighbours.

A site is precise, but only near the fit that it was made at. A sketch is coarse, but owes nothing
to any fit. Rows that are drawn from it look like the data, so a stale site can be made again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from ..core.scatter import root_of
from ..likelihoods import OutputLikelihood
from ..likelihoods.cumulative import from_real_line, to_real_line
from ..storage import INTEGER, NUMERIC, saved
from .neighbourhoods import neighbourhoods

FEWEST_ROWS, _MOST_ROWS = 3, 20_000
# Beside an input's spread of one, these keep a neighbourhood narrow in y, and to one class.
_VALUE_WEIGHT, _CLASS_WEIGHT, _LABEL_WEIGHT = 2.0, 30.0, 1.5


@saved(
    labels=[INTEGER],
    **dict.fromkeys(["mass", "mean", "spread", "gram", "limits", "whole"], NUMERIC),
)
class Sketch(NamedTuple):
    """C pseudo-rows. The columns are the inputs, y, y's class and any censoring flags.

    A column of labels is an indicator for each, so its means are their shares. These W coordinates
    have the A numbers first.

    :ivar labels: the number of each column's labels, or zero if it holds numbers.
    :ivar mass: the rows [C] that each pseudo-row stands for.
    :ivar mean: their mean [C, W], and `spread` their standard deviation.
    :ivar gram: [W, W], how their standardised deviations go together, summed over all the rows.
    :ivar limits: each input's least and greatest value, [2, D].
    :ivar whole: whether each input, and then y, holds only whole numbers.
    """

    labels: Sequence[int]
    mass: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    gram: np.ndarray
    limits: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(
        cls,
        output: OutputLikelihood,
        X: np.ndarray,
        observed: np.ndarray,
        input_labels: Sequence[int],
        most: int,
    ) -> "Sketch":
        """:param observed: y and its censoring flags, as columns."""
        sample = np.sort(np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS])
        weight, X, observed = len(X) / len(sample), X[sample].astype(float), observed[sample]
        y, flags = observed[:, 0].astype(float), observed[:, 1:]
        table = np.column_stack([X, *_value_and_class(output, y), flags])
        labels = (*input_labels, 0, 1 + len(_special_values(output)), *[2] * flags.shape[1])
        rows, owners = _coordinates(table, labels)

        is_label, of_y = np.take(labels, owners) > 0, owners >= X.shape[1]
        scores = special.ndtri(stats.rankdata(rows[:, ~is_label], axis=0) / (len(rows) + 1))
        weights = np.where(
            is_label, np.where(of_y, _CLASS_WEIGHT, _LABEL_WEIGHT), np.where(of_y, _VALUE_WEIGHT, 1)
        )
        points = weights * np.hstack([scores, rows[:, is_label]])
        owner = neighbourhoods(points, most, FEWEST_ROWS)

        mean = _means(rows, owner)
        spread = np.sqrt(_means(np.square(rows - mean[owner]), owner))
        standard = _standardised(rows, mean[owner], spread[owner])
        values = np.column_stack([X, y])
        return cls(
            labels,
            weight * np.bincount(owner),
            mean,
            spread,
            standard.T @ standard,
            np.stack([X.min(axis=0), X.max(axis=0)]),
            (values == np.round(values)).all(axis=0),
        )

    def draw(
        self, output: OutputLikelihood, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and y with its flags, for `share` times as many rows as it stands for.

        :param output: the likelihood that it was made with.
        """
        ends = np.floor(share * self.mass.cumsum() + rng.random()).astype(int)
        counts, D = np.diff(ends, prepend=0), self.limits.shape[1]
        owner, is_label = np.repeat(np.arange(len(counts)), counts), np.array(self.labels) > 0
        mean, spread, A = self.mean[owner], self.spread[owner], self.labels.count(0)
        table = np.zeros((len(owner), len(self.labels)))

        # Evenly spaced levels, in a random order, give each pseudo-row its shares of the labels.
        start = A
        for column in np.flatnonzero(is_label):
            ranks = np.lexsort((rng.random(len(owner)), owner)) - (ends - counts)[owner]
            levels = (ranks + rng.random(len(counts))[owner]) / counts[owner]
            below = mean[:, start : start + self.labels[column] - 1].cumsum(axis=1)
            table[:, column] = np.sum(below <= levels[:, None], axis=1)
            start += self.labels[column]

        given = _standardised(_coordinates(table, self.labels)[0], mean, spread)[:, A:]
        slopes = np.linalg.lstsq(self.gram[A:, A:], self.gram[A:, :A], rcond=1e-9)[0]
        left = self.gram[:A, :A] - self.gram[:A, A:] @ slopes
        noise = _balanced_noise(owner, A, rng) @ root_of(left).T
        scales = np.sqrt(np.maximum(self.gram.diagonal()[:A], 1.0))
        table[:, ~is_label] = mean[:, :A] + spread[:, :A] * (given @ slopes + noise / scales)

        X = np.clip(np.where(self.whole[:D], np.round(table[:, :D]), table[:, :D]), *self.limits)
        y = _from_value_and_class(output, X, table[:, D], table[:, D + 1].astype(int))
        return X, np.column_stack([y, table[:, D + 2 :]])

    def shifted(self, move: np.ndarray) -> "Sketch":
        """With its inputs moved by an amount [D]."""
        numbers, mean = move[np.array(self.labels[: len(move)]) == 0], self.mean.copy()
        mean[:, : len(numbers)] += numbers
        whole = self.whole & np.append(move == np.round(move), True)
        return self._replace(mean=mean, limits=self.limits + move, whole=whole)


def _special_values(output: OutputLikelihood) -> np.ndarray:
    """The values that are classes of their own, and are never averaged with others."""
    if output.kind == "count":
        return np.zeros(1)
    if output.kind == "binary" and not hasattr(output, "codes"):
        return np.arange(2.0)
    return np.asarray(getattr(output, "codes", output.atoms), float)


def _range(output: OutputLikelihood) -> tuple[float, float]:
    return (0.0, np.inf) if output.kind == "count" else output.support


def _value_and_class(output: OutputLikelihood, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """y on the real line, and its place among the special values, where 0 is none of them."""
    special_values = _special_values(output)
    classes = (y[:, None].astype(np.float32) == special_values.astype(np.float32)) @ np.arange(
        1, len(special_values) + 1
    )
    values = to_real_line(y, *_range(output))
    return np.where(classes, min(values[classes == 0], default=0.0), values), classes


def _from_value_and_class(
    output: OutputLikelihood, X: np.ndarray, values: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    y = from_real_line(values, *_range(output))
    if output.kind == "count":
        y = np.minimum(np.maximum(np.round(y), 1), output.largest_value(X))
    return np.where(classes, np.append(0.0, _special_values(output))[classes], y)


def _coordinates(table: np.ndarray, labels: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and then the indicators [N, W], and the column that each comes from."""
    numbers = np.flatnonzero(np.equal(labels, 0))
    flags = [table[:, [d]] == np.arange(count) for d, count in enumerate(labels)]
    owners = np.concatenate([numbers, np.repeat(np.arange(len(labels)), labels)])
    return np.hstack([table[:, numbers], *flags]), owners


def _means(rows: np.ndarray, owner: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.bincount(owner), 1)
    return np.column_stack([np.bincount(owner, column) / counts for column in rows.T])


def _standardised(rows: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return (rows - mean) / np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)


def _balanced_noise(owner: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal noise [N, width] that sums to zero over each pseudo-row's several rows."""
    noise = rng.normal(size=(len(owner), width))
    if not len(owner):
        return noise
    counts = np.bincount(owner)[owner, None]
    centred = (noise - _means(noise, owner)[owner]) * np.sqrt(counts / np.maximum(counts - 1, 1))
    return np.where(counts > 1, centred, noise)
