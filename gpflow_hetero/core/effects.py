"""Each group's departure from the population."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..tables import InputSchema
from ..tables.columns import listed_names
from .groups import GroupLevel
from .view import SparseGP


def group_effects(gp: SparseGP, group: Any, at: Mapping[str, Any] | None) -> pd.DataFrame:
    """See `HeterogeneousSVGP.group_effects`."""
    schema, levels = gp.schema, {v.key: v for v in gp.levels if isinstance(v, GroupLevel)}
    level = levels.get(schema.positions(listed_names(group), "group_effects"))
    if level is None:
        known = [tuple(schema.names[d] for d in key) for key in levels]
        raise ValueError(
            f"The model has no group {group!r}. Its groups are "
            f"{[key if len(key) > 1 else key[0] for key in known]}. Name them in from_data."
        )
    X = np.zeros((level.labels.shape[0], len(schema.names)), level.labels.dtype.as_numpy_dtype)
    X[:, level.key], X[:, level.columns] = level.labels, np.mean(level.Z, axis=1)
    for name, value in (at or {}).items():
        (d,) = schema.positions([name], "at")
        if d not in level.columns:
            raise ValueError(f"at names {name!r}, but the groups have no curve over it.")
        X[:, d] = InputSchema((schema.columns[d],), True).encode({schema.names[d]: [value]})[0, 0]

    f = level.conditional(tf.constant(X))(level.q())
    both = np.stack([f.mean, np.sqrt(f.variance())], axis=-1)
    functions = _function_titles(gp.likelihood)
    labels = [schema.columns[d].decode(X[:, d]) for d in level.key]
    return pd.DataFrame(
        both[:, list(functions.values())].reshape(len(X), -1),
        index=labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels),
        columns=pd.MultiIndex.from_product([list(functions), ["mean", "sd"]]),
    )


def _function_titles(likelihood: HeterogeneousLikelihood) -> dict[str, int]:
    """An output's name stands for its first function. A class's function has the class's name."""
    titles = {}
    for name, output in likelihood.outputs.items():
        for k, j in enumerate(likelihood.functions[name]):
            if output.kind == "categorical":
                titles[f"{name}={output.labels[k] if output.labels else k}"] = j
            else:
                titles[f"{name}[{k}]" if k else name] = j
    return titles
