"""The filter and its segment models, against enumeration, closed forms and a sampler."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import betaln, gammaln, logsumexp

from gpflow_hetero import cpd

RNG = np.random.default_rng(0)
REALS = np.concatenate([RNG.normal(0, 0.5, (4, 2)), RNG.normal(3, 0.5, (4, 2))])
COUNTS = np.array([[1.0, 0, 2, 1, 9, 12, 7, 10]]).T
ROWS = np.vstack([RNG.dirichlet([9, 2, 1], 4), RNG.dirichlet([1, 2, 9], 4)])


def real_evidence(values, slope):
    """Under a normal-inverse-gamma prior, a segment is multivariate Student-t."""
    t = np.arange(len(values))
    shape = 0.25 * np.eye(len(t)) + 4.0 + slope * 4.0 / 400 * np.outer(t, t)
    return sum(stats.multivariate_t(np.ones(len(t)), shape, df=2).logpdf(c) for c in values.T)


def count_evidence(values, size=5.0, mean=4.0):
    def joint(p):
        return stats.beta.pdf(p, 1 + size / mean, 1) * stats.nbinom.pmf(values, size, p).prod()

    return np.log(integrate.quad(joint, 0, 1, epsabs=0)[0])


def class_evidence(counts):
    K, total = counts.shape[1], counts.sum(0)
    orderings = gammaln(counts.sum(1) + 1).sum() - gammaln(counts + 1).sum()
    return orderings + gammaln(K) - gammaln(K + total.sum()) + gammaln(1 + total).sum()


CASES = {
    "level": (cpd.Real(1, 2, 0.5, False, 0), REALS, lambda v: real_evidence(v, False)),
    "slope": (cpd.Real(1, 2, 0.5, True, 0), REALS, lambda v: real_evidence(v, True)),
    "counts": (cpd.Counts(4, 0.2, 0), COUNTS, count_evidence),
    "binary": (cpd.Binary(), 1.0 * (COUNTS > 1), lambda v: betaln(1 + v.sum(), 1 + (1 - v).sum())),
    "multinomial": (cpd.Multinomial(7.0), ROWS, lambda v: class_evidence(7 * v)),
    "points": (cpd.PointEstimates(), ROWS, lambda v: class_evidence(np.eye(3)[v.argmax(1)])),
}


@pytest.mark.parametrize("name", CASES)
def test_the_filter_equals_enumeration_of_all_segmentations(name):
    model, series, evidence = CASES[name]
    T, hazard = len(series), 0.2
    segment = {(a, b): evidence(series[a:b]) for a in range(T) for b in range(a + 1, T + 1)}
    joint = {}
    for cuts in itertools.product([False, True], repeat=T - 1):
        starts = (0, *(np.flatnonzero(cuts) + 1))
        prior = np.sum(np.where(cuts, np.log(hazard), np.log1p(-hazard)))
        joint[starts] = prior + sum(segment[pair] for pair in itertools.pairwise((*starts, T)))
    total = logsumexp(list(joint.values()))
    posterior = np.zeros(T)
    for starts, value in joint.items():
        posterior[T - 1 - starts[-1]] += np.exp(value - total)

    result = cpd.detect(series, model, expected_length=1 / hazard)
    np.testing.assert_allclose(result.log_density.sum(), total, rtol=1e-7)
    np.testing.assert_allclose(result.run_length_posterior.toarray()[-1], posterior, atol=1e-7)
    assert result.run_length[-1] == posterior.argmax()
    assert result.changepoints == list(max(joint, key=joint.get)[1:])


def test_counts_without_dispersion_are_gamma_poisson():
    detector = cpd.Detector(cpd.Counts(4.0, outliers=0), expected_length=1e12)
    detector.extend([3, 5])
    assert detector.log_predictive(6) == pytest.approx(stats.nbinom.logpmf(6, 9, 2.25 / 3.25), 1e-5)


def test_predictive_densities_with_outliers_sum_to_one():
    real, counts = cpd.Detector(cpd.Real(5, 3, 1)), cpd.Detector(cpd.Counts(3, 0.1))
    for detector in (real, counts):
        detector.extend([4, 5, 6, 40, 5])
    area = integrate.quad(lambda x: np.exp(real.log_predictive(x)), -np.inf, np.inf, epsabs=1e-4)[0]
    assert area == pytest.approx(1, abs=1e-3)
    assert sum(np.exp(counts.log_predictive(k)) for k in range(200)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("seen", [1, 3, 10])
def test_the_full_posteriors_approximation_agrees_with_sampling(seen):
    rng = np.random.default_rng(1)
    rows = rng.dirichlet([6, 3, 2], seen + 1)
    alpha = rng.gamma(2, 10, (400_000, 1)) * rng.dirichlet(np.ones(3), 400_000)
    each = (gammaln(alpha.sum(1)) - gammaln(alpha).sum(1))[:, None] + (alpha - 1) @ np.log(rows).T
    sampled = logsumexp(each.sum(1)) - logsumexp(each[:, :-1].sum(1))
    detector = cpd.Detector(cpd.FullPosterior(), expected_length=1e12)
    detector.extend(rows[:-1])
    assert detector.log_predictive(rows[-1]) == pytest.approx(sampled, abs=0.1)


@pytest.mark.parametrize(
    "model", [cpd.Multinomial(5), cpd.PointEstimates(), cpd.FullPosterior(), cpd.Real(slope=False)]
)
def test_a_missing_step_only_applies_the_hazard(model):
    detector = cpd.Detector(model, expected_length=10)
    detector.extend(ROWS)
    before = detector.run_length_posterior()[1]
    assert detector.log_predictive([np.nan] * 3) == pytest.approx(0)
    detector.update([np.nan] * 3)
    np.testing.assert_allclose(detector.run_length_posterior()[1], [0.1, *(0.9 * before)])


def test_pruning_bounds_the_state_and_keeps_the_answer():
    rng = np.random.default_rng(0)
    series = np.repeat(np.arange(60) % 2 * 6.0, 25) + rng.normal(size=1500)
    model = cpd.Real.from_data(series)
    small = cpd.Detector(model, max_hypotheses=20)
    small.extend(series)
    assert small.changepoints == cpd.detect(series, model, max_hypotheses=300).changepoints
    assert len(small.changepoints) == 59 and len(small._state.starts) == 20
    assert max(map(len, small._state.earlier)) < 40


def test_a_scan_takes_in_one_row_at_each_iteration():
    detector = cpd.Detector(cpd.Binary(), expected_length=1e12)
    densities = detector.scan([1, 1, 0])
    assert np.exp(next(densities)) == pytest.approx(1 / 2)
    assert detector.steps == 1
    assert np.exp(list(densities)) == pytest.approx([2 / 3, 1 / 4])  # The rule of succession.
