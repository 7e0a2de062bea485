"""Files, modules, ensembles and streams of models that have local latents."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_hetero as gh
from tests import roughly
from tests.local.problems import (
    calibrated_nlpd,
)
from tests.runs import reloaded
from tests.settings import eagerly


def test_files_keep_the_levels(land_model, land, clinic_model, clinics, tmp_path):
    for model, (X, Y) in ((land_model, land[1]), (clinic_model, clinics[0])):
        twin = reloaded(model, tmp_path)
        assert_array_equal(twin.predict_y(X), model.predict_y(X))
        assert twin.elbo((X, Y)) == model.elbo((X, Y))
        assert len(twin.trainable_variables) == len(model.trainable_variables)
    assert twin.group_effects("patient").equals(clinic_model.group_effects("patient"))
    assert_array_equal(twin.predict_y(clinics[2][0]), clinic_model.predict_y(clinics[2][0]))


@pytest.mark.parametrize("with_data", [True, False])
def test_a_clinics_module_is_its_population(clinic_model, clinics, with_data, tmp_path):
    module = gh.GPModule.from_model(clinic_model, clinics[0] if with_data else None)
    ensemble = reloaded(gh.EnsembleSVGP([reloaded(module, tmp_path)], num_inducing=8), tmp_path)
    assert calibrated_nlpd(ensemble, clinics[2]) < calibrated_nlpd(clinic_model, clinics[2]) + 0.03


@eagerly()
def test_a_stream_without_the_groups_stays_calibrated(clinic_model, clinics, tmp_path):
    population = gh.EnsembleSVGP([gh.GPModule.from_model(clinic_model)], num_inducing=8)
    stream, X = gh.ContinualSVGP.from_model(population, num_inducing=8), clinics[2][0]
    # The spread between patients varies with their slopes, and the stream keeps its average.
    variances = [np.mean(model.predict_f(X)[1], axis=0) for model in (stream, clinic_model)]
    assert_allclose(*variances, rtol=0.05)
    before = calibrated_nlpd(stream, clinics[2])
    stream.update(clinics[1], filtering=True)
    assert calibrated_nlpd(reloaded(stream, tmp_path), clinics[2]) < before + 0.03
    joint = stream.predict_f(X[:4], full_cov=True)[1]
    assert_allclose(np.einsum("jnn->nj", joint), stream.predict_f(X[:4])[1])


def test_modules_with_and_without_detail_reach_the_best_q_together(land_model, land, tmp_path):
    fine = reloaded(gh.GPModule.from_model(land_model, min_rows=1, num_pseudo_rows=300), tmp_path)
    assert len(fine.detail.rows.X) <= 300 and fine.detail.rows.mass.min() >= 3
    plain = dataclasses.replace(fine, detail=None).shifted([10, 0])
    ensemble = reloaded(gh.EnsembleSVGP([fine, plain], num_inducing=16), tmp_path)
    assert ensemble.levels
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

    model = roughly.fitted(*train)
    model.__class__ = Own
    module = gh.GPModule.from_model(model, num_pseudo_rows=0)
    assert module.detail is None
    scores = gh.evaluate(gh.EnsembleSVGP([module]), test).iloc[0]
    # The fast wave and the noise come to 0.146.
    assert scores["rmse"] < 0.16
    assert 0.87 < scores["coverage90"] < 0.98
