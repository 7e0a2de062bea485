"""A sketch of one output's rows: bins, each of which stands for several neighbours.

A site is precise, but only near the fit that it was made at. A sketch is coarse, but owes nothing
to any fit. So streams and ensembles fit a pilot model to rows that are drawn from their sketches,
and each site that does not hold at the pilot is made again, from such rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special, stats
from scipy.cluster.vq import vq

from ..core.nugget import root_of
from ..likelihoods import OutputLikelihood
from ..storage import INTEGER, NUMERIC, saved
from .neighbourhoods import (
    APART,
    MOST_POOLED,
    People,
    coarsened,
    means,
    neighbourhoods,
    sample,
    totals,
)
from .values import (
    GAP_CLASSES,
    censoring_classes,
    from_value_and_class,
    special_values,
    value_and_class,
    with_censoring,
)

FEWEST_ROWS = 3
PILOT_ROWS, _ROWS_FOR_A_SITE, _MOST_COPIES = 3000, 2000, 8
# Beside an input's spread of one, these keep a neighbourhood narrow in y, and to few labels.
_VALUE_WEIGHT, _LABEL_WEIGHT = 2.0, 1.5
# Thinning a sketch or a site leaves this share of its slots free, so that it is seldom needed.
HEADROOM = 0.15


@saved(
    labels=[INTEGER],
    **dict.fromkeys(["mass", "mean", "spread", "gram", "limits", "whole"], NUMERIC),
)
class Sketch(NamedTuple):
    """C bins. The columns are the inputs, y, y's class and any censoring's classes.

    A column of labels is an indicator for each, so its means are their shares. These W coordinates
    have the A numbers first.

    :ivar labels: the number of each column's labels, or zero if it holds numbers.
    :ivar mass: the rows [C] that each bin stands for.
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
        people: People | None = None,
        weight: Any = 1.0,
    ) -> "Sketch":
        """:param observed: y and its censoring flags, as columns."""
        rows = _single_rows(output, X, observed, input_labels, weight).filled()
        people = people and people.take(sample(len(X), MOST_POOLED))
        least = (people.fewest if people else FEWEST_ROWS) * np.median(rows.mass)
        return rows.combined(neighbourhoods(rows.points(), rows.mass, most, least, people))

    @classmethod
    def of_table(cls, table: np.ndarray, labels: Sequence[int]) -> "Sketch":
        """A bin for each row of any columns of numbers and labels, with no limits."""
        rows, none = coordinates(table, labels), np.zeros((2, 0))
        gram = np.zeros((rows.shape[1],) * 2)
        return cls(tuple(labels), np.ones(len(rows)), rows, 0 * rows, gram, none, none[0])

    @classmethod
    def empty(cls, output: OutputLikelihood, input_labels: Sequence[int]) -> "Sketch":
        labels, D = (*input_labels, *labels_of_output(output)), len(input_labels)
        none = cls.of_table(np.zeros((0, len(labels))), labels)
        return none._replace(limits=np.zeros((2, D)), whole=np.ones(D + 1))

    def absorbing(
        self, output: OutputLikelihood, X: np.ndarray, observed: np.ndarray, weight: Any, most: int
    ) -> "Sketch":
        """With more rows, which form bins of their own or join the nearest old ones."""
        old, input_labels = len(self.mass), self.labels[: X.shape[1]]
        if not old:
            return self.of(output, X, observed, input_labels, most, weight=weight)
        both = self.beside(_single_rows(output, X, observed, input_labels, weight)).filled()
        points, owner = both.points(), np.arange(len(both.mass))
        near = np.append(np.unique(vq(points[old:], points[:old])[0]), owner[old:])
        least = FEWEST_ROWS * np.median(both.mass[old:])
        # They get the slots that are free, or else their fair share.
        fair = np.ceil((1 - HEADROOM) * most * both.mass[near].sum() / both.mass.sum())
        sets = int(max(most - (len(owner) - len(near)), fair))
        owner[near] = old + neighbourhoods(points[near], both.mass[near], sets, least)
        owner = np.unique(owner, return_inverse=True)[1]
        joined, grown = both.combined(owner), np.intersect1d(owner[:old], owner[old:])

        # Rows that come one by one can only join, so a bin with twice its share is halved.
        share = max(FEWEST_ROWS, joined.mass.sum() / most)
        return joined.halved(grown[joined.mass[grown] >= 2 * share]).within(most)

    def within(self, most: int) -> "Sketch":
        """With no more than that many bins."""
        if len(self.mass) <= most:
            return self
        return self.pooled(round((1 - HEADROOM) * most), FEWEST_ROWS)

    def pooled(self, most: int, least: float) -> "Sketch":
        """With up to `most` bins, each of at least `least` rows."""
        return self.combined(neighbourhoods(self.points(), self.mass, most, least))

    def relabelled(self, places: Mapping[int, np.ndarray], counts: Sequence[int]) -> "Sketch":
        """With a new code for each label of some inputs, which then have `counts` labels."""
        labels, A = (*counts, *self.labels[len(counts) :]), self.labels.count(0)
        blocks = (
            np.eye(new)[places[d][:old] if d in places else slice(None)]
            for d, (old, new) in enumerate(zip(self.labels, labels, strict=True))
            if old
        )
        joining = linalg.block_diag(np.eye(A), *blocks)
        mean, kept = self.mean @ joining, joining * (joining.sum(axis=0) == 1)
        spread = np.c_[self.spread[:, :A], np.sqrt(np.maximum(mean - mean**2, 0.0))[:, A:]]
        return self._replace(
            labels=labels, mean=mean, spread=spread, gram=kept.T @ self.gram @ kept
        )

    def coarse(self, least: int) -> "Sketch":
        """With no number that rests on fewer than `least` rows, if each bin has that many."""
        A, D = self.labels.count(0), self.limits.shape[1]
        mean, spread, is_label = self.mean.copy(), self.spread.copy(), np.array(self.labels[:D]) > 0
        # Where some rows have a special value, y's mean may be that of a few others.
        few = np.round(self.mass * (1 - self.shares_of_numbers())) > 0
        mean[few, A - 1], spread[few, A - 1] = min(mean[~few, A - 1], default=0.0), 0.0
        found = self._replace(mean=mean, spread=spread).rounded(least, inwards=True)
        limits = np.outer([0.0, 1.0], np.subtract(self.labels[:D], 1))
        limits[:, ~is_label] = np.quantile(found.mean[:, : A - 1], [0, 1], axis=0)
        return found._replace(limits=np.where(self.whole[:D] > 0, np.round(limits), limits))

    def rounded(self, least: int, inwards: bool = False) -> "Sketch":
        """See `coarsened`."""
        A, mean, spread = self.labels.count(0), self.mean.copy(), self.spread.copy()
        mean[:, :A], spread[:, :A] = coarsened(mean[:, :A], spread[:, :A], self.mass, inwards)
        # What varies in few bins would show how single rows differ from their bins.
        is_common = np.count_nonzero(spread, axis=0) >= least
        gram = self.gram * (np.outer(is_common, is_common) | np.eye(len(is_common), dtype=bool))
        return self._replace(mean=mean, spread=spread, gram=gram)

    def take(self, which: np.ndarray) -> "Sketch":
        mass, mean, spread = self.mass[which], self.mean[which], self.spread[which]
        return self._replace(mass=mass, mean=mean, spread=spread)

    def shares_of_numbers(self) -> np.ndarray:
        """Of each bin's rows, whose y is none of the special values."""
        return self.of_column(self.mean, self.limits.shape[1] + 1)[:, 0]

    def means_of(self, column: int) -> np.ndarray:
        """Of an input that holds numbers."""
        return self.of_column(self.mean, column)[:, 0]

    def of_column(self, values: np.ndarray, column: int) -> np.ndarray:
        """The part of some values [..., W] that is for one column: its number, or its labels."""
        before, count = self.labels[:column], self.labels[column]
        start = self.labels.count(0) + sum(before) if count else before.count(0)
        return values[..., start : start + max(count, 1)]

    def centres(self) -> np.ndarray:
        """A row for each bin, with its means and its commonest labels."""
        parts = ((self.of_column(self.mean, d), count) for d, count in enumerate(self.labels))
        return np.column_stack([own.argmax(axis=1) if count else own for own, count in parts]) * 1.0

    def draw(
        self, output: OutputLikelihood, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and y with its flags, for `share` times as many rows as it stands for.

        :param output: the likelihood that it was made with.
        """
        table, D = self.table(share, rng), self.limits.shape[1]
        X = np.where(self.whole[:D] > 0, np.round(table[:, :D]), table[:, :D]).clip(*self.limits)
        y = from_value_and_class(output, X, table[:, D], table[:, D + 1].astype(int))
        return X, with_censoring(output, y, table[:, D + 2 :])

    def table(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """`share` times as many rows as it stands for, in its own columns."""
        ends = np.floor(share * self.mass.cumsum() + rng.random()).astype(int)
        counts = np.diff(ends, prepend=0)
        owner, is_label = np.repeat(np.arange(len(counts)), counts), np.array(self.labels) > 0
        mean, spread, A = self.mean[owner], self.spread[owner], self.labels.count(0)
        table = np.zeros((len(owner), len(self.labels)))

        # Evenly spaced levels, in a random order, give each bin its shares of the labels.
        for column in np.flatnonzero(is_label).tolist():
            ranks = np.lexsort((rng.random(len(owner)), owner)) - (ends - counts)[owner]
            levels = (ranks + rng.random(len(counts))[owner]) / counts[owner]
            below = self.of_column(mean, column)[:, :-1].cumsum(axis=1)
            table[:, column] = np.sum(below <= levels[:, None], axis=1)

        given = ((coordinates(table, self.labels) - mean) / _unit(mean, spread))[:, A:]
        slopes = np.linalg.lstsq(self.gram[A:, A:], self.gram[A:, :A], rcond=1e-9)[0]
        left = self.gram[:A, :A] - self.gram[:A, A:] @ slopes
        noise = _balanced_noise(owner, A, rng) @ root_of(left).T
        scales = np.sqrt(np.maximum(self.gram.diagonal()[:A], 1.0))
        table[:, ~is_label] = mean[:, :A] + spread[:, :A] * (given @ slopes + noise / scales)
        return table

    def shifted(self, move: np.ndarray) -> "Sketch":
        """With its inputs moved by an amount [D]."""
        numbers, mean = move[np.array(self.labels[: len(move)]) == 0], self.mean.copy()
        mean[:, : len(numbers)] += numbers
        whole = self.whole * np.append(move == np.round(move), True)
        return self._replace(mean=mean, limits=self.limits + move, whole=whole)

    def beside(self, other: "Sketch") -> "Sketch":
        limits = np.vstack([self.limits, other.limits])
        return Sketch(
            self.labels,
            np.append(self.mass, other.mass),
            np.vstack([self.mean, other.mean]),
            np.vstack([self.spread, other.spread]),
            self.gram + other.gram,
            np.stack([limits.min(axis=0), limits.max(axis=0)]),
            self.whole * other.whole,
        )

    def filled(self) -> "Sketch":
        """Where all the rows have a special value, the number for y is the least of the others."""
        mean, A, has_number = self.mean.copy(), self.labels.count(0), self.shares_of_numbers() > 0
        mean[~has_number, A - 1] = min(mean[has_number, A - 1], default=0.0)
        return self._replace(mean=mean)

    def points(self) -> np.ndarray:
        """The bins, in coordinates that have no units and no long tails."""
        A, D = self.labels.count(0), self.limits.shape[1]
        scores = special.ndtri(stats.rankdata(self.mean[:, :A], axis=0) / (len(self.mass) + 1))
        scores[:, -1] *= _VALUE_WEIGHT
        of_y = np.arange(sum(self.labels)) >= sum(self.labels[:D])
        return np.hstack([scores, np.where(of_y, APART, _LABEL_WEIGHT) * self.mean[:, A:]])

    def combined(self, owner: np.ndarray) -> "Sketch":
        """One bin for each set, with the same mass, means and spreads."""
        mass, mean = totals(self.mass, owner), means(self.mean, owner, self.mass)
        squares = np.square(self.mean - mean[owner]) + np.square(self.spread)
        spread = np.sqrt(means(squares, owner, self.mass))
        unit = _unit(mean, spread)[owner]
        between = (self.mean - mean[owner]) / unit
        within = self.mass @ np.square(self.spread / unit)
        kept = np.sqrt(within / np.where(self.gram.diagonal() > 0, self.gram.diagonal(), np.inf))
        gram = np.outer(kept, kept) * self.gram + between.T @ (self.mass[:, None] * between)
        return self._replace(mass=mass, mean=mean, spread=spread, gram=gram)

    def halved(self, which: np.ndarray) -> "Sketch":
        """With some bins cut in two across their widest number, as if they were normal."""
        A, move = self.labels.count(0), np.zeros_like(self.mean)
        sizes = np.sqrt(np.maximum(self.gram.diagonal()[:A], 1e-300))
        whole = self.combined(np.zeros(len(self.mass), int))
        widest = (self.spread[which] / _unit(whole.mean, whole.spread))[:, :A].argmax(axis=1)
        correlation = self.gram[widest, :A] / np.outer(sizes[widest], sizes)
        move[which, :A] = stats.halfnorm.mean() * correlation * self.spread[which, :A]
        mass = np.where(move.any(axis=1), 0.5, 1.0) * self.mass
        rest = self._replace(mass=mass, spread=np.sqrt(np.square(self.spread) - np.square(move)))
        upper = rest._replace(mean=self.mean + move, gram=0 * self.gram).take(move.any(axis=1))
        return rest._replace(mean=self.mean - move).beside(upper)


def share_for_a_site(count: float) -> float:
    """The share of that many rows to draw, in order to make their site again."""
    return min(_ROWS_FOR_A_SITE / max(count, 1), _MOST_COPIES)


def _single_rows(
    output: OutputLikelihood,
    X: np.ndarray,
    observed: np.ndarray,
    input_labels: Sequence[int],
    weight: Any,
) -> Sketch:
    kept = sample(len(X), MOST_POOLED)
    mass = np.broadcast_to(weight, len(X))[kept].astype(float) * (len(X) / len(kept))
    X, observed = X[kept].astype(float), observed[kept]
    y = observed[:, 0].astype(float)
    table = np.column_stack([X, *value_and_class(output, y), censoring_classes(output, observed)])
    values = np.column_stack([X, y])
    return Sketch.of_table(table, (*input_labels, *labels_of_output(output)))._replace(
        mass=mass,
        limits=np.stack([X.min(axis=0), X.max(axis=0)]),
        whole=(values == np.round(values)).all(axis=0),
    )


def labels_of_output(output: OutputLikelihood) -> tuple[int, ...]:
    """Of its columns: y, y's class and any censoring's classes."""
    return (
        0,
        1 + len(special_values(output)),
        *[2] * len(output.censoring_flags),
        *[GAP_CLASSES] * len(output.censoring_times),
    )


def coordinates(table: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """The numbers and then the indicators, [N, W]."""
    flags = [table[:, [d]] == np.arange(count) for d, count in enumerate(labels)]
    return np.hstack([table[:, np.equal(labels, 0)], *flags])


def _unit(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What standardises a deviation. One that is mere rounding becomes zero."""
    return np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)


def _balanced_noise(owner: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Standard noise [N, width] that sums to zero over each bin's several rows.

    It is uniform, since a neighbourhood has edges, and tails would cross those between classes.
    """
    noise = rng.uniform(-(3**0.5), 3**0.5, (len(owner), width))
    counts = np.bincount(owner)[owner, None]
    centred = noise - totals(noise, owner)[owner] / counts
    return np.where(counts > 1, centred * np.sqrt(counts / np.maximum(counts - 1, 1)), noise)
