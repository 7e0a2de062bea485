"""Deciding which of a table's wild cells a model reads as gaps."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from ..likelihoods import Gaussian, OutputLikelihood
from ..tables import InputSchema
from ..tables.contents import as_numbers, content_of
from ..tables.inputs import input_title
from ..tables.wild import Wild, listed_cells, markers, warn_of_wild, wild_columns
from .proposal import stray_values

Columns = Mapping[str, pd.Series]

_OUTCOME = "That is read as a gap. If it is real, pass keep_wild=True."


class WildCells:
    """Those of a table's inputs and outputs. They are found before any likelihood is proposed.

    :param is_wanted: whether to look for any.
    """

    def __init__(
        self, schema: InputSchema, inputs: Columns, outputs: Columns, is_wanted: bool
    ) -> None:
        self._schema, self._inputs, self._outputs = schema, inputs, outputs
        self._X = schema.encode(inputs, gaps=range(len(schema.names)))
        numbers = [content_of(y, f"Output {name!r}") == "number" for name, y in outputs.items()]
        self._may_stray = np.logical_and(numbers, is_wanted)
        pairs = zip(outputs.values(), numbers, strict=True)
        self._Y = np.transpose([as_numbers(y) if own else pd.factorize(y)[0] for y, own in pairs])
        kinds = [c.kind if not c.group else "category" for c in schema.columns]
        kinds += ["number" if each else "category" for each in numbers]
        wild = wild_columns(np.c_[self._X, self._Y], kinds if is_wanted else [])
        self._in_X, self._in_Y = np.split(wild, [len(schema.names)], axis=1)

    def for_proposals(self, names: Collection[str]) -> dict[str, pd.Series]:
        """Those outputs without their wild cells, which now include any that are merely stray."""
        found = {}
        for p, (name, column) in enumerate(self._outputs.items()):
            if name in names:
                wild = self._in_Y[:, p]
                wild |= self._may_stray[p] and stray_values(np.where(wild, np.nan, self._Y[:, p]))
                found[name] = column[~wild]
        return found

    def as_gaps(
        self,
        likelihoods: Mapping[str, OutputLikelihood],
        proposed: Collection[str],
        gaps: Collection[int],
    ) -> Wild:
        """It warns of each column that has any.

        :param gaps: the inputs that may have them.
        """
        inputs, outputs, cells = {}, {}, []
        for d in sorted(gaps):
            name, wild = self._schema.names[d], self._in_X[:, d]
            if wild.any():
                inputs[name] = np.unique(self._X[wild, d])
                cells += listed_cells(self._inputs[name], name, wild)
                warn_of_wild(self._inputs[name], input_title(name), wild, _OUTCOME)
        for p, (name, output) in enumerate(likelihoods.items()):
            y = self._Y[:, p]
            if (wild := self._in_Y[:, p] & _left_to_screening(output, y, name in proposed)).any():
                outputs[name] = np.unique(y[wild])
                cells += listed_cells(self._outputs[name], name, wild)
                warn_of_wild(self._outputs[name], f"Output {name!r}", wild, _OUTCOME)
        return Wild(inputs, outputs, tuple(cells))


def _left_to_screening(output: OutputLikelihood, y: np.ndarray, is_proposed: bool) -> np.ndarray:
    """The values that must be left out if they are wild.

    A Gaussian's noise judges a value by its inputs, which is better. An exposure may explain one.
    """
    if output.censoring_columns or not (is_proposed or output.kind in ("continuous", "count")):
        return np.zeros(len(y), bool)
    judges = isinstance(output, Gaussian) and output.link == "identity"
    if judges or output.heavy_tailed or output.input_columns:
        return np.asarray(markers(y) | (is_proposed & ~output.possible(y)))
    return np.ones(len(y), bool)
