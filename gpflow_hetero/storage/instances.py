"""Taking an instance apart into attributes, and putting it together without its constructor."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from gpflow.likelihoods import HeteroskedasticTFPConditional

from .errors import corrupt
from .registry import is_named_tuple

LAYOUTS: dict[type, dict[str, Any]] = {}
"""The attributes that a class adds to those of its bases, and the type of each.

`[T]` is a list or tuple of T, `{K: V}` is a dict, and None drops an attribute of a base.
"""

_TF_PRIVATE = ("_name", "_name_scope", "_scope_name")
_LIBRARIES = ("gpflow", "gpflow_hetero", "tensorflow")
_CLOSURE = "conditional_distribution"


def take_apart(obj: Any) -> dict[str, Any]:
    cls: Any = type(obj)
    # A tf.Module does not store a value that is already its class's default.
    state = {name: getattr(obj, name) for name in layout(cls) if hasattr(obj, name)}
    for name, value in getattr(obj, "__dict__", {}).items():
        cached = isinstance(getattr(cls, name, None), functools.cached_property)
        if not cached and not _is_bookkeeping(cls, name):
            state[name] = value
    if isinstance(obj, tf.Module):
        # Some of GPflow's mean functions never call the constructor that names them.
        state["name"] = getattr(obj, "_name", None)
    if isinstance(obj, HeteroskedasticTFPConditional):
        # GPflow keeps the distribution's class only inside a closure.
        function = inspect.unwrap(state[_CLOSURE])
        if getattr(function, "__module__", None) == HeteroskedasticTFPConditional.__module__:
            state["distribution_class"] = inspect.getclosurevars(function).nonlocals[
                "distribution_class"
            ]
            del state[_CLOSURE]
    return state


def put_together(cls: Any, state: dict[str, Any]) -> Any:
    if is_named_tuple(cls):
        _check(cls, state)
        if len(state) > len(cls._fields):
            raise corrupt(f"a {cls.__name__} has fields other than {cls._fields}.")
        return tuple.__new__(cls, [state[name] for name in cls._fields])

    obj = object.__new__(cls)
    assign = object.__setattr__
    if isinstance(obj, tf.Module):
        if "name" not in state:
            raise corrupt(f"a {cls.__name__} lacks its name.")
        if isinstance(obj, HeteroskedasticTFPConditional) and _CLOSURE not in state:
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


@functools.cache
def layout(cls: type) -> dict[str, Any]:
    """The attributes that an instance of `cls` must have."""
    merged: dict[str, Any] = dict.fromkeys(_fields(cls), object)
    for base in reversed(cls.__mro__):
        merged.update(LAYOUTS.get(base, {}))
    return {name: kind for name, kind in merged.items() if kind is not None and _may_set(cls, name)}


def _check(cls: type, state: dict[str, Any]) -> None:
    for name in state:
        if not _may_set(cls, name):
            raise corrupt(
                f"a {cls.__name__} sets {name[:100]!r}, which is reserved or belongs to its class."
            )
    for name, kind in layout(cls).items():
        if name not in state:
            raise corrupt(f"a {cls.__name__} lacks the attribute {name!r}.")
        if not _fits(state[name], kind):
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
    if not name.isidentifier() or name.startswith("__") or _is_bookkeeping(cls, name):
        return False
    owner = next((base for base in cls.__mro__ if name in vars(base)), None)
    if owner is None or name in _fields(cls):
        return True
    default = vars(owner)[name]
    private = name.startswith("_") and owner.__module__.partition(".")[0] in _LIBRARIES
    return not (private or callable(default) or hasattr(default, "__get__"))


def _is_bookkeeping(cls: type, name: str) -> bool:
    return issubclass(cls, tf.Module) and (name in _TF_PRIVATE or name.startswith("_self_"))


def _fields(cls: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return cls._fields if is_named_tuple(cls) else ()
