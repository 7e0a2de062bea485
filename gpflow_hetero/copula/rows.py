"""The joint predictive distribution of each row's outputs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..likelihoods import Predictive
from .classes import class_offsets
from .estimate import Classes
from .intervals import Intervals, spans_of
from .matrices import outer, power
from .noise import score_slopes
from .propagation import conditioned_draws, given_the_others
from .scores import observed, values_at
from .statistics import Copula


class JointRows:
    """Some rows' predictive distributions, and the covariance of their scores.

    :param predictives: those of the outputs that have scores.
    :param groups: the functions of each of them.
    :param root: [N, J, R], whose product with its transpose is the covariance of the functions.
    :param Y: their encoded values, and `sides` says which of those are censored.
    """

    def __init__(
        self,
        copula: Copula,
        predictives: Sequence[Predictive],
        groups: Sequence[Sequence[int]],
        root: np.ndarray,
        Y: np.ndarray,
        sides: np.ndarray,
    ) -> None:
        self.cells = [observed(*each) for each in zip(predictives, Y.T, sides.T, strict=True)]
        self._missing = np.isnan(Y)
        self._copula, self._predictives, self._groups = copula, predictives, groups
        widths = [width for width in copula.widths if width]
        self._spans, self._slopes, loadings, shares = spans_of(widths), [], [], []
        for predictive, group, K in zip(predictives, groups, widths, strict=True):
            slopes = score_slopes(predictive)
            moves = slopes @ root[:, group]
            # One of a categorical output's scores is redundant.
            signal = np.square(moves).sum(axis=(1, 2))[:, None, None] / max(K - 1, 1)
            self._slopes.append(slopes / np.sqrt(1 + signal))
            loadings.append(moves / np.sqrt(1 + signal))
            shares.append(np.repeat(signal[:, 0] / (1 + signal[:, 0]), K, axis=1))
        self.loadings, self._share = np.concatenate(loadings, axis=1), np.hstack(shares)

    def given(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The arguments of each output's `ConditionalPredictive`."""
        moments = given_the_others(self._cov, self._intervals, self._spans)
        found, others = [], np.sum(~self._missing, axis=1, keepdims=True) - ~self._missing
        for p, (span, (mean, cov)) in enumerate(zip(self._spans, moments, strict=True)):
            shift, stretch = self._selection(others[:, p] > 0, span)
            found.append((self._offsets[p] + shift + stretch * mean, outer(stretch) * cov))
        return found

    def draws_given(self, F: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Each output's scores [count, N, K], plus any offsets, given the other cells.

        :param F: joint draws of the functions less their mean, [count, N, J], which link the rows.
        """
        pairs = zip(self._slopes, self._groups, strict=True)
        signal = np.hstack([slopes @ F.transpose(1, 2, 0)[:, group] for slopes, group in pairs])
        noise = power(self._copula.noise, 0.5) @ rng.normal(size=signal.shape)
        mixed = signal + np.sqrt(1 - self._share)[..., None] * noise
        standard = power(self._blend(self._share), -0.5) @ mixed
        joint = conditioned_draws(self._cov, self._intervals, power(self._cov, 0.5) @ standard, rng)
        draws = []
        for p, (span, (mean, cov)) in enumerate(zip(self._spans, self.given(), strict=True)):
            alone = mean[..., None] + power(cov, 0.5) @ standard[:, span]
            shift, stretch = self._selection(~self._missing.all(axis=1), span)
            missing = (self._offsets[p] + shift)[..., None] + stretch[..., None] * joint[:, span]
            scores = np.where(self._missing[:, p, None, None], missing, alone)
            draws.append(scores.transpose(2, 0, 1))
        return draws

    def _selection(self, informed: np.ndarray, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """`Copula.selection` as [N, K], with no shift or stretch on rows that are not informed."""
        shift, stretch = (each[span] for each in self._copula.selection)
        return informed[:, None] * shift, np.where(informed[:, None], stretch, 1.0)

    @cached_property
    def _cov(self) -> np.ndarray:
        """Near the data, errors in f are averages of the noise, and so are correlated as it is.

        q's independent latents miss that, so use q only for the variance above the usual leverage.
        """
        usual = np.minimum(self._copula.leverage, self._share)
        return self._blend((self._share - usual) / (1 - usual))

    def _blend(self, share: np.ndarray) -> np.ndarray:
        """The covariance [N, S, S] of scores that owe this share of their variance to f."""
        scale = np.sqrt(share / np.where(self._share > 0, self._share, 1.0))
        loadings = scale[..., None] * self.loadings
        noise = outer(np.sqrt(1 - share)) * self._copula.noise
        return np.asarray(noise + loadings @ loadings.transpose(0, 2, 1))

    @cached_property
    def _offsets(self) -> list[np.ndarray]:
        return [
            class_offsets(predictive.probabilities(), self._cov[:, span, span])
            if predictive.kind == "categorical"
            else np.zeros((len(predictive), 1))
            for predictive, span in zip(self._predictives, self._spans, strict=True)
        ]

    @cached_property
    def _intervals(self) -> Intervals:
        shift, stretch = self._copula.selection
        parts = [
            Intervals.of_classes(each.classes, offsets) if isinstance(each, Classes) else each
            for each, offsets in zip(self.cells, self._offsets, strict=True)
        ]
        low, high, anchor = Intervals.join(parts)
        return Intervals((low - shift) / stretch, (high - shift) / stretch, anchor)


def values_of(predictive: Predictive, scores: np.ndarray) -> np.ndarray:
    """The encoded values [count, N] that an output's `JointRows.draws_given` stand for."""
    if predictive.kind == "categorical":
        return np.asarray(predictive.codes[scores.argmax(axis=-1)])
    return values_at(predictive, scores[..., 0])
