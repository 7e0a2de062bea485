"""Fill a gap in Seattle's daily temperatures from the weather that was still recorded.

Four outputs of four types share a model. Fifteen months of the highest temperature are hidden, and
then predicted three times: by independent GPs, by the joint model from the date, and by the joint
model given the rest of each day's row.
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from vega_datasets import data

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk

GAP = pd.Timestamp("2013-10-01"), pd.Timestamp("2014-12-31")
BASELINE = {"independent": True, "seasons": True, "trend": False, "detail": False}
MODELS = {"joint": {}, "independent": BASELINE}
JOINT, GIVEN, INDEPENDENT, SEEN, HIDDEN = "#1b6ca8", "#c0392b", "#d9a02b", "0.6", "0.1"
TITLES = {
    "temp_max": "Highest (°C)\nHetGaussian",
    "temp_min": "Lowest (°C)\nGaussian",
    "rain": "Chance of rain\nBernoulli",
    "wind": "Wind (m/s)\nGamma",
}


def plot(weather, hidden, models, path):
    days = weather["date"]
    predictions = {label: model.predict_outputs(weather) for label, model in models.items()}
    given = models["joint"].predict_outputs(weather[hidden], given=weather[hidden])["temp_max"]
    figure, axes = plt.subplots(
        4, sharex=True, figsize=(9, 7), height_ratios=[2, 1, 1, 1], layout="constrained"
    )
    for ax, (name, title) in zip(axes, TITLES.items(), strict=True):
        joint = predictions["joint"][name]
        if name == "rain":
            monthly = weather.resample("MS", on="date")["rain"].mean()
            ax.plot(monthly.index + pd.Timedelta(days=15), monthly, ".", color=SEEN)
        else:
            seen = ~hidden | (name != "temp_max")
            ax.plot(days[seen], weather[name][seen], ".", color=SEEN, markersize=2)
            band = joint.quantile(0.05), joint.quantile(0.95)
            ax.fill_between(days, *band, color=JOINT, alpha=0.2, linewidth=0)
        ax.plot(days, joint.mean(), color=JOINT, label="joint model, with 90% interval")
        ax.set_ylabel(title)
        ax.spines[["top", "right"]].set_visible(False)

    top, alone = axes[0], predictions["independent"]["temp_max"].mean()
    top.plot(days[hidden], given.mean(), color=GIVEN, linewidth=0.6, label="given the row")
    top.plot(days[hidden], alone[hidden], color=INDEPENDENT, label="independent GPs")
    top.plot(
        days[hidden], weather["temp_max"][hidden], ".", color=HIDDEN, markersize=2, label="hidden"
    )
    top.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, markerscale=3)
    top.xaxis.set_major_formatter(ConciseDateFormatter(top.xaxis.get_major_locator()))
    top.set_xlim(days.min(), days.max())
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, default=Path("build/seattle_weather.png"))
    path = parser.parse_args().figure

    weather = data.seattle_weather()
    weather["rain"] = weather["precipitation"] > 0
    hidden = weather["date"].between(*GAP)
    X, Y = weather[["date"]], weather.assign(temp_max=weather["temp_max"].mask(hidden))
    outputs = {
        "temp_max": lk.HetGaussian(),
        "temp_min": lk.Gaussian(),
        "rain": lk.Bernoulli(),
        "wind": lk.Gamma(),
    }

    # The independent GPs do not resolve day-to-day weather, which could not help them in the gap.
    warnings.filterwarnings("ignore", "The fit misses detail")
    models, scores = {}, {}
    for label, options in MODELS.items():
        model = models[label] = gh.HeterogeneousSVGP.from_data(X, Y, outputs, **options)
        gh.fit(model, (X, Y))
        scores[label] = gh.evaluate(model, (X[hidden], weather[hidden])).loc["temp_max"]
    test = X[hidden], weather[hidden]
    scores["given the row"] = gh.evaluate(models["joint"], test, given=True).loc["temp_max"]

    scores = pd.DataFrame(scores).T.dropna(axis=1).astype({"n": int})
    print(f"\nScores on the hidden highest temperatures:\n{scores.round(2)}")
    print(f"\nCorrelation of the predictions:\n{models['joint'].output_correlation().round(2)}")
    print(f"\nCorrelation within a day:\n{models['joint'].residual_correlation().round(2)}")
    plot(weather, hidden, models, path)
    print(f"\nThe figure is in {path}")
    assert scores["nlpd"].idxmax() == "independent"


if __name__ == "__main__":
    main()
