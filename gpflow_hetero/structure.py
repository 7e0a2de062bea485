"""Taking GPflow objects apart into a form, which can be compared, and the values that fill it."""

import types
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

T = TypeVar("T")

_BOOKKEEPING = ("_self_", "_name", "_scope_name", "_setattr_tracking", "_schema", "num_data")


class Anatomy(NamedTuple):
    """Objects of equal `form` compute the same once their `leaves` hold the same values."""

    form: Hashable
    leaves: list[Any]


def anatomy(root: object, training: bool = False) -> Anatomy:
    """The form and the Parameters and Variables of `root`.

    :param training: whether the form covers priors, transforms and what is trainable too.
    """
    leaves: list[Any] = []
    positions: dict[int, int] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, gpflow.Parameter | tf.Variable):
            if positions.setdefault(id(item), len(leaves)) == len(leaves):
                leaves.append(item)
            options = ("trainable", "transform", "prior", "prior_on") if training else ()
            settings = [getattr(item, option, None) for option in options]
            return positions[id(item)], tuple(item.shape), visit(settings)
        if isinstance(item, tfp.bijectors.Bijector | tfp.distributions.Distribution):
            return type(item), visit({**item.parameters, "name": None})
        if isinstance(item, tf.Module | gpflow.quadrature.GaussianQuadrature):
            skipped = _BOOKKEEPING if training else "_"
            own = {k: v for k, v in sorted(vars(item).items()) if not k.startswith(skipped)}
            return type(item), visit(own)
        if isinstance(item, Mapping):
            return tuple((key, visit(value)) for key, value in item.items())
        if isinstance(item, list | tuple):
            return tuple(map(visit, item))
        if isinstance(item, np.ndarray | tf.Tensor):
            return tuple(item.shape), np.asarray(item).tobytes()
        if isinstance(item, types.FunctionType) and "<" in item.__qualname__:
            # Each call of a builder makes its lambdas anew, from the same code.
            closure = [cell.cell_contents for cell in item.__closure__ or ()]
            return item.__code__, visit([item.__defaults__, closure])
        return item if isinstance(item, Hashable) and not isinstance(item, slice) else repr(item)

    return Anatomy(visit(root), leaves)


def variable_of(leaf: Any) -> tf.Variable:
    """The Variable that holds a leaf's value."""
    return getattr(leaf, "unconstrained_variable", leaf)


def copied(item: T) -> T:
    """A deep copy of GPflow objects, or of a list of them, that keeps what they share."""
    return gpflow.utilities.deepcopy(item)  # type: ignore[type-var]


def blend(first: T, leaves: Sequence[list[Any]], weights: Sequence[float]) -> T:
    """A copy of `first` that holds the weighted means of several lists of leaves of its form."""
    blended = copied(first)
    for leaf, *others in zip(anatomy(blended).leaves, *leaves, strict=True):
        leaf.assign(np.average([other.numpy() for other in others], axis=0, weights=weights))
    return blended
