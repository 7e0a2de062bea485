"""What a module is made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from scipy.cluster.vq import vq

from ..copula.statistics import Copula
from ..core.marginals import Conditional
from ..core.points import input_scales
from ..core.prior import LatentPrior
from ..core.sites import Sites
from ..core.variational import Whitened
from ..likelihoods import OutputLikelihood
from ..pooling.tables import PlainTable, PooledTable
from ..sites.sketch import Sketch
from ..storage import INTEGER, NUMERIC, OPTIONAL, saved
from ..tables import InputSchema
from .detail import Detail


@saved(
    name=str,
    likelihood=OutputLikelihood,
    functions=[INTEGER],
    observations=OPTIONAL,
    sketch=Sketch | None,
)
class ModuleOutput(NamedTuple):
    """One output of a module.

    :ivar observations: their number, or None if that is unknown.
    :ivar sketch: of its rows, if the module was made from all of them.
    """

    name: str
    likelihood: OutputLikelihood
    functions: tuple[int, ...]
    observations: int | None
    sketch: Sketch | None = None


@saved(points=NUMERIC, function=NUMERIC, mean=NUMERIC, variance=NUMERIC)
class Landmarks(NamedTuple):
    """The source's posterior of `function` [T] at `points` [T, D], where its sites lie."""

    points: np.ndarray
    function: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def take(self, which: np.ndarray) -> "Landmarks":
        return Landmarks(*(column[which] for column in self))

    @classmethod
    def concatenate(cls, several: Iterable["Landmarks"]) -> "Landmarks":
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def jointly(self, functions: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The first one's points, and the means and variances [S, K] of all at their nearest."""
        each = [self.take(self.function == function) for function in functions]
        if not all(len(own.points) for own in each):
            return None
        points, scales = each[0].points, input_scales(each[0].points)
        each = [own.take(vq(points / scales, own.points / scales)[0]) for own in each]
        _, _, means, variances = zip(*each, strict=True)
        return points, np.column_stack(means), np.column_stack(variances)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The fields of a `GPModule`."""

    schema: InputSchema
    outputs: tuple[ModuleOutput, ...]
    named: bool
    sites: tuple[Sites, ...]
    log_normaliser: float
    landmarks: Landmarks
    kernel: gpflow.kernels.Kernel
    mean_function: gpflow.functions.MeanFunction
    elbo: float | None = None
    scatter: np.ndarray | None = None
    copula: Copula | None = None
    detail: Detail | None = None
    tables: tuple[PlainTable | PooledTable, ...] = ()
    largest_weight: float = 1.0


def landmarks_of(prior: LatentPrior, q: Whitened, found: Sequence[Sites]) -> Landmarks:
    J, D = prior.W.shape[0], prior.Z.shape[-1]
    points, touched = [np.empty((0, D))], [np.empty((0, J), bool)]
    for sites in found:
        points.append(sites.points.reshape(-1, D))
        touched.append(np.repeat(sites.mixing.any(axis=1), sites.points.shape[1], axis=0))
    X = np.vstack(points)
    f = Conditional.at(prior, tf.constant(X, prior.Z.dtype))(q)
    rows, function = np.nonzero(np.vstack(touched))
    mean, variance = (moment.numpy()[rows, function] for moment in (f.mean, f.variance()))
    return Landmarks(X[rows], function, mean, variance)
