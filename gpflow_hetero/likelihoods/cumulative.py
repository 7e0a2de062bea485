"""Predictive distribution functions and their inverses, in NumPy."""

from collections.abc import Callable

import numpy as np
from scipy import special

from . import quadrature
from .arrays import Array

RowFunction = Callable[[Array, Array], Array]
"""Maps row numbers `[R]` and values `[..., R]` to results `[..., R]`."""

_GRID = np.linspace(-6.0, 6.0, 25)
_GRID_WEIGHTS = special.softmax(-0.5 * _GRID**2)
_BLOCK = 16384  # The number of integrals done at once, which bounds memory.

# The seven-point Kronrod extension of the four-point Lobatto rule, on [0, 1]. It includes both
# ends, so a step cannot hide between panels.
_PANEL = 0.5 + 0.5 * np.array(
    [-1, -np.sqrt(2 / 3), -np.sqrt(0.2), 0, np.sqrt(0.2), np.sqrt(2 / 3), 1]
)
_FINE = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_COARSE = np.array([1, 0, 5, 0, 5, 0, 1]) / 12


def symmetric_root(cov: Array) -> Array:
    """R with R Rᵀ = `cov [N, J, J]`, precise even if it is singular or its units differ widely."""
    if not cov.any():
        return cov
    scale = np.sqrt(np.maximum(np.diagonal(cov, axis1=1, axis2=2), 0.0))
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(cov / divisor[:, :, None] / divisor[:, None, :])
    values = np.where(values > 1e-13, values, 0.0)
    return np.asarray(scale[:, :, None] * vectors * np.sqrt(values)[:, None, :])


def average_cdf(
    cdf: Callable[[Array, Array, Array], Array], mean: Array, cov: Array, location: Array
) -> RowFunction:
    """The function (rows, y) ↦ E cdf(rows, f, y) for f ~ N(mean, cov).

    Where the noise is small, the cdf is a sharp step in the combination `location · f`. That
    direction gets an adaptive rule, and the directions that leave it unchanged get a fixed one.
    """
    if not cov.any():
        return lambda rows, y: np.clip(cdf(rows, mean[rows], y), 0.0, 1.0)
    root = symmetric_root(cov)
    direction = np.einsum("nj,njk->nk", location, root)
    root = root @ np.linalg.svd(direction[:, None, :])[2].transpose(0, 2, 1)
    along, across = root[:, :, 0], root[:, :, 1:]
    dim = across.shape[-1]
    level = np.digitize(np.linalg.norm(across, axis=(1, 2)), [1e-6, 0.15, 0.4, 1.0])

    def integrate(rows: Array, y: Array, nodes: Array, weights: Array) -> Array:
        origins = mean[rows, None] + np.einsum("njk,sk->nsj", across[rows], nodes)
        origins = origins.reshape(-1, dim + 1)
        rows, y = np.repeat(rows, len(nodes)), np.repeat(y, len(nodes))
        values = _expect_step(
            lambda i, z: cdf(rows[i], origins[i] + z[..., None] * along[rows[i]], y[i]), len(rows)
        )
        return np.asarray(values.reshape(-1, len(nodes)) @ weights)

    def averaged(rows: Array, y: Array) -> Array:
        result = np.empty(len(rows))
        for size in np.unique(level[rows]):
            nodes, weights = _rule_across(dim, size)
            members = np.flatnonzero(level[rows] == size)
            for part in np.array_split(members, 1 + len(members) * len(nodes) // _BLOCK):
                with np.errstate(over="ignore"):
                    result[part] = integrate(rows[part], y[part], nodes, weights)
        return np.clip(result, 0.0, 1.0)

    return averaged


def invert(cdf: RowFunction, p: Array, guess: Array, step: Array, whole: bool) -> Array:
    """The least t on each row with cdf(t) ≥ p, which is a count if `whole`.

    Secant steps are taken on the probit of the cdf, which is nearly linear. They fall back on
    doubling `step` until the answer is bracketed, and on bisection afterwards.
    """
    count = len(p)
    low, high = np.full(count, -1.0 if whole else -np.inf), np.full(count, np.inf)
    t, step, target = np.round(guess) if whole else guess.copy(), step.copy(), special.ndtri(p)
    last_t, last_gap = np.full(count, np.nan), np.full(count, np.nan)
    rows = np.arange(count)
    for iteration in range(200):
        if len(rows) == 0:
            break
        now = t[rows]
        value = cdf(rows, now)
        gap, above = special.ndtri(value) - target[rows], value >= p[rows]
        high[rows[above]], low[rows[~above]] = now[above], now[~above]
        lo, hi = low[rows], high[rows]
        with np.errstate(all="ignore"):
            slope = (now - last_t[rows]) / (gap - last_gap[rows]) if iteration else step[rows]
            secant, bracketed = now - gap * slope, np.isfinite(hi - lo)
            trusted = (secant > lo) & (secant < hi) & (iteration < 8 or iteration % 2 == 0)
            trusted &= (slope > 0) & (bracketed | (np.abs(secant - now) < 10 * step[rows]))
            outwards = now + np.where(above, -2, 2) * step[rows]
            proposal = np.where(trusted, secant, np.where(bracketed, (lo + hi) / 2, outwards))
            done = hi - lo <= np.maximum(float(whole), 4 * np.spacing(np.abs(now)))
        step[rows] *= np.where(bracketed, 1, 2)
        last_t[rows], last_gap[rows] = now, gap
        if whole:
            t[rows] = np.where(done, hi, np.clip(np.ceil(proposal), lo + 1, hi - 1))
        else:
            # This close, the secant step lands within the error of the cdf itself.
            done |= (np.abs(gap) < 1e-9) | (trusted & (np.abs(gap) < 1e-5) & (iteration > 0))
            t[rows] = np.where(done & ~trusted, now, proposal)
        t[rows[np.isnan(value)]] = np.nan
        rows = rows[~done & ~np.isnan(value)]
    return np.asarray(t)


def to_real_line(y: Array, low: float, high: float) -> Array:
    """Stretch the interval (low, high) over the real line."""
    if np.isinf(low) and np.isinf(high):
        return y
    left = np.log(np.maximum(y - low, 1e-300)) if np.isfinite(low) else 0.0
    right = np.log(np.maximum(high - y, 1e-300)) if np.isfinite(high) else 0.0
    return np.asarray(left - right)


def from_real_line(t: Array, low: float, high: float) -> Array:
    """The inverse of `to_real_line`."""
    if np.isfinite(low) and np.isfinite(high):
        return np.asarray(low + (high - low) * special.expit(t))
    with np.errstate(over="ignore"):
        if np.isfinite(low):
            return low + np.exp(t)
        return high - np.exp(-t) if np.isfinite(high) else t


def _rule_across(dim: int, level: int) -> quadrature.Rule:
    if level == 0:
        return np.zeros((1, dim)), np.ones(1)
    if dim > 1:
        return quadrature.hermite_rule(2, 8) if dim == 2 else quadrature.sobol_rule(dim, 128)
    if level == 4:
        return quadrature.grid_rule(1, 27, 0.35)
    return quadrature.hermite_rule(1, (3, 6, 12)[level - 1])


def _expect_step(g: RowFunction, count: int) -> Array:
    """E g(i, z) for z ~ N(0, 1) and each i < `count`, where g lies in [0, 1] and may jump."""
    values = g(np.arange(count), np.broadcast_to(_GRID[:, None], (len(_GRID), count)))
    result = _GRID_WEIGHTS @ values
    jumps = np.abs(np.diff(values, axis=0))
    steep = (jumps > 0.25 * np.ptp(values, axis=0)) & (jumps * _GRID_WEIGHTS[1:, None] > 1e-7)
    rough = np.flatnonzero(steep.any(0))
    result[rough] = 0.0

    # Start again on those, in panels of two cells. A flat panel needs no new values.
    edges = _GRID[::2]
    ends, middles = values[::2, rough], values[1::2, rough]
    flat = np.abs(ends[1:] - middles) + np.abs(ends[:-1] - middles) < 1e-8
    result[rough] += np.diff(special.ndtr(edges)) @ np.where(flat, middles, 0.0)
    panel, member = np.nonzero(~flat)
    index, left, width = rough[member], edges[panel], 1.0
    known = np.stack([ends[panel, member], middles[panel, member], ends[panel + 1, member]])
    while len(index):
        z = left + width * _PANEL[:, None]
        heights = np.empty_like(z)
        heights[::3], heights[[1, 2, 4, 5]] = known, g(index, z[[1, 2, 4, 5]])
        weighted = heights * np.exp(-0.5 * z**2) * (width / np.sqrt(2 * np.pi))
        split = np.abs((_FINE - _COARSE) @ weighted) > 2e-6
        result += np.bincount(index[~split], _FINE @ weighted[:, ~split], count)
        width /= 2
        index, left = np.tile(index[split], 2), np.append(left[split], left[split] + width)
        start, end = known[:2, split].ravel(), known[1:, split].ravel()
        known = np.stack([start, g(index, left + width / 2), end]) if len(index) else known
    return np.asarray(result)
