"""The site of the thesis's continual bound (Eqs. 3.33 and 3.48)."""

from typing import TYPE_CHECKING

import numpy as np

from ...inference.conditional import Whitened
from ...inference.prior import LatentPrior
from ...inference.ratio import latent_ratio_at

if TYPE_CHECKING:
    from ..continual import ContinualSVGP


def carry_latents(model: "ContinualSVGP", old_prior: LatentPrior, old_q: Whitened) -> None:
    """Store q̃ / p: the old posterior over the old prior, on the latents at the present points."""
    store, constant = model.latent_site, model.latent_constant
    shape = store.points.shape
    Z, active = np.broadcast_to(model._prior().Z, shape), np.broadcast_to(model.active, shape[:2])
    centre, slope, precision = (
        np.zeros(v.shape, Z.dtype) for v in (store.centre, store.slope, store.precision)
    )
    total = 0.0
    for latent in range(shape[0]):
        used = slice(np.count_nonzero(active[latent]))
        own = latent_ratio_at(old_prior, old_q, latent, Z[latent, used])
        centre[latent, 0, used], slope[latent, 0, used], precision[latent, 0, used, 0, used] = own[
            :3
        ]
        total += own[3]
    store.points.assign(Z)
    store.centre.assign(centre)
    store.slope.assign(slope)
    store.precision.assign(precision)
    constant.assign(total)
