"""Finding the values of a batch that are mistakes, since what is absorbed cannot be taken out.

A mistake and a change of regime are both astonishing. But after a change, the values still vary
about as much as they did. Wrong units scale that, and a marker such as -999 does not vary at all.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..warning import DataWarning, warn
from .view import StreamGP

# For each output by position, the last few values, if they were all discounted.
Suspects = Mapping[int, Sequence[float]]

_FEWEST_BEFORE, _FEWEST_IN_A_RUN = 20, 3
# In nats, below the log density of a usual value. A lone value must be twice as astonishing.
_ASTONISHING, _MOST = 10.0, 0.8
# In standard deviations of the past values.
_FAR, _NARROWEST, _WIDEST = 10.0, 1 / 30, 5.0
_INSIST = "If that is real, pass force=True."


def wild_values(
    gp: StreamGP, values: np.ndarray, log_density: np.ndarray, before: Suspects
) -> tuple[np.ndarray, Suspects]:
    """Which of the values [N, P] to discount, and the new suspects. It refuses a wild batch.

    :param log_density: of those values, which the stream has not counted yet.
    """
    wild, suspects = np.zeros(values.shape, bool), dict(before)
    for p, (name, (count, mean, variance)) in enumerate(
        zip(gp.output_names, gp.moments().T, strict=True)
    ):
        seen, y = ~np.isnan(values[:, p]), values[:, p]
        if count < _FEWEST_BEFORE or not (variance and seen.any()) or gp.outputs[p].labels:
            continue
        surprise = -0.5 * math.log(2 * math.pi * math.e * variance) - log_density[:, p]
        scale, earlier = math.sqrt(variance), suspects.pop(p, ())
        if seen.sum() >= _FEWEST_IN_A_RUN and np.mean(surprise[seen] > _ASTONISHING) >= _MOST:
            _refuse_unless_a_change(name, y[seen], scale)
            continue
        own = (surprise > 2 * _ASTONISHING) & _beyond_a_gap(np.abs(y - mean) / scale)
        run = (*earlier, *y[own].tolist())
        if own[seen].all():
            suspects[p] = run[1 - _FEWEST_IN_A_RUN :]
        if own.any() and not _is_a_change(np.array(run), scale):
            wild[:, p] = own
            warn(
                f"{own.sum()} value(s) of {name!r} are far outside all that the stream has seen, "
                f"such as {y[own][0]:g} at row {own.argmax()}, and are left out. {_INSIST}",
                DataWarning,
            )
    return wild, suspects


def _beyond_a_gap(distances: np.ndarray) -> np.ndarray:
    """Values that climb far by steps are a real rise."""
    steps = np.sort(np.append(distances[distances > _FAR / 2], _FAR / 2))
    return np.asarray(distances >= steps[1:][steps[1:] > 2 * steps[:-1]].min(initial=np.inf))


def _refuse_unless_a_change(name: str, y: np.ndarray, scale: float) -> None:
    problem = f"Most of this batch's values of {name!r} are far outside what the stream predicted"
    if not _is_a_change(y, scale):
        raise ValueError(
            f"{problem}, and they vary {np.std(y) / scale:.2g} times as much as earlier ones, as "
            f"if their units have changed. The stream is unchanged. {_INSIST}"
        )
    warn(f"{problem}. They are learnt as a real change.", DataWarning)


def _is_a_change(y: np.ndarray, scale: float) -> bool:
    """Zeros are the same in any units."""
    return len(y) >= _FEWEST_IN_A_RUN and (_NARROWEST < np.std(y) / scale < _WIDEST or not y.any())
