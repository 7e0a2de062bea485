"""Whether different likelihoods for one output can observe one function."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..likelihoods import OutputLikelihood
from ..warning import DataWarning, warn
from ..words import in_a_sentence
from .classes import labels_of
from .findings import ModuleOutput
from .module import GPModule

_SCALES = {"identity": "the value itself", "log": "its logarithm", "logit": "the logit of a share"}


class Member(NamedTuple):
    """One module's output, with the likelihood that it has among the common classes."""

    title: str
    module: GPModule
    place: int
    output: ModuleOutput
    likelihood: OutputLikelihood
    leaves: list[Any]


def require_one_meaning(name: str, variants: Sequence[Member]) -> None:
    """:param variants: for each form of the output's likelihood, the first that has it."""
    for first, second in itertools.combinations(variants, 2):
        # One module that has both has already put them on one function.
        if first.title != second.title:
            _compare(name, first, second)


def _compare(name: str, first: Member, second: Member) -> None:
    a, b = first.likelihood, second.likelihood
    if hasattr(a, "codes") and a.kind == b.kind and labels_of(a) != labels_of(b):
        raise ValueError(
            f"{second.title} has the classes {list(labels_of(b))} for {name!r}, but "
            f"{in_a_sentence(first.title)} has {list(labels_of(a))}. Give both the same list of "
            "labels."
        )
    both = (
        f"{second.title} models {name!r} as {b.family_name} and {in_a_sentence(first.title)} as "
        f"{a.family_name}, whose functions mean different things"
    )
    remedy = "Give every module the same likelihood with outputs=, or name the outputs differently."
    locations = a.starts_with_location and b.starts_with_location
    if not locations and (a.family_name, a.latent_dim) != (b.family_name, b.latent_dim):
        raise ValueError(f"{both}. {remedy}")
    # A subclass may have a `link` of its own, such as a method.
    scales = [text for x in (b, a) for link, text in _SCALES.items() if x.link == link]
    if len(set(scales)) > 1:
        both += f": {scales[0]} and {scales[1]}."
        if not (_measures_a_rate(first, b) or _measures_a_rate(second, a)):
            raise ValueError(f"{both} {remedy}")
        warn(f"{both} They are merged as one function all the same.", DataWarning)


def _measures_a_rate(variant: Member, other: OutputLikelihood) -> bool:
    """Whether its values are no counts, so that they may be readings of the other's function."""
    if other.kind != "count" or variant.likelihood.link != "identity":
        return False
    if (sketch := variant.output.sketch) is not None:
        return not sketch.whole[-1]
    marks = variant.module.landmarks
    return bool(np.any(marks.mean[marks.function == variant.output.functions[0]] < 0))
