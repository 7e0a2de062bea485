"""One list of classes for modules whose lists differ in order, or in which labels they hold."""

import graphlib
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..likelihoods import Bernoulli, Categorical, Ordinal, OutputLikelihood
from ..likelihoods.encoding import is_unseen
from ..tables.data_checks import name_spellings

Classes = Bernoulli | Categorical | Ordinal
Key = tuple[str, int]  # A module's title, and the place of an output among its own.


def common_classes(name: str, outputs: Mapping[Key, OutputLikelihood]) -> dict[Key, Classes]:
    """For each output whose classes must be translated, the one likelihood that has them all."""
    own: dict[Key, Any] = {
        key: o for key, o in outputs.items() if type(o) in (Bernoulli, Categorical, Ordinal)
    }
    grades = {key: o for key, o in own.items() if isinstance(o, Ordinal)}
    if grades:
        # Any other yes or no is a second view of the function, and no part of the scale.
        scale = {label for o in grades.values() for label in labels_of(o)}
        own = {
            key: o
            for key, o in own.items()
            if key in grades or (isinstance(o, Bernoulli) and {*(o.labels or [None])} <= scale)
        }
    lists = {key: labels_of(o) for key, o in own.items()}
    if len({(type(own[key]), labels) for key, labels in lists.items()}) < 2:
        return {}
    labels = _union(name, lists)
    if grades:
        labels = _in_order(name, {key: lists[key] for key in grades})
    family = Ordinal if grades else Bernoulli if len(labels) == 2 else Categorical
    common = family(labels)
    if labels == tuple(range(len(labels))):
        common.labels = None
    return dict.fromkeys(own, common)


def places(own: Classes, common: Classes) -> np.ndarray:
    """Where each of a module's classes lies among the common ones."""
    mine, everyone = labels_of(own), labels_of(common)
    # A class that had no rows and no name may be any that the module lacks.
    spare = (k for k, label in enumerate(everyone) if label not in mine or is_unseen(label))
    return np.array([next(spare) if is_unseen(x) else everyone.index(x) for x in mine])


def function_map(own: Classes, common: Classes) -> np.ndarray:
    """The matrix that gives a module's functions from the common ones."""
    found = places(own, common)
    if isinstance(common, Ordinal):
        return np.sign([[found[-1] - found[0]]]).astype(float)
    # Logits have no level, so only their differences need match.
    wanted, theirs = _logits(common)[found], _logits(own)
    return np.round(np.linalg.pinv(theirs - theirs[-1]) @ (wanted - wanted[-1]))


def _logits(output: Classes) -> np.ndarray:
    """The matrix that gives the classes' logits from the functions."""
    if isinstance(output, Bernoulli):
        return np.array([[0.0], [1.0]])
    return np.eye(output.num_classes, output.num_classes - 1)


def labels_of(output: Any) -> tuple[Any, ...]:
    return tuple(output.labels or range(output.num_classes))


def _union(name: str, lists: Mapping[Key, tuple[Any, ...]]) -> tuple[Any, ...]:
    """The longest list, and then the labels that it lacks."""
    keys = sorted(lists, key=lambda key: -len(lists[key]))
    named = {key: [x for x in lists[key] if not is_unseen(x)] for key in keys}
    known = dict.fromkeys(named.pop(keys[0]))
    while named:
        # Lists with nothing in common may be two codings of the same classes.
        key = next((t for t in named if len(named[t]) < 2 or known.keys() & named[t]), None)
        spellings = key and name_spellings([*known, *named[key]])
        if key is None or (spellings and not name_spellings(known)):
            key = key or next(iter(named))
            raise ValueError(
                f"{key[0]} has the classes {list(lists[key])} for {name!r}, but others have "
                f"{list(known)}. Give every likelihood the same list of labels.{spellings or ''}"
            )
        known |= dict.fromkeys(named.pop(key))
    return (*known, *filter(is_unseen, lists[keys[0]]))[: max(len(known), len(lists[keys[0]]))]


def _in_order(name: str, lists: Mapping[Key, tuple[Any, ...]]) -> tuple[Any, ...]:
    """The only order that agrees with every list, or with its reverse."""
    sorter: graphlib.TopologicalSorter[Any] = graphlib.TopologicalSorter()
    first = max(lists.values(), key=len)
    for labels in lists.values():
        shared = [first.index(label) for label in labels if label in first]
        rising = labels if shared == sorted(shared) else labels[::-1]
        for lower, higher in itertools.pairwise(rising):
            sorter.add(higher, lower)
    order: list[Any] = []
    try:
        sorter.prepare()
        while len(ready := sorter.get_ready()) == 1:
            order += ready
            sorter.done(*ready)
    except graphlib.CycleError:
        pass
    if len(order) < len({label for labels in lists.values() for label in labels}):
        key = next(key for key, labels in lists.items() if labels != first)
        raise ValueError(
            f"{key[0]} has the classes {list(lists[key])} for {name!r}, but another module has "
            f"{list(first)}, so their order is unclear. Give every Ordinal the same list."
        )
    return tuple(order)
