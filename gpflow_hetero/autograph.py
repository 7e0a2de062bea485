"""Turning AutoGraph off for our own code, which does not need its slow rewriting."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from .structure import structure

F = TypeVar("F", bound=Callable[..., Any])

_as_written = tf.autograph.experimental.do_not_convert


def converted_only_for_user_code(function: F) -> F:
    """Decorates a function whose first argument is a model. A user's parts may need AutoGraph."""

    @functools.wraps(function)
    def wrapper(model: Any, *arguments: Any, **options: Any) -> Any:
        return _choose(function, model)(model, *arguments, **options)

    return wrapper  # type: ignore[return-value]


def map_fn(function: Callable[..., Any], elements: tf.Tensor, **options: Any) -> Any:
    """`tf.map_fn`, which would rewrite the function even when it runs eagerly."""
    eager = tf.executing_eagerly()
    return tf.map_fn(_as_written(function) if eager else function, elements, **options)


@_as_written
def _choose(function: Callable[..., Any], model: Any) -> Callable[..., Any]:
    if tf.executing_eagerly() or structure(model, training=True).has_user_code:
        return function
    return _as_written(function)
