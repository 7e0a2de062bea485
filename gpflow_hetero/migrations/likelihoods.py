"""Migrations of likelihoods, and of the columns of a table."""

from ..likelihoods import Gaussian
from ..likelihoods.stock import StockMultiClass, StockOrdered, StockSoftmax
from ..likelihoods.stock.wrapper import Stock
from ..storage import State, add_missing, migration
from ..tables import InputColumn


@migration(Gaussian, to=2)
def _gaussian(state: State) -> None:
    add_missing(state, known_variance=None, learnt_noise_profile=None)


@migration(Stock, to=2)
def _stock(state: State) -> None:
    add_missing(state, column=(0, 1))


@migration(StockOrdered, to=2)
def _ordered(state: State) -> None:
    add_missing(state, moment_dim=1)


@migration(StockSoftmax, StockMultiClass, to=2)
def _unordered(state: State) -> None:
    add_missing(state, kind="categorical")


@migration(InputColumn, to=2)
def _input_column(state: State) -> None:
    add_missing(state, group=False)
