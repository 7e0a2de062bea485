"""From estimates of the functions to effects, by averages over rows and the delta method."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import linalg, sparse, stats
from scipy.constants import golden

from ..likelihoods import OutputLikelihood
from ..memory import slices
from .adjustment import Estimate
from .populations import Population
from .scales import Scale, log_hazard, log_odds

_MOST_POINTS, _FEWEST_ROWS = 10_000, 4
_COLUMNS = ["mean", "effect", "lower", "upper", "contrast", "contrast_lower", "contrast_upper"]


class Averages(NamedTuple):
    """Some `rows` of each of S subgroups, and the `points` [G, n, D] that give them each value.

    :ivar shares: [S, n], of the rows in each subgroup's average.
    :ivar left_out: [S], the share of a row's variance that sampling leaves in each average.
    :ivar base: the position of the reference among the values.
    """

    rows: np.ndarray
    points: np.ndarray
    shares: np.ndarray
    left_out: np.ndarray
    base: int

    @classmethod
    def of(
        cls, population: Population, d: int, grid: np.ndarray, base: int, functions: int
    ) -> "Averages":
        """:param functions: the most that any output has, which make each point cost more."""
        members = population.members()
        most = max(_MOST_POINTS // (len(grid) * len(members) * max(functions - 1, 1)), _FEWEST_ROWS)
        chosen, weights, left_out = [], [], []
        for own in members:
            weight = population.weight[own] / population.weight[own].sum()
            left_out.append(weight @ (1 / most - weight).clip(0) if len(own) > most else 0.0)
            if len(own) > most:
                drawn = np.searchsorted(weight.cumsum(), (np.arange(most) + 0.5) / most)
                own, weight = own[drawn], np.full(most, 1 / most)
            chosen.append(own)
            weights.append(weight)
        rows = population.X[np.concatenate(chosen)]
        points = np.tile(rows, (len(grid), 1, 1))
        points[..., d] = grid[:, None]
        return cls(rows, points, linalg.block_diag(*weights), np.array(left_out), base)

    def effects(
        self,
        output: OutputLikelihood,
        estimate: Estimate,
        scale: Scale,
        times: np.ndarray | None,
        level: float,
    ) -> list[pd.DataFrame]:
        """A table for each of the output's means, or none if they cannot have a ratio.

        :param times: those over which a hazard is averaged, if any are known.
        """
        (G, n, _), S, found = self.points.shape, len(self.shares), []
        # Each value's effect in each subgroup, and then each of those less the first subgroup's.
        against_first, changes = np.eye(S) - np.eye(S)[0], np.eye(G) - np.eye(G)[self.base]
        contrasts = sparse.kron(np.vstack([np.eye(S), against_first]), changes, "csr")
        averaging = sparse.vstack([sparse.kron(np.eye(G), own[None]) for own in self.shares])
        on_scale = self._on_scale(output, estimate, scale, times)
        for means, values, gradient in zip(*on_scale, strict=True):
            totals, slopes = averaging @ values, np.ones(S * G)
            if scale == "ratio":
                if np.any(totals <= 0):
                    return []
                totals, slopes = np.log(totals), 1 / totals
            linear = contrasts @ sparse.diags(slopes) @ averaging
            variance = estimate.variance([linear @ sparse.diags(each) for each in gradient.T])
            # The rows that were left out of an average might have moved it.
            by_row = changes @ (slopes.reshape(S, G, 1) * values.reshape(G, n))
            squares = np.square(by_row - by_row @ self.shares[..., None])
            sampled = self.left_out[:, None] * np.einsum("sgn,sn->sg", squares, self.shares)
            variance += np.vstack([sampled, np.square(against_first) @ sampled]).ravel()

            reach = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance.clip(0))
            ends = contrasts @ totals + np.outer([0, -1, 1], reach)
            effects, between = np.split(ends if scale == "difference" else np.exp(ends), 2, axis=1)
            if scale == "difference" and output.kind in ("binary", "categorical"):
                effects = effects.clip(-1, 1)
            columns = np.vstack([averaging @ means, effects, between]).T
            found.append(pd.DataFrame(columns, columns=_COLUMNS))
        return found

    def _on_scale(
        self, output: OutputLikelihood, estimate: Estimate, scale: Scale, times: np.ndarray | None
    ) -> list[np.ndarray]:
        """At the R points: the C means [C, R], what the scale averages, and its gradient in f."""
        (G, n, _), X, found = self.points.shape, np.concatenate(self.points), []
        mean = estimate.mean.astype(X.dtype)
        if scale == "hazard" and times is None:
            times = np.mean(output.conditional_mean(X, mean), axis=0)
        turns = np.tile((0.5 + np.arange(n) * golden) % 1, G)
        # A tape holds every node of the quadrature, of which several functions have thousands.
        size = _MOST_POINTS // output.latent_dim**3 + 1
        for rows in slices(len(X), size):
            F = tf.constant(mean[rows])
            with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
                tape.watch(F)
                values = means = output.predictive_moments(X[rows], F, estimate.cov[rows])[0]
                if scale == "odds":
                    values = log_odds(output, X[rows], F, estimate.scatter)
                elif times is not None:
                    t = times[(len(times) * turns[rows]).astype(int)]
                    values = log_hazard(output, X[rows], F, estimate.scatter, t)
                columns = tf.unstack(values, axis=1)
            gradients = [tape.gradient(each, F, unconnected_gradients="zero") for each in columns]
            found.append([tf.transpose(means), tf.stack(columns), tf.stack(gradients)])
        return [np.concatenate(each, axis=1).astype(float) for each in zip(*found, strict=True)]
