"""How a class says what it saves. Files hold the names declared here, which must not change."""

import dataclasses
import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import gpflow
import numpy as np
import tensorflow as tf

from . import registry

Class = TypeVar("Class", bound=type)

INTEGER, FLAG = Integral, (Integral, np.bool_)
NUMERIC = (gpflow.Parameter, tf.Variable, tf.Tensor, np.ndarray, Real)
OPTIONAL = (*NUMERIC, type(None))


class Field(NamedTuple):
    """One entry of a saved instance.

    :ivar kind: as for `isinstance`, or `[T]` for a list or tuple of T, or `{K: V}` for a dict.
    :ivar attribute: where the instance keeps it, if that is no longer the name in the file.
    :ivar required: false for a field that older files lack. The class then gives its default.
    """

    kind: Any
    attribute: str = ""
    required: bool = True


_declared: dict[type, dict[str, Any]] = {}


def saved(name: str | None = None, /, **fields: Any) -> Callable[[Class], Class]:
    """Declare one of our classes, with the `Field` or kind of each entry that it adds.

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
def fields_of(cls: type) -> dict[str, Field]:
    """All of a class's fields, by their names in files."""
    fields: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        fields |= _declared.get(base, {})
    fields = {key: f if isinstance(f, Field) else Field(f) for key, f in fields.items()}
    fields = {key: f._replace(attribute=f.attribute or key) for key, f in fields.items()}
    covered = {field.attribute for field in fields.values()}
    fields |= {name: Field(object, name) for name in record_fields(cls) if name not in covered}
    return {key: field for key, field in fields.items() if field.kind is not None}


def record_fields(cls: Any) -> tuple[str, ...]:
    """The attributes of a dataclass or a NamedTuple."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return cls._fields if registry.is_named_tuple(cls) else ()
