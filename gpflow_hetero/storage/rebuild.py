"""From a description back to objects. Nothing in the description is trusted."""

from collections import OrderedDict
from types import MappingProxyType
from typing import Any

import gpflow
import tensorflow as tf
import tensorflow_probability as tfp

from ..internals import set_static_shape
from ..state import state_variable
from . import arrays, instances, labels, networks, probability, registry
from .errors import Refusal, corrupt
from .versions import Buffer, Description, upgrade

_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict, "proxy": MappingProxyType}


def rebuild(description: Description, buffer: Buffer) -> Any:
    """The root of a description that has passed `limits.check_objects`."""
    builder = _Builder(buffer, description["version"])
    index = None
    try:
        for index, node in enumerate(description["objects"]):  # noqa: B007
            builder.objects.append(builder.object(node))
        index = None
        return builder.value(description["root"])
    except Refusal as refusal:
        refusal.index = index
        raise
    except MemoryError:
        raise
    except Exception as error:
        # TensorFlow, TFP and pandas reject bad arguments with errors of every type.
        failure = corrupt(f"a part cannot be rebuilt ({type(error).__name__}: {error!s:.300}).")
        failure.index = index
        raise failure from error


class _Builder:
    def __init__(self, buffer: Buffer, version: int) -> None:
        self._version = version
        self.objects: list[Any] = []
        self._arrays = arrays.Reader(buffer)
        self._construct = probability.Constructor()

    def value(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["ref", int(index)]:
                return self.objects[index]
            case ["tuple", *items]:
                return tuple(map(self.value, items))
            case ["float", "nan" | "inf" | "-inf" as text]:
                return float(text)
            case ["scalar", [_, _, [], _] as array]:
                return self._arrays.take(array)[()]
            case ["dtype", str(name)]:
                return tf.as_dtype(name)
            case ["named", str(name)]:
                return _named(name)
            case [str(tag), *parts] if tag in labels.CODECS:
                return labels.CODECS[tag].join(*map(self.value, parts))
        raise corrupt(f"{node!r:.80} does not describe a value.")

    def object(self, node: Any) -> Any:
        match node:
            case ["list", *items]:
                return list(map(self.value, items))
            case [str(tag), *items] if tag in _MAPPINGS:
                values = list(map(self.value, items))
                return _MAPPINGS[tag](dict(zip(values[::2], values[1::2], strict=True)))
            case ["array", *_]:
                return self._arrays.take(node)
            case ["tensor", array]:
                return tf.constant(self._arrays.take(array))
            case ["state", array, *shape]:
                value = self._arrays.take(array)
                return state_variable(value, value.dtype.type, *shape)
            case ["variable", {"name": str(), "trainable": bool()} as fields]:
                return self._variable(fields)
            case ["parameter", {"name": str()} as fields]:
                return self._parameter(fields)
            case ["keras", dict(fields)]:
                return networks.put_together(**{k: self.value(v) for k, v in fields.items()})
            case ["object" | "tfp" as tag, str(name), dict(fields)]:
                cls = registry.find(name)
                if isinstance(cls, type) and issubclass(cls, registry.TFP_TYPES) == (tag == "tfp"):
                    state = {key: self.value(item) for key, item in fields.items()}
                    cls = upgrade(cls, state, self._version)
                    return (self._construct if tag == "tfp" else instances.put_together)(cls, state)
        raise corrupt(f"{node!r:.80} does not describe an object.")

    def _variable(self, fields: dict[str, Any]) -> tf.Variable:
        return tf.Variable(
            self._arrays.take(fields["value"]),
            name=fields["name"],
            shape=tf.TensorShape(fields["shape"]),
            trainable=fields["trainable"],
            constraint=self.value(fields["constraint"]),
        )

    def _parameter(self, fields: dict[str, Any]) -> gpflow.Parameter:
        variable, transform, prior = (
            self.value(fields[key]) for key in ("unconstrained_variable", "transform", "prior")
        )
        if not (
            isinstance(variable, tf.Variable)
            and isinstance(transform, tfp.bijectors.Bijector)
            and (prior is None or hasattr(prior, "log_prob"))
        ):
            raise corrupt("a Parameter's variable, transform or prior is of the wrong type.")
        # Parameter's own constructor would invert the transform, which loses digits.
        parameter = gpflow.Parameter.__new__(gpflow.Parameter)
        tfp.util.TransformedVariable.__init__(
            parameter, None, transform, name=fields["name"], pretransformed_input=variable
        )
        shape = tf.TensorShape(fields["shape"])
        if not shape.is_compatible_with(parameter.shape):
            raise corrupt(f"a Parameter of shape {shape} has values of shape {parameter.shape}.")
        set_static_shape(parameter, shape)
        parameter.prior, parameter.prior_on = prior, fields["prior_on"]
        return parameter


def _named(name: str) -> Any:
    thing = registry.find(name)
    # A model calls what it holds, and constructors such as a quadrature's allocate on request.
    is_library_class = isinstance(thing, type) and registry.is_built_in(thing)
    if is_library_class and not issubclass(thing, registry.TFP_TYPES):
        raise corrupt(f"the class {name} stands where only an instance of it can.")
    return thing
