"""The labels of inputs that a module keeps back: those of people, and those of few rows."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.gaps import is_site
from ..sites.pools import Census
from ..tables import InputSchema
from ..tables.inputs import WITHHELD


def without_people(schema: InputSchema) -> InputSchema:
    """With none of the labels of its groups."""
    columns = (
        dataclasses.replace(c, labels=(WITHHELD,)) if c.group and c.kind == "category" else c
        for c in schema.columns
    )
    return dataclasses.replace(schema, columns=tuple(columns))


def columns_of_people(
    schema: InputSchema, X: np.ndarray, least: int, mass: np.ndarray | None = None
) -> list[int]:
    """Those of labels that are not groups, but seem to name people.

    They have many labels. Most of those have few rows, or else each has its own value of a number,
    as a patient has an age.
    """
    found = []
    numbers = [d for d, column in enumerate(schema.columns) if not (column.labels or column.group)]
    for d in np.flatnonzero(schema.label_counts):
        _, first, owner = np.unique(X[:, d], return_index=True, return_inverse=True)
        fixed = (x[first] for x in X.T[numbers] if np.array_equal(x[first][owner], x))
        has_own = any(2 * len(np.unique(values)) > len(first) for values in fixed)
        are_small = np.median(np.bincount(owner, mass)) < least
        if len(first) >= 2 * least > 2 and (are_small or has_own):
            found.append(int(d))
    return found


def census_of(schema: InputSchema, X: np.ndarray) -> Census:
    """Of real rows. A row's person is told by the group that has the most labels.

    A group with one label is the site itself, so each row is then a person.
    """
    columns = (X[:, d] for d in schema.group_positions if not is_site(X[:, d]).all())
    groups = [np.unique(each, return_inverse=True)[1] for each in columns]
    people = max((each for each in groups if each.any()), key=np.max, default=np.arange(len(X)))
    return Census(X, np.ones(len(X)), people)


class Labels(NamedTuple):
    """:ivar shown: for each column, the codes of the labels that may be named.

    :ivar usable: the codes that points may have. One beyond the last stands for all the others.
    """

    own: InputSchema
    shown: Sequence[np.ndarray]
    usable: Sequence[np.ndarray]

    @classmethod
    def of(cls, schema: InputSchema, census: Census, least: int) -> "Labels":
        def is_common(rows: np.ndarray) -> bool:
            count = min(round(census.mass[rows].sum()), len({*census.people[rows]}))
            return least == 1 or count >= least

        shown, usable = [], []
        for x, count in zip(census.X.T, schema.label_counts, strict=True):
            shown.append(np.array([code for code in range(count) if is_common(x == code)], int))
            has_rest = count and (not len(shown[-1]) or is_common(~np.isin(x, shown[-1])))
            usable.append(np.append(shown[-1], count) if has_rest else shown[-1])
        return cls(schema, shown, usable)

    def blurred(self, X: np.ndarray) -> np.ndarray:
        """Inputs [N, D] in which the labels that are kept back have one code, beyond the last."""
        X = X.copy()
        for d, count in enumerate(self.own.label_counts):
            if count:
                X[~np.isin(X[:, d], self.shown[d]), d] = count
        return X

    def are_usable(self, X: np.ndarray) -> np.ndarray:
        """Which rows [N] have only usable labels."""
        pairs = zip(self.blurred(X).T, self.usable, strict=True)
        return np.all([np.isin(x, codes) | (not len(codes)) for x, codes in pairs], axis=0)

    @property
    def schema(self) -> InputSchema:
        """With one last label in place of those that are kept back."""
        columns = list(self.own.columns)
        for d in self.own.category_positions:
            labels = [columns[d].labels[code] for code in self.shown[d]]
            if len(labels) < len(columns[d].labels) and WITHHELD not in labels:
                labels.append(WITHHELD)
            columns[d] = dataclasses.replace(columns[d], labels=tuple(labels))
        return dataclasses.replace(self.own, columns=tuple(columns))

    def places(self) -> dict[int, np.ndarray]:
        """For each column of labels, the new code of each old one, and of one beyond those."""
        found = {}
        for d in np.flatnonzero(self.own.label_counts):
            labels, old = self.schema.columns[d].labels, (*self.own.columns[d].labels, WITHHELD)
            code_of = {label: code for code, label in enumerate(labels)}
            found[int(d)] = np.array([code_of.get(x, code_of.get(WITHHELD, 0)) for x in old])
        return found

    def original(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `recoded`, which takes one of the labels that are kept back for all."""
        points = points.copy()
        for d, places in self.places().items():
            points[:, d] = np.argmax(points[:, [d]] == places, axis=1)
        return points

    def recoded(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        for d, places in self.places().items():
            points[..., d] = places[points[..., d].astype(int)]
        return points
