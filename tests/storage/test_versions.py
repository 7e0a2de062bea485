"""Files that a release wrote must open whole, and behave as they did in that release."""

import json
import zipfile

import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from gpflow_hetero.storage import registry, versions
from tests.plain import PLAIN
from tests.released import behaviour
from tests.released.objects import BUILDERS, FOLDER
from tests.storage.write_fixtures import LINE, TABLE


def each_file(pattern):
    paths = [path.with_suffix(".gph") for path in sorted(FOLDER.glob(f"version_*/{pattern}"))]
    return pytest.mark.parametrize("file", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def recorded(file):
    record = json.loads(file.with_suffix(".json").read_text())
    if file.parent.name == "version_1" and file.stem == "seasonal":
        # Each latent's two seasons shared one Parameter, and now have one each.
        facts = record["as it is"]
        for kernel in (".kernel.kernels[0]", ".kernel.kernels[1]"):
            trainable = facts.pop(f"{kernel}.season_lengthscales: trainable")
            facts |= {f"{kernel}.terms[{k}].lengthscales: trainable": trainable for k in (5, 6)}
            facts["trainable_variables"] += 1
    return record


def assert_as_recorded(found, expected, rtol=1e-6, atol=1e-9):
    for name, value in expected.items():
        if name == "unshrunk effect":
            # It came from another estimator, so it need only be well within today's interval.
            reach = np.subtract(found["upper"], found["effect"])
            assert np.all(np.abs(np.subtract(found["effect"], value)) <= 0.5 * reach + atol)
        elif name.startswith("rough "):
            # Other draws of the stand-in rows differ by up to 0.4 spreads, and a constant by 0.8.
            assert np.abs(np.subtract(found[name], value)).mean() < 0.5 * np.std(value), name
        elif np.asarray(value).dtype.kind == "f":
            assert np.shape(found[name]) == np.shape(value), name
            assert_allclose(found[name], value, rtol=rtol, atol=atol, err_msg=name)
        else:
            assert found[name] == value, name


@pytest.fixture
def untraced():
    """Tracing a stream's update takes far longer than running it on three rows."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


def test_every_kind_of_object_has_a_released_file():
    assert {file.stem for file in FOLDER.glob("version_*/*.gph")} == set(BUILDERS)


def test_every_saved_class_is_in_a_file_of_the_present_version():
    found = set()
    for file in FOLDER.glob(f"version_{versions.VERSION}/*.gph"):
        objects = json.loads(zipfile.Path(file, "gpflow_hetero.json").read_bytes())["objects"]
        found |= {each[1] for each in objects if each[0] == "object"}
    assert {name for name in registry._by_name if name.startswith("gpflow_hetero.")} <= found


@each_file("*.gph")
def test_a_released_file_behaves_as_it_did_and_so_does_its_copy(file, round_trip, untraced):
    loaded, record = gh.load(file), recorded(file)
    copy = round_trip(loaded)
    for saved in (loaded, copy):
        found = behaviour.as_it_is(saved)
        if file.parent.name == "version_1" and file.stem == "varying_noise":
            # Its noise had no Parameters or class of its own, and was no part of the bound.
            plain, outputs = gpflow.utilities.deepcopy(saved), saved.likelihood.outputs
            plain.likelihood.outputs = {name: each.portable() for name, each in outputs.items()}
            found |= {
                name: value
                for name, value in behaviour.as_it_is(plain).items()
                if name in ("elbo", "log_prior_density", "trainable_variables") or ": class" in name
            }
        assert_as_recorded(found, record["as it is"])
    # The tolerance is wider because an update stops iterating once q is near its optimum.
    assert_as_recorded(behaviour.going_on(copy), record["going on"], rtol=1e-3, atol=1e-4)


@each_file("*.index")
def test_a_released_checkpoint_restores_every_variable(file):
    model = gh.load(file)
    for variable in model.variables:
        variable.assign(tf.zeros_like(variable))
    tf.train.Checkpoint(model).read(str(file.with_suffix(""))).assert_consumed()
    assert_as_recorded(behaviour.as_it_is(model), recorded(file)["as it is"])


def test_a_checkpoint_of_the_first_default_model_restores_into_the_plain_model():
    X = pd.DataFrame({"x": np.linspace(0.0, 4.0, 12), "region": ["north", "south"] * 6})
    Y = pd.DataFrame({"level": np.sin(X["x"]) - 0.5 * (X["region"] == "south"), "high": X["x"] > 2})
    file = FOLDER / "version_1_default"
    with pytest.raises(AssertionError, match="not bound to checkpointed values"):
        tf.train.Checkpoint(gh.HeterogeneousSVGP.from_data(X, Y)).read(str(file)).assert_consumed()

    points = next(shape[0] for name, shape in tf.train.list_variables(str(file)) if "q_mu" in name)
    model = gh.HeterogeneousSVGP.from_data(X, Y, num_inducing=points, **PLAIN)
    tf.train.Checkpoint(model).read(str(file)).assert_nontrivial_match()
    assert_as_recorded({"y": model.predict_y(TABLE)}, recorded(file))


def test_a_released_file_of_several_objects_predicts_as_it_did(untraced):
    file = FOLDER / "version_1.gph"
    saved, expected = gh.load(file), recorded(file)
    model, module, stream = saved["model"], saved["module"], saved["stream"]
    alone = gh.EnsembleSVGP(
        [module], kernels=[module.kernel], inducing_points=LINE, mean_function=module.mean_function
    )
    alone.kernel.W.assign([[1.0]])
    gh.natural_gradient_step(alone, gamma=1.0)
    found = {
        "model f": model.predict_f(TABLE),
        "model y": model.predict_y(TABLE),
        "model prior": model.log_prior_density(),
        "module f": alone.predict_f(LINE),
        "ensemble y": saved["ensemble"].predict_y(LINE),
        "ensemble elbo": saved["ensemble"].elbo(),
        "detector density": saved["detector"].log_predictive(2.5),
        "detector alarms": saved["detector"].alarms,
        "routine covariance": saved["routines"].profiles.features["pulse"].covariance,
        "routine day": saved["routines"].open_day.dayofyear,
        "stream y": stream.predict_y(LINE),
        "stream elbo": stream.elbo((LINE, LINE)),
        "stream skips": float(stream.update((LINE, LINE), batch_id="first").skipped),
    }
    del expected["routine run lengths"]  # They have no public name.
    assert_as_recorded(found, expected)
    assert model.output_names == ["price", "visits", "grade"]
    assert model.likelihood.outputs["grade"].labels == ("low", "mid", "high")
    assert not model.inducing_variable.trainable_variables


def test_older_files_are_migrated_and_current_ones_are_not(edited, round_trip, monkeypatch):
    class Noise(gpflow.kernels.White):
        pass

    path = edited(lambda description: None, gh.register(Noise, "migrated noise")(2.0))

    @versions.migration(Noise, to=versions.VERSION + 1)
    def double(state):
        state["variance"].assign(2 * state["variance"])

    monkeypatch.setattr(versions, "VERSION", versions.VERSION + 1)
    assert_allclose(round_trip(gh.load(path)).variance, 4.0)
