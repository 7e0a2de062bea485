"""What a file may ask of its reader. A release may raise a limit, but must never lower one."""

from typing import Any

import numpy as np

from .errors import Refusal, corrupt

MEMBERS = 16
DIRECTORY_BYTES = 2**17
DESCRIPTION_BYTES = 2**27
ARRAY_BYTES = 2**33
OBJECTS = 1_000_000
VALUES = 20_000_000
NESTING = 100
TFP_PARTS = 1_000
TFP_ELEMENTS = 2**27


def require(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise Refusal("passes a limit", f"it has {amount:,} {what}, and the limit is {limit:,}.")


def check_text(text: bytes) -> None:
    """Measure the JSON before it is parsed, because the parser recurses."""
    require(len(text), DESCRIPTION_BYTES, "bytes of description")
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    others = bytes(set(range(256)) - set(b'"[]{}'))
    marks = np.frombuffer(unescaped.translate(None, others), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    opening = (brackets == ord("[")) | (brackets == ord("{"))
    depths = np.cumsum(2 * opening.astype(np.int8) - 1, dtype=np.int32)
    require(int(depths.max(initial=0)), NESTING, "levels of nesting")
    require(np.count_nonzero(opening) + text.count(b","), VALUES, "values")


def check_objects(description: dict[str, Any]) -> None:
    """Measure the objects with references written out, as whatever walks a model meets them.

    Otherwise thirty lists, each holding the last one twice, would stand for a billion values.
    """
    objects = description.get("objects")
    if not isinstance(objects, list) or "root" not in description:
        raise corrupt("its description lacks a list of objects or a root.")
    require(len(objects), OBJECTS, "objects")
    measured: list[tuple[int, int]] = []
    used: set[int] = set()
    for node in (*objects, description["root"]):
        values, depth = _measure(node, measured, used)
        require(values, VALUES, "values")
        require(depth, NESTING, "levels of nesting")
        measured.append((values, depth))
    # Objects that the root does not reach are built all the same.
    require(sum(n for i, (n, _) in enumerate(measured) if i not in used), VALUES, "values")


def _measure(node: Any, earlier: list[tuple[int, int]], used: set[int]) -> tuple[int, int]:
    if isinstance(node, dict):
        node = node.values()
    elif not isinstance(node, list):
        return 1, 0
    elif node[:1] == ["ref"]:
        if len(node) != 2 or type(node[1]) is not int or not 0 <= node[1] < len(earlier):
            raise corrupt("a reference does not point to an earlier object.")
        used.add(node[1])
        return earlier[node[1]]
    total, deepest = 1, 0
    for child in node:
        values, depth = _measure(child, earlier, used)
        total, deepest = total + values, max(deepest, depth)
    return total, deepest + 1
