"""The term for a pattern that repeats."""

import math
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..storage import NUMERIC, OPTIONAL, saved
from ..tables import InputSchema
from ..transforms import is_free, value_of
from .features import Coordinates, Features, TimeAxis, season_name
from .profiles import log_cauchy
from .term import MaternTerm

# How far apart rows are, at first, before a season changes. Its own circle has a radius of one.
_OWN_CIRCLE, _OTHER_INPUTS = 1.0, 10.0


@saved(period=NUMERIC, lengthscales=OPTIONAL)
class Season(MaternTerm):
    """A Matérn 3/2 kernel on a circle, whose period must be one of its input's `TimeAxis`.

    :ivar lengthscales: how it changes with each input, then with each season, and last with any
        weekend. They have no units.
    """

    kind = "season"

    def __init__(self, column: Any, period: float) -> None:
        super().__init__(column)
        self.period = float(period)
        self.lengthscales: Any = None

    def is_of(self, axis: TimeAxis, period: float) -> bool:
        return (self.columns[0], self.period) == (axis.column, period)

    def start(self, features: Features) -> None:
        if (self.columns[0], self.period) not in features.seasons:
            raise ValueError(f"No input has a period of {self.period:g}. Ask for it with seasons=.")
        if self.lengthscales is None:
            usual = self._usual_lengthscales(features)
            self.lengthscales = gpflow.Parameter(usual, transform=gpflow.utilities.positive())

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        inverse = math.sqrt(3) / value_of(self.lengthscales)
        return rows.seasonal * tf.gather(inverse, rows.features.seasonal_owners, axis=-1)

    def log_prior(self, features: Features) -> Any:
        if not is_free(self.lengthscales):
            return 0.0
        ratios = value_of(self.lengthscales) / self._usual_lengthscales(features)
        return log_cauchy(tf.math.log(ratios))

    def extra_points(self, label_counts: Sequence[int]) -> int:
        return 32

    def inherited(self) -> "Season":
        """Its lengthscales are for the seasons of its old kernel, so they start afresh."""
        return Season(self.columns[0], self.period)

    def title(self, schema: InputSchema) -> str:
        (name,) = self.columns
        dated = schema.columns[schema.names.index(name)].kind == "datetime"
        return f"a {season_name(self.period, dated)} in {name}"

    def __repr__(self) -> str:
        return f"Season({self.columns[0]!r}, {self.period:g})"

    def _usual_lengthscales(self, features: Features) -> np.ndarray:
        """Those of a season that hardly changes."""
        D = len(features.labels)
        lengthscales = np.full(features.seasonal_owners.max() + 1, _OTHER_INPUTS * math.sqrt(D))
        lengthscales[D + features.seasons.index((self.columns[0], self.period))] = _OWN_CIRCLE
        return lengthscales
