"""The term for effects that add up."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..deviations import Deviations
from ..storage import OPTIONAL, saved
from ..transforms import value_of
from .features import Coordinates, Features
from .learnt import RAMPS
from .term import DotProductTerm


@saved(scales=OPTIONAL)
class Additive(DotProductTerm):
    """A Brownian path in each number but times, and a level for each label.

    :ivar scales: the log size of each input's effect.
    """

    kind = "additive"
    weight = 0.14
    may_vanish = True

    def __init__(self) -> None:
        super().__init__()
        self.scales: Any = None

    def start(self, features: Features) -> None:
        if features.learnt is None:
            raise ValueError("An Additive term needs a plan that has exact cells.")
        if self.scales is None:
            self.scales = gpflow.Parameter(np.zeros(len(features.labels)))

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        features = rows.features
        owners, count = features.smooth_owners, len(features.numbers)
        owners = np.r_[np.repeat(owners[:count], RAMPS), owners[count:]]
        scales = tf.exp(value_of(self.scales)) / len(features.labels) ** 0.5
        return rows.steps * tf.gather(scales, owners, axis=-1)

    def deviations(self, features: Features) -> list[Deviations]:
        return [Deviations(self.scales)]

    def inherited(self) -> None:
        """It needs exact cells, so a plan that has those adds its own."""
