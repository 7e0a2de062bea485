"""A balanced tree of hyperplanes, which divides rows into cells and finds those near a point."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .level import root_of_weights

NEIGHBOURS = 3
# Cells are as large as keeps the latents times the points times their size squared within this.
_WORK, _SMALLEST = 1.5e9, 128
_NOWHERE, _DEEPEST = 1e30, 30
_POWER_STEPS, _ROWS_FOR_A_CUT = 4, 2000


class Partition(NamedTuple):
    """:ivar planes: [C - 1, d + 1], each a unit normal and an offset. Node n cuts into 2n + 1 and
        2n + 2.
    :ivar members: [C, S], the points of each cell. One that has room to spare ends in -1.
    """

    planes: np.ndarray
    members: np.ndarray


def depth_for(points: int, latents: int) -> int:
    """How often to halve this many points. At zero, one cell holds them all."""
    size = max(math.sqrt(_WORK / max(latents * points, 1)), _SMALLEST)
    return math.ceil(math.log2(max(points / size, 1)))


def partition(points: np.ndarray, depth: int) -> Partition:
    """Halve the points [N, d] `depth` times, each time across their widest direction."""
    sets, planes = [np.arange(len(points))], []
    for node in range(2**depth - 1):
        own = points[sets[node]]
        normal = _widest_direction(own[:: 1 + len(own) // _ROWS_FOR_A_CUT])
        along, half = own @ normal, len(own) // 2
        order = np.argpartition(along, (half - 1, half))
        planes.append([*normal, along[order[half - 1 : half + 1]].mean()])
        sets += [sets[node][order[:half]], sets[node][order[half:]]]
    cells = sets[len(planes) :]
    members = np.full((len(cells), max(map(len, cells))), -1)
    for row, cell in zip(members, cells, strict=True):
        row[: len(cell)] = cell
    return Partition(np.reshape(planes, (len(planes), points.shape[1] + 1)), members)


def nearest_cells(planes: tf.Tensor, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each point's own cell and those next to it, with weights. Both are [N, NEIGHBOURS].

    A cell's distance sums the squares of how far the point is on the wrong side of its planes. Its
    weight falls to zero as another cell takes its place, so the weights are continuous.
    """
    rows, kept = tf.shape(points)[0], NEIGHBOURS + 1
    points = tf.concat([points, -tf.ones([rows, 1], points.dtype)], 1)

    padded = tf.pad(planes, [[0, 1], [0, 0]])  # XLA cannot gather from an empty tensor.

    def descend(first: tf.Tensor, nodes: tf.Tensor, distances: tf.Tensor) -> tuple:
        sides = tf.reduce_sum(tf.gather(padded, nodes) * points[:, None], -1)
        wrong = tf.square(tf.nn.relu(tf.concat([sides, -sides], 1)))
        nearest, which = tf.math.top_k(-wrong - tf.tile(distances, [1, 2]), kept)
        children = tf.concat([2 * nodes + 1, 2 * nodes + 2], 1)
        nodes = tf.gather(children, which, batch_dims=1)
        return 2 * first + 1, tf.ensure_shape(nodes, (None, kept)), -nearest

    start = tf.constant([[0.0] + [_NOWHERE] * NEIGHBOURS], points.dtype)
    first, nodes, distances = tf.while_loop(
        lambda first, *_: first < tf.shape(planes)[0],
        descend,
        (0, tf.zeros([rows, kept], tf.int32), tf.tile(start, [rows, 1])),
        (tf.TensorShape([]), *[tf.TensorShape([None, kept])] * 2),
        maximum_iterations=_DEEPEST,
    )
    ratios = tf.math.divide_no_nan(distances[:, :-1], distances[:, -1:])
    return nodes[:, :-1] - first, 1.0 - root_of_weights(ratios)


def _widest_direction(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction) or 1.0
    return np.asarray(direction)
