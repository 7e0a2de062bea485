"""Reading the argument `groups=`."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from .columns import listed_names
from .inputs import InputSchema

logger = logging.getLogger(__name__)

# The columns that hold a group's label, and those that its curve runs over, or None if
# those are to be found.
Groups = dict[tuple[int, ...], tuple[int, ...] | None]

MOST_GLOBAL_LABELS = 50


def read_groups(groups: Any, schema: InputSchema, taken: Collection[int] = ()) -> Groups:
    """:param taken: columns that become groups only if they are named, however many labels."""
    if groups is False:
        return {}
    if not isinstance(groups, Mapping):
        groups = dict.fromkeys([groups] if isinstance(groups, tuple) else listed_names(groups), ())
    found: Groups = {}
    for key, over in groups.items():
        if labels := schema.positions(listed_names(key), "groups"):
            found[labels] = schema.positions(listed_names(over), "groups")
    named = {d for key in found for d in key}
    for d in (d for over in found.values() for d in over or ()):
        if d in named or d in schema.category_positions:
            raise ValueError(
                f"groups asks for a curve over {schema.names[d]!r}, which holds labels. A curve "
                "runs over numbers or dates. For groups within groups, give a tuple of names, as "
                "in groups=['school', ('school', 'room')]."
            )
    for d, column in enumerate(schema.columns):
        if d not in {*named, *taken} and len(column.labels) > MOST_GLOBAL_LABELS:
            logger.info("%r has %d labels, so it becomes a group.", column.name, len(column.labels))
            found[d,] = None
    return found


def named_as_groups(groups: Any) -> set[str]:
    """The names in `groups=`, whose text is labels whatever it looks like."""
    keys = list(groups) if isinstance(groups, Mapping) else listed_names(groups or None)
    return {str(name) for key in keys for name in listed_names(key)}
