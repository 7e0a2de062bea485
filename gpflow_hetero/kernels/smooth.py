"""The term for curved effects and interactions."""

import math

import tensorflow as tf

from ..storage import saved
from .features import Coordinates
from .term import MaternTerm


@saved()
class Smooth(MaternTerm):
    """A Matérn 3/2 kernel on all the inputs, with the `lengthscales` of its kernel."""

    kind = "smooth"
    is_local = True

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        inverse = math.sqrt(3) * rows.features.scales / rows.lengthscales
        scaled = rows.smooth * tf.gather(inverse, rows.features.smooth_owners, axis=-1)
        learnt, D = rows.features.learnt, len(rows.features.numbers)
        if learnt is None or D < 2:
            return scaled
        return tf.concat([learnt.mix(scaled[..., :D]), scaled[..., D:]], -1)
