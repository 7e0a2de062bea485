"""What the observed cells of some rows say about their scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Intervals(NamedTuple):
    """Each score, less its anchor, lies between `low` and `high`. All three are [N, S].

    :ivar anchor: for the classes that were not observed, the position of the score of the one that
        was. It is -1 for all other scores.
    """

    low: np.ndarray
    high: np.ndarray
    anchor: np.ndarray

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray) -> "Intervals":
        """Those of one ordered output, from ends [N] that are NaN where it was not observed."""
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        return cls(low[:, None], high[:, None], np.full((len(low), 1), -1))

    @classmethod
    def of_classes(cls, classes: np.ndarray, offsets: np.ndarray) -> "Intervals":
        """Those of one categorical output, from each row's class [N], or -1, and offsets [N, K]."""
        chosen = classes[:, None]
        beaten = (chosen >= 0) & (chosen != np.arange(offsets.shape[1]))
        offsets = np.broadcast_to(offsets, beaten.shape)
        high = np.where(beaten, np.take_along_axis(offsets, chosen, 1) - offsets, np.inf)
        return cls(np.full(high.shape, -np.inf), high, np.where(beaten, chosen, -1))

    @classmethod
    def join(cls, parts: Sequence["Intervals"]) -> "Intervals":
        spans = spans_of([part.low.shape[1] for part in parts])
        pairs = zip(parts, spans, strict=True)
        anchors = [np.where(part.anchor < 0, -1, part.anchor + span.start) for part, span in pairs]
        lows, highs, _ = zip(*parts, strict=True)
        return cls(np.hstack(lows), np.hstack(highs), np.hstack(anchors))

    @property
    def seen(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.low) | np.isfinite(self.high))

    def take(self, rows: Any) -> "Intervals":
        return Intervals(*(part[rows] for part in self))

    def without(self, scores: np.ndarray) -> "Intervals":
        """As if the outputs of these scores, a mask [S], had not been observed."""
        pairs = zip((-np.inf, np.inf, -1), self, strict=True)
        return Intervals(*(np.where(scores, blank, part) for blank, part in pairs))

    def differences(self, scores: np.ndarray, sign: float = 1.0) -> np.ndarray:
        """Take its anchor from each of the scores [N or 1, S, ...]. A `sign` of -1 undoes that."""
        if (self.anchor < 0).all():
            return scores
        scores = np.broadcast_to(scores, (len(self.anchor), *scores.shape[1:]))
        anchored = (self.anchor >= 0).reshape(*self.anchor.shape, *[1] * (scores.ndim - 2))
        anchors = scores[np.arange(len(scores))[:, None], self.anchor]
        return np.asarray(scores - sign * anchored * anchors)

    def differences_of_cov(self, cov: np.ndarray, sign: float = 1.0) -> np.ndarray:
        return self.differences(self.differences(cov, sign).transpose(0, 2, 1), sign)


def spans_of(widths: Sequence[int]) -> list[slice]:
    """The positions of each output's scores, given their numbers."""
    return [slice(end - width, end) for width, end in zip(widths, np.cumsum(widths), strict=True)]
