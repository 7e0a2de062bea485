"""What a proposal needs to know of an output's numbers, in a form that adds up over partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..likelihoods.varying import beyond_the_fence

# Whole numbers that all exceed this are taken for rounded measurements, such as prices or years.
_SMALL = 20


class Moments(NamedTuple):
    size: int = 0
    mean: float = 0.0
    spread: float = 0.0
    skew: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        return cls.joined(np.c_[np.ones(len(values)), values, np.zeros((len(values), 2))])

    @classmethod
    def joined(cls, parts: np.ndarray) -> "Moments":
        """:param parts: a row of moments for each."""
        sizes, means, spreads, skews = parts.T
        if not sizes.any():
            return cls()
        mean = np.average(means, weights=sizes)
        spread = np.sqrt(np.average((means - mean) ** 2 + spreads**2, weights=sizes))
        gaps, ratios = (each / (spread or 1.0) for each in (means - mean, spreads))
        skew = np.average(skews * ratios**3 + 3 * gaps * ratios**2 + gaps**3, weights=sizes)
        return cls(int(sizes.sum()), float(mean), float(spread), float(skew))

    def coarse(self, least: int) -> "Moments":
        """Rounded, since a few values could be solved for. Fewer than `least` give none."""
        if self.size < least:
            return Moments()
        spread = _rounded(self.spread, 8)
        mean = round(8 * self.mean / spread) * spread / 8 if spread else self.mean
        return Moments(self.size, mean, spread, round(self.skew, 1))


class Counts(NamedTuple):
    """:ivar small: of the values above zero and up to `_SMALL`.
    :ivar shares: of those between 0 and 1, and `percentages` between 0 and 100.
    """

    size: int
    negatives: int
    zeros: int
    ones: int
    small: int
    fractions: int
    hundreds: int
    shares: int
    percentages: int


class Tally(NamedTuple):
    """The last five describe the positive values alone.

    :ivar bulk: the moments without any far values, which alone would make a column look skewed.
    :ivar repeats: how often the commonest occurs, less one. A largest value of 1 or 100 is aside.
    :ivar step: about the unit that they are rounded to.
    """

    counts: Counts
    moments: Moments
    bulk: Moments
    logs: Moments
    distinct: int
    repeats: int
    least: float
    step: float

    @classmethod
    def of(cls, y: np.ndarray) -> "Tally":
        y = y[np.isfinite(y)]
        kinds = y < 0, y == 0, y == 1, (y > 0) & (y <= _SMALL), y != np.round(y)
        limits = y == 100, (y > 0) & (y < 1), (y > 0) & (y < 100)
        amounts, repeats = np.unique(y[y > 0], return_counts=True)
        repeats = repeats[:-1] if y.max(initial=0) in (1, 100) else repeats
        return cls(
            counts=Counts(len(y), *(int(each.sum()) for each in (*kinds, *limits))),
            moments=Moments.of(y),
            bulk=Moments.of(y[~beyond_the_fence(y)]),
            logs=Moments.of(np.log(y[y > 0])),
            distinct=len(amounts),
            repeats=int(repeats.max(initial=1)) - 1,
            least=float(amounts.min(initial=np.inf)),
            step=_step(amounts),
        )

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        counts, moments, bulk, logs, distinct, repeats, least, step = zip(*parts, strict=True)
        total = Counts(*np.sum(counts, axis=0).tolist())
        return cls(
            counts=total,
            moments=Moments.joined(np.array(moments)),
            bulk=Moments.joined(np.array(bulk)),
            logs=Moments.joined(np.array(logs)),
            # Partitions share their small whole numbers, but hardly any other values.
            distinct=sum(distinct) if total.fractions or not total.small else max(distinct),
            repeats=sum(repeats),
            least=min(least),
            step=min(step),
        )

    def coarse(self, least: int) -> "Tally":
        """With no number from which a value could be worked out."""
        is_enough, others = self.logs.size >= least, self.counts.size - self.counts.zeros
        # The difference of the two would tell of the few far values, so only one leaves.
        moments = Moments() if 0 < others < least else self.bulk.coarse(least)
        return self._replace(
            moments=moments,
            bulk=moments,
            logs=self.logs.coarse(least),
            least=_rounded(self.least, 1) if is_enough else np.inf,
            step=_rounded(self.step, 1) if is_enough else np.inf,
        )


def _step(amounts: np.ndarray) -> float:
    """Few values may all be several units apart, but their distances then differ by one."""
    gaps = np.sort(np.diff(amounts))
    finer = np.diff(gaps)
    return float(np.append(gaps[:1], finer[finer > 1e-2 * gaps[:1].sum()]).min(initial=np.inf))


def _rounded(size: float, steps: int) -> float:
    """To the nearest of this many steps in each doubling."""
    return float(2 ** (np.round(steps * np.log2(size)) / steps)) if size else 0.0
