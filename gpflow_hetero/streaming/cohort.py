"""A stream's levels of groups, which have room for a fixed number and take labels as they come."""

import numpy as np
import pandas as pd
import tensorflow as tf

from ..core.gaps import is_unlabelled, spare_labels
from ..core.groups import STARTING_SHAPE, Grouping, GroupLevel
from ..core.level import padded_q
from ..core.points import input_scales, winsorised
from ..core.variational import Whitened
from ..initialise.cells import place_points
from .view import StreamGP

_CURVE_POINTS = 8


def with_room(level: GroupLevel, groups: int, keep: bool) -> GroupLevel:
    """A copy of a level of one kind of group, with room for that many.

    :param keep: whether it has the level's groups. Otherwise each comes with its first rows.
    """
    (old,), q = level.groupings, level.q()
    count, M = level.num_cells * keep, max(level.num_inducing, _CURVE_POINTS * bool(old.columns))
    labels, Z = spare_labels(groups, len(old.key)), np.zeros((groups, M, len(old.columns)))
    labels[:count] = old.labels.numpy()[:count]
    Z[:count] = np.pad(old.Z, ((0, 0), (0, M - level.num_inducing), (0, 0)), "edge")[:count]
    scales, cells = np.asarray(old.lengthscales), np.arange(groups)
    new = Grouping(old.key, labels, old.columns, Z, scales, cells, old.moments.numpy())
    for name in STARTING_SHAPE if old.columns else ():
        getattr(new, name).assign(getattr(old, name))
    roomy = GroupLevel([new], level.W.numpy())
    roomy.assign_q(padded_q(Whitened(q.mean[:count], q.root[:count]), groups, M))
    _sort(roomy, labels)
    return roomy


def admit_groups(gp: StreamGP, X: np.ndarray) -> None:
    """Give each new label one of the spare cells."""
    for level, grouping in _groupings(gp):
        labels = grouping.labels.numpy()
        given = np.unique(X[:, grouping.key].astype(labels.dtype), axis=0)
        # A category's unknown labels have negative codes, which last for one table only.
        is_coded = np.isin(grouping.key, gp.schema.category_positions)
        given = given[~is_unlabelled(given) & (given[:, is_coded] >= 0).all(axis=1)]
        new = given[_groups_of(grouping, given) < 0]
        if not len(new):
            continue
        if len(new) > len(spare := np.flatnonzero(is_unlabelled(labels))):
            name = " and ".join(repr(gp.schema.names[d]) for d in grouping.key)
            raise ValueError(
                f"The batch would make {len(labels) - len(spare) + len(new):,} labels of {name}, "
                f"but the stream has room for {len(labels):,}. It is unchanged. "
                "ContinualSVGP.from_model(stream, max_groups=...) makes room."
            )
        labels[spare[: len(new)]] = new
        _sort(level, labels)


def place_curves(gp: StreamGP, everything: np.ndarray, batch: np.ndarray) -> None:
    """Move the inducing points of the batch's groups to all their rows. Their q starts afresh."""
    for level, grouping in ((a, b) for a, b in _groupings(gp) if b.columns):
        groups = _groups_of(grouping, everything[:, grouping.key])
        chosen = (groups >= 0) & np.isin(groups, groups[-len(batch) :])
        if not chosen.any():
            continue
        present, own = np.unique(groups[chosen], return_inverse=True)
        scales, rng = grouping.moments.numpy()[1], np.random.default_rng(0)
        points, Z = everything[chosen][:, grouping.columns] / scales, grouping.Z.numpy()
        Z[present] = scales * place_points(points, own, level.num_inducing, rng)
        grouping.Z.assign(Z)
        mean, root = (array.numpy() for array in level.q())
        mean[present], root[present] = 0.0, np.eye(level.num_inducing)
        level.assign_q(Whitened(tf.constant(mean), tf.constant(root)))


def restart_groups(gp: StreamGP, X: np.ndarray) -> None:
    """Take the units of the curves from these rows, and forget what earlier ones said of shape."""
    for _, grouping in _groupings(gp):
        if grouping.lengthscales is not None and grouping.lengthscales.trainable:
            own = X[:, grouping.columns]
            grouping.moments.assign([winsorised(own).mean(axis=0), input_scales(own)])
            grouping.lengthscales.assign(2 * input_scales(own))
            for name, start in STARTING_SHAPE.items():
                if (parameter := getattr(grouping, name)).trainable:
                    parameter.assign(np.full(parameter.shape, start))


def _sort(level: GroupLevel, labels: np.ndarray) -> None:
    """Give the cells these labels, and put them in the labels' order, in which rows find them."""
    order, (grouping,) = np.lexsort(labels.T[::-1]), level.groupings
    grouping.labels.assign(labels[order])
    grouping.Z.assign(grouping.Z.numpy()[order])
    level.assign_q(Whitened(*(tf.gather(array, order) for array in level.q())))


def _groupings(gp: StreamGP) -> list[tuple[GroupLevel, Grouping]]:
    return [(level, level.groupings[0]) for level in gp.levels if isinstance(level, GroupLevel)]


def _groups_of(grouping: Grouping, given: np.ndarray) -> np.ndarray:
    """The position of each of some labels among the grouping's, or -1."""
    known = pd.MultiIndex.from_arrays(grouping.labels.numpy().T)
    return np.asarray(known.get_indexer(pd.MultiIndex.from_arrays(given.T)))
