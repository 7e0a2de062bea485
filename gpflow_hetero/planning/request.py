"""What `from_data` was asked, so that `fit` can ask the same of a table that has changed."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..core.view import SparseGP
from ..likelihoods.heterogeneous import HeterogeneousLikelihood, name_outputs
from ..storage import NUMERIC, saved
from ..tables.durations import Duration, duration_in_days
from ..warning import DataWarning
from .options import ARGUMENTS, Options


@saved(arguments={str: object}, proposed=[str], totals=NUMERIC, parameters=tuple)
@dataclass(frozen=True, eq=False)
class Request:
    """:ivar arguments: all but the likelihoods and kernels, which the model itself holds.
    :ivar proposed: the outputs whose likelihoods were left to `from_data`.
    :ivar totals: those of its table, and `parameters` the settings of the model as it was built.
    """

    arguments: Mapping[str, Any]
    proposed: tuple[str, ...]
    totals: np.ndarray
    parameters: tuple[tuple[bool, bool], ...]

    @classmethod
    def of(
        cls, gp: SparseGP, data: Any, options: Options, outputs: Any, shared: Any, groups: Any
    ) -> "Request":
        asked = {name: getattr(options, name) for name in sorted(ARGUMENTS)}
        kernels = options.kernels and ("objects" if options.own_kernels else "class")
        arguments = _plain(asked | {"kernels": kernels, "shared": shared, "groups": groups})
        proposed = proposed_names(gp.likelihood, outputs)
        return cls(arguments, proposed, totals_of(gp, data), settings_of(gp.model))


def proposed_names(likelihood: HeterogeneousLikelihood, outputs: Any) -> tuple[str, ...]:
    """:param outputs: as `from_data` was given them."""
    names = list(likelihood.outputs)
    given = [None] * len(names) if outputs is None else name_outputs(outputs).values()
    return tuple(name for name, each in zip(names, given, strict=True) if each is None)


def _plain(value: Any) -> Any:
    """An argument, in types that a file can hold."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Duration):
        return pd.Timedelta(days=duration_in_days(value))
    if pd.api.types.is_list_like(value):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def totals_of(gp: SparseGP, data: Any) -> np.ndarray:
    """Enough to tell two tables apart, whatever the order of their rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        X, Y = gp.encode(data, fill=False)
    useful = ~np.isnan(Y).all(axis=1)
    table = np.c_[X, Y][useful]
    sums = (np.nansum(np.maximum(each, 0), axis=0, dtype=float) for each in (table, -table))
    return np.hstack([len(table), *sums])


def settings_of(model: gpflow.Module) -> tuple[tuple[bool, bool], ...]:
    """Whether each Parameter is trained, and whether it has a prior."""
    return tuple((bool(each.trainable), each.prior is not None) for each in model.parameters)
