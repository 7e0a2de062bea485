"""The heterogeneous latent class model of days (Secs. 2.1.2 and 2.1.3), fitted by EM."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2
from scipy.special import expit, logsumexp, softmax

from ....storage import saved
from ..records.days import Days
from .emissions import BinaryEmission, CountEmission, RealEmission


@saved("cpd.DayProfiles", weights=np.ndarray, features=dict, hours=np.ndarray)
@dataclass(frozen=True, eq=False, repr=False)
class DayProfiles:
    """Classes of day, each with its own profile of every feature. Make them with `fit`.

    :ivar weights: the share of days in each class, largest first. Classes that a detector gained
        later come last.
    :ivar features: by name, a model whose `mean` is [K, S]. A real one also has `kernel(k)`.
    :ivar criteria: the BIC or AIC of each number of classes that was tried. Lower is better.
    """

    weights: np.ndarray
    features: dict[str, Any]
    hours: np.ndarray
    log_likelihood: float = -math.inf
    criteria: dict[int, float] = field(default_factory=dict)
    usual_misfit: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        days: Days,
        num_classes: int | Iterable[int] | None = None,
        *,
        criterion: Literal["bic", "aic"] = "bic",
        restarts: int = 4,
        order: int = 3,
        zero_mean: bool = False,
        seed: int = 0,
    ) -> "DayProfiles":
        """Learn the classes. Missing slots, features and days are left out of the likelihood.

        :param num_classes: a number, or several to choose among. By default up to eight, with
            eight days for each.
        :param order: of the Fourier series in each real feature's circadian covariance.
        :param zero_mean: whether real features have a mean of zero, as in Eq. 2.4.
        """
        if not isinstance(days, Days):
            raise TypeError(f"days must come from to_days, but is a {type(days).__name__}.")
        if criterion not in ("bic", "aic"):
            raise ValueError(f"criterion must be 'bic' or 'aic', not {criterion!r}.")
        for name, values in days.values.items():
            if np.isnan(values).all():
                raise ValueError(f"{name!r} is never observed. Leave it out of the features.")
        days = days.without_wild()
        days = days.take(days.observed)
        if num_classes is None:
            counts = list(range(1, 1 + np.clip(len(days) // 8, 1, 8)))
        else:
            counts = sorted(num_classes) if isinstance(num_classes, Iterable) else [num_classes]
        valid = (isinstance(n, int | np.integer) and 1 <= n <= len(days) for n in counts)
        if restarts < 1 or not counts or not all(valid):
            raise ValueError(
                f"restarts must be positive, and num_classes a whole number from 1 to the "
                f"{len(days)} observed days, but they are {restarts} and {num_classes!r}."
            )

        rng, space = np.random.default_rng(seed), _clustering_space(days, zero_mean)
        cost = math.log(len(days)) if criterion == "bic" else 2.0
        fits, criteria = {}, {}
        for count in counts:
            tries = range(restarts if count > 1 else 1)
            starts = [_start(days, space, count, order, zero_mean, rng) for _ in tries]
            trials = [_run_em(start, days, steps=6) for start in starts]
            best = _run_em(max(trials, key=lambda each: each.log_likelihood), days, steps=60)
            fits[count] = best
            criteria[count] = cost * best.num_parameters - 2 * best.log_likelihood
            if num_classes is None and count - min(criteria, key=criteria.__getitem__) >= 2:
                break
        best = fits[min(criteria, key=criteria.__getitem__)]
        usual = {name: _centre_and_spread(*pair) for name, pair in _misfits(best, days).items()}
        return replace(best, criteria=criteria, usual_misfit=usual)

    @property
    def num_classes(self) -> int:
        return len(self.weights)

    @property
    def num_parameters(self) -> int:
        return self.num_classes - 1 + sum(each.num_parameters for each in self.features.values())

    def probabilities(self, days: Days) -> pd.DataFrame:
        """Each day's class probabilities [T, K]. A day that observes nothing is a row of NaN."""
        probabilities = softmax(log_joint(self, days), axis=1)
        return pd.DataFrame(np.where(days.observed[:, None], probabilities, np.nan), days.index)

    def unfamiliarity(self, days: Days) -> pd.Series:
        """From 0 to 1: whether, in some feature, a day is unlike every class that was learnt."""
        worst = np.full(len(days), -np.inf)
        for name, (misfit, slots) in _misfits(self, days).items():
            centre, spread = self.usual_misfit[name]
            worst = np.fmax(worst, (misfit - centre) * np.sqrt(slots) / spread)
        # It passes one half where a deviance is five standard deviations above the usual one.
        return pd.Series(np.where(days.observed, expit(3 * (worst - 5.0)), np.nan), days.index)

    def fill(self, days: Days) -> Days:
        """The days with each missing slot at its expected value, given the rest (Sec. 5.2.3).

        So a count need not be whole, and a binary value is a probability. A day that observes
        nothing stays missing.
        """
        probabilities, filled = self.probabilities(days).to_numpy(), {}
        for name, values in days.values.items():
            by_class = self.features[name].expected(values)
            expected = np.sum(probabilities[:, :, None] * by_class, axis=1)
            filled[name] = np.where(np.isnan(values), expected, values)
        return replace(days, values=filled)

    def __repr__(self) -> str:
        return f"DayProfiles({list(self.features)}, weights={self.weights.round(2).tolist()})"


def log_joint(profiles: DayProfiles, days: Days) -> np.ndarray:
    """log p(day, class), as [T, K]."""
    if set(days.values) != set(profiles.features) or not np.array_equal(days.hours, profiles.hours):
        raise ValueError(
            f"These days have {list(days.values)} in {len(days.hours)} slots, but the profiles "
            f"were learnt for {list(profiles.features)} in {len(profiles.hours)}."
        )
    fits = (each.log_likelihood(days.values[name]) for name, each in profiles.features.items())
    return np.log(profiles.weights) + sum(fits)


def class_probabilities(profiles: DayProfiles, days: Days) -> pd.DataFrame:
    """Class probabilities with a class for unfamiliar days, so that a new routine stands out."""
    unfamiliar = profiles.unfamiliarity(days).to_numpy()[:, None]
    familiar = profiles.probabilities(days).to_numpy() * (1 - unfamiliar)
    probabilities = np.hstack([familiar, unfamiliar])
    return pd.DataFrame(probabilities, days.index, [*range(profiles.num_classes), "unfamiliar"])


def _misfits(profiles: DayProfiles, days: Days) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each feature, each day's deviance per slot under its best class, and its slot count."""
    best, found = log_joint(profiles, days).argmax(axis=1), {}
    for name, feature in profiles.features.items():
        slots = np.sum(~np.isnan(days.values[name]), axis=1)
        deviance = feature.deviance(days.values[name])[np.arange(len(days)), best]
        found[name] = deviance / np.where(slots > 0, slots, np.nan), slots
    return found


def _centre_and_spread(misfit: np.ndarray, slots: np.ndarray) -> tuple[float, float]:
    centre = float(np.nanmedian(misfit))
    spread = 1.48 * np.nanmedian(np.abs(misfit - centre) * np.sqrt(slots))
    # One slot's deviance has a standard deviation of √2 when the model is right.
    return centre, max(float(spread), math.sqrt(2))


def _clustering_space(days: Days, zero_mean: bool) -> np.ndarray:
    parts = []
    for name, values in days.values.items():
        if days.kinds[name] == "count" or (days.kinds[name] == "real" and zero_mean):
            values = np.sqrt(np.abs(values))
        table = pd.DataFrame(values)
        centred = (table - table.mean()).fillna(0.0).to_numpy()
        parts.append(centred / (centred.std() or 1.0))
    return np.hstack(parts)


def _start(
    days: Days, space: np.ndarray, count: int, order: int, zero_mean: bool, rng: np.random.Generator
) -> DayProfiles:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        # The noise separates identical days, which k-means++ cannot choose among.
        jittered = space + 1e-3 * rng.normal(size=space.shape)
        _, labels = kmeans2(jittered, count, minit="++", seed=rng)
    probabilities = 0.99 * np.eye(count)[labels] + 0.01 / count
    features: dict[str, Any] = {}
    for name, values in days.values.items():
        if days.kinds[name] == "real":
            features[name] = RealEmission.start(values, probabilities, days.hours, order, zero_mean)
        else:
            kind = CountEmission if days.kinds[name] == "count" else BinaryEmission
            features[name] = kind.start(values, probabilities)
    return DayProfiles(probabilities.mean(axis=0), features, days.hours)


def _run_em(profiles: DayProfiles, days: Days, steps: int) -> DayProfiles:
    """Some steps of EM. A nearly empty class restarts from the days of lowest likelihood."""
    last = -math.inf
    for step in range(steps + 1):
        joint = log_joint(profiles, days)
        by_day = logsumexp(joint, axis=1)
        total, probabilities = float(by_day.sum()), softmax(joint, axis=1)
        sizes = probabilities.sum(axis=0)
        nearly_empty = sizes.min() < 2.5 <= len(days) / (2 * len(sizes))
        converged = abs(total - last) < 1e-3 * len(days)
        if step == steps or (converged and not nearly_empty):
            break
        if nearly_empty and step < steps // 2:
            worst = np.argsort(by_day)[: len(days) // (2 * len(sizes))]
            probabilities[worst] = np.eye(len(sizes))[sizes.argmin()]
        features = {
            n: each.refit(days.values[n], probabilities) for n, each in profiles.features.items()
        }
        weights = (probabilities.sum(axis=0) + 1) / (len(days) + len(sizes))
        profiles, last = DayProfiles(weights, features, days.hours), total

    order = np.argsort(-profiles.weights, kind="stable")
    features = {name: _reordered(each, order) for name, each in profiles.features.items()}
    return DayProfiles(profiles.weights[order], features, days.hours, total)


def _reordered(emission: Any, order: np.ndarray) -> Any:
    """An emission with its classes in this order."""
    if isinstance(emission, RealEmission):
        return replace(emission, mean=emission.mean[order], shape=emission.shape[order])
    return replace(emission, mean=emission.mean[order])
