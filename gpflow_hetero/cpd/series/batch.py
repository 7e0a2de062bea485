"""Running a detector over a whole series."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...tables.columns import row_index
from ...tables.frames import collected
from ..results import Result, relabelled
from ..validation import are_many, as_rows
from ..wild import wild_cells
from .classes import Multinomial
from .detector import Detector
from .filter import SegmentModel
from .values import Binary, Real


def detect(
    series: Any,
    model: SegmentModel | None = None,
    *,
    expected_length: float = 100.0,
    confidence: float = 0.95,
    max_hypotheses: int = 100,
) -> Result:
    """Find the changes in a series [T] or [T, D], in which NaN is missing.

    Each row is one step, whatever its label, so give an absent step a row of NaN. The keywords are
    those of `Detector`.

    :param model: by default `Real.from_data(series)`, so that only the units are known in advance,
        or `Binary()` if every column holds zeros and ones.
    """
    (series,) = collected(series)
    index, times = row_index(series), ("datetime64", "datetime", "date", "period", "timedelta64")
    labelled = pd.Index([]) if index is None else index.dropna()
    if labelled.inferred_type in times and not labelled.is_monotonic_increasing:
        raise ValueError("The series is not in time order. Sort it with sort_index().")
    model = _default_model(series) if model is None else model
    detector = Detector(
        model, expected_length=expected_length, confidence=confidence, max_hypotheses=max_hypotheses
    )
    log_density, lengths, probabilities = [], [np.zeros(0, np.int32)], [np.zeros(0)]
    for density in detector.scan(series):
        log_density.append(density)
        length, probability = detector.run_length_posterior()
        kept = probability > 1e-12
        lengths.append(length[kept].astype(np.int32))
        probabilities.append(probability[kept])

    index = pd.RangeIndex(detector.steps) if index is None else index
    ends = np.cumsum(list(map(len, lengths)))
    cells = np.concatenate(probabilities), np.concatenate(lengths), ends
    labels = index.tolist()
    return Result(
        index,
        [labels[position] for position in detector.changepoints],
        relabelled(detector.alarms, labels.__getitem__),
        sparse.csr_array(cells, shape=(len(index), len(index))),
        np.array(log_density),
    )


def detect_from_classes(
    probabilities: Any,
    model: SegmentModel | None = None,
    *,
    expected_length: float = 100.0,
    confidence: float = 0.95,
    max_hypotheses: int = 100,
) -> Result:
    """Find the changes in the mix of classes, from rows [T, K] that sum to one or are all NaN.

    The keywords are those of `Detector`.

    :param model: by default `Multinomial.from_data(probabilities)`.
    """
    (probabilities,) = collected(probabilities)
    if len(np.shape(probabilities)) != 2:
        raise ValueError(
            f"Probabilities must have the shape [T, K], not {np.shape(probabilities)}. "
            "Turn labels into rows with pandas.get_dummies."
        )
    return detect(
        probabilities,
        model or Multinomial.from_data(probabilities),
        expected_length=expected_length,
        confidence=confidence,
        max_hypotheses=max_hypotheses,
    )


def _default_model(series: Any) -> SegmentModel:
    """`Binary` for zeros and ones, even with a lone code such as -999 here and there."""
    rows = as_rows(series)
    for column in rows.T:
        other = ~np.isnan(column) & (column != 0) & (column != 1)
        lone = wild_cells(column[:, None], count=False)[:, 0] & ~np.append(False, other[:-1])
        if (other & ~lone).any() or are_many(other.sum(), np.sum(~np.isnan(column))):
            return Real.from_data(series)
    return Binary()
