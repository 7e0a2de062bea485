"""The noise of a Gaussian output that several modules observe.

Each site keeps its own module's noise, so a precise module counts for more. But modules that were
divided by the output itself each take their narrow range for small noise.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..sites.probe import TOLERANCE
from ..warning import FitWarning, warn
from ..words import in_a_sentence
from .alignment import Aligned
from .part import Part
from .staleness import Loss

_UNEQUAL = 0.15  # The nats that a row loses to one noise for all the modules.
_BLIND = 1e-3  # Of the merged noise, below which a module's values do not vary.


def outgrown_noises(found: Sequence[Loss]) -> dict[int, float]:
    """For each output whose rows lie further from the merged fit than their noise, its variance."""
    by_output = defaultdict(list)
    for loss in found:
        rows, noise = loss.output.own.observations, loss.output.noise
        if rows and noise is not None:
            with_misfit = noise * (1 + 2 * (loss.by_site - loss.chance))
            by_output[loss.output.position].append((rows, noise, with_misfit))
    noises = {}
    for position, each in by_output.items():
        rows, own, needed = np.transpose(each)
        growth = max(rows @ needed / (rows @ own), 1.0)
        if len(rows) > 1 and 0.5 * (growth - 1 - np.log(growth)) > TOLERANCE:
            noises[position] = rows @ needed / rows.sum()
    return noises


def with_pooled_noise(aligned: Aligned, variances: Mapping[int, float]) -> Aligned:
    """The sites that those outputs would have had with that variance, which is exact."""
    parts = [_at_noise(part, variances) for part in aligned.parts]
    for position, variance in variances.items():
        likelihood = list(aligned.likelihood.outputs.values())[position]
        (function,), noise = aligned.likelihood.function_indices[position], likelihood.variance  # type: ignore[attr-defined]
        nugget = 0.0 if aligned.nugget is None else np.square(aligned.nugget[function]).sum()
        noise.assign(np.maximum(noise, variance - nugget).astype(noise.dtype.as_numpy_dtype))
    return aligned._replace(parts=parts)


def without_blind_noise(aligned: Aligned) -> Aligned:
    """Equal values take the noise to be nothing, so a module of those gets the merged noise."""
    outputs = enumerate(aligned.likelihood.outputs.values())
    merged = {
        p: float(noise) for p, each in outputs if (noise := each.gaussian_noise()) is not None
    }

    def blind(part: Part) -> dict[int, float]:
        spreads = (
            (o.position, np.var(o.fit[1]) + o.noise) for o in part.outputs if o.fit and o.noise
        )
        return {p: merged[p] for p, spread in spreads if spread < _BLIND * merged[p]}

    return aligned._replace(parts=[_at_noise(part, blind(part)) for part in aligned.parts])


def _at_noise(part: Part, variances: Mapping[int, float]) -> Part:
    outputs = list(part.outputs)
    for k, output in enumerate(part.outputs):
        if output.noise is None or (variance := variances.get(output.position)) is None:
            continue
        others, power = ~output.mixing.any(axis=0), output.noise / variance
        sites = [s if s.mixing[..., others].any() else s.tempered(power) for s in part.sites]
        outputs[k] = output._replace(noise=variance)
        part = dataclasses.replace(part, outputs=outputs, sites=sites, detail=None)
    return part


def warn_of_unequal_noise(aligned: Aligned, positions: set[int]) -> None:
    for position in sorted(positions):
        found = [
            (output.noise, output.own.observations or 1, part.title)
            for part in aligned.parts
            for output in part.outputs
            if output.position == position and output.fit and output.noise is not None
        ]
        if not found:
            continue
        variances, rows, _ = zip(*found, strict=True)
        mean, mean_log = (np.average(v, weights=rows) for v in (variances, np.log(variances)))
        if 0.5 * (np.log(mean) - mean_log) > _UNEQUAL:
            (low, _, quiet), (high, _, loud) = min(found), max(found)
            warn(
                f"The noise of {list(aligned.likelihood.outputs)[position]!r} runs from "
                f"{low**0.5:.3g} in {in_a_sentence(quiet)} to {high**0.5:.3g} in "
                f"{in_a_sentence(loud)}. Each module counts by its own, but predictions use one "
                f"noise of {mean**0.5:.3g}, so some intervals are too wide. If it depends on the "
                "inputs, fit the modules with HetGaussian.",
                FitWarning,
            )
