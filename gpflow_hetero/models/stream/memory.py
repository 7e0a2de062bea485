"""What a stream remembers about one output."""

import math
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ...inference.absorb import Footprint
from ...inference.sites import Sites
from ...likelihoods import Gaussian, OutputLikelihood
from ...state import state_variable
from ..site_store import SiteStore


class OutputMemory(SiteStore):
    """A site on the output's functions, with a fixed number of slots. Unused ones hold zeros.

    A Gaussian output's site is kept at unit noise. With its `height`, which is minus half the
    sum of squared residuals, it then gives the likelihood of all the old rows at any noise.

    :ivar mass: the rows that each point stands for. The points in use come first.
    :ivar moments: the number, mean and variance of the output's values.
    :ivar reviewed: their number and variance when the starting values were last reviewed.
    """

    def __init__(self, mixing: np.ndarray, slots: int, filler: np.ndarray) -> None:
        K = len(mixing)
        points, zeros = np.tile(filler, (1, slots, 1)), np.zeros((1, K, slots))
        super().__init__(
            Sites(points, mixing[None], zeros, zeros, np.zeros((1, K, slots, K, slots)))
        )
        self.mass = state_variable(np.zeros(slots))
        self.height = state_variable(0.0)
        self.moments = state_variable(np.zeros(3))
        self.reviewed = state_variable(np.zeros(2))

    @property
    def slots(self) -> int:
        return int(self.mass.shape[0])

    def footprint(self) -> Footprint:
        used = slice(np.count_nonzero(self.mass))
        return Footprint(
            self.points.numpy()[0, used],
            self.mass.numpy()[used],
            self.centre.numpy()[0, :, used],
            self.slope.numpy()[0, :, used],
            self.precision.numpy()[0, :, used, :, used],
            float(self.height),
        )

    def write(self, site: Footprint) -> None:
        no, free = (0, 0), (0, self.slots - len(site.points))
        for variable, value in (
            (self.points, np.pad(site.points, (free, no), mode="edge")),
            (self.mass, np.pad(site.mass, free)),
            (self.centre, np.pad(site.centre, (no, free))),
            (self.slope, np.pad(site.slope, (no, free))),
            (self.precision, np.pad(site.precision, (no, free, no, free))),
            (self.height, site.height),
        ):
            variable.assign(
                np.asarray(value, variable.dtype.as_numpy_dtype).reshape(variable.shape)
            )

    def count(self, y: np.ndarray) -> None:
        """Add some values to the moments."""
        old, mean, variance = self.moments.numpy()
        share, gap = len(y) / (old + len(y)), y.mean() - mean
        variance += share * (y.var() - variance + (1 - share) * gap**2)
        self.moments.assign([old + len(y), mean + share * gap, variance])

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.height.assign(factor * self.height)
        self.moments.assign(self.moments * [factor, 1.0, 1.0])
        # A point stays in use however old it is.
        self.mass.assign(tf.maximum(factor * self.mass, 1e-30 * tf.sign(self.mass)))

    def site(self, output: OutputLikelihood) -> Sites:
        """The site at the output's present noise."""
        sites, noise = self.read(), gaussian_noise(output)
        if noise is None:
            return sites
        return sites._replace(slope=sites.slope / noise, precision=sites.precision / noise)

    def constant(self, output: OutputLikelihood) -> Any:
        """What the old rows say about a Gaussian's noise, beyond their site."""
        noise = gaussian_noise(output)
        if noise is None:
            return 0.0
        return self.height / noise - 0.5 * tf.reduce_sum(self.mass) * tf.math.log(
            2 * math.pi * noise
        )


def gaussian_noise(output: OutputLikelihood) -> tf.Tensor | None:
    """The noise variance of an output that is Gaussian about its function, or else None."""
    if isinstance(output, Gaussian):
        return output.noise_variance
    wrapped = getattr(output, "wrapped", None)
    noise = getattr(wrapped, "variance", None)
    if type(wrapped) is gpflow.likelihoods.Gaussian and isinstance(noise, gpflow.Parameter):
        return tf.reshape(noise, [])
    return None
