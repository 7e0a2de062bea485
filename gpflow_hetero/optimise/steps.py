"""What the optimisers' loops have in common."""

from collections.abc import Callable
from typing import NamedTuple

from .objectives import Iterate


class Step(NamedTuple):
    """An iterate that was evaluated and found good. The loops are generators of these."""

    iterate: Iterate
    value: float
    retries: int = 0
    converged: bool = False
    sizes: dict[str, float] | None = None


# It is given each step, and a function that writes that step into the model.
Observer = Callable[[Step, Callable[[], None]], None]


class TrainingError(RuntimeError):
    """Training could not go on. The model holds its last good state."""


class BadStartError(TrainingError):
    """The objective or its gradient is not finite at the first iterate."""


def stuck() -> TrainingError:
    return TrainingError(
        "No step, however small, keeps the bound finite. The model holds its last good state. "
        "Look for extreme values in the data, or choose a likelihood with heavier tails."
    )
