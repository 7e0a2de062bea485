"""Σ |z - x| between sets of points, for which TensorFlow has no quick operation."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
from scipy.spatial.distance import cdist

from ..internals import could_be_differentiated, is_under_xla

_may_call_python = contextvars.ContextVar("may_call_python", default=False)


@contextlib.contextmanager
def calling_scipy() -> Iterator[None]:
    """For tracing a graph that will never be exported. SciPy is faster on many inputs."""
    token = _may_call_python.set(not is_under_xla())
    try:
        yield
    finally:
        _may_call_python.reset(token)


def cityblock(left: tf.Tensor, right: tf.Tensor | None = None) -> tf.Tensor:
    """Between points [..., M, D] and [..., N, D], or among the first, as [..., M, N]."""
    if right is None and _may_call_python.get():
        return _among(left)
    right = left if right is None else right
    if tf.executing_eagerly() and not could_be_differentiated():
        return tf.constant(_distances(left.numpy(), right.numpy()))
    # One coordinate at a time, as all at once would not stay in the processor's cache.
    sides = left[..., None, :], right[..., None, :, :]
    differences = map(tf.subtract, *(tf.unstack(side, axis=-1) for side in sides))
    return functools.reduce(tf.add, map(tf.abs, differences))


@tf.custom_gradient
def _among(points: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        found = tf.numpy_function(_slopes, [points, upstream], points.dtype, stateful=False)
        return tf.ensure_shape(found, points.shape)

    found = tf.numpy_function(_distances, [points, points], points.dtype, stateful=False)
    return tf.ensure_shape(found, [*points.shape[:-1], points.shape[-2]]), gradient


def _distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (left, right))
    found = np.empty((*left.shape[:-1], right.shape[-2]))
    for at in np.ndindex(batch):
        cdist(left[at], right[at], "cityblock", out=found[at])
    return found.astype(left.dtype, copy=False)


def _slopes(points: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    """Ties are broken by position, which gives a valid subgradient."""
    found = np.empty_like(points)
    for at in np.ndindex(points.shape[:-2]):
        both = upstream[at] + upstream[at].T
        np.fill_diagonal(both, 0.0)
        ranks = points[at].argsort(axis=0, kind="stable").argsort(axis=0).T.astype(np.int16)
        below = [np.einsum("ij,ij->i", both, own[:, None] > own) for own in ranks]
        found[at] = 2 * np.transpose(below) - both.sum(axis=1, keepdims=True)
    return found
