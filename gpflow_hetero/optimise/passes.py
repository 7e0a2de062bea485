"""The bound on all the rows, at nearly the best q.

Local latents need this, as a cell has too few rows to learn from minibatches. A pass first solves
for the q of all the levels, on the quadratic expansion of the likelihood that the last pass left.
It then evaluates the bound, which gives the gradient in θ and the next expansion.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.bound import Bound
from ..core.compiled import Compiler
from ..core.marginals import Conditional, Marginals
from ..core.members import Members
from ..core.natural import root_of_inverse
from ..core.newton import Expansion, Quadratic, Vectors, newton_step
from ..core.variational import Whitened
from ..core.view import SparseGP
from .coordinates import flattened
from .objectives import BoundObjective, Evaluation, Frame, Iterate

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 32_768, 1024
# The conjugate gradients of one pass: the fewest, the most, and their number times the rows.
_ITERATIONS = 4, 30, 60_000
_TOLERANCE = 1e-5  # In nats.


class Chunk(NamedTuple):
    """Some of the rows, with their members at each level, and the projections that never change.

    :ivar members: with two leading axes, since a matrix of a new width would be traced anew.
    """

    batch: Batch
    members: list[Members]
    projections: dict[int, tf.Tensor]


class Pass(NamedTuple):
    """An evaluation, with each chunk's curvature that its q came from, and its own expansion."""

    iterate: Iterate
    evaluation: Evaluation
    used: list[tf.Tensor]
    found: list[Expansion]


def numbers_held(gp: SparseGP, rows: int) -> int:
    """About how many floats the passes keep: the projections, and three expansions."""
    projections = np.prod(gp.model.q_mu.shape) + 2 * sum(level.num_inducing for level in gp.levels)
    expansion = sum(len(indices) * (1 + len(indices)) for indices in gp.function_indices)
    return rows * int(projections + 6 * expansion)


class Passes:
    """Evaluates a model on rows that it holds in chunks, which bounds the memory of each step."""

    def __init__(
        self, objective: BoundObjective, compiler: Compiler, frame: Frame, data: Batch
    ) -> None:
        self._objective, self._frame, self._run = objective, frame, compiler.run
        # The projections take most of a large job's memory, and single precision is ample for them.
        self._kept_as = np.float32 if len(data.X) > _ROWS_AT_ONCE else data.X.dtype
        self._chunks = _chunks(objective.gp, data, self._kept_as)
        self._has_sites = bool(objective.gp.sites())
        outputs = objective.gp.outputs_and_functions()
        self._logs = [own[0] for output, own in outputs if output.link == "log"]
        # A pseudo-row comes with inducing points of its own, whose algebra costs as much as rows.
        slots = 0 if objective.gp.pseudo_rows is None else objective.gp.pseudo_rows.slots
        fewest, most, work = _ITERATIONS
        self._iterations = int(np.clip(work / (len(data.X) + 2 * slots), fewest, most))

    def first(self, iterate: Iterate) -> Pass:
        """Evaluate an iterate as it stands."""
        self._run(_assign, self._objective, self._frame, iterate.theta)
        evaluation, found = self._evaluate(iterate)
        return Pass(iterate, evaluation, [each.curvature for each in found], found)

    def next(self, last: Pass, theta: tf.Tensor, trust: float) -> Pass:
        """Evaluate θ, at a better q.

        :param trust: one for a full Newton step from the last q, and less to stay nearer to it.
        """
        self._run(_assign, self._objective, self._frame, theta)
        pairs = list(zip(last.used, last.found, strict=True))
        used = [old + trust * (new.curvature - old) for old, new in pairs]
        indices = self._objective.gp.function_indices
        damped = [
            new.stiffened(trust, indices, self._logs)._replace(curvature=curvature)
            for curvature, new in zip(used, last.found, strict=True)
        ]
        iterate = Iterate(theta, self._solve(last.iterate.q, damped))
        evaluation, found = self._evaluate(iterate)
        return Pass(iterate, evaluation, used, found)

    def _solve(self, qs: tuple[Whitened, ...], expansions: list[Expansion]) -> Any:
        gp, problems, means = self._objective.gp, [], [q.mean for q in qs]
        slopes, precisions = [-mean for mean in means], [_Precision(mean) for mean in means]
        for chunk, expansion in zip(self._chunks, expansions, strict=True):
            A, projections, pulls, grams = self._run(_gather, gp, means, data=(chunk, expansion))
            slopes = _added(slopes, pulls)
            for precision, gram in zip(precisions, grams, strict=True):
                precision.add(*gram)
            chunk = chunk._replace(projections=chunk.projections | projections)
            problems.append((tf.cast(A, self._kept_as), chunk, expansion))
        curvature = None
        if self._has_sites:
            slope, added, curvature = self._run(_expand_sites, gp, means[0])
            slopes[0] += slope
            precisions[0].add(tf.constant([0]), added[None])
        roots = [precision.root() for precision in precisions]

        def product(moves: Vectors) -> Vectors:
            parts = (self._run(_product, gp, moves, data=problem) for problem in problems)
            shared, *local = functools.reduce(_added, parts)
            pull = 0.0 if curvature is None else tf.tensordot(curvature, moves[0], 2)
            return [shared + pull, *local]

        return newton_step(qs, slopes, product, roots, _TOLERANCE, self._iterations)

    def _evaluate(self, iterate: Iterate) -> tuple[Evaluation, list[Expansion]]:
        objective, total, found = self._objective, (0.0, 0.0), []
        for chunk in self._chunks:
            part, expansion = self._run(_expand, objective, iterate.q, data=chunk)
            total = _added(total, part)
            found.append(expansion)
        return self._run(_complete, objective, self._frame, iterate, total), found


class _Precision:
    """What the rows add to the precision of each cell's q. It is vast, so it changes in place."""

    def __init__(self, mean: tf.Tensor) -> None:
        self._shape = (*mean.shape, mean.shape[-1])
        total = np.zeros(self._shape, mean.dtype.as_numpy_dtype)
        self._total = total.reshape(-1, *self._shape[-3:])

    def add(self, cells: tf.Tensor, grams: tf.Tensor) -> None:
        self._total[cells.numpy()] += grams.numpy()

    def root(self) -> tf.Tensor:
        """That of q's covariance."""
        # Most of a stream's cells are spare, and stay at the prior.
        has_rows = self._total.any(axis=(1, 2, 3))
        self._total[~has_rows] = np.eye(self._shape[-1])
        for cells in np.array_split(np.flatnonzero(has_rows), 1 + len(has_rows) // _CELLS_AT_ONCE):
            self._total[cells] = root_of_inverse(tf.constant(self._total[cells]))
        return tf.constant(self._total.reshape(self._shape))


def _chunks(gp: SparseGP, data: Batch, kept_as: Any) -> list[Chunk]:
    """The rows in the order of the finest level's cells, so that those of a cell stay together."""
    X = data.X
    parts = np.array_split(np.arange(len(X)), -(-len(X) // _ROWS_AT_ONCE))
    if len(parts) > 1:
        finest = max(gp.levels, key=lambda level: np.prod(level.q_mu.shape))
        homes = [finest.locate(tf.constant(X[rows]))[0][:, 0] for rows in parts]
        parts = np.array_split(np.argsort(np.concatenate(homes), kind="stable"), len(parts))
    chunks = []
    for rows in parts:
        batch = data.tensors(rows)
        members = [level.members(batch.X) for level in gp.levels]
        projections = {
            number: tf.cast(level.project(batch.X, members[number]), kept_as)
            for number, level in enumerate(gp.levels)
            if not any(parameter.trainable for parameter in level.kernel_parameters())
        }
        stacked = tf.nest.map_structure(lambda array: array[None, None], members)
        chunks.append(Chunk(batch, stacked, projections))
    return chunks


def _local_conditionals(gp: SparseGP, chunk: Chunk) -> list[Any]:
    known = {number: tf.cast(A, chunk.batch.X.dtype) for number, A in chunk.projections.items()}
    members = tf.nest.map_structure(lambda array: array[0, 0], chunk.members)
    return [
        level.conditional(chunk.batch.X, members[number], known.get(number))
        for number, level in enumerate(gp.levels)
    ]


def _assign(objective: BoundObjective, frame: Frame, theta: tf.Tensor, _: None) -> tf.Tensor:
    return objective.coordinates.assign(frame.axes, theta)


def _gather(gp: SparseGP, means: Vectors, data: tuple[Chunk, Expansion]) -> tuple[Any, ...]:
    """The projections at the present θ, and the slope and the precision that the rows add to q."""
    chunk, expansion = data
    shared, local = Conditional.at(gp.prior(), chunk.batch.X), _local_conditionals(gp, chunk)
    rows = Quadratic(expansion, gp.function_indices, [shared, *local])
    slope = expansion.slope - rows.pull(rows.function(means) + (shared.offset - expansion.centre))
    found = {number: each.A for number, each in enumerate(local) if number not in chunk.projections}
    grams = [(tf.constant([0]), rows.precision(shared)[None])]
    grams += [each.gram_of_members(tf.nn.relu(rows.latent_curvature(each))) for each in local]
    return shared.A, found, rows.slopes(slope), grams


def _expand_sites(gp: SparseGP, mean: tf.Tensor, _: None) -> tuple[tf.Tensor, ...]:
    """The slope, precision and curvature that the sites add to the global q."""
    sites = gp.site_term(gp.prior())
    return sites.slope(mean), sites.added_precision, sites.curvature()


def _product(gp: SparseGP, moves: Vectors, data: tuple[tf.Tensor, Chunk, Expansion]) -> Vectors:
    A, chunk, expansion = data
    shared = Conditional(tf.cast(A, chunk.batch.X.dtype), None, gp.prior().W, None)
    conditionals = [shared, *_local_conditionals(gp, chunk)]
    return Quadratic(expansion, gp.function_indices, conditionals).times(moves)


def _expand(
    objective: BoundObjective, qs: tuple[Whitened, ...], chunk: Chunk
) -> tuple[tuple[tf.Tensor, tf.Tensor], Expansion]:
    """The rows' part of the bound with its gradient, and their expansion."""
    gp, variables = objective.gp, objective.coordinates.variables
    with tf.GradientTape() as tape:
        bound = Bound(gp, chunk.batch)
        conditionals = [Conditional.at(bound.prior, chunk.batch.X), *_local_conditionals(gp, chunk)]
        f = Marginals.sum([each(q) for each, q in zip(conditionals, qs, strict=True)])
        tape.watch((f.mean, f.latent_variance))
        blocks = f.blocks(gp.function_indices)
        value = bound.expected_log_likelihood(blocks)
    sources = variables, f.mean, [cov for _, cov in blocks]
    gradients, *slopes = tape.gradient(value, sources, unconnected_gradients="zero")
    return (value, flattened(gradients)), Expansion.of(f.mean, *slopes)


def _complete(
    objective: BoundObjective, frame: Frame, iterate: Iterate, rows: Any, _: None
) -> Evaluation:
    """Add the sites, the KL terms and the priors to the rows' value and gradient."""
    jacobian = objective.coordinates.assign(frame.axes, iterate.theta)
    with tf.GradientTape() as tape:
        value = objective.log_priors(frame) - sum(q.kl() for q in iterate.q)
        value += objective.gp.site_term(objective.gp.prior()).value(iterate.q[0])
    gradients = tape.gradient(value, objective.coordinates.variables, unconnected_gradients="zero")
    gradient = flattened(gradients) + rows[1]
    return objective.evaluation(frame, jacobian, value + rows[0], [gradient], ())


def _added(left: Any, right: Any) -> Any:
    return tf.nest.map_structure(lambda a, b: a + b, left, right)
