"""Taking an instance apart into attributes, and putting it together without its constructor."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from gpflow.likelihoods import HeteroskedasticTFPConditional

from ..internals import is_bookkeeping
from ..structure import attributes, is_library_code
from .declarations import fields_of, record_fields
from .errors import corrupt
from .registry import is_named_tuple


def take_apart(obj: Any) -> dict[str, Any]:
    # A tf.Module does not store a value that is already its class's default.
    cls: type = type(obj)
    state = {name: getattr(obj, name) for name in fields_of(cls) if _is_set(obj, name)}
    state |= attributes(obj)
    if isinstance(obj, tf.Module):
        # Some of GPflow's mean functions never call the constructor that names them.
        state["name"] = getattr(obj, "_name", None)
    return state


def put_together(cls: Any, state: dict[str, Any]) -> Any:
    if is_named_tuple(cls):
        _check(cls, state)
        if len(state) > len(record_fields(cls)):
            raise corrupt(f"a {cls.__name__} has fields other than {record_fields(cls)}.")
        return tuple.__new__(cls, [state[name] for name in record_fields(cls)])

    obj = object.__new__(cls)
    assign = object.__setattr__
    if isinstance(obj, tf.Module):
        if "name" not in state:
            raise corrupt(f"a {cls.__name__} lacks its name.")
        if (
            isinstance(obj, HeteroskedasticTFPConditional)
            and "conditional_distribution" not in state
        ):
            family = state.pop("distribution_class", None)
            if not callable(family):
                raise corrupt(f"a {cls.__name__} lacks its distribution_class.")
            HeteroskedasticTFPConditional.__init__(obj, family)  # type: ignore[arg-type]
        tf.Module.__init__(obj, name=state.pop("name"))
        # This is what lets checkpoints find the attributes.
        assign = tf.Module.__setattr__
    _check(cls, state)
    for name, value in state.items():
        assign(obj, name, value)
    return obj


def _is_set(obj: Any, name: str) -> bool:
    return _may_set(type(obj), name) and hasattr(obj, name)


def _check(cls: type, state: dict[str, Any]) -> None:
    for name in state:
        if not _may_set(cls, name):
            raise corrupt(
                f"a {cls.__name__} sets {name[:100]!r}, which is reserved or belongs to its class."
            )
    for name, kind in fields_of(cls).items():
        if name not in state and _may_set(cls, name):
            raise corrupt(f"a {cls.__name__} lacks the attribute {name!r}.")
        if name in state and not _fits(state[name], kind):
            raise corrupt(
                f"the attribute {name!r} of a {cls.__name__} holds a "
                f"{type(state[name]).__name__} that does not belong there."
            )


def _fits(value: Any, kind: Any) -> bool:
    if isinstance(kind, list):
        return isinstance(value, list | tuple) and all(_fits(item, kind[0]) for item in value)
    if isinstance(kind, dict):
        [(key, item)] = kind.items()
        return isinstance(value, Mapping) and all(
            _fits(k, key) and _fits(v, item) for k, v in value.items()
        )
    return isinstance(value, kind)


def _may_set(cls: type, name: str) -> bool:
    if not name.isidentifier() or name.startswith("__") or is_bookkeeping(cls, name):
        return False
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None or name in record_fields(cls):
        return True
    default = vars(owner)[name]
    private = name.startswith("_") and is_library_code(owner)
    return not (private or callable(default) or hasattr(default, "__get__"))
