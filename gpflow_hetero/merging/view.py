"""The view of an ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..copula.statistics import Copula
from ..core.copies import Weighing
from ..core.prior import LatentPrior
from ..core.sites import Sites, SiteTerm
from ..core.view import SparseGP
from ..tables import InputSchema


class MergedGP(SparseGP):
    """A sparse GP whose sites, or stand-in rows, are its modules'."""

    needs_rows = False

    def __init__(
        self,
        model: Any,
        schema: InputSchema,
        points_are_rows: bool,
        function_names: Sequence[str],
        counts: Sequence[int | None],
        function_scales: np.ndarray,
    ) -> None:
        super().__init__(model, schema, points_are_rows, function_names)
        self._counts, self.function_scales = counts, function_scales
        own = self.weighing or Weighing()
        if (largest := getattr(model, "largest_weight", 1.0)) > own.largest:
            self.weighing = Weighing(own.unit, largest)

    def sites(self) -> list[Sites]:
        return [store.read().numpy() for store in self.model.sites]

    def copula_of_sites(self) -> Copula | None:
        return self.model.merged_copula

    def site_term(self, prior: LatentPrior) -> SiteTerm:
        sites = [store.read() for store in self.model.sites]
        return SiteTerm(prior, sites, self.model.log_normaliser)

    def counts(self) -> list[int | None]:
        return list(self._counts)

    def extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = [store.points.numpy().reshape(-1, X.shape[1]) for store in self.model.sites]
        return np.vstack([X, *points]), self.function_scales
