"""How a class says what it saves. Changing a name that is declared here needs a migration."""

import dataclasses
import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

import gpflow
import numpy as np
import tensorflow as tf

from . import registry

Class = TypeVar("Class", bound=type)

INTEGER, FLAG = Integral, (Integral, np.bool_)
NUMERIC = (gpflow.Parameter, tf.Variable, tf.Tensor, np.ndarray, Real)
OPTIONAL = (*NUMERIC, type(None))


_declared: dict[type, dict[str, Any]] = {}


def saved(name: str | None = None, /, **fields: Any) -> Callable[[Class], Class]:
    """Declare one of our classes, with the kind of each attribute that it adds.

    A kind is as for `isinstance`, or `[T]` for a list or tuple of T, or `{K: V}` for a dict.

    :param name: the class's name in files, if that is not its `__name__`.
    """
    return lambda cls: declare(cls, f"gpflow_hetero.{name or cls.__name__}", **fields)


def saved_base(**fields: Any) -> Callable[[Class], Class]:
    """As `saved`, for a class that has no instances of its own."""
    return lambda cls: declare(cls, **fields)


def declare(cls: Class, name: str | None = None, /, **fields: Any) -> Class:
    """Record the fields of a class. A kind of None drops a base's field."""
    if name is not None:
        registry.add(cls, name)
    _declared[cls] = fields
    return cls


@functools.cache
def fields_of(cls: type) -> dict[str, Any]:
    """The kinds of all of a class's fields, by name."""
    fields: dict[str, Any] = dict.fromkeys(record_fields(cls), object)
    for base in reversed(cls.__mro__):
        fields |= _declared.get(base, {})
    return {name: kind for name, kind in fields.items() if kind is not None}


def record_fields(cls: Any) -> tuple[str, ...]:
    """The attributes of a dataclass or a NamedTuple."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return cls._fields if registry.is_named_tuple(cls) else ()
