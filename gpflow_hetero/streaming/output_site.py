"""What a stream keeps about one output."""

import math
from typing import Any, ClassVar

import gpflow
import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.sites import Sites
from ..internals import CheckpointNames, is_under_xla
from ..likelihoods.varying import is_wild
from ..sites.sketch import Sketch
from ..sites.store import SiteStore
from ..state import state_variable
from ..storage import FLAG, INTEGER, NUMERIC, saved

_ARRAYS = Sketch._fields[1:]


@saved(labels=[INTEGER], **dict.fromkeys(_ARRAYS, NUMERIC))
class SketchStore(gpflow.Module):
    """A fixed number of slots for bins. Those in use come first, and the rest hold zeros."""

    def __init__(self, sketch: Sketch, slots: int) -> None:
        super().__init__()
        self.labels = tuple(sketch.labels)
        self.mass, self.mean, self.spread, self.gram, self.limits, self.whole = (
            state_variable(array, np.float64) for array in _padded(sketch, slots)[1:]
        )

    @property
    def slots(self) -> int:
        return int(self.mass.shape[0])

    def read(self) -> Sketch:
        whole = Sketch(self.labels, *(getattr(self, name).numpy() for name in _ARRAYS))
        return whole.take(whole.mass > 0)

    def write(self, sketch: Sketch) -> None:
        for name, array in zip(_ARRAYS, _padded(sketch, self.slots)[1:], strict=True):
            getattr(self, name).assign(np.asarray(array, np.float64))

    def fade(self, factor: float) -> None:
        self.mass.assign(factor * self.mass)
        self.gram.assign(factor * self.gram)


def _padded(sketch: Sketch, slots: int) -> Sketch:
    sketch = sketch.within(slots)
    extra = 0, slots - len(sketch.mass)
    mean, spread = (np.pad(array, (extra, (0, 0))) for array in (sketch.mean, sketch.spread))
    return sketch._replace(mass=np.pad(sketch.mass, extra), mean=mean, spread=spread)


@saved(
    "OutputMemory",
    **dict.fromkeys(["mass", "log_value", "moments", "reviewed"], NUMERIC),
    unit_noise=FLAG,
    sketch=SketchStore | None,
)
class OutputSite(CheckpointNames, SiteStore):
    """A site on the output's functions, with a fixed number of slots. Unused ones hold zeros.

    :ivar unit_noise: whether the output is Gaussian, and its site is kept at a noise of one. With
        `log_value`, minus half the sum of squared residuals, that gives the old rows' likelihood at
        any noise.
    :ivar mass: the rows that each point stands for. The points in use come first.
    :ivar moments: the number, mean and variance of the output's values.
    :ivar reviewed: their number and variance at the last review.
    :ivar sketch: of the rows. A stream that holds no rows gets one at its next update.
    """

    checkpoint_names: ClassVar = {"log_value": "height"}

    def __init__(
        self, mixing: np.ndarray, slots: int, filler: np.ndarray, unit_noise: bool
    ) -> None:
        super().__init__(Sites.blank(np.tile(filler, (1, slots, 1)), mixing[None]))
        self.unit_noise = unit_noise
        self.sketch: Any = None
        self.mass = state_variable(np.zeros(slots))
        self.log_value = state_variable(0.0)
        self.moments = state_variable(np.zeros(3))
        self.reviewed = state_variable(np.zeros(2))

    @property
    def slots(self) -> int:
        return int(self.mass.shape[0])

    def in_use(self) -> Sites:
        return self.read().numpy().resized(np.count_nonzero(self.mass))

    def for_a_step(self) -> Sites:
        """As tensors, without the unused slots, which would take most of a young stream's time."""
        if is_under_xla():
            return self.read()
        return self.read().first(tf.maximum(tf.math.count_nonzero(self.mass, dtype=tf.int32), 1))

    def locations(self) -> tuple[np.ndarray, np.ndarray]:
        """The points in use [S, D], and their mass [S]."""
        used = np.count_nonzero(self.mass)
        return self.points.numpy()[0, :used], self.mass.numpy()[:used]

    def replace(self, site: Sites, mass: np.ndarray, added_log_value: float) -> None:
        self.write(site.resized(self.slots))
        self.mass.assign(np.pad(mass, (0, self.slots - len(mass))))
        self.log_value.assign_add(added_log_value)

    def clear(self) -> None:
        self.replace(self.read().numpy().tempered(0.0), np.zeros(0), -self.log_value)

    def keep(self, kept: np.ndarray, fit: np.ndarray) -> None:
        """Forget all but some of the points in use, given the functions' means [K, S] at them."""
        (site, log_value), mass = self.in_use().recentred(fit[None]), self.locations()[1]
        # About the fit, every row has much the same part in the log_value.
        share = mass[kept].sum() / mass.sum()
        self.log_value.assign(share * (self.log_value + log_value))
        self.moments.assign(self.moments * [share, 1.0, 1.0])
        points, mixing, centre, slope, precision = site
        precision = precision[:, :, kept][..., kept]
        site = Sites(points[:, kept], mixing, centre[..., kept], slope[..., kept], precision)
        self.replace(site, mass[kept], 0.0)

    def count(self, rows: Batch, y: np.ndarray) -> None:
        """Add some values to the moments. A wild one would make every later one look usual."""
        y, new = np.where(is_wild(rows.X, y), np.median(y), y), rows.weight.sum()
        (old, mean, variance), centre = self.moments.numpy(), np.average(y, weights=rows.weight)
        share, gap = new / (old + new), centre - mean
        spread = np.average(np.square(y - centre), weights=rows.weight)
        variance += share * (spread - variance + (1 - share) * gap**2)
        self.moments.assign([old + new, mean + share * gap, variance])

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.log_value.assign(factor * self.log_value)
        self.moments.assign(self.moments * [factor, 1.0, 1.0])
        self.reviewed.assign(self.reviewed * [factor, 1.0])
        if self.sketch is not None:
            self.sketch.fade(factor)
        # A point stays in use however old it is.
        self.mass.assign(tf.maximum(factor * self.mass, 1e-30 * tf.sign(self.mass)))

    def log_normaliser(self, noise: tf.Tensor) -> tf.Tensor:
        """What the old rows of a Gaussian say about its noise, beyond their site."""
        rows = tf.reduce_sum(self.mass)
        return self.log_value / noise - 0.5 * rows * tf.math.log(2 * math.pi * noise)
