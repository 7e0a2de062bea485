"""What a saved object says and does, as JSON values, through public names only.

Only the "rough" results fit hyperparameters or take a default, so better defaults change no other.
Results may be added, but those that are recorded must keep their names and their meaning.
"""

import gpflow
import numpy as np

import gpflow_hetero as gh
from gpflow_hetero import cpd
from tests.released import rows
from tests.released.objects import FEATURES, SEGMENT_MODELS, Thermometer, data


def as_it_is(saved):
    """What the object says, without changing it."""
    describers = {
        gh.HeterogeneousSVGP: _model,
        gh.ContinualSVGP: _stream,
        gh.EnsembleSVGP: _ensemble,
        gh.GPModule: _module,
        cpd.Detector: _detector,
        cpd.DayProfiles: _profiles,
        cpd.RoutineDetector: _routines,
        cpd.Result: _result,
        cpd.CohortResult: _cohort,
    }
    return _results(describers, saved)


def going_on(saved):
    """What the object does with more data, or in a merge. This may change it."""
    actions = {
        gh.ContinualSVGP: _update,
        gh.GPModule: _merge,
        cpd.Detector: _extend,
        cpd.RoutineDetector: _more_days,
    }
    return _results(actions, saved)


def _results(functions, saved):
    return {
        name: np.asarray(value).tolist()
        for cls, function in functions.items()
        if isinstance(saved, cls)
        for name, value in function(saved).items()
    }


def _rows_for(model, start=36, stop=39):
    is_module = isinstance(model, gh.GPModule)
    columns = model.output_names if is_module else model.likelihood.column_names
    return data(model.input_names, columns, start, stop)


def _model(model):
    X, Y = _rows_for(model)
    found = {
        "class": type(model).__name__,
        "note": getattr(model, "note", None),
        "input_names": model.input_names,
        "output_names": model.output_names,
        "encode": np.hstack(model.encode(X.iloc[:, ::-1], Y.iloc[:, ::-1])),
        "predict_f": model.predict_f(X),
        "predict_y": model.predict_y(X),
        "predict_log_density": model.predict_log_density((X, Y)),
        "elbo": model.elbo((X, Y)),
        "log_prior_density": model.log_prior_density(),
        "trainable_variables": len(model.trainable_variables),
    }
    if model.copula is not None:
        found["residual_correlation"] = model.residual_correlation().to_numpy()
    if model.input_gradients is not None and "x" in X:
        effects = gh.effect(model, X, "x", values=X["x"], reference=X["x"].min())
        for name in ("effect", "upper"):
            found[name] = effects.xs(name, axis=1, level=1).to_numpy()
    for name, output in model.likelihood.outputs.items():
        found[f"{name}: class"] = type(getattr(output, "wrapped", output)).__name__
        found[f"{name}: labels"] = output.labels
        found[f"{name}: note"] = getattr(output, "note", None)
    for path, value in gpflow.utilities.parameter_dict(model).items():
        if isinstance(value, gpflow.Parameter):
            found[f"{path}: trainable"] = value.trainable
    return found


def _stream(stream):
    """Moving the likelihoods' parameters shows what the stream remembers about them."""
    moved = gpflow.utilities.deepcopy(stream)
    for output in moved.likelihood.outputs.values():
        # The package cannot know how a subclass uses its parameters, so nothing is promised.
        if not isinstance(output, Thermometer):
            for parameter in output.trainable_parameters:
                parameter.assign(1.5 * parameter)
    return {
        "carry": stream.carry,
        "half_life": stream.half_life,
        "elbo with moved parameters": moved.elbo(_rows_for(stream)),
    }


def _ensemble(ensemble):
    return {"elbo of the modules": ensemble.elbo()}


def _update(stream):
    batch = _rows_for(stream)
    known = stream.update(batch, batch_id=1, filtering=True)
    report = stream.update(batch, batch_id="new", filtering=True)
    return {
        "skipped": [known.skipped, report.skipped],
        "log_density": report.log_density,
        "predict_f": stream.predict_f(batch[0]),
        "predict_y": stream.predict_y(batch[0]),
        "elbo": stream.elbo(batch),
    }


def _module(module):
    return {
        "input_names": module.input_names,
        "output_names": module.output_names,
        "W": module.kernel.W,
        "mean": getattr(module.mean_function, "c", None),
    }


def _merge(module):
    """With one latent and Gaussian sites, a natural step of size one reaches the best q."""
    if module.tables:
        return _merge_tables(module)
    ensemble = gh.EnsembleSVGP(
        [module],
        kernels=[gpflow.kernels.Matern32()],
        inducing_points=_rows_for(module, 0, 6)[0],
        mean_function=module.mean_function,
    )
    ensemble.kernel.kernels[0].variance.assign(1.0)
    ensemble.kernel.kernels[0].lengthscales.assign(1.0)
    ensemble.kernel.W.assign([[1.0], [0.2], [2.0]])
    gh.natural_gradient_step(ensemble, gamma=1.0)
    X, _ = _rows_for(module)
    return {
        "predict_f": ensemble.predict_f(X),
        "predict_y": ensemble.predict_y(X),
        "elbo": ensemble.elbo(),
    }


def _merge_tables(module):
    """Tables are merged by drawing rows from them, and fitting a model to those."""
    ensemble = gh.EnsembleSVGP([module])
    gh.fit(ensemble, progress=False)
    real = ensemble.predict_outputs(_rows_for(module, 0, 24)[0])["real"]
    return {"rough mean": real.mean(), "rough quantile": real.quantile(0.9)}


def _series_for(detector, start, stop):
    kind, _ = SEGMENT_MODELS[type(detector.model).__name__]
    return rows.series(start, stop)[kind]


def _detector(detector):
    return {
        "steps": detector.steps,
        "alarms": detector.alarms,
        "changepoints": detector.changepoints,
        "run_length_posterior": detector.run_length_posterior(),
        "log_predictive": detector.log_predictive(np.asarray(_series_for(detector, 36, 37))[0]),
    }


def _extend(detector):
    return {"new alarms": detector.extend(_series_for(detector, 36, 56)), **_detector(detector)}


def _result(result):
    return {
        "index": list(map(str, result.index)),
        "changepoints": list(map(str, result.changepoints)),
        "alarm probabilities": [alarm.probability for alarm in result.alarms],
        "change_probability": result.change_probability(3),
        "log_density": result.log_density,
    }


def _cohort(cohort):
    return {
        f"{person}: {name}": value
        for person, result in cohort.items()
        for name, value in {
            **_result(result),
            "lasted": [result.lasted(alarm) for alarm in result.alarms],
            "classes": result.classes,
            "coverage": result.coverage,
        }.items()
    }


def _profiles(profiles):
    days = cpd.to_days(rows.diary(22, 26), **FEATURES)
    return {
        "weights": profiles.weights,
        "criteria": list(profiles.criteria.items()),
        "probabilities": profiles.probabilities(days),
        "unfamiliarity": profiles.unfamiliarity(days),
        "kernel": profiles.features["pulse"].kernel(0)(days.hours[:, None]),
        **{f"{name}: mean": feature.mean for name, feature in profiles.features.items()},
    }


def _routines(detector):
    return {
        "open_day": str(detector.open_day),
        "changepoints": list(map(str, detector.changepoints)),
        "alarm days": [f"{alarm.raised_at}, {alarm.changed_at}" for alarm in detector.alarms],
        "alarm probabilities": [alarm.probability for alarm in detector.alarms],
        **_profiles(detector.profiles),
    }


def _more_days(detector):
    detector.update(rows.diary(20.5, 32))
    detector.close_day()
    return _routines(detector)
