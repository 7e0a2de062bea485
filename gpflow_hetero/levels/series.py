"""The series of a panel, each of which departs from the others in level, trend and season."""

from collections.abc import Sequence

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.level import matern32_between
from ..core.points import input_scales
from ..kernels.features import TimeAxis
from ..kernels.profiles import matern12_between
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import value_of
from ..words import listed
from .grouping import Grouping

_GOLDEN = (5**0.5 - 1) / 2
_OWN_SHARE = 0.1  # That each part starts with, beside the level's one.


@saved(axis=TimeAxis, weights=NUMERIC, reaches=NUMERIC, most=INTEGER)
class Series(Grouping):
    """Groups whose curves over time are a level, a short walk, any trend, and the seasons.

    A trend is a slope and a long walk.

    :param axis: the trend and the seasons that each may have. Its column is one of X's.
    :param most: how many labels there can be, or zero if new ones may come without limit.
    :ivar weights: of those parts, in proportion to their shares of the variance.
    :ivar reaches: how long the short and the long walk last, in standard deviations of the times,
        and then each season's lengthscale on its circle.
    """

    def __init__(
        self, key: tuple[int, ...], labels: np.ndarray, axis: TimeAxis, points: int, most: int
    ) -> None:
        Z, none = np.zeros((len(labels), points, 1)), np.zeros(0)
        super().__init__(key, labels, (), Z, none, np.arange(len(labels)), np.array([[0], [1]]))
        self.columns, self.axis, self.most = (axis.column,), axis, most
        positive, count = gpflow.utilities.positive(), len(axis.periods)
        weights = [1.0, *[_OWN_SHARE] * (1 + 2 * axis.trend + count)]
        self.weights = gpflow.Parameter(weights, transform=positive)
        self.reaches = gpflow.Parameter([0.2, 5.0, *[1.0] * count], transform=positive)

    def title(self, names: Sequence[str]) -> str:
        own = ["level", *["trend"] * self.axis.trend, *["season"] * bool(self.axis.periods)]
        key = " and ".join(names[d] for d in self.key)
        return f"{self.count:,} series of {key}, each with its own {listed(own)}"

    def prior_variance(self, X: tf.Tensor) -> tf.Tensor:
        times = tf.gather(X, self.columns, axis=1)[:, None]
        return self._covariance(times, times)[:, 0]

    def restart(self, X: np.ndarray) -> None:
        times = X[:, self.columns]
        self.moments.assign([times.mean(axis=0), input_scales(times)])

    def placed(self, X: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Half are a series' latest times, which matter most to a forecast.

        The others are spread by the golden ratio, so that no season can hide between them.
        """
        M, found = self.Z.shape[1], []
        for _, own in pd.Series(X[:, self.axis.column]).groupby(groups):
            times = np.unique(own)
            if len(times) > M:
                earlier = len(times) - M // 2
                turns = np.argsort(np.arange(earlier) * _GOLDEN % 1)[: M - M // 2]
                times = np.append(times[turns], times[earlier:])
            found.append(np.resize(times, M))
        return np.array(found)[..., None]

    def _covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        short, long, *reaches = tf.unstack(value_of(self.reaches))
        a, b = ((times - self.moments[0]) / self.moments[1] for times in (left, right))
        parts = [1.0, matern12_between(a / short, b / short)]
        if self.axis.trend:
            parts.append(tf.matmul(self.axis.elapsed(a), self.axis.elapsed(b), transpose_b=True))
            parts.append(matern12_between(a / long, b / long))
        phases = [tf.concat(self.axis.phases(times) or [times], -1) for times in (left, right)]
        for k, reach in enumerate(reaches):
            circles = (each[..., 2 * k : 2 * k + 2] / reach for each in phases)
            parts.append(matern32_between(*circles))
        weights = value_of(self.weights)
        shares = tf.unstack(weights / tf.reduce_sum(weights))
        return sum(share * part for share, part in zip(shares, parts, strict=True))
