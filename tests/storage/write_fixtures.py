"""Saves objects in the present format version, with their behaviour, for later releases to read.

Run `python -m tests.storage.write_fixtures`. A released file never changes, so this writes only
those that are missing. The objects are in `tests/released/objects.py`.
"""

import json

import numpy as np
import pandas as pd
import tensorflow as tf

import gpflow_hetero as gh
from gpflow_hetero.storage import versions
from tests.released import behaviour
from tests.released.objects import BUILDERS, FOLDER

CHECKPOINTED = ("stream", "ensemble")

# Inputs for the models in version_1.gph, which holds several objects in one file.
TABLE = pd.DataFrame({"x": [0.5, 2.0, 3.5], "region": ["north", "south", "north"]})
LINE = np.array([[0.5], [2.0], [3.5]])


def write(built, path):
    gh.save(built, path)
    if path.stem in CHECKPOINTED:
        tf.train.Checkpoint(built).write(str(path.with_suffix("")))
    record = {"as it is": behaviour.as_it_is(built), "going on": behaviour.going_on(built)}
    path.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    folder = FOLDER / f"version_{versions.VERSION}"
    folder.mkdir(exist_ok=True)
    for name, build in BUILDERS.items():
        if not (folder / f"{name}.gph").exists():
            write(build(), folder / f"{name}.gph")
