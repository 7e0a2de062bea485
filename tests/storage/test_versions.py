import json

import gpflow
import pytest
from numpy.testing import assert_allclose

from gpflow_hetero.storage import load, versions
from tests.storage.write_fixtures import FOLDER, predictions


@pytest.mark.parametrize("version", range(1, versions.current() + 1))
def test_every_version_predicts_as_it_did(version):
    saved = load(FOLDER / f"version_{version}.gph")
    found = predictions(saved)
    for name, values in json.loads((FOLDER / f"version_{version}.json").read_text()).items():
        assert_allclose(found[name], values, rtol=1e-6, atol=1e-9, err_msg=name)
    model = saved["model"]
    assert model.output_names == ["price", "visits", "grade"]
    assert model.likelihood.outputs["grade"].labels == ("low", "mid", "high")
    assert not model.inducing_variable.trainable_variables


def test_older_files_are_migrated_and_current_ones_are_not(edited, round_trip, monkeypatch):
    def rename(description, arrays, old="height", new="variance"):
        attributes = description["objects"][-1][2]
        attributes[new] = attributes.pop(old)
        return description, arrays

    path = edited(lambda d: rename(d, b"", "variance", "height"), gpflow.kernels.White(2.0))
    monkeypatch.setattr(versions, "MIGRATIONS", [*versions.MIGRATIONS, rename])
    assert_allclose(round_trip(load(path)).variance, 2.0)
