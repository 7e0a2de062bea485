"""Plots of 30 outputs, 25 labels and 73 inputs, in which no two texts may touch."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import gpflow_hetero as gh
from gpflow_hetero import plotting
from tests.plain import PLAIN

COUNTIES = ["Northumberland", "Kent", "Isle of Wight", "Avon", "Greater Manchester"]


@pytest.fixture(scope="module")
def crowded():
    rng, labels = (
        np.random.default_rng(0),
        [f"District {k} of {COUNTIES[k % 5]}" for k in range(25)],
    )
    X = pd.DataFrame(rng.normal(size=(100, 72))).add_prefix("serum_concentration_of_marker_")
    Y = pd.DataFrame(rng.normal(size=(100, 29))).add_prefix("questionnaire_item_")
    data = X.assign(district=labels * 4), Y.assign(kind=rng.permutation(labels * 4))
    yield gh.HeterogeneousSVGP.from_data(*data, num_latent_gps=1, num_inducing=4, **PLAIN), data
    plt.close("all")


def drawn_texts(figure):
    figure.canvas.draw()
    hidden = set()
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        hidden |= {tick.label1 for tick in {*axis.majorTicks} - {*axis._update_ticks()}}
    return [t for t in figure.findobj(Text) if t.get_visible() and t.get_text() and t not in hidden]


PLOTS = {
    "outputs": lambda model, data: plotting.plot_outputs(model, data),
    "correlation": lambda model, data: plotting.plot_correlation(model),
    "calibration": lambda model, data: plotting.plot_calibration(model, data),
    "labels": lambda model, data: plotting.plot_output(model, 0, data, along="district"),
    "classes": lambda model, data: plotting.plot_output(model, "kind", along="district"),
    "surface": lambda model, data: plotting.plot_output(model, "kind", along=[0, "district"]),
    "effect": lambda model, data: plotting.plot_effect(gh.effect(model, data[0][:4], 0), [0, 1]),
}


@pytest.mark.parametrize("name", PLOTS)
def test_texts_stay_apart_and_inside_the_figure(crowded, name):
    ax = np.ravel(PLOTS[name](*crowded))[0]
    boxes = {t: t.get_window_extent().padded(-1) for t in drawn_texts(ax.figure)}
    for text, box in boxes.items():
        assert ax.figure.bbox.count_contains(box.corners()) == 4, text
    for (a, one), (b, other) in itertools.combinations(boxes.items(), 2):
        assert not one.overlaps(other), (a, b)
    assert min(text.get_size() for text in boxes) >= 6
    assert min(ax.bbox.size) > 1.5 * ax.figure.dpi


def test_the_summary_fits_on_a_screen(crowded):
    lines = repr(crowded[0].summary()).splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 100
    assert "has not been fitted" in lines[1]
