"""The series of a panel, each of which departs from the others in level, trend and season."""

from collections.abc import Sequence

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.constants import golden

from ..core.level import matern32_between
from ..core.points import input_scales
from ..kernels.features import TimeAxis
from ..kernels.profiles import matern12_between
from ..kernels.shocks import shock_coordinates, shock_covariance
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved
from ..transforms import value_of
from ..words import listed
from .grouping import Grouping

_OWN_SHARE = 0.1  # That each part starts with, beside the level's one.


@saved(axis=TimeAxis, shocks=NUMERIC, weights=NUMERIC, reaches=NUMERIC, most=INTEGER)
class Series(Grouping):
    """Groups whose curves over time are a level, a short walk, any trend, the seasons and shocks.

    A trend is a slope and a long walk.

    :param axis: the trend and the seasons that each may have. Its column is one of X's.
    :param shocks: [G, room, 3], those that each has alone, in the spread of the series' levels.
    :param most: how many labels there can be, or zero if new ones may come without limit.
    :ivar weights: of those parts, in proportion to their shares of the variance.
    :ivar reaches: how long the short and the long walk last, in standard deviations of the times,
        and then each season's lengthscale on its circle.
    """

    by_group = "Z", "shocks"

    def __init__(
        self,
        key: tuple[int, ...],
        labels: np.ndarray,
        axis: TimeAxis,
        shocks: np.ndarray,
        points: int,
        most: int,
    ) -> None:
        Z, none = np.zeros((len(labels), points, 1)), np.zeros(0)
        super().__init__(key, labels, (), Z, none, np.arange(len(labels)), np.array([[0], [1]]))
        self.columns, self.axis, self.most = (axis.column,), axis, most
        self.shocks = state_variable(shocks)
        positive, count = gpflow.utilities.positive(), len(axis.periods)
        weights = [1.0, *[_OWN_SHARE] * (1 + 2 * axis.trend + count), *[1.0] * bool(shocks.size)]
        self.weights = gpflow.Parameter(weights, transform=positive)
        self.reaches = gpflow.Parameter([0.2, 5.0, *[1.0] * count], transform=positive)

    def title(self, names: Sequence[str]) -> str:
        own = ["level", *["trend"] * self.axis.trend, *["season"] * bool(self.axis.periods)]
        key = " and ".join(names[d] for d in self.key)
        return f"{self.count:,} series of {key}, each with its own {listed(own)}"

    def prior_variance(self, X: tf.Tensor) -> tf.Tensor:
        points = self._points(X)[:, None]
        return self._covariance(points, points)[:, 0]

    def restart(self, X: np.ndarray) -> None:
        times = X[:, self.columns]
        self.moments.assign([times.mean(axis=0), input_scales(times)])

    def placed(self, X: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Half are a series' latest times, which matter most to a forecast.

        The others are at the edges of its shocks, and spread by the golden ratio, so that no season
        can hide between them.
        """
        M, found, shocks = self.Z.shape[1], [], self.shocks.numpy()
        positions = self.positions_of(X[:, self.key])
        for _, own in pd.Series(X[:, self.axis.column]).groupby(groups):
            times, table = np.unique(own), shocks[positions[own.index[0]]]
            edges = np.searchsorted(times, table[table[:, 2] > 0, :2])
            turns = np.arange(len(times)) * golden % 1
            turns[np.r_[edges - 1, edges].clip(0, len(times) - 1)] = turns[-(M // 2) :] = -1
            found.append(np.resize(times[np.argsort(turns)[:M]], M))
        return np.array(found)[..., None]

    def _points(self, X: tf.Tensor) -> tf.Tensor:
        groups, known = self.locate(X)
        shocks = tf.gather(self.shocks, groups[:, 0]) * known[..., None]
        return _with_shocks(super()._points(X), shocks)

    def _inducing(self, groups: tf.Tensor) -> tf.Tensor:
        return _with_shocks(super()._inducing(groups), tf.gather(self.shocks, groups)[:, None])

    def _covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        shocks = [shock_covariance(left[..., 1:], right[..., 1:])] if self.shocks.shape[1] else []
        left, right = left[..., :1], right[..., :1]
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
        return sum(share * part for share, part in zip(shares, parts + shocks, strict=True))


def _with_shocks(times: tf.Tensor, shocks: tf.Tensor) -> tf.Tensor:
    return tf.concat([times, shock_coordinates(times, *tf.unstack(shocks, 3, axis=-1))], -1)
