"""Rows that stand in for a stream's past. Each observes one output."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..core.batch import Batch
from ..sites.probe import Probe, drawn_about
from ..sites.sketch import Sketch
from ..sites.values import as_exact, rows_observing
from .output_site import SketchStore
from .view import StreamGP

_SLOTS = 500
ROWS_FOR_A_SKETCH = 1000  # Drawn rows that are enough to make one, or to show what it holds.


def drawn_from_sketch(gp: StreamGP, p: int, share: float) -> Batch:
    """`share` times as many rows as the output at `p` has had."""
    output, store = gp.outputs_and_sites()[p]
    drawn = store.sketch.read().draw(output, share, np.random.default_rng(0))
    return Batch.of(*rows_observing(gp.likelihood, p, *drawn))


def probe_rows(gp: StreamGP, p: int, probe: Probe, share: float) -> Batch:
    """The same from a probe of the output's site."""
    count = round(share * gp.model.memories[p].mass.numpy().sum())
    chosen = np.resize(np.random.default_rng(0).permutation(len(probe.X)), count)
    observed = as_exact(gp.outputs[p], probe.y[chosen])
    return Batch.of(*rows_observing(gp.likelihood, p, probe.X[chosen], observed))


def recentre(gp: StreamGP, positions: Iterable[int]) -> None:
    """Write some sites about the present fit, from which their staleness then counts."""
    points = {p: gp.model.memories[p].locations()[0] for p in positions}
    for p, fit in gp.means_of({p: X for p, X in points.items() if len(X)}).items():
        store = gp.model.memories[p]
        site, log_value = store.in_use().recentred(fit.T[None])
        store.replace(site, store.locations()[1], log_value)


def add_sketches(gp: StreamGP, known: Sequence[Sketch | None] = ()) -> None:
    """Sketch each output whose past has no sketch. Unless one is known, the fit stands in."""
    if gp.held:
        return
    for p, (output, store) in enumerate(gp.outputs_and_sites()):
        if store.sketch is None:
            store.sketch = SketchStore(Sketch.empty(output, gp.schema.label_counts), _SLOTS)
        if store.sketch.mass.numpy().any() or not (count := gp.site_points()[p].mass.sum()):
            continue
        recentre(gp, [p])
        if known and known[p]:
            store.sketch.write(known[p])
        elif output.has_samples:
            X, fit = gp.site_points()[p].rows(ROWS_FOR_A_SKETCH)
            observed = as_exact(output, drawn_about(output, gp.nugget_of(p), X, fit))
            X = gp.schema.anonymous(X)
            store.sketch.write(Sketch.of(output, X, observed, gp.schema.label_counts, _SLOTS))
            store.sketch.fade(count / len(X))


def assume_past(gp: StreamGP, counts: Sequence[float], known: Sequence[Sketch | None]) -> None:
    """Count so many values of each output, whose mean and variance are those of its sketch."""
    add_sketches(gp, known)
    for p, (store, count) in enumerate(zip(gp.model.memories, counts, strict=True)):
        moments = [0.0, float(count > 0)]
        if sketched := store.sketch.mass.numpy().sum():
            y = gp.likelihood.values(drawn_from_sketch(gp, p, ROWS_FOR_A_SKETCH / sketched).Y)[:, p]
            moments = [y.mean(), y.var()]
        store.moments.assign([count, *moments])
    gp.mark_reviewed()
    # A row gives about half a unit of curvature in a log scale.
    curvature = gp.model.parameter_summary.curvature
    curvature.assign(curvature + 0.5 * min(filter(None, counts), default=0))
