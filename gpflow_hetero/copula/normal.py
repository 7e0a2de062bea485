"""The standard normal distribution on intervals, precise far into its tails."""

import numpy as np
from scipy import special

LARGEST_SCORE = 7.0  # Beyond this, a cdf is one to within rounding.
NARROW = 1e-3  # An interval this short is as good as a point.


def to_scores(levels: np.ndarray) -> np.ndarray:
    return np.clip(special.ndtri(np.clip(levels, 0.0, 1.0)), -LARGEST_SCORE, LARGEST_SCORE)


def to_levels(scores: np.ndarray) -> np.ndarray:
    return np.asarray(special.ndtr(np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)))


def log_pdf(z: np.ndarray) -> np.ndarray:
    return np.asarray(-0.5 * (np.square(z) + np.log(2 * np.pi)))


def log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """log P(low < z < high)."""
    flip = low > -high
    lower, upper = special.log_ndtr([np.where(flip, -high, low), np.where(flip, -low, high)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(low < high, upper + np.log(-np.expm1(lower - upper)), -np.inf)


def truncated_moments(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of z, given that it lies between `low` and `high`."""
    ends = np.clip([low, high], -1e6, 1e6)
    narrow = ends[1] - ends[0] < NARROW
    heights = np.exp(log_pdf(ends) - np.where(narrow, 0.0, log_mass(*ends)))
    mean = heights[0] - heights[1]
    variance = 1.0 - np.diff(ends * heights, axis=0)[0] - np.square(mean)
    # These bounds only act where rounding has spoilt the formulas.
    widest = np.minimum(np.square(ends[1] - ends[0]) / 12, 1.0)
    mean = np.where(narrow, ends.mean(axis=0), np.clip(mean, *ends))
    return mean, np.where(narrow, widest, np.clip(variance, 0.0, widest))
