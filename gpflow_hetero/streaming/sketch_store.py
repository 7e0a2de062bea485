"""A sketch kept in a stream's Variables."""

import gpflow
import numpy as np

from ..sites.sketch import Sketch
from ..state import state_variable
from ..storage import INTEGER, NUMERIC, saved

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
