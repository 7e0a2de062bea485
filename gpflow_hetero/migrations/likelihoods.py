"""Migrations of likelihoods, and of the columns of a table."""

import gpflow
import numpy as np

from ..likelihoods import Censored, Gaussian, LogNormal
from ..likelihoods.noise_profile import NoiseProfile
from ..likelihoods.stock import StockMultiClass, StockOrdered, StockSoftmax
from ..likelihoods.stock.wrapper import Stock
from ..likelihoods.varying import VaryingGaussian, VaryingLogNormal
from ..state import state_variable
from ..storage import State, add_missing, migration
from ..tables import InputColumn


@migration(Censored, to=2)
def _censored(state: State) -> None:
    add_missing(state, entry=None, since=None)


@migration(NoiseProfile, to=2)
def _profile(state: State) -> None:
    """It was learnt after the fit, for one variance, which its likelihood's migration takes."""
    chances = np.asarray(state.pop("chances")).clip(1e-30)
    state["odds"] = gpflow.Parameter(np.log(chances[1:] / chances[0]))
    inputs = max(np.count_nonzero(state["counts"]), 1)
    state["means"] = state_variable(np.zeros(state["rises"].shape))
    state["rises"] = gpflow.Parameter(np.asarray(state["rises"]) * inputs**0.5)
    state["periods"] = state_variable(np.zeros(state["rises"].shape))
    state["skew"] = gpflow.Parameter(0.0)
    del state["ceiling"]


@migration(Gaussian, to=2)
def _gaussian(state: State) -> type | None:
    """A noise profile was an attribute, which applied while the variance stayed as it was."""
    add_missing(state, known_variance=None)
    if (profile := state.pop("learnt_noise_profile", None)) is None:
        return None
    learnt_for = float(profile.variance)
    del profile.variance
    if not abs(float(np.asarray(state["variance"])) - learnt_for) < 1e-5 * learnt_for:
        return None
    state |= {"profile": profile, "wild": state_variable([-np.inf, 0.0, 1.0])}
    return VaryingGaussian


@migration(LogNormal, to=2)
def _log_normal(state: State) -> type | None:
    return VaryingLogNormal if "profile" in state else None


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
    add_missing(state, group=False, ignored=False, west=None, flags=None)
    add_missing(state, series=False, stamps=None)
