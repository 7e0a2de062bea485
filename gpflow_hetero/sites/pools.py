"""Points that each stand for a pool of several people."""

from collections.abc import Sequence
from typing import NamedTuple

import gpflow
import numpy as np
from scipy.spatial import KDTree

from ..core.gram import is_stationary
from ..core.points import input_scales, kernel_columns
from ..core.sites import Sites
from ..core.view import SparseGP
from ..kernels import TableKernel
from .condensing import number_columns
from .neighbourhoods import (
    APART,
    MOST_POOLED,
    People,
    coarsened,
    means,
    neighbourhoods,
    sample,
    totals,
)

_DRAWS_PER_POINT, _NEIGHBOURS = 8, 4


class Census(NamedTuple):
    """Where some rows lay.

    :ivar mass: how many rows each of the inputs [N, D] counts as.
    :ivar people: [N], whose row each one is.
    """

    X: np.ndarray
    mass: np.ndarray
    people: np.ndarray

    @classmethod
    def around(cls, gp: SparseGP, sites: Sequence[Sites], count: float) -> "Census":
        """For rows that are not at hand. It lies between the sites' points, which may be real."""
        X = np.vstack([each.points.reshape(-1, each.points.shape[-1]) for each in sites])
        mass = np.hstack([np.einsum("bkskt->bs", each.precision).ravel() for each in sites])
        X, owner = np.unique(X, axis=0, return_inverse=True)
        mass = totals(np.maximum(mass, 0.0), owner.ravel()) + 1e-300
        rng, space = np.random.default_rng(0), gp.kernel_space(X)
        near = KDTree(space).query(space, range(2, _NEIGHBOURS + 2))[1] % len(X)
        own = np.repeat(np.arange(len(X)), _DRAWS_PER_POINT)
        others = near[own, rng.integers(_NEIGHBOURS, size=len(own))]
        # Labels and other codes have no values between them.
        shares = rng.uniform(0.1, 0.5, (len(own), 1)) * ~_codes(gp, X)
        drawn = (X[own] + shares * (X[others] - X[own])).astype(gpflow.default_float())
        return cls(drawn, count * mass[own] / mass[own].sum(), np.arange(len(own)))

    def take(self, which: np.ndarray) -> "Census":
        return Census(*(array[which] for array in self))

    def centres(self, gp: SparseGP, owner: np.ndarray, labels: Sequence[np.ndarray]) -> np.ndarray:
        """An input [S, D] for each pool, which is about its mean.

        :param labels: for each column, the codes that may be used, if it holds labels.
        """
        X, mass = self.X.astype(float), totals(self.mass, owner)
        mean = means(X, owner, self.mass)
        spread = np.sqrt(means(np.square(X - mean[owner]), owner, self.mass))
        found = coarsened(mean, spread, mass, inwards=True)[0]
        # The kernel does not see exposures or trials, so one value serves every pool.
        unseen = sorted({*range(X.shape[1])} - {*kernel_columns(gp.schema, gp.likelihood)})
        found[:, unseen] = np.average(mean[:, unseen], 0, mass)
        found = np.where(_codes(gp, X), np.round(found), found)
        for d in (d for d, codes in enumerate(labels) if len(codes)):
            shares = means(X[:, [d]] == labels[d], owner, self.mass)
            found[:, d] = labels[d][_in_proportion(shares)]
        return gp.schema.anonymous(found).astype(self.X.dtype)

    def points(
        self, gp: SparseGP, most: int, least: int, labels: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The distinct centres of up to `most` pools."""
        own = self.take(sample(len(self.X), MOST_POOLED))
        is_code = _codes(gp, own.X) & np.isin(range(self.X.shape[1]), number_columns(gp))
        codes = APART * (own.X / input_scales(own.X))[:, is_code]
        space = np.hstack([gp.kernel_space(own.X), codes])
        owner = neighbourhoods(space, own.mass, most, least, People(own.people, least))
        return np.unique(own.centres(gp, owner, labels), axis=0)


def _codes(gp: SparseGP, X: np.ndarray) -> np.ndarray:
    """Which columns [D] may be valid only as whole numbers: labels, trials and a Coregion's."""
    kernels = gp.prior().kernels.kernels
    is_safe = all(is_stationary(each) or isinstance(each, TableKernel) for each in kernels)
    is_number = is_safe & np.isin(range(X.shape[1]), number_columns(gp))
    return np.asarray(~is_number & (np.round(X) == X).all(axis=0))


def _in_proportion(shares: np.ndarray) -> list[int]:
    """A common label for each pool [S, L]. One that is passed over gains a claim on the next."""
    claims, found = np.zeros(shares.shape[1]), []
    for own in shares:
        claims += own
        found.append(int(np.argmax(claims + own)))
        claims[found[-1]] -= own.sum()
    return found
