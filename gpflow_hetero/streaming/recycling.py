"""Letting go of the far past, in a stream that runs over time and has a half-life.

Once the inducing points are spread too thinly, the old rows that they miss pass for noise. That
shrinks the signal until the stream learns nothing more.
"""

import math

import numpy as np
import tensorflow as tf

from ..core.marginals import Conditional
from ..core.prior import inducing_sets
from .view import StreamGP

_RELATED = 0.1  # The prior correlation below which an old input says nothing of a new one.


def clock_of(gp: StreamGP, X: np.ndarray) -> int | None:
    """The input along which a batch comes after all that the stream has seen, if there is one."""
    old = np.vstack([site.locations()[0] for site in gp.model.memories])
    if not len(old):
        return None
    later = (X.min(axis=0) >= old.max(axis=0)) & (np.ptp(old, axis=0) > 0)
    later[list(gp.schema.category_positions)] = False
    return int(later.argmax()) if later.any() else None


def can_recycle(gp: StreamGP) -> bool:
    """Whether it forgets, and needs its inducing points for other places."""
    model = gp.model
    movable = all(points.Z.trainable for points in inducing_sets(model.inducing_variable))
    return bool(model.half_life is not None and movable and model.active.numpy().all())


def recycle(gp: StreamGP, X: np.ndarray, clock: int) -> bool:
    """Drop the site points that are over a half-life old, and unrelated to the present.

    It says whether there were any. q is then out of date.
    """
    model, prior, changed = gp.model, gp.prior(), False
    q, squares = gp.q(prior), np.square(prior.W.numpy())
    for store, functions in zip(model.memories, gp.groups, strict=True):
        points, mass = store.locations()
        if not len(points):
            continue
        # The rows of the last half-life hold half of all the weight that there can be.
        order = np.argsort(-points[:, clock], kind="stable")
        is_old = np.empty(len(points), bool)
        is_old[order] = mass[order].cumsum() - mass[order] > 0.5 * model.half_life / math.log(2)

        now = points.copy()
        now[:, clock] = X[:, clock].min()
        K = prior.kernels.blocks(tf.constant(np.stack([points, now], axis=1))).numpy()
        K = np.tensordot(squares[list(functions)], K, 1)
        related = K[..., 0, 1] > _RELATED * np.sqrt(K[..., 0, 0] * K[..., 1, 1])
        if (gone := is_old & ~related.any(axis=0)).any():
            mean = Conditional.at(prior, tf.constant(points))(q).mean.numpy()
            store.keep(~gone, mean[:, list(functions)].T)
            sketch, earliest = store.sketch.read(), points[~gone, clock].min(initial=np.inf)
            store.sketch.write(sketch.take(sketch.means_of(clock) >= earliest))
            changed = True
    return changed
