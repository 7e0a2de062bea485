"""The term for thresholds and fine detail."""

import math
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..deviations import Deviations
from ..storage import INTEGER, OPTIONAL, saved
from ..transforms import value_of
from .cityblock import cityblock
from .features import Coordinates, Features
from .profiles import squared_distances
from .term import Term

_USUAL = 0.25  # A lengthscale, in standard deviations, for each input that there is.


@saved(lengthscales=OPTIONAL, numbers=INTEGER)
class Rough(Term):
    """`exp(−Σ |x − x′| / ℓ)` over all the inputs, which is the covariance of many random trees.

    :ivar lengthscales: its own, in standard deviations of each input.
    """

    kind = "rough"
    weight = 0.03
    grows = is_local = may_vanish = True

    def __init__(self) -> None:
        super().__init__()
        self.lengthscales: Any = None
        self.numbers = 0

    def start(self, features: Features) -> None:
        self.numbers, D = len(features.numbers), len(features.labels)
        if self.lengthscales is None:
            usual = np.full(D, _USUAL * D)
            self.lengthscales = gpflow.Parameter(usual, transform=gpflow.utilities.positive())

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        # Labels are compared by their squared distance, which one matrix product gives.
        powers = np.where(rows.features.labels, -0.5, -1.0)
        inverse = value_of(self.lengthscales) ** powers
        return rows.smooth * tf.gather(inverse, rows.features.smooth_owners, axis=-1)

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        D, parts = self.numbers, []
        if D:
            own = left[..., :D]
            parts.append(cityblock(own, None if right is left else right[..., :D]))
        if left.shape[-1] > D:
            parts.append(squared_distances(left[..., D:], right[..., D:]))
        return tf.exp(-tf.add_n(parts))

    def variance(self, points: tf.Tensor) -> Any:
        return 1.0

    def deviations(self, features: Features) -> list[Deviations]:
        usual = math.log(_USUAL * len(features.labels))
        return [Deviations(self.lengthscales, usual)]

    def inherited(self) -> None:
        """Only exact cells can resolve it."""
