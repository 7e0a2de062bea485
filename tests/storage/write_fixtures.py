"""Writes the file of the present format version, and its predictions, for later releases to read.

Run `python -m tests.storage.write_fixtures`. Once a version is released, its files never change.
"""

import json
from pathlib import Path

import gpflow
import numpy as np
import pandas as pd
import tensorflow_probability as tfp

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from gpflow_hetero.models.ensemble import EnsembleSVGP
from gpflow_hetero.models.module import GPModule
from gpflow_hetero.storage import save, versions

FOLDER = Path(__file__).parent / "files"
TABLE = pd.DataFrame({"x": [0.5, 2.0, 3.5], "region": ["north", "south", "north"]})
LINE = np.array([[0.5], [2.0], [3.5]])


def _model(rng):
    x = rng.uniform(0, 4, 60)
    X = pd.DataFrame({"x": x, "region": rng.choice(["north", "south"], 60)})
    Y = pd.DataFrame(
        {
            "price": np.sin(x) + 0.2 * rng.normal(size=60),
            "visits": rng.poisson(np.exp(1 + np.sin(x))),
            "grade": np.array(["low", "mid", "high"])[rng.integers(3, size=60)],
        }
    )
    outputs = {
        "price": lk.Gaussian(),
        "visits": lk.Poisson(),
        "grade": lk.Ordinal(["low", "mid", "high"]),
    }
    model = gh.HeterogeneousSVGP.from_data(X, Y, outputs, num_latent_gps=2, num_inducing=6)
    model.kernel.W.prior = tfp.distributions.Normal(np.float64(0), np.float64(2))
    gpflow.set_trainable(model.inducing_variable, False)
    gh.fit(model, (X, Y), progress=False)
    return model


def _module(rng, low):
    X = rng.uniform(low, low + 2, (30, 1))
    Y = np.sin(2 * X) + 0.1 * rng.normal(size=X.shape)
    Z = np.linspace(low, low + 2, 4)[:, None]
    kernel = gpflow.kernels.SquaredExponential(lengthscales=0.8)
    return GPModule.from_model(gpflow.models.SGPR((X, Y), kernel, Z, noise_variance=0.01))


def _detector(rng):
    detector = gh.cpd.Detector(gh.cpd.Real(), max_hypotheses=10)
    detector.extend(np.repeat([0.0, 3.0], 15) + 0.3 * rng.normal(size=30))
    return detector


def _routines(rng):
    times = pd.date_range("2024-01-01", periods=78, freq="6h", tz="Europe/Madrid")
    columns = {
        "steps": rng.poisson(9, 78),
        "home": rng.integers(2, size=78),
        "pulse": rng.normal(size=78),
    }
    return gh.cpd.RoutineDetector.from_data(
        pd.DataFrame(columns, times),
        counts=["steps"],
        binary=["home"],
        real=["pulse"],
        slots="6h",
        num_classes=2,
    )


def contents():
    rng = np.random.default_rng(0)
    modules = [_module(rng, 0), _module(rng, 2)]
    ensemble = EnsembleSVGP(modules, num_inducing=8)
    model = _model(rng)
    stream = gh.ContinualSVGP.from_model(ensemble, num_inducing=8, num_site_points=12)
    stream.update((LINE, np.sin(2 * LINE)), batch_id="first", filtering=True)
    models = {"model": model, "module": modules[0], "ensemble": ensemble, "stream": stream}
    return {**models, "detector": _detector(rng), "routines": _routines(rng)}


def predictions(saved):
    model, module, ensemble = saved["model"], saved["module"], saved["ensemble"]
    # Points and kernel are given, so that better defaults in a later release change nothing.
    alone = EnsembleSVGP(
        [module],
        kernels=[module.kernel],
        inducing_points=LINE,
        mean_function=module.mean_function,
    )
    alone.kernel.W.assign([[1.0]])
    gpflow.set_trainable([alone.kernel, alone.inducing_variable], False)
    gh.fit(alone, progress=False)
    found = {
        "model f": model.predict_f(TABLE),
        "model y": model.predict_y(TABLE),
        "model prior": model.log_prior_density(),
        "module f": alone.predict_f(LINE),
        "ensemble y": ensemble.predict_y(LINE),
        "ensemble elbo": ensemble.elbo(),
        "detector density": saved["detector"].log_predictive(2.5),
        "detector alarms": saved["detector"].alarms,
        "routine run lengths": saved["routines"]._detector.run_length_posterior(),
        "routine covariance": saved["routines"].profiles.features["pulse"].covariance,
        "routine day": saved["routines"].open_day.dayofyear,
        "stream y": saved["stream"].predict_y(LINE),
        "stream elbo": saved["stream"].elbo((LINE, LINE)),
        "stream skips": float(saved["stream"].update((LINE, LINE), batch_id="first").skipped),
    }
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    made, path = contents(), FOLDER / f"version_{versions.current()}.gph"
    save(made, path)
    path.with_suffix(".json").write_text(json.dumps(predictions(made)) + "\n")
