"""Whether a subclass may use the closed forms, cdf and sampler of its parent.

They hold for the parent's density. An override of that density may only count calls, so the two
are compared at points that span many scales.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf
from check_shapes.exceptions import ShapeMismatchError

from .arrays import Array, as_tensor

RowMethod = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Any]
"""A function of `X [N, D]`, `F [N, J]` and `y [N]`."""

MISSING_COLUMNS = (ValueError, IndexError, tf.errors.InvalidArgumentError, ShapeMismatchError)
"""What a likelihood raises for an X that lacks the columns it reads."""

_POINTS, _MOST_COLUMNS = 256, 64


def resolve(likelihood: Any, hook: str, owner: Any = None) -> Callable[..., Any]:
    """The method `hook`, unless it was inherited from a class `owner` with another density.

    The method of the nearest class without a density then takes its place. That one integrates
    numerically, or raises NotImplementedError.
    """
    cls = type(likelihood)
    method: Callable[..., Any] = (
        functools.partial(getattr(owner, hook), likelihood) if owner else getattr(likelihood, hook)
    )
    owner = owner or _owner(cls, hook)
    for name in _changed_since(cls, owner, hook):
        if not agree(likelihood, _bound(cls, name, likelihood), _bound(owner, name, likelihood)):
            general = next(
                base for base in cls.__mro__ if hasattr(base, hook) and _lacks_density(base)
            )
            return functools.partial(getattr(general, hook), likelihood)
    return method


def guard_sample(cls: Any) -> None:
    """Make an inherited `sample` go through `resolve`. Callers use that hook directly."""
    owner = _owner(cls, "sample")
    if _changed_since(cls, owner, "sample"):
        cls.sample = lambda self, X, F, rng: resolve(self, "sample", owner)(X, F, rng)


@tf.autograph.experimental.do_not_convert
def agree(likelihood: Any, own: RowMethod, reference: RowMethod) -> bool:
    """Whether `own` has the values of `reference`, and learns no parameter that it does not."""
    # A new thread is eager even if the caller is tracing. In tf.init_scope no tape would record.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_agree, likelihood, own, reference).result()


def _agree(likelihood: Any, own: RowMethod, reference: RowMethod) -> bool:
    # The width of X is not known here, so take the least that the reference accepts.
    for width in range(1, _MOST_COLUMNS):
        points = _points(likelihood, width)
        try:
            expected, known = _evaluate(reference, points)
        except MISSING_COLUMNS:
            continue
        try:
            actual, learnt = _evaluate(own, points)
        except MISSING_COLUMNS:
            return False
        if actual.shape != expected.shape or not learnt <= known:
            return False
        tolerance = np.sqrt(np.finfo(expected.dtype).eps)
        close = np.isclose(actual, expected, rtol=tolerance, atol=tolerance)
        return bool(np.all(close | ~np.isfinite(expected)))
    return False


def _owner(cls: type, hook: str) -> type:
    return next(base for base in cls.__mro__ if hook in vars(base))


def _changed_since(cls: type, owner: type, hook: str) -> list[str]:
    """The methods that `owner`'s hook follows from, and that `cls` has replaced."""
    if not hasattr(owner, "_log_density") or _lacks_density(owner):
        return []
    names = ["_log_density", "_moments"] if hook == "_predictive_moments" else ["_log_density"]
    return [name for name in names if getattr(cls, name) is not getattr(owner, name, None)]


def _lacks_density(cls: type) -> bool:
    return getattr(getattr(cls, "_log_density", None), "__isabstractmethod__", False)


def _bound(cls: type, name: str, likelihood: Any) -> RowMethod:
    method = functools.partial(getattr(cls, name), likelihood)
    return method if name == "_log_density" else lambda X, F, y: method(X, F)


def _points(likelihood: Any, width: int) -> list[tf.Tensor]:
    """X, F and y, the same on every call."""
    rng = np.random.default_rng(0)
    sizes = 10.0 ** rng.uniform(-3, 6, _POINTS)
    numbers = np.concatenate([sizes, -sizes, np.floor(sizes)])
    low, high = likelihood.support
    if likelihood.kind == "continuous":
        values = numbers[(numbers > low) & (numbers < high)]
    else:
        whole = np.floor(np.abs(numbers))
        values = getattr(likelihood, "codes", whole[(whole >= low) & (whole <= high)])
    y = rng.choice(np.append(values, likelihood.safe_value), _POINTS)
    F = rng.normal(size=(_POINTS, likelihood.latent_dim)) * rng.choice([1, 10], (_POINTS, 1))
    return [as_tensor(each) for each in (rng.choice(numbers, (_POINTS, width)), F, y)]


def _evaluate(method: RowMethod, points: list[tf.Tensor]) -> tuple[Array, set[int]]:
    """The values, and the trainable variables that were read for them."""
    with tf.GradientTape() as tape:
        values = method(*points)
    return np.asarray(values), set(map(id, tape.watched_variables()))
