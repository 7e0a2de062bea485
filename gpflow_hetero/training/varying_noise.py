"""Learning each `NoiseProfile` from the errors that a fit would make at rows it had not seen."""

import logging
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import linalg, optimize, special

from ..core.view import SparseGP
from ..likelihoods.noise_profile import NoiseProfile
from ..tables.data import sample_rows

logger = logging.getLogger(__name__)

_MOST_ROWS, _MOST_NUMBERS = 5000, 5e6
_MOST_LEVERAGE = 0.9  # Nearer to one, the residual no longer shows the error of a left-out row.
_ENDS = 0.01, 0.99  # The quantiles of a number beyond which g is level.
_AMPLITUDES = 0.01, 0.25, 0.5, 1.0, 2.0, 4.0  # The prior standard deviations of g that are tried.
_LARGEST_LOG_FACTOR = 30.0
# The variance of y grows as exp of that of log y, so one outlier could otherwise make it absurd.
_MOST_ADDED_TO_A_LOG = 2.0
# Where the two levels lie, as shares of their gap, if a tenth of the rows are at the wide one.
_PLACES = np.array([-0.1, 0.9])


class Guess(NamedTuple):
    """The mean of the two levels, their gap, the log odds of the wide one, and the rises [F]."""

    level: Any
    gap: Any
    log_odds: Any
    rises: np.ndarray

    @classmethod
    def unpacked(cls, vector: np.ndarray) -> "Guess":
        return cls(vector[0], vector[1], vector[2], vector[3:])

    @property
    def chances(self) -> np.ndarray:
        return np.asarray(special.expit([-self.log_odds, self.log_odds]))

    @property
    def levels(self) -> np.ndarray:
        return np.asarray(self.level + self.gap * _PLACES)


class Errors(NamedTuple):
    """Of rows that are each left out in turn, in units of the learnt noise's deviation.

    :ivar rest: the variance of an error that is not due to that noise.
    :ivar drift: how far the noise's centre falls as its variance grows by one.
    :ivar ceiling: the profile's.
    """

    X: np.ndarray
    values: np.ndarray
    rest: np.ndarray
    drift: float
    ceiling: float


def learn_noise_profiles(gp: SparseGP, X: np.ndarray, Y: np.ndarray) -> None:
    """From the rows that the model has just been fitted to. A frozen noise stays as it is."""
    served = defaultdict(list)
    for p, output in enumerate(gp.outputs):
        if (profile := output.profile_for(X)) is not None and output.trainable_parameters:
            served[profile].append(p)
    if not served:
        return
    count = int(min(_MOST_ROWS, _MOST_NUMBERS / max(1, *(len(each.columns) for each in served))))
    X, Y = sample_rows(X, Y, count)
    inputs, predictor = tf.constant(X), gp.predictor()
    f, unresolved = predictor.marginals(inputs), predictor.unresolved(inputs)
    moments = np.array([f.mean, f.variance(), unresolved.variance()], float)

    for profile, outputs in served.items():
        name = gp.output_names[outputs[0]]
        functions = np.array([gp.function_indices[p][0] for p in outputs])
        rows, which = np.nonzero(~np.isnan(Y[:, outputs]))
        y, own = Y[:, outputs][rows, which], moments[:, rows, functions[which]]
        output = gp.likelihood.outputs[name]
        errors = _left_out_errors(output, X[rows], y, own)
        profile.variance.assign(0.0)
        if len(y) and (gain := _learn(profile, errors, gp.schema.label_counts)):
            profile.variance.assign(output.noise_in_function_units())
            message = "The noise of %r varies or has heavy tails, which gains %.2g nats a row."
            logger.info(message, name, gain / len(y))


def _left_out_errors(output: Any, X: np.ndarray, y: np.ndarray, moments: np.ndarray) -> Errors:
    """Leaving out a row of leverage h divides its residual, and the noise variance, by 1 − h.

    :param moments: f's mean, its variance, and the part of that which the inducing points leave.
    """
    mean, variance, unresolved = moments
    learnt, with_floor = float(output.noise_in_function_units()), float(output.gaussian_noise())
    leverage = np.clip((variance - unresolved) / with_floor, 0.0, _MOST_LEVERAGE)
    rest = (with_floor / (1 - leverage) + unresolved) / learnt - 1
    drift, ceiling = 0.0, _LARGEST_LOG_FACTOR
    if output.link == "log":
        y, drift = np.log(y), learnt**0.5 / 2
        ceiling = min(ceiling, np.log1p(_MOST_ADDED_TO_A_LOG / learnt))
    return Errors(X, (y - mean) / (1 - leverage) / learnt**0.5, rest, drift, ceiling)


def _learn(profile: NoiseProfile, errors: Errors, label_counts: list[int]) -> float:
    """Give it the amplitude that has the most evidence, and return its gain in nats, if any."""
    _place_ramps(profile, errors.X, label_counts)
    ramps = profile.ramps(tf.constant(errors.X)).numpy().astype(float)
    centre, scale = ramps.mean(axis=0), np.sqrt(ramps.var(axis=0).sum()) or 1.0
    design = (ramps - centre) / scale
    tall = design if len(design) > len(centre) else design.T
    spectrum = linalg.eigvalsh(tall.T @ tall).clip(0.0)

    found, guess = [], Guess(0.0, 1.5, -2.2, 0 * centre)
    for amplitude in _AMPLITUDES:
        # With no gap between the levels, the gap has no gradient.
        start = guess._replace(gap=max(guess.gap, 1.0))
        guess, log_posterior, information = _most_probable(errors, design, amplitude, start)
        # Laplace's approximation charges for how far the posterior is narrower than the prior.
        narrowing = 0.5 * np.log1p(information * amplitude**2 * spectrum).sum()
        found.append((log_posterior - narrowing, guess))
    evidence, best = max(found, key=lambda each: each[0])

    gain = evidence - _log_likelihood(errors, np.zeros((len(design), 2)), np.full(2, 0.5))[0]
    # As in BIC, the mixture's three parameters must earn their keep.
    if not gain > 3 / 2 * np.log(len(design) + 1):
        return 0.0
    profile.rises.assign(best.rises / scale)
    profile.levels.assign(best.levels - centre @ best.rises / scale)
    profile.chances.assign(best.chances)
    profile.ceiling.assign(errors.ceiling)
    return float(gain)


def _place_ramps(profile: NoiseProfile, X: np.ndarray, label_counts: list[int]) -> None:
    """One at each label, or else end to end, with equally many rows on each."""
    starts, widths = [], []
    for x, count, labels in zip(X.T, profile.counts, label_counts, strict=True):
        knots = np.arange(count + 1) if labels else np.quantile(x, np.linspace(*_ENDS, count + 1))
        starts.append(knots[:-1])
        widths.append(np.zeros(count) if labels else np.diff(knots))
    profile.starts.assign(np.concatenate(starts))
    profile.widths.assign(np.concatenate(widths))


def _most_probable(
    errors: Errors, design: np.ndarray, amplitude: float, start: Guess
) -> tuple[Guess, float, float]:
    """The best guess, its log posterior, and the information that a row has about g."""
    ones = np.ones(design.shape[1])
    prior_mean = np.hstack(Guess(0.0, 0.0, -2.2, 0 * ones))
    prior_deviation = np.hstack(Guess(0.5, 2.0, 1.0, amplitude * ones))

    def evaluate(vector: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        guess, z = Guess.unpacked(vector), (vector - prior_mean) / prior_deviation
        log_factors = (design @ guess.rises)[:, None] + guess.levels
        value, by_factors, by_odds = _log_likelihood(errors, log_factors, guess.chances)
        by_g = by_factors.sum(axis=1)
        gradient = Guess(by_g.sum(), by_factors.sum(axis=0) @ _PLACES, by_odds, by_g @ design)
        return z @ z / 2 - value, z / prior_deviation - np.hstack(gradient), by_g

    best = optimize.minimize(
        lambda vector: evaluate(vector)[:2],
        np.hstack(start),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 60},
    ).x
    loss, _, by_g = evaluate(best)
    return Guess.unpacked(best), -loss, float(np.mean(np.square(by_g)))


def _log_likelihood(
    errors: Errors, log_factors: np.ndarray, chances: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """With its gradients in the log factors [N, 2], and in the log odds of the wide level."""
    factors = np.exp(log_factors.clip(-_LARGEST_LOG_FACTOR, errors.ceiling))
    variances = errors.rest[:, None] + factors
    misfits = errors.values[:, None] + errors.drift * (factors - 1)
    squares = np.square(misfits) / variances
    terms = np.log(chances.clip(np.finfo(float).tiny)) - 0.5 * (np.log(variances) + squares)
    total = np.logaddexp(*terms.T)
    shares = np.exp(terms - total[:, None])
    slopes = shares * factors / variances * (0.5 * (squares - 1) - errors.drift * misfits)
    return total.sum(), slopes * (log_factors < errors.ceiling), np.sum(shares[:, 1] - chances[1])
