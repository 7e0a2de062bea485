"""Sites kept in a model's Variables."""

from collections import defaultdict
from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..inference.sites import Sites
from ..state import state_variable


class SiteStore(gpflow.Module):
    """One batch of sites. As Variables, they reach checkpoints and functions that were traced."""

    def __init__(self, sites: Sites) -> None:
        super().__init__()
        self.points, self.mixing, self.centre, self.slope, self.precision = map(
            state_variable, sites
        )

    def read(self) -> Sites:
        return Sites(*(tf.convert_to_tensor(getattr(self, name)) for name in Sites._fields))

    def fade(self, factor: float) -> None:
        """Raise the sites to a power below one, as if there had been that much less data."""
        self.slope.assign(factor * self.slope)
        self.precision.assign(factor * self.precision)


def in_batches(sites: Sequence[Sites]) -> list[Sites]:
    """Stack sites of similar size, padded with points that say nothing, into a few batches."""
    similar = defaultdict(list)
    for each in sites:
        _, K, S = each.centre.shape
        similar[K, (S - 1).bit_length()].append(each)
    batches = []
    for _, members in sorted(similar.items()):
        size = max(each.centre.shape[2] for each in members)
        padded = [_pad(each, size) for each in members]
        batches.append(Sites(*map(np.concatenate, zip(*padded, strict=True))))
    return batches


def _pad(sites: Sites, size: int) -> Sites:
    no, extra = (0, 0), (0, size - sites.centre.shape[2])
    if not extra[1]:
        return sites
    return Sites(
        np.pad(sites.points, (no, extra, no), mode="edge"),
        sites.mixing,
        np.pad(sites.centre, (no, no, extra)),
        np.pad(sites.slope, (no, no, extra)),
        np.pad(sites.precision, (no, no, extra, no, extra)),
    )
