"""How much days resemble their neighbours.

A day's measure is a part that lingers, such as health or the weather, plus the day's own noise. So
days k apart have the correlation s φᵏ, where s is the first part's share and φ is its AR(1)
coefficient. The noise lowers the correlation at lag one, so that lag alone would understate φ.
"""

import numpy as np

# The pairs (s, φ) that are weighed, each [G, 1]. The first is white noise, with odds of 2 to 1.
_SHARE, _PHI = np.transpose(
    [[(0.0, 0.0)], *([(s, phi)] for s in (0.25, 0.5, 0.75, 1.0) for phi in (0.3, 0.5, 0.7))],
    (2, 0, 1),
)
_PRIOR = np.where(_SHARE > 0, 1 / (len(_SHARE) - 1), 2.0)


def autocorrelation(residuals: np.ndarray, lags: int) -> np.ndarray:
    """The posterior mean correlation [lags, D] of residuals [T, D] 0, 1, ... days apart."""
    return correlation_of(correlation_posterior(residuals), lags)


def correlation_posterior(residuals: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
    """The posterior [G, D] of the pairs (s, φ), from residuals [T, D] and any earlier posterior.

    It uses Whittle's likelihood, in which the periodogram is exponential about the spectrum
    1 − s + s (1 − φ²) / |1 − φ exp(iω)|². Missing days count as zeros, which lowers s.
    """
    seen = ~np.isnan(residuals)
    span = np.flatnonzero(seen.any(axis=1))
    if len(span) < 3:
        return np.eye(len(_SHARE), 1) * np.ones(residuals.shape[1]) if prior is None else prior
    days = slice(span[0], span[-1] + 1)
    power = np.abs(np.fft.rfft(np.nan_to_num(residuals[days]), axis=0)[1:]) ** 2
    cosines = np.cos(2 * np.pi * np.fft.rfftfreq(len(seen[days]))[1:])
    excess = _SHARE * ((1 - _PHI**2) / (1 + _PHI**2 - 2 * _PHI * cosines) - 1)
    followed = np.sum(seen[1:] & seen[:-1], axis=0) / np.maximum(seen.sum(axis=0) - 1, 1)
    spectra = 1 + excess[..., None] * followed
    variance = np.maximum(np.mean(power / spectra, axis=1), 1e-300)
    fit = -seen.sum(axis=0) / 2 * (np.log(variance) + np.log(spectra).mean(axis=1))
    weights = np.maximum(_PRIOR if prior is None else prior, 1e-300) * np.exp(fit - fit.max(axis=0))
    return weights / weights.sum(axis=0)


def correlation_of(posterior: np.ndarray, lags: int) -> np.ndarray:
    """The mean correlation [lags, D] under `correlation_posterior`."""
    correlations = _SHARE * _PHI ** np.arange(lags)
    correlations[:, 0] = 1.0
    return correlations.T @ posterior


def spread_inflation(posterior: np.ndarray, days: np.ndarray) -> np.ndarray:
    """How much correlation widens [D] the spread of a new day about the mean of n days [D].

    That mean has the variance τ / n, where τ = 1 + 2 Σₖ (1 − k / n) ρₖ, and the days' own variance
    is too low by (n − τ) / (n − 1). So a new day's is (n + τ) / (n − τ) of theirs, and without
    correlation it is (n + 1) / (n − 1).
    """
    rho = correlation_of(posterior, 15)[1:]  # It is negligible after two weeks.
    n, lags = np.maximum(days, 2), 1 + np.arange(len(rho))[:, None]
    tau = 1 + 2 * np.sum(np.maximum(1 - lags / n, 0) * rho, 0)
    return np.sqrt((n + tau) / (n - tau) * (n - 1) / (n + 1))


def forecast(correlation: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights [L, D] of the last L days in the next one's mean, and its variance [D].

    :param correlation: [1 + L, D] or longer, from `autocorrelation`.
    :param seen: [L, D], oldest first. The other days get no weight.
    """
    ago = np.arange(len(seen), 0, -1)
    both = seen[:, None] & seen[None] | np.eye(len(seen), dtype=bool)[..., None]
    among, with_next = correlation[np.abs(ago[:, None] - ago)] * both, correlation[ago] * seen
    weights = np.linalg.solve(among.T, with_next.T[..., None])[..., 0].T
    return weights, 1 - np.sum(weights * with_next, axis=0)
