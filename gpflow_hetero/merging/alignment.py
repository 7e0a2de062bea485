"""Putting modules from different owners into one set of inputs, outputs and functions."""

import dataclasses
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import gpflow
import numpy as np

from ..copula.scores import count_scores
from ..copula.statistics import Copula
from ..core.scatter import root_of
from ..core.sites import Sites
from ..likelihoods import OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..structure import averaged, structure
from ..tables import InputSchema
from ..tables.doubts import name_spellings
from .module import GPModule, Landmarks, ModuleOutput

# Modules by the title that messages give them, such as "Module 3".
Titled = Mapping[str, GPModule]
# For each name, the modules' outputs and their parameters, by the form of the likelihood.
Variants = dict[str, dict[Hashable, list[tuple[ModuleOutput, list[Any]]]]]


class Aligned(NamedTuple):
    """The modules' common terms, and each one's sites and landmarks in those terms."""

    schema: InputSchema
    likelihood: HeterogeneousLikelihood
    function_names: list[str]
    counts: list[int | None]
    sites: list[Sites]
    landmarks: list[Landmarks]
    scatter: np.ndarray | None
    copula: Copula | None


def align(modules: Titled) -> Aligned:
    """Match inputs and outputs by name. What cannot be matched is an error that names a module."""
    schema = _common_schema(modules)
    outputs = _named_outputs(modules)
    variants = _variants(outputs)
    likelihoods, function_names, counts = {}, [], []
    for name, kinds in variants.items():
        titles = _variant_titles(name, [members[0][0].likelihood for members in kinds.values()])
        for title, members in zip(titles, kinds.values(), strict=True):
            known = [
                output.observations for output, _ in members if output.observations is not None
            ]
            complete = len(known) == len(members) and sum(known) > 0
            weights = known if complete else [1] * len(members)
            merged = averaged(members[0][0].likelihood, [leaves for _, leaves in members], weights)
            merged.bind_inputs(schema.names)
            # New data alone would otherwise overrule what all the modules found.
            gpflow.set_trainable(merged, False)
            likelihoods[title] = merged
            function_names.append(name)
            counts.append(sum(known) if complete else None)

    groups = _sharing(outputs)
    shared = [[p for p, name in enumerate(function_names) if name in group] for group in groups]
    likelihood = HeterogeneousLikelihood(likelihoods, shared=shared)
    likelihood.named = any(module.named for module in modules.values())
    slots: dict[str, tuple[int, ...]] = {}
    for name, group in zip(function_names, likelihood.groups, strict=True):
        slots[name] = max(slots.get(name, ()), group, key=len)

    sites, landmarks = [], []
    scatter, totals = np.zeros((likelihood.latent_dim,) * 2), np.zeros(likelihood.latent_dim)
    for title, module in modules.items():
        position = {
            own: common
            for output in outputs[title]
            for own, common in zip(output.functions, slots[output.name], strict=False)
        }
        positions = np.array([position[own] for own in range(len(position))])
        placement = np.eye(likelihood.latent_dim)[positions]
        for s in module.sites:
            points = _recode(s.points, module.schema, schema)
            sites.append(s._replace(points=points, mixing=s.mixing @ placement))
        marks, weight = module.landmarks, max(o.observations or 1 for o in module.outputs)
        totals[positions] += weight
        if module.scatter is not None:
            scatter += weight * placement.T @ module.scatter @ placement
            marks = marks._replace(
                variance=marks.variance + module.scatter.diagonal()[marks.function]
            )
        points = _recode(marks.points, module.schema, schema)
        landmarks.append(marks._replace(points=points, function=positions[marks.function]))
    # Like the likelihoods' noise, the scatter is the modules' weighted mean.
    root = root_of(scatter / np.sqrt(np.outer(totals, totals))) if scatter.any() else None
    copula = _merged_copula(modules, outputs, variants, likelihood)
    return Aligned(schema, likelihood, function_names, counts, sites, landmarks, root, copula)


def _merged_copula(
    modules: Titled,
    outputs: Mapping[str, tuple[ModuleOutput, ...]],
    variants: Variants,
    likelihood: HeterogeneousLikelihood,
) -> Copula | None:
    keys = [(name, form) for name, kinds in variants.items() for form in kinds]
    parts = [
        (
            module.copula,
            [keys.index((o.name, structure(o.likelihood).form)) for o in outputs[title]],
        )
        for title, module in modules.items()
        if module.copula is not None
    ]
    # Modules of one output each have no rows that could show a dependence.
    if len(keys) == 1 or not (parts or all(len(own) == 1 for own in outputs.values())):
        return None
    return Copula.merged([count_scores(each) for each in likelihood.outputs.values()], parts)


def _common_schema(modules: Titled) -> InputSchema:
    """The first named module's columns, with every label that any module knows."""
    first = max(modules, key=lambda title: modules[title].schema.named)
    common = modules[first].schema
    columns = {column.name: column for column in common.columns}
    for title, module in modules.items():
        own = module.schema
        if own.named:
            fits = {c.name: c.kind for c in own.columns} == {n: c.kind for n, c in columns.items()}
        else:
            fits = len(own.columns) == len(columns) and (
                own == common or not (own.category_positions or common.category_positions)
            )
        if not fits:
            raise ValueError(
                f"{title} has the inputs {_describe(own)}, but {first.lower()} has "
                f"{_describe(common)}. All modules need the same inputs, in the same units."
            )
        for d in own.category_positions:
            known = columns[own.names[d]]
            labels = tuple(dict.fromkeys((*known.labels, *own.columns[d].labels)))
            columns[known.name] = dataclasses.replace(known, labels=labels)
        for name in (own.names[d] if own.named else common.names[d] for d in own.group_positions):
            columns[name] = dataclasses.replace(columns[name], group=True)
    for name, column in columns.items():
        if spellings := name_spellings(column.labels):
            doubt = f"The modules' input {name!r} has labels that count as different.{spellings}"
            warnings.warn(doubt, stacklevel=4)
    return InputSchema(tuple(columns.values()), common.named)


def _describe(schema: InputSchema) -> str:
    return ", ".join(f"{column.name!r} ({column.kind})" for column in schema.columns)


def _recode(points: np.ndarray, own: InputSchema, common: InputSchema) -> np.ndarray:
    if own == common or not own.named:
        return points
    order = [own.names.index(name) for name in common.names]
    points = points[..., order]
    for d in common.category_positions:
        codes = np.array([common.columns[d].labels.index(x) for x in own.columns[order[d]].labels])
        points[..., d] = np.where(points[..., d] < 0, -1, codes[points[..., d].astype(int).clip(0)])
    return points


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
            others = f"others have {names}" if names else f"{first.lower()} has a different number"
            raise ValueError(
                f"{title} has {width} unnamed output(s) while {others}, so it is unclear which are "
                "the same. Name them with GPModule.from_model(model, output_names=[...])."
            )
    return outputs


def _variants(outputs: Mapping[str, tuple[ModuleOutput, ...]]) -> Variants:
    variants: Variants = defaultdict(dict)
    for title, own in outputs.items():
        for output in own:
            form, leaves, _ = structure(output.likelihood)
            kinds = variants[output.name]
            if form not in kinds:
                for members in kinds.values():
                    _require_compatible(title, output, members[0][0].likelihood)
            kinds.setdefault(form, []).append((output, leaves))
    return variants


def _require_compatible(title: str, output: ModuleOutput, other: OutputLikelihood) -> None:
    own = output.likelihood
    if hasattr(own, "codes") and own.kind == other.kind:
        classes = [tuple(x.labels or range(x.num_classes)) for x in (own, other)]  # type: ignore[attr-defined]
        if classes[0] != classes[1]:
            raise ValueError(
                f"{title} has the classes {list(classes[0])} for {output.name!r}, but an earlier "
                f"module has {list(classes[1])}. Give every likelihood the same list of labels."
            )
    locations = own.starts_with_location and other.starts_with_location
    if not locations and (own.family, own.latent_dim) != (other.family, other.latent_dim):
        raise ValueError(
            f"{title} models {output.name!r} as {own.family} and an earlier module as "
            f"{other.family}, whose functions mean different things. Use one likelihood, or "
            "give the outputs different names."
        )


def _variant_titles(name: str, likelihoods: list[OutputLikelihood]) -> list[str]:
    """One output keeps its name. Several on one function are "name:Family"."""
    if len(likelihoods) == 1:
        return [name]
    seen: Counter[str] = Counter()
    titles = []
    for family in (likelihood.family for likelihood in likelihoods):
        seen[family] += 1
        titles.append(f"{name}:{family}{seen[family] if seen[family] > 1 else ''}")
    return titles


def _sharing(outputs: Mapping[str, tuple[ModuleOutput, ...]]) -> list[set[str]]:
    """The sets of names that observe one function in some module, or by way of several."""
    group_of: dict[str, set[str]] = {}
    for own in outputs.values():
        for output in own:
            partners = [other.name for other in own if other.functions[0] == output.functions[0]]
            group = set().union(*(group_of.get(name, {name}) for name in partners))
            group_of.update(dict.fromkeys(group, group))
    return list({id(group): group for group in group_of.values()}.values())
