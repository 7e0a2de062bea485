"""Every use of a private part of TensorFlow or TFP. Check them when requirements.txt moves."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow.python.eager import context, record
from tensorflow.python.framework import ops
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

# A tf.Module wraps the containers that are assigned to it.
_LIST, _DICT, _TUPLE = map(type, map(tf.__internal__.tracking.wrap, ([0], {0: 0}, ([0],))))


class NeverTrainable(ResourceVariable):
    # GPflow's `set_trainable` writes this attribute of every Variable that it finds.
    _trainable = property(lambda self: False, lambda self, flag: None)


class CheckpointNames:
    """For a `tf.Module` whose checkpoints hold some attributes under other names."""

    checkpoint_names: ClassVar[dict[str, str]] = {}

    def _trackable_children(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        children = super()._trackable_children(*args, **kwargs)  # type: ignore[misc]
        return {self.checkpoint_names.get(name, name): child for name, child in children.items()}


def unwrapped(value: Any) -> Any:
    """The list, dict or tuple that a `tf.Module` has wrapped, or else the value itself."""
    cls: Any = type(value)
    if cls is _LIST:
        return value._storage
    return value.__wrapped__ if cls in (_DICT, _TUPLE) else value


def is_bookkeeping(cls: type, name: str) -> bool:
    """Whether an attribute is one that `tf.Module` keeps for itself."""
    own = name in ("_name", "_name_scope", "_scope_name") or name.startswith("_self_")
    return own and issubclass(cls, tf.Module)


def set_static_shape(parameter: tfp.util.TransformedVariable, shape: tf.TensorShape) -> None:
    parameter._shape = shape


def has_started() -> bool:
    """Whether TensorFlow has started its threads."""
    return bool(getattr(context.context_safe(), "_initialized", False))


@contextlib.contextmanager
def without_graph_rewrites() -> Iterator[None]:
    """For graphs that run a few hundred times, which take longer to optimise than that saves."""
    state = context.context()
    before, config = state.function_call_options, state.config
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    state.function_call_options = context.FunctionCallOptions(config_proto=config)
    try:
        yield
    finally:
        state.function_call_options = before


def could_be_differentiated() -> bool:
    """Whether a tape is recording."""
    return bool(record.could_possibly_record())


def is_under_xla() -> bool:
    """Whether shapes must not depend on values, so that unused entries have to be kept."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def release_graph(nodes: list[Any], bodies: dict[str, Any]) -> None:
    """Remove a graph from two global tables, which would keep it for ever.

    Its loops and branches go too. A `tf.function` that it calls is left, as others may call that.
    """
    while nodes:
        node = nodes.pop()
        if node.op == "IdentityN" and "_gradient_op_type" in node.attr:  # A tf.custom_gradient.
            ops.gradient_registry._registry.pop(node.attr["_gradient_op_type"].s.decode(), None)
        elif node.op in ("If", "StatelessIf", "While", "StatelessWhile"):
            for attribute in node.attr.values():
                nodes += bodies.pop(attribute.func.name, ())
    tfp.bijectors.Bijector._cache.storage.clear()
