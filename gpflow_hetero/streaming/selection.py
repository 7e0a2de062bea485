"""Choosing inducing points among weighted candidates, by the variance that each would explain."""

import gpflow
import numpy as np
from scipy.linalg import cholesky, solve_triangular

# A point is not worth adding once no input has this share of its prior variance left.
COVERED = 1e-5
_SHORTLIST = 16
# An exchange must gain this many times what it loses, as gradient steps place points more finely.
_MARGIN = 2.0


def greedy_variance_selection(
    K: np.ndarray, weights: np.ndarray, start: int, capacity: int
) -> list[int]:
    """Up to `capacity` of C candidates that leave little of Σ weights · var(f | f at them).

    That sum is what the sparse bound loses. The first `start` candidates are the present points.
    Others are added while there is room, and then replace the least useful while that helps.

    :param K: the kernel between the candidates, [C, C].
    """
    chosen, variance = list(range(start)), np.diag(K)
    jitter = max(1e-7, capacity * np.finfo(gpflow.default_float()).eps) * variance.mean()
    for _ in range(2 * capacity):
        chol = cholesky(K[np.ix_(chosen, chosen)] + jitter * np.eye(len(chosen)), lower=True)
        inverse = solve_triangular(chol, np.eye(len(chosen)), lower=True)
        A = inverse @ K[chosen]
        left = variance - np.square(A).sum(axis=0)
        residual = weights * np.where(left > COVERED * variance, left, 0.0)
        if not residual.any():
            break

        # The largest residuals lie at the edges, so a sample in proportion to residual is added.
        levels = (np.arange(_SHORTLIST) + 0.5) / _SHORTLIST * residual.sum()
        listed = np.union1d(
            np.argsort(residual)[-_SHORTLIST:], np.searchsorted(residual.cumsum(), levels)
        )
        listed = listed[residual[listed] > 0]
        gains = np.square(K[listed] - A[:, listed].T @ A) @ weights / left[listed]
        if len(chosen) < capacity:
            chosen.append(listed[gains.argmax()])
            continue
        losses = np.square(inverse.T @ A) @ weights / np.square(inverse).sum(axis=0)
        if gains.max() <= _MARGIN * losses.min():
            break
        chosen[losses.argmin()] = listed[gains.argmax()]
    return chosen
