"""A level of groups. In a stream it has room for a fixed number, and takes labels as they come."""

from collections.abc import Iterator, Sequence

import gpflow
import numpy as np
import tensorflow as tf

from ..core.gaps import is_made_up, is_unlabelled, spare_labels
from ..core.level import Level, padded_q
from ..core.members import Members
from ..core.variational import Whitened
from ..state import state_variable
from ..storage import OPTIONAL, saved
from ..structure import copied
from ..tables import InputSchema
from ..transforms import value_of
from .grouping import Grouping

_STREAM_CURVE_POINTS = 8


@saved(groupings=[Grouping], balance=OPTIONAL)
class GroupLevel(Level):
    """Latents that are the sum of a group's and of those of the groups nested in it.

    The data says little about how a departure divides between a school and its rooms. Independent
    q would be punished for that, and would drop the schools. So a cell holds them all.

    :param groupings: the outermost first. Each of its groups is a cell.
    :param balance: for several groupings, their relative standard deviations in each latent.
    """

    kind = "group"
    groupings: list[Grouping]

    def __init__(
        self, groupings: Sequence[Grouping], W: np.ndarray, balance: np.ndarray | None = None
    ) -> None:
        super().__init__(groupings[0].labels.shape[0], sum(each.width for each in groupings), W)
        self.groupings = list(groupings)
        self.balance = None if balance is None else gpflow.Parameter(balance)

    def deviations(self) -> tf.Tensor:
        """Each grouping's standard deviation in each latent, [groupings, Q]. They square to one."""
        if self.balance is None:
            return tf.ones([1, self.W.shape[-1]], self.W.dtype)
        return tf.math.l2_normalize(value_of(self.balance), axis=0)

    def locate(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.groupings[0].locate(X)

    def project(self, X: tf.Tensor, members: Members) -> tf.Tensor:
        cells = self.locate(X)[0][:, 0]
        features = tf.concat([each.features(X, cells) for each in self.groupings], 1)
        return tf.gather(features, members.rows) * members.weights[..., None]

    def value_scales(self) -> tf.Tensor | None:
        if self.balance is None:
            return None
        widths = [each.width for each in self.groupings]
        return tf.repeat(tf.transpose(self.deviations()), widths, axis=1)

    def kernel_parameters(self) -> list[gpflow.Parameter]:
        return [parameter for each in self.groupings for parameter in each.parameters]

    def prior_variance(self, X: tf.Tensor) -> tf.Tensor:
        parts = tf.concat([each.prior_variance(X) for each in self.groupings], 1)
        return tf.matmul(parts, self.deviations() ** 2)

    def prior_covariance(self, X: tf.Tensor) -> tf.Tensor:
        parts = tf.stack([each.prior_covariance(X) for each in self.groupings])
        return tf.einsum("gq,gnm->qnm", self.deviations() ** 2, parts * self.groupings[0].alike(X))

    def titles(self, names: Sequence[str]) -> list[str]:
        return [each.title(names) for each in self.groupings]

    def variances(
        self, X: tf.Tensor, loadings: np.ndarray, names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        return {
            f"groups of {_joined(names, grouping.key)}": np.square(loadings * deviations).sum(1)
            for grouping, deviations in zip(self.groupings, self.deviations(), strict=True)
        }

    def stray_warnings(self, X: tf.Tensor, names: Sequence[str]) -> Iterator[str]:
        for grouping in self.groupings:
            if strays := 1 - np.mean(grouping.locate(X)[1]):
                yield (
                    f"{strays:.1%} of the rows have a label of "
                    f"{_joined(list(map(repr, names)), grouping.key)} that the plan did not see. "
                    "Such a group gets no effect of its own, and inflates the noise. Build the "
                    "model from rows of every group, or from a category that lists every label."
                )

    def typical_rows(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if len(self.groupings) > 1:
            return None
        (grouping,), M = self.groupings, self.num_inducing
        X = np.repeat(known[np.arange(self.num_cells) % len(known)], M, axis=0)
        X[:, grouping.key] = np.repeat(grouping.labels.numpy(), M, axis=0)
        X[:, grouping.columns] = grouping.Z.numpy().reshape(len(X), -1)
        # A group's rows show in how far its precision has grown from the prior's.
        gained = np.square(np.linalg.inv(self.q().root.numpy())).sum(axis=(2, 3)) - M
        gained = np.maximum(gained.sum(axis=1), 0.0)
        return X, np.repeat(gained / (M * gained.sum() or 1.0), M)

    def suits_a_stream(self) -> bool:
        return len(self.groupings) == 1

    @classmethod
    def for_stream(
        cls, levels: Sequence["GroupLevel"], max_groups: int, num_pseudo_rows: int, keep: bool
    ) -> list["GroupLevel"]:
        """Unless it is kept, each group comes with its first rows."""
        return [_with_room(level, max_groups, keep) for level in levels]

    def admit(self, X: np.ndarray, schema: InputSchema) -> None:
        """Give each new label one of the spare cells."""
        (grouping,) = self.groupings
        labels = grouping.labels.numpy()
        given = np.unique(X[:, grouping.key].astype(labels.dtype), axis=0)
        # A category's unknown labels have negative codes, which last for one table only.
        is_coded = np.isin(grouping.key, schema.category_positions)
        is_named = ~is_unlabelled(given) & (given[:, is_coded] >= 0).all(axis=1)
        given = given[is_named | is_made_up(given)]
        new = given[grouping.positions_of(given) < 0]
        if not len(new):
            return
        if len(new) > len(spare := np.flatnonzero(is_unlabelled(labels))):
            name = _joined(list(map(repr, schema.names)), grouping.key)
            raise ValueError(
                f"The batch would make {len(labels) - len(spare) + len(new):,} labels of {name}, "
                f"but the stream has room for {len(labels):,}. It is unchanged. "
                "ContinualSVGP.from_model(stream, max_groups=...) makes room."
            )
        labels[spare[: len(new)]] = new
        _sort(self, labels)

    def restart(self, X: np.ndarray) -> None:
        for grouping in self.groupings:
            grouping.restart(X)

    def follow(self, everything: np.ndarray, batch: np.ndarray) -> None:
        """The q of those groups' curves starts afresh."""
        (grouping,) = self.groupings
        if not grouping.columns:
            return
        groups = grouping.positions_of(everything[:, grouping.key])
        chosen = (groups >= 0) & np.isin(groups, groups[-len(batch) :])
        if not chosen.any():
            return
        present, own = np.unique(groups[chosen], return_inverse=True)
        Z = grouping.Z.numpy()
        Z[present] = grouping.placed(everything[chosen], own, np.random.default_rng(0))
        grouping.Z.assign(Z)
        mean, root = (array.numpy() for array in self.q())
        mean[present], root[present] = 0.0, np.eye(self.num_inducing)
        self.assign_q(Whitened(tf.constant(mean), tf.constant(root)))


def _joined(names: Sequence[str], columns: Sequence[int]) -> str:
    return " and ".join(names[d] for d in columns)


def _with_room(level: GroupLevel, groups: int, keep: bool) -> GroupLevel:
    """A copy of a level of one kind of group, with room for that many."""
    (old,), q = level.groupings, level.q()
    groups = min(groups, old.most or groups)
    count = level.num_cells if keep else 0
    M = max(level.num_inducing, _STREAM_CURVE_POINTS if old.columns else 0)
    labels, new = spare_labels(groups, len(old.key)), copied(old)
    labels[:count] = old.labels.numpy()[:count]
    new.labels = state_variable(labels)
    new.Z = state_variable(np.pad(old.Z, ((0, 0), (0, M - old.Z.shape[1]), (0, 0)), "edge"))
    for name in old.by_group:
        kept = np.asarray(getattr(new, name))[:count]
        setattr(new, name, state_variable(np.pad(kept, ((0, groups - count), (0, 0), (0, 0)))))
    new.places = state_variable(np.c_[np.arange(groups), np.zeros(groups)])
    roomy = GroupLevel([new], level.W.numpy())
    roomy.assign_q(padded_q(Whitened(q.mean[:count], q.root[:count]), groups, M))
    _sort(roomy, labels)
    return roomy


def _sort(level: GroupLevel, labels: np.ndarray) -> None:
    """Give the cells these labels, and put them in the labels' order, in which rows find them."""
    order, (grouping,) = np.lexsort(labels.T[::-1]), level.groupings
    grouping.labels.assign(labels[order])
    for variable in (getattr(grouping, name) for name in grouping.by_group):
        variable.assign(variable.numpy()[order])
    level.assign_q(Whitened(*(tf.gather(array, order) for array in level.q())))
