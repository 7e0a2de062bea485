"""The site of the thesis's continual bound (Eqs. 3.33 and 3.48)."""

import numpy as np

from ..core.prior import LatentPrior
from ..core.sites import Sites
from ..core.variational import Whitened
from ..sites.from_q import ratio_at
from .view import StreamGP


def carry_latents(gp: StreamGP, old: tuple[LatentPrior, Whitened] | None = None) -> None:
    """Store q̃ / p, the `old` posterior over its prior (or the present ones), at the present Z."""
    old_prior, old_q = old or (prior := gp.prior(), gp.q(prior))
    model, latents = gp.model, old_prior.on_latents()
    Q, M, _ = shape = model.latent_site.points.shape
    Z, active = np.broadcast_to(gp.prior().Z, shape), np.broadcast_to(model.active, (Q, M))
    ratios = [
        ratio_at(latents, old_q, points[used > 0], unit[None])
        for points, used, unit in zip(Z, active, np.eye(Q), strict=True)
    ]
    model.latent_site.write(Sites.concatenate([site.resized(M) for site, _ in ratios]))
    model.latent_constant.assign(sum(log_value for _, log_value in ratios))
