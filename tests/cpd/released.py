"""Objects that releases saved, and what they did next.

The files in `files/` never change. Each was written by its commit: from a checkout of it, run
`PYTHONPATH=. python path/to/released.py COMMIT`.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import cpd

FOLDER = Path(__file__).parent / "files"
FEATURES = {"counts": ["steps"], "binary": ["home"], "slots": "6h"}


def diary(first, end):
    """Four rows a day. The busy slot moves on day 24, and the steps fall on day 48."""
    rng = np.random.RandomState(0)  # Its draws are the same in every version of NumPy.
    day, slot = np.divmod(np.arange(4 * 60), 4)
    busy = slot == np.where(day < 24, 1, 3)
    rate = (20 + 400 * busy) * np.where(day < 48, 1, 0.1) * rng.gamma(20, 1 / 20, len(day))
    columns = {"steps": rng.poisson(rate), "home": rng.rand(len(day)) > 0.1 + 0.8 * busy}
    times = pd.date_range("2024-03-01", periods=len(day), freq="6h").tz_localize("Europe/Madrid")
    return pd.DataFrame(columns, times)[int(4 * first) : int(4 * end)]


def detector(until, **options):
    """Its last day is open, and holds two rows."""
    built = cpd.RoutineDetector.from_data(diary(0, 20), **FEATURES, **options)
    built.update(diary(20, until + 0.5))
    return built


def first_release():
    return {
        "mix only": detector(22),
        "mix only, with settings": detector(30, expected_length=20, confidence=0.8),
    }


def second_release():
    late = detector(40, grace="3h", empty="zero", resent="replace", false_alarms_per_year=3)
    late.update(diary(10, 10.25))
    resaved = gh.load(FOLDER / "24517b0.gph")["mix only"]
    resaved.update(diary(22.5, 23.5))
    people = pd.concat({"Ana": diary(0, 36), "Bo": diary(24, 46)}, names=["person", "time"])
    return {
        "before a change": detector(22),
        "undecided": detector(28, model=cpd.PointEstimates()),
        "after a change, with refused rows": late,
        "with settings": detector(23, confidence=0.9, expected_length=40, max_hypotheses=12),
        "mix only, saved again": resaved,
        "result": cpd.detect_routine_changes(diary(0, 52), **FEATURES, fit_until="2024-03-20"),
        "cohort": cpd.detect_routine_changes(people, **FEATURES, by="person"),
        "series": cpd.detect(np.log(diary(0, 60)["steps"].resample("D").sum())),
    }


def behaviour(name, saved):
    """What an object shows, as JSON holds it. A detector takes in the rest of the diary first."""
    if isinstance(saved, cpd.RoutineDetector):
        refused = getattr(saved, "refused", None)
        saved.update(diary(0, 60)[saved.open_day :][2:])
        saved.close_day()
        found = _changes(saved) | {"refused": 0 if refused is None else len(refused)}
        return found if name.startswith("mix only") else found | _routine(saved.result())
    if isinstance(saved, cpd.RoutineResult):
        return _routine(saved)
    if isinstance(saved, cpd.Result):
        return _result(saved)
    return {f"{who}: {key}": v for who, each in saved.items() for key, v in _routine(each).items()}


def _changes(found):
    return {
        "changepoints": list(map(str, found.changepoints)),
        "alarms": [f"{alarm.raised_at}, {alarm.changed_at}" for alarm in found.alarms],
        "probabilities": [alarm.probability for alarm in found.alarms],
    }


def _result(result):
    return _changes(result) | {
        "log_density": result.log_density.tolist(),
        "change_probability": result.change_probability().tolist(),
    }


def _routine(result):
    return _result(result) | {
        "confidence": result.confidence,
        "lasted": [str(result.lasted(alarm)) for alarm in result.alarms],
        "weights": result.latest_profiles.weights.tolist(),
        "explain": [result.explain(alarm)["upper"].tolist() for alarm in result.alarms],
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*closed")
    commit = sys.argv[1]
    objects = {"24517b0": first_release, "75b6f6f": second_release}[commit]()
    gh.save(objects, FOLDER / f"{commit}.gph")
    record = {name: behaviour(name, each) for name, each in objects.items()}
    (FOLDER / f"{commit}.json").write_text(json.dumps(record) + "\n")
