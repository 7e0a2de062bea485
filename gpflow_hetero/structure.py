"""Taking GPflow objects apart into a form, which can be compared, and the values that fill it."""

import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.keras import tf_keras
from gpflow.likelihoods import HeteroskedasticTFPConditional

from .internals import is_bookkeeping
from .transforms import value_of

T = TypeVar("T")

_LIBRARIES = (
    "builtins",
    "datetime",
    "gpflow",
    "gpflow_hetero",
    "numpy",
    "pandas",
    "tensorflow",
    "tensorflow_probability",
)


class Structure(NamedTuple):
    """Objects of equal `form` compute the same once their `leaves` hold the same values.

    :ivar leaves: the Parameters and Variables, each once.
    :ivar has_user_code: if so, the result may also depend on what no form shows, such as a global.
    """

    form: Hashable
    leaves: list[Any]
    has_user_code: bool


def structure(root: object, training: bool = False) -> Structure:
    """Walk an object. Its class may name attributes that no computation reads in `__metadata__`.

    :param training: whether the form covers priors, transforms and what is trainable too.
    """
    leaves: list[Any] = []
    visited: dict[int, tuple[int, Any]] = {}  # Holding each object keeps its id from being reused.
    has_user_code = False

    def visit(item: Any) -> Any:
        nonlocal has_user_code
        if item is None or type(item) in (bool, int, float, str):
            return item
        if isinstance(item, list | tuple):
            return tuple(map(visit, item))
        if isinstance(item, Mapping):
            return tuple((key, visit(value)) for key, value in item.items())
        is_leaf = isinstance(item, gpflow.Parameter | tf.Variable)
        if not is_leaf and isinstance(item, np.ndarray | tf.Tensor):
            return tuple(item.shape), np.asarray(item).tobytes()
        # A wrapper such as `tf.function` takes the module of the function inside it.
        has_user_code |= not is_library_code(item if hasattr(item, "__module__") else type(item))
        if isinstance(item, tfp.bijectors.Bijector | tfp.distributions.Distribution):
            return type(item), visit(_probability_parts(item))
        if id(item) in visited:
            return "the same as", visited[id(item)][0]
        parts = _leaf_parts(item, training) if is_leaf else _parts(item)
        if parts is None:
            return item if isinstance(item, Hashable) and type(item) is not slice else repr(item)
        visited[id(item)] = len(visited), item
        if is_leaf:
            leaves.append(item)
        return None if is_leaf else type(item), visit(parts)

    form = visit(root)
    return Structure(form, leaves, has_user_code)


def attributes(obj: Any) -> dict[str, Any]:
    """An instance's own state, less caches and TensorFlow's bookkeeping."""
    cls = type(obj)
    state = {
        name: value
        for name, value in getattr(obj, "__dict__", {}).items()
        if not is_bookkeeping(cls, name)
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    if isinstance(obj, HeteroskedasticTFPConditional):
        # GPflow keeps the distribution's class only inside a closure.
        function = inspect.unwrap(obj.conditional_distribution)
        if getattr(function, "__module__", None) == HeteroskedasticTFPConditional.__module__:
            closure = inspect.getclosurevars(function).nonlocals
            state["distribution_class"] = closure["distribution_class"]
            del state["conditional_distribution"]
    return state


def is_library_code(thing: Any) -> bool:
    """Whether a class or function is ours, or from a library whose behaviour we know."""
    return (thing.__module__ or "").partition(".")[0] in _LIBRARIES


def overridden(obj: object, methods: Iterable[str]) -> list[str]:
    """Those of an object's methods, and of the `_hooks` behind them, that the user has replaced."""
    own = {*vars(obj)}.union(*(vars(c) for c in type(obj).__mro__ if not is_library_code(c)))
    return [name for method in methods for name in (method, f"_{method}") if name in own]


def variable_of(leaf: Any) -> tf.Variable:
    """The Variable that holds a leaf's value."""
    return getattr(leaf, "unconstrained_variable", leaf)


def copied(item: T) -> T:
    """A deep copy of GPflow objects, or of a list of them, that keeps what they share."""
    return gpflow.utilities.deepcopy(item)  # type: ignore[type-var]


def averaged(first: T, leaves: Sequence[list[Any]], weights: Sequence[float]) -> T:
    """A copy of `first` that holds the weighted means of several lists of leaves of its form."""
    result = copied(first)
    for leaf, *others in zip(structure(result).leaves, *leaves, strict=True):
        leaf.assign(
            np.average([value_of(other).numpy() for other in others], axis=0, weights=weights)
        )
    return result


def _leaf_parts(leaf: Any, training: bool) -> list[Any]:
    options = ("dtype", "trainable", "transform", "prior", "prior_on") if training else ()
    return [tuple(leaf.shape), *(getattr(leaf, option, None) for option in options)]


def _probability_parts(item: Any) -> Any:
    """What decides how a TFP bijector or distribution computes."""
    arguments = item.parameters
    if arguments is None or not is_library_code(type(item)):
        return {name: value for name, value in attributes(item).items() if name != "_cache"}
    # An array among the arguments may have changed since it was copied into a tensor.
    held = [value for value in vars(item).values() if isinstance(value, tf.Tensor | tf.Module)]
    return {**arguments, "name": None}, held


def _contents(cell: types.CellType) -> list[Any]:
    """A closure's variable, or nothing if it was never assigned."""
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []


def _parts(item: Any) -> Any:
    """What decides how `item` computes, or None if it can only be compared as a whole."""
    is_record = dataclasses.is_dataclass(item) and hasattr(item, "__dict__")
    if isinstance(item, type):
        return None
    if isinstance(item, tf_keras.layers.Layer):
        return [type(each) for each in item.submodules], item.weights
    if is_record or isinstance(item, tf.Module | gpflow.quadrature.GaussianQuadrature):
        # A step is given the number of rows as an argument, so `num_data` is no part of a form.
        unread = {"num_data"}.union(*(vars(c).get("__metadata__", ()) for c in type(item).__mro__))
        return {name: v for name, v in sorted(attributes(item).items()) if name not in unread}
    if isinstance(item, functools.partial):
        return item.func, item.args, item.keywords
    if isinstance(item, types.MethodType):
        return item.__func__, item.__self__
    if isinstance(item, types.FunctionType) and "<" in item.__qualname__:
        # Each call of a builder makes its lambdas anew, from the same code.
        closure = list(map(_contents, item.__closure__ or ()))
        return item.__code__, item.__defaults__, item.__kwdefaults__, closure
    return None
