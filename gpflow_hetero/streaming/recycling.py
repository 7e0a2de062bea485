"""Letting go of the far past, in a stream that runs over time and has a half-life.

Once the inducing points are spread too thinly, the old rows that they miss pass for noise. That
shrinks the signal until the stream learns nothing more.
"""

import math

import numpy as np
import tensorflow as tf

from ..core.prior import inducing_sets
from .output_site import OutputSite
from .view import StreamGP

COSTLY = 0.03  # The nats for each value at which the inducing points are too few.
_RELATED = 0.1  # The prior correlation below which an old input says nothing of a new one.


def clock_of(gp: StreamGP, X: np.ndarray) -> int | None:
    """The input along which a batch comes after all that the stream has seen, if there is one."""
    old = np.vstack([points.X for points in gp.site_points()])
    if not len(old):
        return None
    later = (X.min(axis=0) >= old.max(axis=0)) & (np.ptp(old, axis=0) > 0)
    later[[*gp.schema.category_positions, *gp.schema.group_positions]] = False
    return int(later.argmax()) if later.any() else None


def can_recycle(gp: StreamGP) -> bool:
    """Whether it forgets, and needs its inducing points for other places."""
    model = gp.model
    movable = all(points.Z.trainable for points in inducing_sets(model.inducing_variable))
    return bool(model.half_life is not None and movable and model.active.numpy().all())


def too_few_points(gp: StreamGP, problem: str | None = None) -> str:
    """A warning, by default of the cost of the gaps."""
    problem = problem or f"the gaps between them now cost over {COSTLY} nats a value"
    return (
        f"All {gp.points_in_use()} inducing points are in use, and {problem}. "
        "ContinualSVGP.from_model(stream, num_inducing=...) makes room. Over time, a short "
        "enough half_life= lets them be used again."
    )


def recycle(gp: StreamGP, X: np.ndarray, clock: int) -> bool:
    """Drop the site points that are over a half-life old, and unrelated to the present.

    It says whether there were any. q is then out of date.
    """
    changed = False
    for p, store in enumerate(gp.model.memories):
        points, mass = store.locations()
        if (gone := _spent(gp, p, points, mass, X, clock)).any():
            store.keep(~gone, gp.means_of({p: points})[p].T)
            _trim_sketch(store, points[~gone], clock)
            changed = True
    return changed


def recycle_pseudo_rows(gp: StreamGP, X: np.ndarray, clock: int) -> None:
    """The same for a stream that has local latents. A pseudo-row goes once no output needs it."""
    rows = gp.model.pseudo_rows.in_use()
    spent = [
        _spent(gp, p, rows.X, own.mass, X, clock) | (own.mass == 0)
        for p, own in enumerate(rows.outputs)
    ]
    kept = ~np.all(spent, axis=0)
    gp.model.pseudo_rows.write(rows.take(kept))
    for store, own in zip(gp.model.memories, rows.outputs, strict=True):
        if own.mass[~kept].any():
            store.moments.assign(store.moments * [own.mass[kept].sum() / own.mass.sum(), 1.0, 1.0])
            _trim_sketch(store, rows.X[kept], clock)


def _spent(
    gp: StreamGP, p: int, points: np.ndarray, mass: np.ndarray, X: np.ndarray, clock: int
) -> np.ndarray:
    """Which of an output's points are over a half-life old, and unrelated to the batch's time."""
    if not len(points):
        return np.zeros(0, bool)
    # The rows of the last half-life hold half of all the weight that there can be.
    order = np.argsort(-points[:, clock], kind="stable")
    is_old = np.empty(len(points), bool)
    is_old[order] = mass[order].cumsum() - mass[order] > 0.5 * gp.model.half_life / math.log(2)

    prior, now = gp.prior(), points.copy()
    now[:, clock] = X[:, clock].min()
    K = prior.kernels.blocks(tf.constant(np.stack([points, now], axis=1))).numpy()
    K = np.tensordot(np.square(prior.W.numpy())[list(gp.function_indices[p])], K, 1)
    related = K[..., 0, 1] > _RELATED * np.sqrt(K[..., 0, 0] * K[..., 1, 1])
    return np.asarray(is_old & ~related.any(axis=0))


def _trim_sketch(store: OutputSite, kept: np.ndarray, clock: int) -> None:
    sketch = store.sketch.read()
    store.sketch.write(sketch.take(sketch.means_of(clock) >= kept[:, clock].min(initial=np.inf)))
