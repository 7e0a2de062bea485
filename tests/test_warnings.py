import warnings

import numpy as np
import pytest

import gpflow_hetero as gh
from tests.plain import PLAIN


def test_a_warning_has_a_class_and_points_at_the_callers_line(curve, eager):
    X, y = curve
    with pytest.warns(gh.DataWarning, match="999") as about_data:
        model = gh.HeterogeneousSVGP.from_data(
            X, np.where(X > 4.5, -999, y), num_inducing=4, **PLAIN
        )
    with pytest.warns(gh.FitWarning, match="max_steps") as about_fit:
        gh.fit(model, curve, max_steps=1, progress=False)
    assert {each.filename for each in (*about_data, *about_fit)} == {__file__}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", gh.FitWarning)
        gh.fit(model, curve, max_steps=1, progress=False)
