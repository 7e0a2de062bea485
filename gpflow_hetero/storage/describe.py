"""From objects to a description that JSON can hold, and the bytes of their arrays."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.keras import tf_keras

from ..internals import unwrapped
from ..state import State
from . import arrays, instances, labels, limits, networks, probability, registry

_MAPPINGS: dict[type, str] = {dict: "dict", OrderedDict: "ordered", MappingProxyType: "proxy"}


class Describer:
    """Describes one object. Each part is listed once, after the parts that it holds.

    :ivar places: how the user would reach each listed part, as in "SVGP.kernel.kernels[0]".
    """

    def __init__(self) -> None:
        self.arrays = bytearray()
        self.places: list[str] = []
        self._objects: list[Any] = []
        self._seen: dict[int, tuple[int | None, Any]] = {}  # Holds each part, so ids stay unique.
        self._floats: set[str] = set()
        self._depth = 0

    def description(self, obj: Any) -> dict[str, Any]:
        root = self._value(obj, type(obj).__name__)
        default = np.dtype(gpflow.default_float()).name
        # The default may have changed since the model was built.
        used = default if default in self._floats else max(self._floats, default=None)
        return {"float": used, "objects": self._objects, "root": root}

    def _value(self, value: Any, place: str) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        self._depth += 1
        limits.require(self._depth, limits.NESTING, "levels of nesting")
        node = self._compound(unwrapped(value), place)
        self._depth -= 1
        return node

    def _compound(self, value: Any, place: str) -> list[Any]:
        if type(value) is tuple:
            return ["tuple", *self._items(value, place)]
        if isinstance(value, np.generic):
            return ["scalar", self._array(value, place)]
        if isinstance(value, tf.DType):
            return ["dtype", value.name]
        if tag := labels.TAGS.get(type(value)):
            return [tag, *(self._value(part, place) for part in labels.CODECS[tag].split(value))]
        if name := registry.name_of(value):
            return ["named", name]
        if id(value) not in self._seen:
            self._seen[id(value)] = None, value
            self._objects.append(self._object(value, place))
            self._seen[id(value)] = len(self.places), value
            self.places.append(place)
        index = self._seen[id(value)][0]
        if index is None:
            raise ValueError(f"Cannot save {place}: it refers back to an object that holds it.")
        return ["ref", index]

    def _object(self, value: Any, place: str) -> list[Any]:
        cls = type(value)
        if cls is list:
            return ["list", *self._items(value, place)]
        if cls in _MAPPINGS:
            pairs = (
                [self._value(key, f"a key of {place}"), self._value(item, f"{place}[{key!r}]")]
                for key, item in value.items()
            )
            return [_MAPPINGS[cls], *(node for pair in pairs for node in pair)]
        if cls is np.ndarray:
            return self._array(value, place)
        if cls is gpflow.Parameter:
            return ["parameter", self._parameter(value, place)]
        if cls is State:
            changing = [] if value.shape.is_fully_defined() else [_shape(value)]
            return ["state", self._tensor(value, place), *changing]
        if isinstance(value, tf.Variable):
            return ["variable", self._variable(value, place)]
        if isinstance(value, tf.Tensor) and hasattr(value, "numpy"):
            return ["tensor", self._tensor(value, place)]
        if isinstance(value, tf_keras.layers.Layer):
            return ["keras", self._fields(networks.take_apart(value, place), place)]
        name = registry.name_of(cls) or _refuse(value, place)
        if isinstance(value, registry.TFP_TYPES):
            return ["tfp", name, self._fields(probability.arguments_of(value), place)]
        return ["object", name, self._fields(instances.take_apart(value), place)]

    def _parameter(self, parameter: gpflow.Parameter, place: str) -> dict[str, Any]:
        if parameter.dtype.is_floating:
            self._floats.add(parameter.dtype.name)
        fields = {
            "name": parameter.name,
            "unconstrained_variable": parameter.unconstrained_variable,
            "transform": parameter.transform,
            "prior": parameter.prior,
            "prior_on": parameter.prior_on.value,
        }
        return {**self._fields(fields, place), "shape": _shape(parameter)}

    def _variable(self, variable: tf.Variable, place: str) -> dict[str, Any]:
        return {
            "name": variable.name.rpartition(":")[0],
            "value": self._tensor(variable, place),
            "shape": _shape(variable),
            "trainable": bool(variable.trainable),
            "constraint": self._value(variable.constraint, f"{place}.constraint"),
        }

    def _tensor(self, tensor: Any, place: str) -> list[Any]:
        if tensor.dtype == tf.string:
            raise TypeError(f"Cannot save {place}: it is a tensor of text. Use a list of strings.")
        return self._array(tensor.numpy(), place)

    def _array(self, value: Any, place: str) -> list[Any]:
        array = np.asarray(value)
        code = arrays.dtype_code(array.dtype)
        if code is None:
            raise TypeError(
                f"Cannot save {place}: it is an array of dtype {array.dtype}. "
                "Use numbers, text or dates, or a list."
            )
        return arrays.append(self.arrays, array, code)

    def _items(self, items: Any, place: str) -> list[Any]:
        return [self._value(item, f"{place}[{i}]") for i, item in enumerate(items)]

    def _fields(self, fields: Mapping[str, Any], place: str) -> dict[str, Any]:
        return {name: self._value(value, f"{place}.{name}") for name, value in fields.items()}


def _shape(value: Any) -> list[int | None] | None:
    return None if value.shape.rank is None else value.shape.as_list()


def _refuse(value: Any, place: str) -> NoReturn:
    if hasattr(value, "__qualname__"):
        what = f"the {'class' if isinstance(value, type) else 'function'} {value.__qualname__}"
    else:
        what = f"its class, {type(value).__module__}.{type(value).__qualname__},"
    raise TypeError(
        f"Cannot save {place}: {what} is not registered. Replace it, or pass it to "
        "gpflow_hetero.register, both here and wherever the file is loaded."
    )
