"""Wild values are left out, wrong units are refused, and a real change is learnt."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests import roughly
from tests.continual.problems import GAUSSIAN, SMALL, wave
from tests.runs import reloaded, state, streamed

pytestmark = pytest.mark.filterwarnings("ignore:.*-999")


@pytest.fixture
def stream():
    return streamed([wave(80)], GAUSSIAN, half_life=200, **SMALL)


@pytest.mark.parametrize("spoil", [lambda y: 1000 * y, lambda y: 100 * (y + 3)])
def test_a_batch_in_other_units_is_refused_unless_it_is_forced(stream, spoil):
    before, (X, y) = state(stream), wave(20, 1)
    with pytest.raises(ValueError, match="'y0'.*units have changed.*unchanged.*force=True"):
        stream.update((X, spoil(y)), batch_id=1)
    np.testing.assert_equal(state(stream), before)
    stream.update((X, spoil(y)), batch_id=1, force=True, filtering=True)
    assert np.abs(stream.predict_y(X)[0]).max() > 10


@pytest.mark.parametrize("count", [1, 8, 20])
def test_wild_values_count_as_missing(stream, count, tmp_path):
    twin, (X, y) = reloaded(stream, tmp_path), wave(20, 1)
    y[:count] = -999
    with pytest.warns(gh.DataWarning, match=r"'y0'.* -999.*left out.*force=True"):
        report = stream.update((X, y))
    twin.update((X[count:], y[count:]))
    assert_allclose(stream.predict_y(X), twin.predict_y(X), rtol=1e-6)
    assert report.log_density[0] < -1000


@pytest.mark.filterwarnings("ignore:.*real change")
@pytest.mark.parametrize("change", [lambda y: y + 273, lambda y: 9 + y / 100, lambda y: 0 * y])
def test_a_change_that_is_no_change_of_units_is_never_refused(stream, change):
    for seed in (1, 2, 3):
        X, y = wave(20, seed)
        assert not stream.update((X, change(y)), filtering=True).skipped


def test_a_marker_in_the_first_batch_does_not_hide_wrong_units():
    X, y = wave(80)
    stream = roughly.streamed([(X, np.r_[y[1:40], [[-999]], y[40:]])])
    with pytest.raises(ValueError, match="units have changed"):
        stream.update((X, 100 * y))


@pytest.mark.filterwarnings("ignore:.*-9")
@pytest.mark.parametrize("climate, is_real", [(0, True), (25, False)])
def test_a_lone_minus_nine_is_real_where_the_past_was_as_cold(climate, is_real, rng):
    x, y = rng.uniform(0, 6, 86), np.round(rng.normal(climate, 6, 80))
    stream = streamed([(x[:80], y)], GAUSSIAN, **SMALL)
    report = stream.update((x[80:], np.r_[climate + np.arange(5.0), -9]), filtering=True)
    assert np.isfinite(report.log_density[-1]).all() == is_real


def test_a_wild_count_is_left_out():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 6, 100), rng.poisson(4, 100)
    stream = streamed([(x[:80], y[:80])], [lk.Poisson()], **SMALL)
    with pytest.warns(gh.DataWarning, match="9999.*left out"):
        stream.update((x[80:], np.r_[y[81:], 9999]))
    assert_allclose(stream.predict_y(x)[0], 4, atol=1)


@pytest.mark.parametrize("rows", [1, 50])
def test_a_far_step_is_learnt(stream, rows):
    X, y = wave(100, 1)
    order = np.random.default_rng(0).permutation(100)
    with pytest.warns(gh.DataWarning):
        for own in np.split(order, 100 // rows):
            stream.update((X[own], y[own] + 40), filtering=rows == 1)
    # The rows before the step still have about a third of the weight.
    assert np.mean(stream.predict_y(X)[0] - y) > 20
