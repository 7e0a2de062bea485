"""One set of inputs for modules whose columns and labels differ in order."""

import dataclasses

import numpy as np

from ..tables import InputSchema
from ..tables.data_checks import name_spellings
from ..warning import DataWarning, warn
from ..words import in_a_sentence
from .module import Titled


def common_schema(modules: Titled) -> InputSchema:
    """The first named module's columns, with every label that any module knows."""
    first = max(modules, key=lambda title: modules[title].schema.named)
    common = modules[first].schema.given
    columns = {column.name: column for column in common.columns}
    for title, module in modules.items():
        own = module.schema.given
        if own.named:
            fits = {c.name: c.kind for c in own.columns} == {n: c.kind for n, c in columns.items()}
        else:
            fits = len(own.columns) == len(columns) and (
                own.columns == common.columns
                or not (own.category_positions or common.category_positions)
            )
        if not fits:
            raise ValueError(
                f"{title} has the inputs {_describe(own)}, but {in_a_sentence(first)} has "
                f"{_describe(common)}. All modules need the same inputs, in the same units."
            )
        for d in own.category_positions:
            known = columns[own.names[d]]
            labels = tuple(dict.fromkeys((*known.labels, *own.columns[d].labels)))
            columns[known.name] = dataclasses.replace(known, labels=labels)
        for name, column in zip(own.names if own.named else common.names, own.columns, strict=True):
            known = columns[name]
            if {known.stamps, column.stamps} == {"start", "end"}:
                raise ValueError(
                    f"The modules date {name!r} at different ends of each month, so 31 January "
                    "would be taken for 1 February. Date their rows alike, and make them again."
                )
            columns[name] = dataclasses.replace(
                known,
                stamps=known.stamps if known.stamps == column.stamps else None,
                group=known.group or column.group,
                series=False,
                ignored=known.ignored or column.ignored,
                west=column.west if known.west is None else known.west,
            )
    for name, column in columns.items():
        if spellings := name_spellings(column.labels):
            message = f"The modules' input {name!r} has labels that count as different.{spellings}"
            warn(message, DataWarning)
    schema = InputSchema(tuple(columns.values()), common.named)
    flagged = {name for module in modules.values() for name in _flagged(module.schema, schema)}
    return schema.flagging(sorted(flagged))


def _flagged(own: InputSchema, common: InputSchema) -> list[str]:
    return [(own if own.named else common).names[d] for d in own.flagged_positions]


def _describe(schema: InputSchema) -> str:
    return ", ".join(f"{column.name!r} ({column.kind})" for column in schema.columns)


def recoded(points: np.ndarray, own: InputSchema, common: InputSchema) -> np.ndarray:
    """Encoded inputs [..., D], as the common schema encodes them. Groups keep their codes."""
    if own == common:
        return points
    names = (own if own.named else common).given.names
    order, flagged = [names.index(name) for name in common.given.names], _flagged(own, common)
    # A flag that the module lacks comes from a last column of zeros.
    order += [
        len(names) + flagged.index(n) if n in flagged else -1 for n in _flagged(common, common)
    ]
    points = common.adjusted(np.concatenate([points, 0 * points[..., :1]], -1)[..., order])
    for d in np.flatnonzero(common.label_counts):
        codes = np.array([common.columns[d].labels.index(x) for x in own.columns[order[d]].labels])
        points[..., d] = np.where(points[..., d] < 0, -1, codes[points[..., d].astype(int).clip(0)])
    return points
