"""The names by which files refer to classes and functions. Nothing else can be reached."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import tensorflow as tf
import tensorflow_probability as tfp

from .errors import Refusal

T = TypeVar("T", bound=Callable[..., Any])

TFP_TYPES = (tfp.distributions.Distribution, tfp.bijectors.Bijector)

_RESERVED = ("gpflow.", "gpflow_hetero.", "tf.", "tfp.")
_by_name: dict[str, Any] = {}
_by_id: dict[int, tuple[str, Any]] = {}  # Holding the object keeps its id from being reused.


@overload
def register(cls_or_function: T, name: str | None = None) -> T: ...
@overload
def register(*, name: str | None = None) -> Callable[[T], T]: ...
def register(cls_or_function: Any = None, name: str | None = None) -> Any:
    """Let `save` and `load` handle a class or a function. It is returned, so this can decorate.

    Instances are saved by their attributes, and restored without calling the constructor. Only the
    name goes in the file, so whoever loads it must register the same thing. A file can have a
    registered function called with arguments of its choice: register only harmless ones.

    :param name: by default its `__name__`. After renaming a class, give the old name.
    """
    if cls_or_function is None:
        return functools.partial(register, name=name)
    thing = cls_or_function
    if not callable(thing) or isinstance(thing, tf.Module):
        raise TypeError(
            f"register takes a class or a function, not an instance of {type(thing).__name__}. "
            "To choose a name in a decorator, write @register(name=...)."
        )
    if isinstance(thing, type) and not _state_is_visible(thing):
        raise TypeError(
            f"{thing.__name__} keeps state outside its attributes, so it cannot be saved. "
            "Use a gpflow.Module, a dataclass or a NamedTuple."
        )
    if is_built_in(thing):
        return thing
    name = getattr(thing, "__name__", None) if name is None else name
    if not isinstance(name, str) or name in ("", "<lambda>"):
        raise ValueError(f"{thing!r} needs a name, as in register(function, name='my_link').")
    if name.startswith(_RESERVED):
        raise ValueError(f"Names that start with {_RESERVED} are reserved, but got {name!r}.")
    # A notebook cell that runs again defines its class again.
    if _origin(_by_name.get(name, thing)) != _origin(thing):
        raise ValueError(f"{name!r} already stands for {_by_name[name]!r}. Give another name=.")
    add(thing, name)
    return thing


def add(thing: Any, name: str) -> None:
    _by_name[name] = thing
    _by_id[id(thing)] = name, thing


def name_of(thing: Any) -> str | None:
    return _by_id.get(id(thing), (None,))[0]


def is_built_in(thing: Any) -> bool:
    return (name_of(thing) or "").startswith(_RESERVED)


def find(name: str) -> Any:
    if name not in _by_name:
        remedy = (
            "If it is from a newer release, upgrade gpflow_hetero."
            if name.startswith(_RESERVED)
            else "Pass its class or function to gpflow_hetero.register before loading."
        )
        raise Refusal("cannot be loaded", f"{name[:100]!r} is not registered. {remedy}")
    return _by_name[name]


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _state_is_visible(cls: type) -> bool:
    if is_named_tuple(cls) or issubclass(cls, TFP_TYPES):
        return True
    slots = any(set(vars(base).get("__slots__", ())) - {"__weakref__"} for base in cls.__mro__)
    return cls.__new__ is object.__new__ and (dataclasses.is_dataclass(cls) or not slots)  # type: ignore[comparison-overlap]


def _origin(thing: Any) -> tuple[Any, Any]:
    return getattr(thing, "__module__", None), getattr(thing, "__qualname__", id(thing))
