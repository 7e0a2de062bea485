"""The objects that are saved for each format version. Only public names are used."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import gpflow
import numpy as np
import pandas as pd
import tensorflow_probability as tfp
from gpflow import likelihoods as gl
from gpflow.keras import tf_keras as keras

import gpflow_hetero as gh
from gpflow_hetero import cpd
from gpflow_hetero import likelihoods as lk
from tests.plain import PLAIN
from tests.released import rows

FOLDER = Path(__file__).parents[1] / "storage" / "files"
FEATURES = {"counts": ["steps"], "binary": ["home"], "real": ["pulse"], "slots": "6h"}
SEGMENT_MODELS = {
    "Real": ("real", cpd.Real.from_data),
    "UnboundedClasses": ("real", cpd.UnboundedClasses.from_data),
    "Counts": ("counts", cpd.Counts.from_data),
    "Binary": ("binary", lambda _: cpd.Binary(0.5)),
    "Multinomial": ("classes", lambda _: cpd.Multinomial(weight=6.0, strength=0.5)),
    "PointEstimates": ("classes", lambda _: cpd.PointEstimates(0.5)),
    "FullPosterior": ("classes", lambda _: cpd.FullPosterior(3.0, 0.2, 1.5)),
}


@gh.register(name="released.Thermometer")
class Thermometer(lk.Gaussian):
    def __init__(self, note):
        super().__init__()
        self.note = note


@gh.register(name="released.NotedSVGP")
class NotedSVGP(gh.HeterogeneousSVGP):
    note = None


@gh.register(name="released.Deep")
class Deep(gpflow.kernels.Kernel):
    def __init__(self):
        super().__init__()
        self.base = gpflow.kernels.Matern32()
        layer = keras.layers.Dense(2, "tanh", input_shape=(1,), dtype="float64")
        self.network = keras.Sequential([layer])
        self.network.set_weights([np.array([[0.3, -0.5]]), np.array([-0.4, 1.0])])

    def K(self, X, X2=None):
        return self.base(self.network(X), None if X2 is None else self.network(X2))

    def K_diag(self, X):
        return self.base(self.network(X), full_cov=False)


@gh.register(name="released.Tempered")
class Tempered(gl.Bernoulli):
    def _scalar_log_prob(self, X, F, Y):
        return super()._scalar_log_prob(X, F / 2, Y)


def data(inputs, outputs, start, stop):
    """(X, Y), where an output's name starts with that of its column, as in "real 2"."""
    table = rows.table(start, stop)
    Y = table[[name.split()[0] for name in outputs]].set_axis(list(outputs), axis=1)
    return table[[name for name in inputs if not name.endswith(" is missing")]], Y


def _fitted(outputs, inputs=("x",), cls=gh.HeterogeneousSVGP, **options):
    train = data(inputs, gh.HeterogeneousLikelihood(outputs).column_names, 0, 36)
    model = cls.from_data(*train, outputs, **{"num_latent_gps": 2, "num_inducing": 4, **options})
    gh.fit(model, train, max_steps=15, progress=False)
    return model


def _continuous():
    df = gpflow.Parameter(5.0, transform=gpflow.utilities.positive())
    return _fitted(
        {
            "gappy": lk.Gaussian(),
            "real 1": lk.HetGaussian(),
            "real 2": lk.StudentT(df=5.0),
            "real 3": lk.FromDistribution(
                tfp.distributions.StudentT, loc="identity", scale=0.4, df=df
            ),
            "positive 1": lk.Exponential(),
            "positive 2": lk.LogNormal(),
            "positive 3": lk.Gamma(),
            "share": lk.Beta(),
        }
    )


def _counts():
    outputs = {
        "count 1": lk.Poisson(exposure="hours"),
        "count 2": lk.ChainedPoisson(exposure=2.0),
        "count 3": lk.NegativeBinomial(exposure=lk.Column(1)),
        "count 4": lk.ZeroInflatedPoisson(exposure="hours"),
        "successes 1": lk.Binomial(trials="tries"),
        "successes 2": lk.Binomial(trials=5),
    }
    return _fitted(outputs, ["x", "hours", "tries"])


def _wrapped():
    outputs = {
        "positive 1": lk.Censored(lk.Weibull(), right="flag"),
        "positive 2": lk.Hurdle(lk.Gamma()),
        "count": lk.ZeroInflated(lk.NegativeBinomial(exposure="hours")),
        "real 1": lk.Gaussian(known_variance="hours"),
        "real 2": lk.Censored(gl.Gaussian(), left="flag"),
    }
    return _fitted(outputs, ["x", "hours"])


def _limited():
    outputs = {
        "capped": lk.Bounded(lk.Gaussian(), low=-0.5, high=1.0),
        "successes": lk.BetaBinomial(trials=5),
        "positive 1": lk.Censored(lk.Weibull(), entry="entered", since="checked"),
        "positive 2": lk.LogNormal(),
        "flag": Tempered(),
    }
    return _fitted(outputs, **PLAIN)


def _default(inputs, output, count, weights=None, **options):
    train = data(inputs, [output], 0, count)
    model = gh.HeterogeneousSVGP.from_data(*train, **options)
    gh.fit(model, train, weights=weights, max_steps=15, progress=False)
    return model


def _classes():
    outputs = {
        "flag": lk.Bernoulli(),
        "answer": lk.Bernoulli(["yes", "no"]),
        "grade 1": lk.Categorical(["mid", "low", "high"]),
        "grade 2": lk.Ordinal(["low", "mid", "high"]),
        "stars": lk.Ordinal([1, 3, 5]),
        "code": lk.Categorical(3),
    }
    return _fitted(outputs, shared=[["flag", "stars"]])


def _stock():
    return _fitted(
        {
            "real 1": gl.Gaussian(),
            "real 2": gl.HeteroskedasticTFPConditional(),
            "count": gl.Poisson(binsize=2.0),
            "flag": gl.Bernoulli(),
            "code 1": gl.Ordinal(np.array([-0.5, 0.5])),
            "code 2": gl.Softmax(3),
            "code 3": gl.MultiClass(3),
        }
    )


def _inputs():
    return _fitted({"real": lk.Gaussian()}, ["x", "day", "time", "region", "size"])


def _own_model():
    model = _fitted({"real": lk.Gaussian()}, cls=NotedSVGP, num_latent_gps=1)
    model.note = "second floor"
    model.kernel.W.prior = tfp.distributions.Normal(np.float64(0), np.float64(2))
    gpflow.set_trainable([model.inducing_variable, model.likelihood], False)
    return model


def _circadian():
    kernel = cpd.Circadian(4.0, variance=0.7, lengthscale=1.5, coefficients=[1.8, 0.2, -0.1])
    return _fitted({"real": lk.Gaussian()}, kernels=[kernel], num_latent_gps=1)


def _stream(outputs, **options):
    """The last batch thins its sites, so that three more rows fit without thinning them again."""
    batches = [data(["x"], outputs, *ends) for ends in pairwise([0, 12, 24, 34, 36])]
    stream = gh.ContinualSVGP.from_data(
        *batches[0], outputs, num_latent_gps=2, num_inducing=10, num_site_points=20, **options
    )
    for number, batch in enumerate(batches):
        stream.update(batch, batch_id=number)
    return stream


def _mixed():
    return {"gappy": lk.Gaussian(), "real": lk.HetGaussian(), "count": lk.NegativeBinomial()}


def _gaussians():
    return {"real": Thermometer("north wall"), "positive": lk.LogNormal(), "gappy": gl.Gaussian()}


def _module(with_data, start=0, options=PLAIN, min_rows=5):
    outputs = {"real": lk.HetGaussian(), "grade": lk.Ordinal(["low", "mid", "high"])}
    train = data(["x", "region"], outputs, start, start + 36)
    model = gh.HeterogeneousSVGP.from_data(
        *train, outputs, num_latent_gps=2, num_inducing=10, **options
    )
    gh.fit(model, train, max_steps=15, progress=False)
    return gh.GPModule.from_model(model, train if with_data else None, min_rows=min_rows)


def _ensemble(options=PLAIN):
    modules = {"data": _module(True, 0, options), "q": _module(False, 50, options)}
    ensemble = gh.EnsembleSVGP(modules, num_latent_gps=2, num_inducing=5)
    gh.fit(ensemble, max_steps=15, progress=False)
    return ensemble


def _local(**options):
    outputs = {"real": lk.HetGaussian(), "count": lk.Poisson()}
    train, groups = data(["x", "day", "region"], outputs, 0, 36), {"region": "x", "day": ()}
    model = gh.HeterogeneousSVGP.from_data(
        *train, outputs, num_inducing=4, detail="x", groups=groups, **options
    )
    gh.fit(model, train, max_steps=15, progress=False)
    return model


def _module_with_detail():
    train = data(["x", "day", "region"], ["real", "count"], 0, 36)
    return gh.GPModule.from_model(_local(kernels=gpflow.kernels.Matern32), train, min_rows=1)


def _stream_with_levels():
    train = data(["x", "day", "region"], ["real", "count"], 0, 36)
    return gh.ContinualSVGP.from_model(_local(), train, max_groups=60, num_pseudo_rows=64)


def _seasonal():
    outputs = {"real": lk.Gaussian(), "count": lk.Poisson()}
    train = data(["time", "positive", "region"], outputs, 0, 16)
    model = gh.HeterogeneousSVGP.from_data(*train, outputs, trend=True, seasons=["1D", "7D"])
    gh.fit(model, train, max_steps=15, progress=False)
    return model


def _rows():
    """It holds a copula, and the distribution of its inputs."""
    outputs = {"real": lk.Gaussian(), "count": lk.Poisson()}
    X, Y = data(["x", "positive", "region"], outputs, 0, 24)
    train = X.mask(np.eye(*X.shape, dtype=bool)), Y
    model = gh.HeterogeneousSVGP.from_data(*train, outputs, num_inducing=4)
    gh.fit(model, train, max_steps=15, progress=False)
    return model


def _converged():
    """Only a finished fit holds the gradients that `effect` uses."""
    outputs = {"real": lk.Gaussian()}
    train = data(["x", "region"], outputs, 0, 16)
    model = gh.HeterogeneousSVGP.from_data(*train, outputs)
    assert gh.fit(model, train, progress=False).converged
    return model


def _varying_noise():
    """Its noise is far wider where x is large."""
    X, Y = data(["x", "region"], ["real"], 0, 120)
    train = X, Y.add(np.cos(np.arange(120.0) ** 2) * (X["x"] > X["x"].median()) * 5, axis=0)
    model = gh.HeterogeneousSVGP.from_data(*train, num_inducing=6, varying_noise=True)
    gh.fit(model, train, progress=False)
    assert "The noise of real varies" in repr(model.summary())
    return model


def _detector(kind, segment_model):
    history = rows.series(0, 36)[kind]
    detector = cpd.Detector(
        segment_model(history), expected_length=30, confidence=0.8, max_hypotheses=12
    )
    detector.extend(history)
    return detector


def _profiles():
    return cpd.DayProfiles.fit(cpd.to_days(rows.diary(0, 20), **FEATURES), [1, 2], order=1)


def _routines():
    """Its last day is open, and holds two rows."""
    return cpd.RoutineDetector.from_data(rows.diary(0, 20.5), **FEATURES, num_classes=2)


def _cohort():
    """One person's record ends while a change is still undecided."""
    people = {"a": rows.diary(0, 30), "b": rows.diary(0, 22)}
    records = pd.concat(people, names=["person"])
    return cpd.detect_routine_changes(
        records, **FEATURES, num_classes=2, fit_until="2024-04-09", by="person"
    )


BUILDERS = {
    "continuous": _continuous,
    "counts": _counts,
    "wrapped": _wrapped,
    "classes": _classes,
    "stock": _stock,
    "inputs": _inputs,
    "own_model": _own_model,
    "circadian": _circadian,
    "seasonal": _seasonal,
    "stream": lambda: _stream(_mixed()),
    "stream_half_life": lambda: _stream(_mixed(), half_life=20),
    "stream_thesis": lambda: _stream(_mixed(), carry="thesis"),
    "stream_own_gaussian": lambda: _stream(_gaussians()),
    "module_from_data": partial(_module, with_data=True),
    "module_from_q": partial(_module, with_data=False),
    "ensemble": _ensemble,
    "local": _local,
    "rows": _rows,
    "converged": _converged,
    "varying_noise": _varying_noise,
    "ensemble_with_copula": lambda: gh.EnsembleSVGP([_rows()], num_inducing=4),
    "module_with_scatter": lambda: gh.GPModule.from_model(
        _local(kernels=gpflow.kernels.Matern32), min_rows=1
    ),
    "stream_with_scatter": lambda: gh.ContinualSVGP.from_model(
        _local(), num_inducing=40, num_site_points=20
    ),
    "ensemble_with_detail": lambda: gh.EnsembleSVGP([_module_with_detail()], num_inducing=4),
    "module_with_detail": _module_with_detail,
    "stream_with_levels": _stream_with_levels,
    "limited": _limited,
    "network": lambda: _fitted({"real": lk.Gaussian()}, kernels=[Deep()], num_latent_gps=1),
    "panel": partial(_default, ["date", "region"], "sales", 240, holidays="US"),
    "monthly": partial(_default, ["month"], "output", 48),
    "dirty": partial(_default, ["longitude", "lab"], "real", 80, weights=1 + np.arange(80) % 2),
    "module_of_pools": partial(_module, with_data=True, options={}),
    "module_of_rows": partial(_module, with_data=True, options={}, min_rows=1),
    "module_of_people": lambda: gh.GPModule.from_model(_local()),
    "ensemble_of_pools": partial(_ensemble, options={}),
    "result": lambda: cpd.detect(rows.series(0, 36)["real"]),
    "cohort": _cohort,
    "older_detector_Real": partial(gh.load, FOLDER / "version_1/detector_Real.gph"),
    "older_detector_Counts": partial(gh.load, FOLDER / "version_1/detector_Counts.gph"),
    "older_routines": lambda: gh.load(FOLDER / "version_1.gph")["routines"],
    "profiles": _profiles,
    "routines": _routines,
    **{f"detector_{name}": partial(_detector, *each) for name, each in SEGMENT_MODELS.items()},
}
