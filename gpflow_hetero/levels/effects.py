"""Each group's departure from the population."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.gaps import is_made_up, is_unlabelled
from ..core.view import SparseGP
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..tables.columns import listed_names


def group_effects(gp: SparseGP, group: Any, at: Mapping[str, Any] | None) -> pd.DataFrame:
    """See `HeterogeneousSVGP.group_effects`."""
    schema = gp.schema
    known: Any = {each.key: (level, each) for level in gp.levels for each in level.groupings}
    key = schema.positions(listed_names(group), "group_effects")
    if key not in known:
        names = [tuple(schema.names[d] for d in each) for each in known]
        raise ValueError(
            f"The model has no group {group!r}. Its groups are "
            f"{[each if len(each) > 1 else each[0] for each in names]}. Name them in from_data."
        )
    level, grouping = known[key]
    cells = grouping.places.numpy()[:, 0].astype(int)
    X = np.zeros((len(cells), len(schema.names)), grouping.labels.dtype.as_numpy_dtype)
    X[:, level.groupings[0].key] = level.groupings[0].labels.numpy()[cells]
    X[:, key], X[:, grouping.columns] = grouping.labels, np.mean(grouping.Z, axis=1)
    for name, value in (at or {}).items():
        (d,) = schema.positions([name], "at")
        if d not in grouping.columns or np.ndim(value):
            raise ValueError(
                f"at takes one value for each input that the groups' curves run over, which are "
                f"{[schema.names[d] for d in grouping.columns]}. It has {name!r}: {value!r}."
            )
        X[:, d] = schema.columns[d].encode([value])[0]

    # The other groupings of the level are left out, and so is their prior variance.
    rows, own = tf.constant(X), np.array([each is grouping for each in level.groupings])
    members, mask = level.members(rows), np.repeat(own, [each.width for each in level.groupings])
    conditional = level.conditional(rows, members, level.project(rows, members) * mask)
    variance = grouping.prior_variance(rows) * (own @ np.square(level.deviations()))
    f = replace(conditional, prior_variance=variance)(level.q())
    both = np.stack([f.mean, np.sqrt(np.maximum(f.variance(), 0))], axis=-1)
    functions = _function_titles(gp.likelihood)
    named = ~(is_unlabelled(X[:, key]) | is_made_up(X[:, key]))
    labels = [schema.columns[d].decode(X[named, d]) for d in key]
    return pd.DataFrame(
        both[named][:, list(functions.values())].reshape(-1, 2 * len(functions)),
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
