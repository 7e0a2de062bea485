"""Putting modules from different owners into one set of inputs, outputs and functions."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..copula.scores import count_scores
from ..copula.statistics import Copula
from ..core.nugget import root_of
from ..likelihoods import OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..structure import averaged, structure
from ..tables import InputSchema
from ..words import in_a_sentence
from .classes import common_classes
from .findings import Landmarks, ModuleOutput
from .inputs import common_schema
from .meanings import Member, require_one_meaning
from .module import GPModule, Titled
from .part import Part


class Aligned(NamedTuple):
    """The modules' common terms, and each one in those terms."""

    schema: InputSchema
    likelihood: HeterogeneousLikelihood
    function_names: list[str]
    counts: list[int | None]
    parts: list[Part]
    nugget: np.ndarray | None
    copula: Copula | None

    @property
    def modules(self) -> list[GPModule]:
        return [part.module for part in self.parts]

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks.concatenate(part.landmarks for part in self.parts)


def align(modules: Titled) -> Aligned:
    """Match inputs and outputs by name. What cannot be matched is an error that names a module."""
    schema, outputs = common_schema(modules), _named_outputs(modules)
    likelihoods, function_names, counts = dict[str, OutputLikelihood](), [], []
    positions = {title: [0] * len(own) for title, own in outputs.items()}
    for name, kinds in _variants(outputs, modules).items():
        titles = _variant_titles(name, [members[0].likelihood for members in kinds])
        for title, members in zip(titles, kinds, strict=True):
            for member in members:
                positions[member.title][member.place] = len(likelihoods)
            fitted = [member for member in members if len(member.module.landmarks.mean)] or members
            likelihoods[title], count = _averaged(fitted)
            likelihoods[title].bind_inputs(schema.names)
            function_names.append(name)
            counts.append(count)

    groups = _sharing(outputs)
    shared = [[p for p, name in enumerate(function_names) if name in group] for group in groups]
    likelihood = HeterogeneousLikelihood(likelihoods, shared=shared)
    likelihood.named = any(module.named for module in modules.values())
    parts = [Part.of(t, module, schema, likelihood, positions[t]) for t, module in modules.items()]
    copula = _merged_copula(parts, likelihood)
    nugget = merged_nugget(parts, [module.scatter for module in modules.values()])
    return Aligned(schema, likelihood, function_names, counts, parts, nugget, copula)


def _averaged(members: Sequence[Member]) -> tuple[OutputLikelihood, int | None]:
    """Their mean likelihood, and their number of observations if each knows its own."""
    known = [m.output.observations for m in members if m.output.observations is not None]
    complete = len(known) == len(members) and sum(known) > 0
    weights = known if complete else [1] * len(members)
    likelihood = averaged(members[0].likelihood, [m.leaves for m in members], weights)
    return likelihood, sum(known) if complete else None


def merged_nugget(parts: Sequence[Part], own: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """The root of the modules' weighted mean nugget, which is merged as their noise is."""
    J = parts[0].placement.shape[1]
    nugget, totals = np.zeros((J, J)), np.zeros(J)
    for part, covariance in zip(parts, own, strict=True):
        weight = max(output.observations or 1 for output in part.module.outputs)
        totals += weight * part.placement.any(axis=0)
        if covariance is not None:
            inverse = np.linalg.pinv(part.placement)
            nugget += weight * inverse @ covariance @ inverse.T
    return root_of(nugget / np.sqrt(np.outer(totals, totals))) if nugget.any() else None


def _merged_copula(parts: Sequence[Part], likelihood: HeterogeneousLikelihood) -> Copula | None:
    # The scores of classes in another order are other scores.
    known = [
        (part.module.copula, [output.position for output in part.outputs])
        for part in parts
        if part.module.copula is not None and all(o.has_same_classes for o in part.outputs)
    ]
    # Modules of one output each have no rows that could show a dependence.
    if len(likelihood.outputs) == 1 or not (known or all(len(p.outputs) == 1 for p in parts)):
        return None
    return Copula.merged([count_scores(each) for each in likelihood.outputs.values()], known)


def _named_outputs(modules: Titled) -> dict[str, tuple[ModuleOutput, ...]]:
    """Each module's outputs. Unnamed ones go by position, or take the only name there is."""
    names = sorted({n for module in modules.values() if module.named for n in module.output_names})
    first = next((title for title, module in modules.items() if not module.named), "")
    outputs = {}
    for title, module in modules.items():
        outputs[title] = module.outputs
        if module.named:
            continue
        width = len(module.output_names)
        if width == len(names) == 1:
            outputs[title] = tuple(output._replace(name=names[0]) for output in module.outputs)
        elif names or width != len(modules[first].output_names):
            differs = f"{in_a_sentence(first)} has a different number"
            others = f"others have {names}" if names else differs
            raise ValueError(
                f"{title} has {width} unnamed output(s) while {others}, so it is unclear which are "
                "the same. Name them with GPModule.from_model(model, output_names=[...])."
            )
    return outputs


def _variants(
    outputs: Mapping[str, tuple[ModuleOutput, ...]], modules: Titled
) -> dict[str, list[list[Member]]]:
    """For each name, the modules' outputs by the form of their likelihood."""
    by_name: dict[str, dict[tuple[str, int], ModuleOutput]] = defaultdict(dict)
    for title, own in outputs.items():
        for index, output in enumerate(own):
            by_name[output.name][title, index] = output
    variants = {}
    for name, found in by_name.items():
        common = common_classes(name, {key: output.likelihood for key, output in found.items()})
        kinds: dict[Hashable, list[Member]] = {}
        for (title, place), output in found.items():
            likelihood = common.get((title, place), output.likelihood)
            form, leaves, _ = structure(likelihood)
            member = Member(title, modules[title], place, output, likelihood, leaves)
            kinds.setdefault(form, []).append(member)
        variants[name] = list(kinds.values())
        require_one_meaning(name, [members[0] for members in variants[name]])
    return variants


def _variant_titles(name: str, likelihoods: list[OutputLikelihood]) -> list[str]:
    """One output keeps its name. Several on one function are "name:Family"."""
    if len(likelihoods) == 1:
        return [name]
    seen: Counter[str] = Counter()
    titles = []
    for family in (likelihood.family_name for likelihood in likelihoods):
        seen[family] += 1
        titles.append(f"{name}:{family}{seen[family] if seen[family] > 1 else ''}")
    return titles


def _sharing(outputs: Mapping[str, tuple[ModuleOutput, ...]]) -> list[set[str]]:
    """The sets of names that observe one function in some module, or by way of several."""
    names = DisjointSet(output.name for own in outputs.values() for output in own)
    for own in outputs.values():
        for first, second in itertools.combinations(own, 2):
            if first.functions[0] == second.functions[0]:
                names.merge(first.name, second.name)
    return list(names.subsets())
