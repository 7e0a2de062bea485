"""Each row's likelihood as a Gaussian site on its functions, refined by Newton's steps."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..core.batch import Batch
from ..core.compiled import Compiler
from ..core.marginals import Marginals
from ..core.natural import positive_part
from ..likelihoods import OutputLikelihood
from ..memory import slices
from .coordinates import flattened
from .objectives import Objective
from .regression import Latents, Posterior, regress

_FIRST_STEP = 1.0  # The longest of a function under a link, in its spreads if those are over one.
_SLACK = 0.02  # The nats a row that the bound may lose, since left-out sites do not maximise it.
_MOST_LEVERAGE = 1 - 1e-9
_ROWS_AT_ONCE = 2048


class Sites(NamedTuple):
    """At each row, Σ over the outputs of (f - location)ᵀ pull - ½ (f - location)ᵀ curvature (...).

    :ivar pull: [N, F], with a column for each function of each output in turn.
    :ivar curvature: [N, pairs], the entries of each output's matrix in turn.
    """

    pull: np.ndarray
    curvature: np.ndarray

    def towards(self, other: "Sites", size: float) -> "Sites":
        return Sites(*(a + size * (b - a) for a, b in zip(self, other, strict=True)))


class RowPrior(NamedTuple):
    """Some rows, whose functions are `offset` [N, J] plus the latents times Wᵀ [Q, J]."""

    batch: Batch
    latents: Sequence[Latents]
    W: np.ndarray
    offset: np.ndarray


class _Beliefs(NamedTuple):
    """The functions' mean [N, J] less their typical values, and latents' variances.

    :ivar alone: [N, P], the mean of each output's first function without that output's site.
    """

    mean: np.ndarray
    variance: np.ndarray
    alone: np.ndarray
    alone_variance: np.ndarray


class Round(NamedTuple):
    """The posterior that some sites give, and what follows from it.

    :ivar given: those sites, and `sites` better ones.
    :ivar bound: that of the rows, under this posterior.
    :ivar gradient: in the variables, as far as they belong to the likelihood.
    :ivar by_offset: [N, J], the gradient in the mean function's values, and `by_W` that in W.
    :ivar change: about the nats a row by which the new sites would move the posterior.
    """

    posterior: Posterior
    given: Sites
    sites: Sites
    bound: float
    gradient: Any
    by_offset: np.ndarray
    by_W: np.ndarray
    change: float


class SiteRefiner:
    """:param start: each function's typical value, and its spread."""

    def __init__(
        self, objective: Objective, compiler: Compiler, start: Sequence[np.ndarray]
    ) -> None:
        self._objective, self._compiler = objective, compiler
        indices, (self._location, self._spreads) = objective.gp.function_indices, start
        self._functions = np.concatenate(indices)
        slots = np.split(np.arange(len(self._functions)), np.cumsum(list(map(len, indices)))[:-1])
        self._left, self._right = np.transpose([(j, k) for own in slots for j in own for k in own])
        self._first_slots = np.array([own[0] for own in slots])
        self._first_pairs = np.searchsorted(self._left, self._first_slots)
        self._row_starts = np.searchsorted(self._left, range(len(self._functions)))
        pairs = zip(objective.gp.outputs, slots, strict=True)
        self._has_units = np.isin(
            range(len(self._functions)), [own[0] for o, own in pairs if o.link == "identity"]
        )

    def first(self, batch: Batch) -> Sites:
        """Those of rows of which nothing is known but the functions' typical values."""
        N, spreads = len(batch.X), self._spreads
        wide = np.tile(np.square(spreads[self._functions[self._first_slots]]), (N, 1))
        centre, W = np.zeros((N, len(spreads))), np.diag(0.1 * np.minimum(spreads, 1.0))
        pull, curvature = self._expand(batch, _Beliefs(centre, 1.0 + centre, 0 * wide, wide), W)[0]
        # From so far away, a whole step under a log link could overflow.
        least = np.abs(pull) / (_FIRST_STEP * np.maximum(spreads, 1.0)[self._functions])
        diagonal = self._left == self._right
        curvature[:, diagonal] = np.maximum(curvature[:, diagonal], least * ~self._has_units)
        return Sites(pull, curvature)

    def settle(
        self,
        rows: RowPrior,
        sites: Sites,
        tolerance: float,
        most_rounds: int,
        are_first: bool = True,
    ) -> Round:
        """Refine the sites until their change and their gain are below `tolerance`, in nats a row.

        The gain matters where many rows pull the same way, which the change understates.

        :param are_first: whether the sites are those of `first`. They get at least one step.
        """
        N = len(rows.offset)
        round_with = functools.partial(self._round, rows, tolerance=tolerance * N / 100)
        good = found = round_with(sites)
        size, best = 1.0, found.bound
        gain = np.inf if are_first and good.change > 1e-12 else 0.0
        for _ in range(most_rounds - 1):
            if not (good.change > tolerance or gain > tolerance * N):
                break
            found = round_with(trial := sites.towards(good.sites, size))
            if found.bound >= best - _SLACK * N:
                gain = found.bound - best
                is_better = found.change < good.change or gain > tolerance * N
                size = min(1.0, size * (2.0 if is_better else 0.7))
                sites, good, best = trial, found, max(best, found.bound)
            else:
                size /= 4
        # The latents hold the factors of the last round.
        return good if good is found else round_with(sites)

    def _round(self, rows: RowPrior, sites: Sites, tolerance: float) -> Round:
        batch, latents, W, offset = rows
        (N, Q), own = (len(offset), W.shape[1]), W[self._functions]
        offset = offset - self._location
        pairs = (own[self._left, :, None] * own[self._right, None]).reshape(-1, Q * Q)
        curvature = (sites.curvature @ pairs).reshape(N, Q, Q)
        q = regress(latents, self._slope(sites, offset) @ own, curvature, tolerance)
        mean = offset + q.mean @ W.T
        slope, by_function = self._slope(sites, mean), np.eye(len(W))[self._functions]
        spread = (sites.curvature.T @ q.variance) * own[self._right]
        by_W = by_function.T @ (slope.T @ q.mean - np.add.reduceat(spread, self._row_starts))

        # Each output's first function, as it would be without that output's site.
        firsts = self._first_slots
        parts = (q.variance - q.unresolved)[:, None] * np.square(own[firsts])
        leverages = np.minimum(parts * sites.curvature[:, self._first_pairs, None], _MOST_LEVERAGE)
        resolved = (parts / (1 - leverages)).sum(axis=2)
        alone = mean[:, self._functions[firsts]] - resolved * slope[:, firsts]
        variance = resolved + q.unresolved @ np.square(own[firsts]).T

        new, value, gradient = self._expand(batch, _Beliefs(mean, q.variance, alone, variance), W)
        spreads = q.variance @ np.square(own).T
        diagonal = self._left == self._right
        narrowing = np.log1p(np.abs(new.curvature - sites.curvature)[:, diagonal] * spreads)
        with np.errstate(over="ignore"):  # A trial that overshoots so far is refused.
            shifts = np.square(self._slope(new, mean) - slope) * spreads
        change = np.sum(np.log1p(shifts) + np.square(narrowing) / 2) / (2 * N)
        return Round(
            q, sites, new, value - q.kl, gradient, slope @ by_function, by_W, float(change)
        )

    def _slope(self, sites: Sites, f: np.ndarray) -> np.ndarray:
        terms = sites.curvature * f[:, self._functions[self._right]]
        return np.asarray(sites.pull - np.add.reduceat(terms, self._row_starts, axis=1))

    def _expand(self, batch: Batch, beliefs: _Beliefs, W: np.ndarray) -> tuple[Sites, float, Any]:
        found = (
            self._expand_chunk(batch.take(rows), _Beliefs(*(each[rows] for each in beliefs)), W)
            for rows in slices(len(batch.X), _ROWS_AT_ONCE)
        )
        sites, values, gradients = zip(*found, strict=True)
        stacked = Sites(*map(np.vstack, zip(*sites, strict=True)))
        return stacked, sum(values), sum(gradients[1:], gradients[0])

    def _expand_chunk(
        self, batch: Batch, beliefs: _Beliefs, W: np.ndarray
    ) -> tuple[Sites, float, tf.Tensor]:
        location = self._location[self._functions]
        mean, alone = beliefs.mean + self._location, beliefs.alone + location[self._first_slots]
        # The graph takes any number of latents, so one serves the first sites and the later ones.
        arrays = mean, beliefs.variance[None], W[None], alone, beliefs.alone_variance
        data = batch.X, batch.Y, batch.weight, *arrays
        data = tuple(tf.constant(np.asarray(each, batch.X.dtype)) for each in data)
        value, gradient, *found = self._compiler.run(_expansion, self._objective, data=data)
        about, slope, curvature = (np.asarray(each, float) for each in found)
        terms = curvature * (about - location)[:, self._right]
        pull = slope + np.add.reduceat(terms, self._row_starts, axis=1)
        return Sites(pull, curvature), float(value), gradient


def _expansion(objective: Objective, data: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
    """The expected log likelihood and its gradient, and each site's point, slope and curvature."""
    X, Y, weight, mean, variance, W, alone, alone_variance = data
    likelihood = objective.gp.likelihood
    likelihood.refuse_overrides("variational_expectations", "log_prob")
    W = tf.ensure_shape(W[0], [likelihood.latent_dim, None])
    blocks = Marginals(mean, variance[0], W).blocks(likelihood.function_indices)
    seen = tf.cast(~tf.math.is_nan(likelihood.values(Y)), X.dtype) * weight[:, None]
    columns = (tf.unstack(each, axis=1) for each in (seen, alone, alone_variance))
    outputs = zip(objective.gp.outputs, blocks, likelihood.observations(Y), *columns, strict=True)
    values, scores = [], []
    sites: list[Any] = []
    with tf.GradientTape() as tape:
        tape.watch(blocks)
        for output, block, y, counts, *cavity in outputs:
            values.append(tf.reduce_sum(counts * output.expected_log_prob(X, *block, *y)))
            left_out = output.left_out(X, *cavity, y[0])
            if left_out is None:
                scores.append(values[-1])
                sites.append(None)
            else:
                scores.append(tf.reduce_sum(counts * left_out.log_density))
                site = cavity[0], counts * left_out.slope, counts * left_out.precision
                sites.append([each[:, None] for each in site])
    wanted = objective.coordinates.variables, blocks
    gradients, by_blocks = tape.gradient(scores, wanted, unconnected_gradients="zero")
    for p, ((centre, _), (slope, by_cov)) in enumerate(zip(blocks, by_blocks, strict=True)):
        if sites[p] is None:
            curvature = _curvature(objective.gp.outputs[p], slope, -2.0 * by_cov)
            sites[p] = [centre, slope, tf.reshape(curvature, [-1, centre.shape[1] ** 2])]
    found = (tf.concat(each, 1) for each in zip(*sites, strict=True))
    return tf.add_n(values), flattened(gradients), *found


def _curvature(output: OutputLikelihood, slope: tf.Tensor, blocks: tf.Tensor) -> tf.Tensor:
    """One row says little of a spread, so its exact site could pull without limit.

    So the site leaves out the term that joins a spread to the location, which is about zero on
    average. And it aims at most one step away.
    """
    if not output.starts_with_location:
        return positive_part(blocks)
    least = tf.pad(tf.abs(slope[:, 1:]) / _FIRST_STEP, [[0, 0], [1, 0]])
    return tf.linalg.diag(tf.maximum(tf.linalg.diag_part(blocks), least))
