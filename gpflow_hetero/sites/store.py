"""Sites kept in a model's Variables."""

from collections import defaultdict
from collections.abc import Iterable

import gpflow
import numpy as np
import tensorflow as tf

from ..core.sites import Sites
from ..state import state_variable
from ..storage import NUMERIC, saved


@saved(**dict.fromkeys(Sites._fields, NUMERIC))
class SiteStore(gpflow.Module):
    """One batch of sites. As Variables, they reach checkpoints and functions that were traced."""

    def __init__(self, sites: Sites) -> None:
        super().__init__()
        variables = map(state_variable, sites)
        self.points, self.mixing, self.centre, self.slope, self.precision = variables

    def read(self) -> Sites:
        return Sites(*(tf.convert_to_tensor(getattr(self, name)) for name in Sites._fields))

    def write(self, sites: Sites) -> None:
        for name, array in zip(Sites._fields, sites, strict=True):
            variable = getattr(self, name)
            variable.assign(np.asarray(array, variable.dtype.as_numpy_dtype))

    def fade(self, factor: float) -> None:
        """Raise the sites to a power below one, as if there had been that much less data."""
        self.slope.assign(factor * self.slope)
        self.precision.assign(factor * self.precision)


def stores_of(sites: Iterable[Sites]) -> list[SiteStore]:
    """A few, which each stack sites of similar size, padded with points that say nothing."""
    similar = defaultdict(list)
    for each in sites:
        _, K, S = each.centre.shape
        similar[K, (S - 1).bit_length()].append(each)
    stores = []
    for _, members in sorted(similar.items()):
        size = max(each.centre.shape[2] for each in members)
        stores.append(SiteStore(Sites.concatenate([each.resized(size) for each in members])))
    return stores
