"""Tables that have fine detail or groups."""

import warnings

import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.plain import PLAIN
from tests.runs import take

LAND = {"height": lk.Gaussian(), "trees": lk.Poisson()}
CLINIC = {"marker": lk.Gaussian(), "falls": lk.Poisson()}
MARKER = {"marker": lk.Gaussian()}
CURVES = {**PLAIN, "groups": {"patient": ["year"]}, "num_inducing": 8}
COHORT = {"groups": {"patient": ["year"]}, "num_inducing": 6, "max_groups": 42}


def draw_land(rows, seed):
    """A map with a slope, fine ripples, a dense town, repeated places and an empty lake."""
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.uniform(0, 10, (rows, 2)), rng.normal(2, 0.3, (rows // 4, 2))]).round(2)
    X = X[np.linalg.norm(X - 7, axis=1) > 1.5]
    X = np.vstack([X, X[: rows // 10]])
    f = 0.2 * X[:, 0] + np.sin(4 * X[:, 0]) * np.sin(4 * X[:, 1])
    Y = {"height": f + 0.2 * rng.normal(size=len(f)), "trees": rng.poisson(np.exp(f))}
    return pd.DataFrame(X, columns=["east", "north"]), pd.DataFrame(Y)


def draw_clinic(patients, seed, prefix="p"):
    """Patients with a level and a slope of their own, which a count shares."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), rng.integers(1, 9, patients))
    year, (level, slope) = rng.uniform(0, 4, len(who)), rng.normal(size=(2, patients))
    f = 0.3 * year + level[who] + 0.25 * slope[who] * (year - 2)
    X = pd.DataFrame({"patient": [f"{prefix}{n:03}" for n in who], "year": year})
    Y = pd.DataFrame({"marker": f + 0.3 * rng.normal(size=len(f)), "falls": rng.poisson(np.exp(f))})
    return X, Y


def draw_schools():
    """Rooms within schools, crossed with judges, and the true effects of all three."""
    rng = np.random.default_rng(0)
    school, room, judge = (rng.integers(n, size=3000) for n in (25, 4, 40))
    truths = rng.normal(size=25), 0.7 * rng.normal(size=(25, 4)), 0.5 * rng.normal(size=40)
    y = truths[0][school] + truths[1][school, room] + truths[2][judge] + 0.3 * rng.normal(size=3000)
    X = pd.DataFrame({"school": school, "room": np.array(list("abcd"))[room], "judge": 7 * judge})
    return (X, y), truths


def draw_labelled():
    """Sixty labels, and an output in which their levels differ, and one in which slopes do."""
    rng = np.random.default_rng(0)
    who, t, other = rng.integers(60, size=900), *rng.uniform(-1, 1, (2, 900))
    X = pd.DataFrame({"who": [f"w{n}" for n in who], "other": other, "t": t})
    effects, noise = rng.normal(size=60), 0.1 * rng.normal(size=900)
    return X, effects[who] + t + noise, effects[who] * t + noise


def draw_growth():
    """Thirty patients, seen in the same ten years, to train and to test. Curves bend later on."""
    rng, year = np.random.default_rng(0), np.repeat(np.arange(10.0), 30)
    X = pd.DataFrame({"patient": np.tile([f"p{k}" for k in range(30)], 10), "year": year})
    slopes, bends = np.tile(rng.normal(size=(2, 30)), 10)
    y = year * (1 + 0.3 * slopes) + bends * np.sin(np.maximum(year - 4, 0) / 1.5)
    data = X, pd.DataFrame({"marker": y + 0.1 * rng.normal(size=300)})
    held = np.random.default_rng(1).random(300) < 0.2
    return take(data, ~held), take(data, held)


def after_passes(model, data, passes, **settings):
    """Traced, since a pass has many small steps."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fit stopped at max_steps")
        gh.fit(model, data, max_steps=passes, progress=False, **settings)
    return model


def strips(land):
    return [take(land, land[0]["east"] // 3.4 == strip) for strip in range(3)]


def calibrated_nlpd(model, data):
    """Of a real output and a count, whose intervals must cover what they should."""
    scores = gh.evaluate(model, data)
    assert 0.85 < scores["coverage90"].iloc[0] < 0.96
    # The ends of a count's interval count as inside.
    assert 0.88 < scores["coverage90"].iloc[1] < 0.99
    return scores["nlpd"].sum()
