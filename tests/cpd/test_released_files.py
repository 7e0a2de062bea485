"""Files that a release wrote must open whole, and go on as they did in that release."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_hetero as gh
from tests.cpd.released import FOLDER, behaviour, diary


@pytest.mark.parametrize("commit", ["24517b0", "75b6f6f"])
def test_a_released_file_that_is_saved_again_goes_on_as_it_did(commit, tmp_path):
    gh.save(gh.load(FOLDER / f"{commit}.gph"), tmp_path / "again")
    objects = gh.load(tmp_path / "again")
    for name, record in json.loads((FOLDER / f"{commit}.json").read_text()).items():
        found = behaviour(name, objects[name])
        assert found.keys() == record.keys()
        for key, expected in record.items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found[key], expected, 1e-7, 1e-10, err_msg=f"{name}: {key}")
            else:
                assert found[key] == expected, f"{name}: {key}"


def test_the_first_releases_detector_says_that_it_has_no_days_and_warns_of_zeros():
    detector = gh.load(FOLDER / "24517b0.gph")["mix only"]
    with pytest.raises(ValueError, match="kept no days.*from_data"):
        detector.result()
    with pytest.warns(gh.DataWarning, match="only zeros"):
        detector.update(diary(23, 25).assign(steps=0))
