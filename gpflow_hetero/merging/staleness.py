"""How far a merged fit has gone from where a module's site can be trusted.

A site is a quadratic about its module's own fit. A module that saw one class, or only small values,
has a fit that is far from the merged one, and its site says little there that is true.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.view import SparseGP
from ..sites.probe import DRAWS, Probe, holds
from .alignment import Aligned
from .part import Contribution, Part


class Loss(NamedTuple):
    """The nats that each row of one module's output loses under a merged fit, beside its own.

    :ivar by_site: as its site has it, and `true` by the merged likelihood itself. A Gaussian's site
        is exact.
    :ivar chance: the part of that which the module's own uncertainty accounts for.
    :ivar is_empty: whether its site has next to no curvature.
    """

    part: Part
    output: Contribution
    by_site: float
    true: float
    chance: float
    is_empty: bool


def stale_ones(found: Sequence[Loss]) -> list[Loss]:
    """Those whose site is wrong about their loss, or would be. A Gaussian's never is."""
    inexact = (loss for loss in found if loss.output.noise is None)
    return [loss for loss in inexact if loss.is_empty or not holds(loss.by_site, loss.true)]


def losses(aligned: Aligned, gp: SparseGP, positions: set[int]) -> list[Loss]:
    """For what the modules say about some outputs, on rows that are drawn from their own fits."""
    found = [
        (part, output, output.fit[0])
        for part in aligned.parts
        for output in part.outputs
        if output.position in positions and output.fit and output.own.likelihood.has_samples
    ]
    if not found:
        return []
    ends = np.cumsum([len(points) for *_, points in found])[:-1]
    means = np.split(gp.mean_at(np.vstack([points for *_, points in found])), ends)
    pairs = zip(found, means, strict=True)
    return [_loss(part, output, mean, aligned.nugget) for (part, output, _), mean in pairs]


def _loss(part: Part, output: Contribution, f: np.ndarray, nugget: np.ndarray | None) -> Loss:
    """:param f: the merged mean of all the functions, at the module's points."""
    assert output.fit is not None
    if output.noise is not None:
        _, mean, variance = output.fit
        squares = np.mean(np.square(f @ output.mixing.T - mean))
        by_site, chance = (each / (2 * output.noise) for each in (squares, variance.mean()))
        return Loss(part, output, by_site, by_site, chance, False)
    rows = np.resize(np.random.default_rng(0).permutation(len(f)), DRAWS)
    f, (X, mean, variance) = f[rows], (array[rows].astype(f.dtype) for array in output.fit)
    probe = Probe.of(output.own.likelihood, part.nugget(output), X, mean)
    functions = list(output.functions)
    common = np.zeros((len(functions), 1)) if nugget is None else nugget[functions]
    translated = probe._replace(y=output.translated(probe.y))
    return Loss(
        part,
        output,
        probe.loss_by_site(f @ output.mixing.T),
        translated.true_loss(output.likelihood, common @ common.T, f[:, functions]),
        np.einsum("nk,nkk->", variance, probe.curvature) / (2 * DRAWS),
        probe.is_empty(output.likelihood, output.own.observations or DRAWS),
    )
