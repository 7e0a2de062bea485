"""What can be read from a module's file."""

import itertools
import re
import zipfile

import gpflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.initialise.agreement import agreeing_on, coarse, propose_for_all
from gpflow_hetero.initialise.tallies import Moments
from gpflow_hetero.sites.neighbourhoods import People, coarsened
from tests import roughly
from tests.ensemble.problems import exact, region
from tests.fitting import fit, fit_briefly, fitted, small
from tests.plain import PLAIN, PLAIN_STREAM
from tests.settings import eagerly

pytestmark = pytest.mark.usefixtures("unchecked_shapes")
from_model = gh.GPModule.from_model


@pytest.fixture
def sent(tmp_path):
    def unpacked(module):
        gh.save(module, tmp_path / "module.gph")
        with zipfile.ZipFile(tmp_path / "module.gph") as archive:
            return b"\n".join(map(archive.read, archive.namelist()))

    return unpacked


def held(values, raw):
    """How many are in the bytes to ten digits, as doubles at any offset or as text."""
    doubles = [np.frombuffer(raw, "<f8", (len(raw) - start) // 8, start) for start in range(8)]
    numbers = np.concatenate([*doubles, [float(x) for x in re.findall(rb"-?\d+\.\d{6,}", raw)]])
    numbers, values = np.sort(numbers[np.isfinite(numbers)]), np.ravel(values).astype(float)
    values = values[np.isfinite(values) & (values != 0)]
    low, high = (numbers.searchsorted(values + side * 1e-10 * np.abs(values)) for side in (-1, 1))
    return np.sum(high > low)


def clinic(rng, rows=121, visits=1):
    """Each patient has an age. One of them lives in a town of their own."""
    patient = np.arange(rows) // visits
    X = pd.DataFrame({"age": rng.uniform(20, 80, rows)[patient], "dose": rng.lognormal(0, 1, rows)})
    X["town"] = np.where(patient == 7, "Lundy", rng.choice(["Leeds", "York"], rows)[patient])
    if visits > 1:
        X["patient"] = [f"MRN-{7001 + 13 * each}" for each in patient]
    level = 0.5 * X.age + 5 * (X.town == "York") + 3 * rng.normal(size=rows)[patient]
    return X, pd.DataFrame({"pressure": 90 + level + rng.normal(size=rows)})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("source", "seed"),
    [
        *itertools.product(["rows", "q", "stream", "ensemble"], [0, 1]),
        ("stream", 2),
        ("rows", 3),
        ("stream", 4),
        ("rows", 5),
    ],
)
def test_no_row_of_a_random_table_is_in_the_file(source, seed, sent):
    rng = np.random.default_rng([seed, len(source)])
    is_grouped, has_detail = seed % 2, seed // 2
    X, Y = clinic(rng, rng.integers(70, 140), rng.integers(2, 5) if is_grouped else 1)
    Y["cost"] = rng.lognormal(size=len(X)) * (rng.random(len(X)) < rng.uniform(0.05, 0.9))
    Y["viral_load"] = pd.Series(rng.normal(50, 10, rng.integers(1, 5)))
    X["dose"], Y["cost"] = (c.mask(rng.random(len(X)) < 0.2) for c in (X["dose"], Y["cost"]))
    outputs = [lk.Gaussian(), lk.Hurdle(lk.LogNormal()), lk.Gaussian()]
    options = {"groups": "patient" if is_grouped else False, "num_inducing": 12}
    options["detail"] = [False, ["age"], "auto"][has_detail]
    few = {"sites": "plain", "num_inducing": 12}
    if source == "stream":
        model = gh.ContinualSVGP.from_data(X, Y, outputs, **options)
        for rows in (slice(-2), slice(-2, None)):
            with eagerly():
                model.update((X[rows], Y[rows]), filtering=True)
    else:
        model = fitted(X, Y, outputs, steps=2, **options)
    if source == "ensemble":
        model = gh.EnsembleSVGP([from_model(model, (X, Y), min_rows=1)], **few)

    module = from_model(model, (X, Y) if source == "rows" else None)
    raw = sent(module)
    assert held(np.c_[X[["age", "dose"]], Y], raw) == 0
    assert b"MRN" not in raw and b"Lundy" not in raw
    assert module.output_names == ["pressure", "cost"]
    for output in module.outputs:
        assert output.sketch is None or output.sketch.mass.min() > 4.999
    assert all(each.points.shape[1] <= len(X) / 5 for each in module.sites)
    for table in module.tables:
        assert table.sketch.mass.min() > 4.999 and len(table.points) <= len(X) / 5
    assert np.isfinite(gh.EnsembleSVGP([module], **few).predict_y(X[:3])[0]).all()


@pytest.mark.parametrize("visits", [2, 10])
def test_ids_that_nobody_declared_become_a_group(visits, rng, sent):
    X, Y = clinic(rng, 20 * visits, visits)
    module = from_model(fitted(X, Y, steps=2))
    assert b"MRN" not in sent(module) and held(X["age"], sent(module)) == 0
    assert module.schema.columns[3].group and module.tables[0].sketch.mass.min() >= 5


def test_a_stream_that_takes_ids_for_categories_is_refused(rng, eager):
    X, Y = clinic(rng, 40, 2)
    stream = gh.ContinualSVGP.from_data(X, Y, num_inducing=10, **PLAIN_STREAM)
    stream.update((X, Y), filtering=True)
    with pytest.raises(ValueError, match="'patient' of X seems to name people.*groups="):
        from_model(stream)


def test_a_withheld_label_can_still_be_predicted(rng):
    X, Y = clinic(rng)
    with pytest.warns(gh.DataWarning, match="'town' of X has labels that fewer than 5"):
        module = from_model(fitted(X, Y, num_inducing=10, **PLAIN), (X, Y))
    assert module.schema.columns[2].labels == ("Leeds", "York", "(withheld)")
    ensemble = gh.EnsembleSVGP([module])
    with pytest.warns(gh.DataWarning, match="'Lundy'.*no module lists"):
        errors = ensemble.predict_outputs(X)["pressure"].mean() - Y["pressure"]
    assert errors.std() < 4 and abs(errors[7]) < 12


def test_too_few_rows_are_refused_unless_they_are_not_private():
    model = exact(region(0, 2, 4))
    with pytest.raises(ValueError, match="too few rows or people.*: 4.*min_rows=1"):
        from_model(model)
    assert from_model(model, min_rows=1).outputs[0].observations == 4
    with pytest.raises(ValueError, match="min_rows must be a positive whole number"):
        from_model(model, min_rows=0)


def test_an_output_of_few_values_is_left_out_and_the_rest_is_as_good(curve):
    X, y = curve
    Y = pd.DataFrame({"rare": pd.Series([3.3, 4.4]), "y": y[:, 0]}, range(len(X)))
    model = fitted(X, Y, [lk.Gaussian(), lk.Gaussian()], num_inducing=10, **PLAIN)
    with pytest.warns(gh.DataWarning, match="leaves out 'rare'.*min_rows=1"):
        module = from_model(model, (X, Y))
    merged = gh.EnsembleSVGP([module]).predict_outputs(X)
    assert list(merged) == ["y"] and np.std(merged["y"].mean() - np.sin(2 * X[:, 0])) < 0.15


def test_the_rows_of_a_stock_svgp_are_counted_from_its_q(curve):
    def module_of(rows):
        X, y = (part[:rows] for part in curve)
        model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(0.04), X[:4])
        gpflow.set_trainable([model.kernel, model.likelihood, model.inducing_variable], False)
        fit(model, (X, y))
        return from_model(model)

    assert not np.isin(module_of(60).sites[0].points, curve[0]).any()
    with pytest.raises(ValueError, match="too few rows"):
        module_of(4)


def test_a_module_that_is_given_twice_counts_once(curve):
    fit(model := small(*curve), curve)
    module = from_model(model, curve)
    with pytest.warns(gh.DataWarning, match="counts only once: module 1 repeats module 0"):
        twice = gh.EnsembleSVGP([module, module])
    assert_allclose(twice.predict_f(curve[0]), gh.EnsembleSVGP([module]).predict_f(curve[0]))


def test_each_pool_has_enough_people(rng):
    people = rng.geometric(0.03, 600)
    points = rng.normal(size=(people.max() + 1, 3))[people] + 0.01 * rng.normal(size=(600, 3))
    owner = People(people, 5).pools(points, 600)
    counts = pd.Series(people).groupby(owner).nunique()
    assert counts.min() >= 5 and len(counts) > len({*people}) / 10


def test_two_pools_that_differ_in_one_row_do_not_give_it_away(rng):
    rows = rng.normal(size=(6, 500))
    pools = rows[:5], rows, rng.normal(3, 1, (5, 500))
    means, spreads = (np.array([f(each, 0) for each in pools]) for f in (np.mean, np.std))
    found = coarsened(means, spreads, np.array([5, 6, 5]), inwards=True)[0]
    assert np.std(6 * found[1] - 5 * found[0] - rows[5]) > 0.5
    assert np.all(np.abs(found - means) < 0.4 * spreads)


def test_moments_of_parts_join_to_those_of_the_whole(rng):
    parts = [rng.gamma(shape, size=size) for shape, size in [(1, 30), (5, 8), (2, 1)]]
    whole, found = np.hstack(parts), Moments.joined(np.array([*map(Moments.of, parts)]))
    assert_allclose(found, [39, whole.mean(), whole.std(), stats.skew(whole)])


@pytest.mark.parametrize(
    ("draw", "family"),
    [
        (lambda rng: rng.lognormal(3, 1, 40), "LogNormal"),
        (lambda rng: rng.lognormal(3, 1, 40) * (rng.random(40) < rng.random()), "Hurdle"),
        (lambda rng: rng.poisson(rng.uniform(0, 4), 40), "NegativeBinomial"),
        (lambda rng: rng.normal(1e6, 1, rng.integers(1, 30)), "Gaussian"),
    ],
)
def test_workers_send_no_values_for_a_proposal(draw, family, rng):
    values, sent = [draw(rng) for _ in range(12)], []
    for y in values:
        with agreeing_on({}) as summaries:
            gh.plan(np.arange(len(y)), y, num_inducing=2, **PLAIN)
        sent.append(coarse(summaries, 5))
    assert propose_for_all(sent)["y0"].family_name.startswith(family)
    numbers = np.hstack([np.hstack(each["y0"]) for each in sent])
    assert not np.isin(numbers[numbers != numbers.round()], np.hstack(values)).any()


@pytest.mark.parametrize("with_rows", [True, False])
def test_an_output_that_one_person_has_is_left_out(with_rows, rng):
    X, Y = clinic(rng, 200, 10)
    Y["rare"] = pd.Series([53.7, 53.9])
    model = fitted(X, Y, [lk.Gaussian()] * 2, steps=3, groups="patient", num_inducing=5)
    with pytest.warns(gh.DataWarning, match="leaves out 'rare'"):
        assert from_model(model, (X, Y) if with_rows else None).output_names == ["pressure"]


def test_the_amounts_of_few_people_are_left_out_whatever_their_zeros(rng):
    X, Y = clinic(rng, 200, 10)
    Y["cost"] = 8765.4321 * (X["patient"] == X["patient"][0])
    outputs = [lk.Gaussian(), lk.Hurdle(lk.LogNormal())]
    model = fitted(X, Y, outputs, steps=3, groups="patient", num_inducing=5, detail=False)
    with pytest.warns(gh.DataWarning, match="leaves out 'cost'"):
        assert from_model(model, (X, Y)).output_names == ["pressure"]


def test_an_input_that_one_row_has_cannot_be_worked_out(curve, sent):
    X, y = np.c_[curve[0], np.eye(60)[0] * 1234.567], curve[1]
    raw = sent(from_model(fitted(X, y, steps=1, num_inducing=5, detail=False), (X, y)))
    assert held([X[0, 1], X[:, 1].mean(), X[:, 1].std()], raw) == 0


def test_an_input_that_one_row_observes_is_refused(curve):
    X, y = np.c_[curve[0], np.r_[41.2345, np.full(59, np.nan)]], curve[1]
    stream = gh.ContinualSVGP.from_data(X, y)
    stream.update((X, y), filtering=True)
    with_ids = pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "id": [f"p{k}" for k in range(60)]})[:40]
    for model, data in [
        (fitted(X, y, steps=1, num_inducing=5, **PLAIN), (X, y)),
        (fitted(with_ids, y[:40], steps=1, detail=False), (with_ids, y[:40])),
        (stream, None),
    ]:
        with pytest.raises(ValueError, match="'x1' of X has only 1 value"):
            from_model(model, data)


def test_withheld_labels_do_not_bias_the_one_that_is_shown(rng):
    X = pd.DataFrame({"x": rng.uniform(0, 1, 96), "arm": ["a"] * 64 + [*"bcdefghi"] * 4})
    y = X["x"] + 3 * (X["arm"] != "a") + 0.2 * rng.normal(size=96)
    with pytest.warns(gh.DataWarning):
        merged = roughly.merged([from_model(roughly.fitted(X, y, detail=False), (X, y))])
        errors = merged.predict_y(X)[0][:, 0] - y
    assert abs(np.mean(errors[:64])) < 0.1 and abs(np.mean(errors[64:])) < 0.4


@pytest.mark.filterwarnings("ignore")
def test_the_one_value_that_a_label_has_is_not_fitted(rng):
    X = pd.DataFrame({"x": rng.normal(size=200), "region": ["C"] * 8 + ["A", "B"] * 96})
    Y = pd.DataFrame({"a": rng.normal(size=200), "b": rng.normal(size=200)})
    Y.loc[0, "b"], Y.loc[1:7, "b"] = 6.0, np.nan
    rows = gh.EnsembleSVGP([from_model(fitted(X, Y, steps=1))]).held_rows.numpy()
    assert np.nanmax(rows.Y[rows.X[:, 1] == 2, 1]) < 4


def test_five_people_do_not_show_the_median_one(rng, sent):
    X = pd.DataFrame({"who": np.arange(100) // 20, "weight": rng.normal(70, 9, 5).repeat(20)})
    model = fitted(X, rng.normal(size=100), groups="who", steps=1)
    assert held(X["weight"], sent(from_model(model))) == 0


@pytest.mark.parametrize("options", [{}, PLAIN])
def test_outputs_whose_rows_differ_by_one_cannot_be_subtracted(options, rng):
    X, Y = rng.normal(size=(100, 1)), rng.normal(size=(100, 2))
    Y[7, 1] = np.nan
    module = from_model(fitted(X, Y, steps=1, num_inducing=5, **options), (X, Y))
    assert {each.sketch.mass.sum() for each in module.tables or module.outputs} == {99}


@pytest.mark.filterwarnings("ignore:The module leaves out")
def test_two_lone_values_are_both_left_out(curve):
    Y = pd.DataFrame({"y": curve[1][:, 0]}).assign(a=pd.Series([3.3]), b=pd.Series([4.4], [1]))
    assert from_model(fitted(curve[0], Y, [lk.Gaussian()] * 3, steps=1)).output_names == ["y"]


def test_a_few_large_counts_among_zeros_are_refused(curve):
    y = np.r_[40, 50, 60, 70, np.zeros(56)]
    with pytest.raises(ValueError, match="too few rows or people.*: 4"):
        from_model(fitted(curve[0], y, [lk.Poisson()], steps=1))


def test_float32_needs_no_rows(curve):
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32, jitter=1e-4)):
        module = from_model(fitted(*curve, steps=1, num_inducing=5, **PLAIN))
    assert module.sites[0].points.dtype == np.float32


@pytest.mark.parametrize("sites", ["recovered", "plain"])
def test_two_heavy_rows_do_not_pass_for_enough(sites, rng):
    X, Y = rng.normal(size=(100, 1)), pd.DataFrame({"y": rng.normal(size=100)})
    Y["rare"] = pd.Series([3.3, 4.4])
    model = gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()] * 2, num_inducing=5)
    fit_briefly(model, (X, Y), weights=np.r_[4.0, 4.0, np.ones(98)])
    with pytest.warns(gh.DataWarning, match="leaves out 'rare'"):
        assert from_model(model, sites=sites).output_names == ["y"]


def test_an_ensemble_remembers_that_two_rows_were_heavy(rng, round_trip):
    X, Y = rng.normal(size=(100, 1)), pd.DataFrame({"y": rng.normal(size=100)})
    Y["rare"] = pd.Series([3.3, 4.4])
    model = gh.HeterogeneousSVGP.from_data(X, Y, [lk.Gaussian()] * 2, num_inducing=5, **PLAIN)
    fit_briefly(model, (X, Y), weights=(weights := np.r_[4.0, 4.0, np.ones(98)]))
    whole = from_model(model, (X, Y), weights=weights, min_rows=1)
    ensemble = round_trip(gh.EnsembleSVGP([round_trip(whole)], num_inducing=5))
    with pytest.warns(gh.DataWarning, match="leaves out 'rare'"):
        module = from_model(ensemble)
    assert module.output_names == ["y"] and module.largest_weight == 1
    # It still does after a fit to new rows, which have no weights and lack that output.
    fit_briefly(ensemble, new := (X[2:12] + 0.1, Y[2:12]))
    with pytest.warns(gh.DataWarning, match="leaves out 'rare'"):
        assert from_model(ensemble, new).output_names == ["y"]
