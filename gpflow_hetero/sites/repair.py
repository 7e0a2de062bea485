"""Making stale sites again, for streams and ensembles alike.

A site is precise, but holds only near the fit that it was made about. A sketch of its rows is
coarse, but owes nothing to any fit. So a pilot model is fitted to rows that are drawn from the
sketches, and each site that does not hold at the pilot is made again, from such rows.
"""

import abc
from collections.abc import Iterable
from typing import NamedTuple

from ..core.batch import Batch, Rows
from ..core.sites import Sites
from ..core.view import SparseGP
from .from_rows import observed_row_sites

PILOT_ROWS = 3000
_ROWS_FOR_A_SITE, _MOST_COPIES = 2000, 8


class Key(NamedTuple):
    """Names a site: the position of its output, and in an ensemble the title of its module."""

    position: int
    module: str = ""


class Repair(abc.ABC):
    """A subclass says where the sites and the sketches are kept."""

    def run(self, stale: Iterable[Key]) -> bool:
        """Say whether the pilot was adopted. If not, nothing has changed.

        :param stale: the sites that are already known not to hold.
        """
        if (pilot := self.fit_pilot()) is None:
            return False
        # A site that is sure of itself draws a fit near, so only the pilot shows it up.
        for key in self.with_partners({*stale, *self.stale_at(pilot)}):
            count = self.count(key)
            X, Y = self.draw(key, min(_ROWS_FOR_A_SITE / max(count, 1), _MOST_COPIES))
            if len(X):
                sites = observed_row_sites(pilot, Batch.of(X, Y))[key.position]
                self.replace(key, pilot, (X, Y), sites, count / len(X))
        return True

    @abc.abstractmethod
    def fit_pilot(self) -> SparseGP | None:
        """None if it does worse than the present fit, as a sketch blurs sharp edges."""

    @abc.abstractmethod
    def stale_at(self, pilot: SparseGP) -> Iterable[Key]: ...

    @abc.abstractmethod
    def with_partners(self, stale: set[Key]) -> list[Key]:
        """Those, and the ones that share a site with them, and so must go with them."""

    @abc.abstractmethod
    def count(self, key: Key) -> float:
        """The rows that a site stands for."""

    @abc.abstractmethod
    def draw(self, key: Key, share: float) -> Rows:
        """`share` times as many rows, from its sketch."""

    @abc.abstractmethod
    def replace(self, key: Key, pilot: SparseGP, rows: Rows, sites: Sites, weight: float) -> None:
        """Make the site from those of some drawn rows, which each count `weight` times."""
