"""Some of many rows, by their positions."""

import numpy as np


def slices(rows: int, size: int = 4096) -> list[slice]:
    """All of them, few enough at a time to bound the memory that a step takes."""
    return [slice(start, start + size) for start in range(0, rows, size)]


def sample(rows: int, most: int) -> np.ndarray:
    """A fixed random choice of them, in their order."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
