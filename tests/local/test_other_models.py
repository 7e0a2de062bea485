"""Files, modules, ensembles and streams of models that have local latents."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh


def assert_calibrated(model, data):
    scores = gh.evaluate(model, data)
    assert 0.85 < scores["coverage90"].iloc[0] < 0.96
    # The ends of a count's interval count as inside.
    assert 0.88 < scores["coverage90"].iloc[1] < 0.99
    return scores["nlpd"].sum()


def reloaded(thing, folder):
    gh.save(thing, folder / "file.gph")
    return gh.load(folder / "file.gph")


def test_files_keep_the_levels(land_model, land, clinic_model, clinics, tmp_path):
    for model, (X, Y) in ((land_model, land[1]), (clinic_model, clinics[0])):
        twin = reloaded(model, tmp_path)
        assert_array_equal(twin.predict_y(X), model.predict_y(X))
        assert twin.elbo((X, Y)) == model.elbo((X, Y))
        assert len(twin.trainable_variables) == len(model.trainable_variables)
    assert twin.group_effects("patient").equals(clinic_model.group_effects("patient"))
    assert_array_equal(twin.predict_y(clinics[2][0]), clinic_model.predict_y(clinics[2][0]))


@pytest.mark.parametrize("with_data", [True, False])
def test_clinics_merge_to_the_population(clinic_models, clinics, with_data, tmp_path):
    pairs = zip(clinic_models, clinics, strict=False)
    modules = [gh.GPModule.from_model(model, data if with_data else None) for model, data in pairs]
    ensemble = gh.EnsembleSVGP([reloaded(each, tmp_path) for each in modules], num_inducing=8)
    gh.fit(ensemble, progress=False)
    alone = [assert_calibrated(model, clinics[2]) for model in clinic_models]
    assert assert_calibrated(reloaded(ensemble, tmp_path), clinics[2]) < max(alone) + 0.03


def test_a_stream_without_the_groups_stays_calibrated(clinic_model, clinics, tmp_path):
    population = gh.EnsembleSVGP([gh.GPModule.from_model(clinic_model, clinics[0])], num_inducing=8)
    stream, X = gh.ContinualSVGP.from_model(population, num_inducing=8), clinics[2][0]
    # The spread between patients varies with their slopes, and the stream keeps its average.
    variances = [np.mean(model.predict_f(X)[1], axis=0) for model in (stream, clinic_model)]
    assert_allclose(*variances, rtol=0.05)
    before = assert_calibrated(stream, clinics[2])
    stream.update(clinics[1])
    assert assert_calibrated(reloaded(stream, tmp_path), clinics[2]) < before + 0.03
    joint = stream.predict_f(X[:4], full_cov=True)[1]
    assert_allclose(np.einsum("jnn->nj", joint), stream.predict_f(X[:4])[1])


@pytest.mark.parametrize("with_data", [True, False])
def test_a_module_keeps_its_detail(land_model, land, with_data, tmp_path):
    module = gh.GPModule.from_model(land_model, land[0] if with_data else None)
    assert module.detail.rows.mass.min() >= 3
    ensemble = gh.EnsembleSVGP([reloaded(module, tmp_path)], num_inducing=16)
    gh.fit(ensemble, progress=False)
    found = assert_calibrated(reloaded(ensemble, tmp_path), land[1])
    assert found < assert_calibrated(land_model, land[1]) + 0.3


def test_modules_with_and_without_detail_reach_the_best_q_together(land_model, land):
    fine, plain = (gh.GPModule.from_model(land_model, land[0], num_pseudo_rows=n) for n in (300, 0))
    assert len(fine.detail.rows.X) == 300 and plain.detail is None
    ensemble = gh.EnsembleSVGP([fine, plain.shifted([10, 0])], num_inducing=16)
    with tf.GradientTape() as tape:
        loss = ensemble.training_loss()
    slope = tape.gradient(loss, ensemble.q_mu.unconstrained_variable)
    gain = 0.5 * np.square(np.einsum("qmn,mq->qn", ensemble.q_sqrt, slope)).sum()
    assert gain < 0.05
    assert_allclose(gh.natural_gradient_step(ensemble), loss)


def test_what_global_latents_can_resolve_is_kept_though_the_cells_had_taken_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=7000)
    y = np.sin(90 * x) + 0.15 * np.sin(900 * x) + 0.1 * rng.normal(size=7000)
    train, test = (x[:6000], y[:6000]), (x[6000:], y[6000:])

    class Own(gh.HeterogeneousSVGP):
        def predict_f(self, *arguments, **options):
            return super().predict_f(*arguments, **options)

    model = gh.HeterogeneousSVGP.from_data(*train)
    gh.fit(model, train, progress=False)
    model.__class__ = Own
    ensemble = gh.EnsembleSVGP([gh.GPModule.from_model(model, num_pseudo_rows=0)])
    scores = gh.evaluate(ensemble, test).iloc[0]
    # The fast wave and the noise come to 0.146.
    assert scores["rmse"] < 0.16
    assert 0.87 < scores["coverage90"] < 0.98
