"""What `from_data` was asked, so that `fit` can ask the same of a table that has changed."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..core.view import SparseGP
from ..storage import FLAG, NUMERIC, saved
from ..tables.durations import Duration, duration_in_days
from ..warning import DataWarning
from .options import ARGUMENTS, Options


@saved(arguments={str: object}, proposed=FLAG, totals=NUMERIC, parameters=tuple)
@dataclass(frozen=True, eq=False)
class Request:
    """:ivar arguments: all but the likelihoods and kernels, which the model itself holds.
    :ivar proposed: whether the likelihoods were left to `from_data`.
    :ivar totals: those of its table, and `parameters` the settings of the model as it was built.
    """

    arguments: Mapping[str, Any]
    proposed: bool
    totals: np.ndarray
    parameters: tuple[tuple[bool, bool], ...]

    @classmethod
    def of(
        cls, gp: SparseGP, data: Any, options: Options, outputs: Any, shared: Any, groups: Any
    ) -> "Request":
        asked = {name: getattr(options, name) for name in sorted(ARGUMENTS)}
        kernels = options.kernels and ("objects" if options.own_kernels else "class")
        arguments = _plain(asked | {"kernels": kernels, "shared": shared, "groups": groups})
        return cls(arguments, outputs is None, totals_of(gp, data), settings_of(gp.model))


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
    return np.r_[useful.sum(), np.nansum(np.abs(np.c_[X, Y][useful]), axis=0, dtype=float)]


def settings_of(model: gpflow.Module) -> tuple[tuple[bool, bool], ...]:
    """Whether each Parameter is trained, and whether it has a prior."""
    return tuple((bool(each.trainable), each.prior is not None) for each in model.parameters)
