"""The runs of an optimiser that make up one fit."""

import dataclasses
from collections.abc import Callable

from ..core.batch import Batch
from ..optimise.driver import Optimiser, Settings
from ..optimise.exact import ExactOptimiser
from ..optimise.steps import Observer, Step


@dataclasses.dataclass
class Runs:
    """They share the settings' `max_steps`, though each may take one step."""

    optimiser: Optimiser | ExactOptimiser
    settings: Settings
    observe: Observer
    steps_taken: int = 0

    @property
    def steps_left(self) -> int:
        return self.settings.max_steps - self.steps_taken

    def run(self, data: Batch) -> Step:
        settings = dataclasses.replace(self.settings, max_steps=max(self.steps_left, 1))
        return self.optimiser.run(data, settings, self._count)

    def _count(self, step: Step, commit: Callable[[], None]) -> None:
        self.steps_taken += 1
        self.observe(step, commit)
