"""TFP's distributions and bijectors, which have to be rebuilt by their constructors."""

import functools
import inspect
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from . import limits
from .errors import corrupt
from .registry import TFP_TYPES


def arguments_of(obj: Any) -> dict[str, Any]:
    """What `obj` was constructed with, less TFP's own plumbing."""
    defaults = _defaults(type(obj))  # type: ignore[arg-type]
    return {
        name: value
        for name, value in obj.parameters.items()
        if name != "parameters" and not (callable(value) and value is defaults.get(name))
    }


class _Extent(NamedTuple):
    parts: int
    shape: tuple[int, ...]  # What the arguments could broadcast to, last axis first.


class Constructor:
    """Calls constructors for one file, within a budget: they may broadcast their arguments."""

    def __init__(self) -> None:
        self._extents: dict[int, _Extent] = {}
        self._elements = 0

    def __call__(self, cls: type, arguments: dict[str, Any]) -> Any:
        if "parameters" in arguments:
            raise corrupt(f"a {cls.__name__} sets 'parameters', which is reserved.")
        extent = self._joint(arguments.values())
        self._elements += math.prod(extent.shape)
        limits.require(extent.parts, limits.TFP_PARTS, "parts in one prior or transform")
        limits.require(self._elements, limits.TFP_ELEMENTS, "elements in priors and transforms")
        obj = cls(**arguments)
        self._extents[id(obj)] = extent._replace(parts=extent.parts + 1)
        return obj

    def _extent(self, value: Any) -> _Extent:
        if isinstance(value, TFP_TYPES):
            return self._extents[id(value)]
        if isinstance(value, np.ndarray) or tf.is_tensor(value):
            return _Extent(0, tuple(length or 1 for length in reversed(_shape(value))))
        if isinstance(value, Mapping):
            return self._joint(value.values())
        if isinstance(value, list | tuple):
            parts, shape = self._joint(value)
            return _Extent(parts, shape if parts else (*shape, len(value) or 1))
        return _Extent(0, ())

    def _joint(self, values: Any) -> _Extent:
        extents = [self._extent(value) for value in values]
        axes = itertools.zip_longest(*(extent.shape for extent in extents), fillvalue=1)
        return _Extent(sum(extent.parts for extent in extents), tuple(map(max, axes)))


def _shape(value: Any) -> list[int]:
    """The actual shape, as a variable's declared one may be open."""
    if isinstance(value, gpflow.Parameter):
        inner = _shape(value.unconstrained_variable)
        return list(value.transform.forward_event_shape(inner))  # type: ignore[union-attr]
    return list((value.value() if isinstance(value, tf.Variable) else value).shape)


@functools.cache
def _defaults(cls: Any) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(cls.__init__).parameters.items()}
