"""Finding the values of a batch that are mistakes, since what is absorbed cannot be taken out.

A mistake and a change of regime are both astonishing. But wrong units multiply the values' size and
their spread alike, and a marker such as -999 does not vary at all.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..core.batch import Rows
from ..core.prior import inducing_sets
from ..likelihoods import OutputLikelihood
from ..likelihoods.varying import VaryingGaussian
from ..tables.inputs import Encoded, input_title
from ..tables.wild import markers, warn_of_wild, wild_columns
from ..warning import DataWarning, warn
from .view import ENOUGH_VALUES, StreamGP

# For each output by position, the last few values, if they were all far out.
Suspects = Mapping[int, Sequence[float]]

_FEWEST_IN_A_RUN = 3
# In nats, below the log density of a usual value. A lone value must be twice as astonishing.
_ASTONISHING, _MOST = 10.0, 0.8
# In standard deviations of the past values. A varying noise discounts nearer ones by itself.
_USUAL, _FAR, _FAR_FOR_VARYING_NOISE = 3.0, 10.0, 30.0
_OTHER_UNITS = 5.0
_INSIST = "If that is real, pass force=True."
_LEFT_OUT = f"That is left out. {_INSIST}"


def wild_values(
    gp: StreamGP, values: np.ndarray, log_density: np.ndarray, before: Suspects
) -> tuple[np.ndarray, Suspects]:
    """Which of the values [N, P] to leave out, and the new suspects. It refuses a wild batch.

    :param log_density: of those values, which the stream has not counted yet.
    """
    wild, suspects = np.zeros(values.shape, bool), dict(before)
    each = zip(gp.likelihood.outputs.items(), gp.moments().T, strict=True)
    for p, ((name, output), (count, mean, variance)) in enumerate(each):
        (rows,) = np.nonzero(~np.isnan(values[:, p]))
        if count < ENOUGH_VALUES or not (variance and len(rows)) or output.labels:
            continue
        y, scale, earlier = values[rows, p].astype(float), math.sqrt(variance), suspects.pop(p, ())
        surprise = -0.5 * math.log(2 * math.pi * math.e * variance) - log_density[rows, p]
        if np.mean(surprise > _ASTONISHING) >= _MOST and _is_a_run(y):
            _refuse_other_units(name, y, mean, scale)
            continue
        far = _FAR_FOR_VARYING_NOISE if isinstance(output, VaryingGaussian) else _FAR
        own = (surprise > 2 * _ASTONISHING) & _beyond_a_gap(np.abs(y - mean) / scale, far)
        run = np.append(earlier, y[own])
        if own.all():
            suspects[p] = run[1 - _FEWEST_IN_A_RUN :].tolist()
        if _is_a_run(run) and _factor(run, mean, scale) is None:
            own[:] = False
        if (own := own | _are_markers(output, y)).any():
            wild[rows, p] = own
            warn(
                f"{own.sum()} value(s) of {name!r} are far outside all that the stream has seen, "
                f"such as {y[own][0]:g} at row {rows[own][0]}, and are left out. {_INSIST}",
                DataWarning,
            )
    return wild, suspects


def without_markers(gp: StreamGP, X: np.ndarray, Y: np.ndarray) -> Rows:
    """A batch with gaps for its wild inputs and for values such as -999, as in `from_data`.

    A few rows are too few to judge by, so the past counts too. For the inputs, the inducing points
    stand for it.
    """
    schema, inputs = gp.schema, {}
    past = inducing_sets(gp.model.inducing_variable)[0].Z.numpy()
    may_lack = gp.inputs_with_gaps() - {*schema.group_positions}
    kinds = [c.kind if d in may_lack else "category" for d, c in enumerate(schema.columns)]
    for d, wild in enumerate(wild_columns(np.c_[X, Y], kinds)[:, : len(kinds)].T):
        if kinds[d] == "number":
            both = np.r_[X[:, d], past[:, d]]
            wild &= wild_columns(both[:, None], ["number"])[: len(X), 0]
            wild |= markers(both)[: len(X)]
        else:  # A date within the past is that of a row that came late.
            wild &= (X[:, d] < past[:, d].min()) | (X[:, d] > past[:, d].max())
        if wild.any():
            inputs[schema.names[d]] = np.unique(X[wild, d])
            warn_of_wild(pd.Series(X[:, d]), input_title(schema.names[d]), wild, _LEFT_OUT)
    each = zip(gp.likelihood.outputs.items(), Y.T, gp.moments().T, strict=False)
    for (name, output), y, (_, mean, variance) in each:
        if output.labels is not None or output.censoring_columns:
            continue
        is_usual = output.possible(y) & (np.abs(y - mean) < _USUAL * math.sqrt(variance))
        if (wild := markers(y) & ~is_usual).any():
            warn_of_wild(pd.Series(y), f"Output {name!r}", wild, _LEFT_OUT)
            y[wild] = np.nan
    if inputs:
        X = schema.encode(X.view(Encoded), False, gp.inputs_with_gaps(), inputs).astype(X.dtype)
    return X, Y


def _refuse_other_units(name: str, y: np.ndarray, mean: float, scale: float) -> None:
    problem = f"Most of this batch's values of {name!r} are far outside what the stream predicted"
    if (factor := _factor(y, mean, scale)) is not None:
        raise ValueError(
            f"{problem}. They are about {factor:.2g} times the earlier ones, as if their units "
            f"have changed. The stream is unchanged. {_INSIST}"
        )
    warn(
        f"{problem}. They are taken for a real change. At the same inputs, earlier rows count "
        "against it until they are outnumbered, or fade with a half_life.",
        DataWarning,
    )


def _is_a_run(y: np.ndarray) -> bool:
    """Whether they are several measurements. Equal values are a marker, unless they are zeros."""
    return len(y) >= _FEWEST_IN_A_RUN and bool(np.ptp(y) or not y.any())


def _factor(y: np.ndarray, mean: float, scale: float) -> float | None:
    """How much larger they are than the past, if their size and spread say other units."""
    size, spread = np.sqrt(np.mean(np.square(y))) / math.hypot(mean, scale), np.std(y) / scale
    is_scaled = min(size, spread) > _OTHER_UNITS or 0 < max(size, spread) < 1 / _OTHER_UNITS
    return float(size) if is_scaled else None


def _beyond_a_gap(distances: np.ndarray, far: float) -> np.ndarray:
    """Values that climb far by steps are a real rise."""
    steps = np.sort(np.append(distances[distances > far / 2], far / 2))
    return np.asarray(distances >= steps[1:][steps[1:] > 2 * steps[:-1]].min(initial=np.inf))


def _are_markers(output: OutputLikelihood, y: np.ndarray) -> np.ndarray:
    """One negative whole number, where there can be none, stands for a missing value."""
    impossible = ~output.possible(y)
    found = np.unique(y[impossible])
    return np.asarray(impossible & (len(found) == 1 and found[0] < 0 and not found[0] % 1))
