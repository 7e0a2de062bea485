"""Learning each `NoiseProfile` from the errors that a fit would make at rows it had not seen."""

import logging
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import linalg, optimize, special

from ..core.view import SparseGP
from ..likelihoods.noise_profile import NoiseProfile
from ..tables.data import sample_rows

logger = logging.getLogger(__name__)

_MOST_ROWS, _MOST_NUMBERS = 5000, 5e6
_MOST_LEVERAGE = 0.9  # Nearer to one, the residual no longer shows the error of a left-out row.
# The prior standard deviations of g that are tried.
_AMPLITUDES = 0.01, 0.25, 0.5, 1.0, 2.0, 4.0
# The mixture's parameters are a mean level, the gap between the two, and the wide one's log odds.
_PRIOR_MEANS, _PRIOR_DEVIATIONS, _START = [0.0, 0.0, -2.2], [0.5, 2.0, 1.0], [0.0, 1.5, -2.2]
_LEVELS = np.array([-0.1, 0.9])
_ENDS = 0.01, 0.99  # The quantiles of a number beyond which g is level.


class Errors(NamedTuple):
    """Of rows that are each left out in turn, in units of the constant noise's deviation.

    :ivar rest: the variance of an error that is not due to that noise.
    :ivar drift: how far the noise's centre falls as its variance grows by one.
    """

    X: np.ndarray
    values: np.ndarray
    rest: np.ndarray
    drift: np.ndarray


def learn_noise_profiles(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> None:
    """From the rows that the model has just been fitted to. A frozen noise stays constant."""
    found = defaultdict(list)
    for p, output in enumerate(gp.likelihood.outputs.values()):
        if (profile := output.profile_for(X)) is not None:
            profile.flatten()
            if output.trainable_parameters:
                found[profile].append(p)
    if not found:
        return
    count = int(min(_MOST_ROWS, _MOST_NUMBERS / max(1, *(len(each.columns) for each in found))))
    X, Y = sample_rows(X, Y, count)
    inputs, predictor = tf.constant(X), gp.predictor()
    whole, unresolved = (
        f.blocks(gp.groups) for f in (predictor.marginals(inputs), predictor.unresolved(inputs))
    )
    for profile, outputs in found.items():
        parts = [_errors(gp, p, X, Y[:, p], *whole[p], unresolved[p][1]) for p in outputs]
        errors = Errors(*map(np.concatenate, zip(*parts, strict=True)))
        if len(errors.X) and (gain := _learn(profile, errors, gp.schema.label_counts)):
            logger.info(
                "The noise of %r varies or has heavy tails, which gains %.2g nats a row.",
                gp.output_names[outputs[0]],
                gain / len(errors.X),
            )


def _errors(gp: SparseGP, p: int, X: np.ndarray, y: np.ndarray, *moments: tf.Tensor) -> Errors:
    """:param moments: f's mean and variance, and the variance that the inducing points leave."""
    output, seen = list(gp.likelihood.outputs.values())[p], ~np.isnan(y)
    mean, variance, unresolved = (np.ravel(each)[seen].astype(float) for each in moments)
    noise, varying = float(output.gaussian_noise()), float(output.noise_in_function_units())  # type: ignore[arg-type]
    leverage = np.clip((variance - unresolved) / noise, 0.0, _MOST_LEVERAGE)
    is_log = output.link == "log"
    residuals = (np.log(y[seen]) if is_log else y[seen]) - mean
    return Errors(
        X[seen],
        residuals / (1 - leverage) / varying**0.5,
        (noise / (1 - leverage) + unresolved) / varying - 1,
        np.full(len(mean), is_log * varying**0.5 / 2),
    )


def _learn(profile: NoiseProfile, errors: Errors, label_counts: list[int]) -> float:
    """Give it the amplitude that has the most evidence, and return its gain in nats, if any."""
    _place_ramps(profile, errors.X, label_counts)
    ramps = profile.ramps(tf.constant(errors.X)).numpy().astype(float)
    centre = ramps.mean(axis=0)
    scale = np.sqrt(ramps.var(axis=0).sum()) or 1.0
    design = (ramps - centre) / scale
    spectrum = linalg.eigvalsh(
        design.T @ design if len(design) > len(centre) else design @ design.T
    )

    found, best = [], np.concatenate([_START, 0 * centre])
    for amplitude in _AMPLITUDES:
        # With no gap between the levels, the gap has no gradient.
        best[1] = max(best[1], 1.0)
        best, value, information = _most_probable(errors, design, amplitude, best)
        volume = 0.5 * np.log1p(information * amplitude**2 * spectrum.clip(0)).sum()
        found.append((value - volume, best.copy()))
    evidence, best = max(found, key=lambda each: each[0])

    constant = _log_likelihood(errors, np.zeros((len(design), 2)), 0.5)[0]
    # As in BIC, the mixture's parameters must earn their keep.
    if not evidence - constant > len(_START) / 2 * np.log(len(design) + 1):
        return 0.0
    (level, gap, log_odds), rises = best[:3], best[3:] / scale
    profile.rises.assign(rises)
    profile.mixture.assign(
        np.array([special.expit([-log_odds, log_odds]), level + gap * _LEVELS - centre @ rises])
    )
    return float(evidence - constant)


def _place_ramps(profile: NoiseProfile, X: np.ndarray, label_counts: list[int]) -> None:
    """One at each label, or else end to end, with equally many rows on each."""
    starts, widths = [], []
    for x, count, labels in zip(X.T, profile.counts, label_counts, strict=True):
        knots = np.arange(count + 1) if labels else np.quantile(x, np.linspace(*_ENDS, count + 1))
        starts.append(knots[:-1])
        widths.append(np.diff(knots) * (not labels))
    profile.starts.assign(np.concatenate(starts))
    profile.widths.assign(np.concatenate(widths))


def _most_probable(
    errors: Errors, design: np.ndarray, amplitude: float, start: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """The mixture's parameters and the rises, their log posterior, and a row's information on g."""
    means = np.pad(_PRIOR_MEANS, (0, design.shape[1]))
    deviations = np.pad(_PRIOR_DEVIATIONS, (0, design.shape[1]), constant_values=amplitude)

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        log_factors = (w[0] + design @ w[3:])[:, None] + w[1] * _LEVELS
        value, by_factors, by_odds = _log_likelihood(errors, log_factors, special.expit(w[2]))
        by_g, z = by_factors.sum(axis=1), (w - means) / deviations
        gradient = np.r_[by_g.sum(), by_factors.sum(axis=0) @ _LEVELS, by_odds, by_g @ design]
        return z @ z / 2 - value, z / deviations - gradient, by_g

    best = optimize.minimize(
        lambda w: evaluate(w)[:2], start, jac=True, method="L-BFGS-B", options={"maxiter": 60}
    ).x
    loss, _, by_g = evaluate(best)
    return best, -loss, float(np.mean(np.square(by_g)))


def _log_likelihood(
    errors: Errors, log_factors: np.ndarray, wide: float
) -> tuple[float, np.ndarray, float]:
    """With its gradients in the log factors [N, 2], and in the log odds of the wide level."""
    factors = np.exp(log_factors.clip(-30, 30))
    variances, drift = errors.rest[:, None] + factors, errors.drift[:, None]
    misfits = errors.values[:, None] + drift * (factors - 1)
    squares = np.square(misfits) / variances
    terms = special.xlogy(1, [1 - wide, wide]) - 0.5 * (np.log(variances) + squares)
    total = np.logaddexp(*terms.T)
    shares = np.exp(terms - total[:, None])
    slopes = shares * factors / variances * (0.5 * (squares - 1) - drift * misfits)
    return total.sum(), slopes, np.sum(shares[:, 1] - wide)
