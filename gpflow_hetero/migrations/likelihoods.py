"""Migrations of likelihoods, and of the columns of a table."""

import gpflow
import numpy as np

from ..likelihoods import Censored, Gaussian, LogNormal, Poisson, ZeroInflatedPoisson
from ..likelihoods.noise_profile import NoiseProfile
from ..likelihoods.stock import StockMultiClass, StockOrdered, StockSoftmax
from ..likelihoods.stock.wrapper import Stock
from ..likelihoods.varying import VaryingGaussian, VaryingLogNormal
from ..state import state_variable
from ..storage import State, added, migration
from ..tables import InputColumn

added(Censored, to=2, entry=None, since=None)
added(Gaussian, to=2, known_variance=None)
added(Stock, to=2, column=(0, 1))
added(StockOrdered, to=2, moment_dim=1)
added(StockSoftmax, StockMultiClass, to=2, kind="categorical")
added(InputColumn, to=2, group=False, ignored=False, series=False)
added(InputColumn, to=2, west=None, flags=None, stamps=None)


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


@migration(ZeroInflatedPoisson, to=2)
def _zero_inflated_poisson(state: State) -> None:
    """It was not built around a `Poisson`."""
    inner = Poisson(state.pop("exposure"))
    state |= {"inner": inner, "kind": inner.kind, "support": inner.support}
