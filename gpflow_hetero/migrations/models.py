"""Migrations of models, streams, ensembles and modules."""

from ..models.ensemble import EnsembleSVGP
from ..storage import State, add_missing, migration


@migration(EnsembleSVGP, to=2)
def _ensemble(state: State) -> None:
    add_missing(state, merged_copula=None)
