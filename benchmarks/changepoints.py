"""Alarms, false alarms and speed of `cpd`, after Sec. 4.3 of the thesis."""

import itertools

import changepoint
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import ruptures
from scipy.io import loadmat

from gpflow_hetero import cpd

from . import running, tasks

EVENTS = [100, 200, 300, 400, 500]
# An alarm counts until the next change, as in the thesis.
HORIZON = 100
BLUE, ORANGE = "#1b6ca8", "#d9822b"


def flat_rows(flatness, rng, lengths=(100,) * 6):
    return np.vstack([rng.dirichlet(rng.uniform(0, flatness, 20), rows) for rows in lengths])


def scored(result):
    return cpd.score_alarms(result.alarms, EVENTS, HORIZON)._asdict()


def flat_posteriors(options):
    """Sec. 4.3.3: 20 classes, and five changes in 600 steps. These are means of 20 runs."""
    table = {}
    for flatness in (2, 3, 4, 10):
        runs = [flat_rows(flatness, np.random.default_rng(seed)) for seed in options.seeds(20)]
        scores = [scored(cpd.detect_from_classes(rows)) for rows in runs]
        table[f"Flatness {flatness}"] = pd.DataFrame(scores).mean()
    return pd.DataFrame(table)


def samples(options):
    """Table 4.3, on the same posteriors: the detection rate and the mean delay, over five seeds.

    The huge expected lengths are the thesis's, and need every hypothesis to be kept.
    """
    records = []
    for flatness, seed in itertools.product((2, 3, 4, 10), options.seeds(5)):
        rows = flat_rows(flatness, np.random.default_rng(seed))
        for name, model, length in [
            ("point estimate", cpd.PointEstimates(), 1e20),
            *((f"{S} samples", cpd.Multinomial(S, seed=seed), 10.0**S) for S in (10, 50, 100)),
            ("point estimate", cpd.PointEstimates(), 100),
            ("full posterior", cpd.FullPosterior(), 100),
        ]:
            most = 100 if length == 100 else len(rows)
            found = cpd.detect_from_classes(
                rows, model, expected_length=length, max_hypotheses=most
            )
            records.append({"name": f"{name}, {length:g}", "flatness": flatness, **scored(found)})
    runs = pd.DataFrame(records)
    means = runs.groupby(["name", "flatness"], sort=False).mean()
    table = rate_and_delay(means).unstack().add_prefix("Flatness ").loc[runs["name"].unique()]
    table["False alarms"] = runs.groupby("name")["false_alarms"].sum()
    return table.rename_axis("Detector, expected length")


def rate_and_delay(scores):
    rate, delay = scores["detection_rate"], scores["mean_delay"]
    return rate.map("{:.2f}, ".format) + delay.map("{:.1f}".format)


def false_alarms(options):
    rng, T = np.random.default_rng(0), 10_000
    outliers = (rng.uniform(size=T) < 0.01) * rng.normal(0, 10, T)
    counts = rng.negative_binomial(3, 0.1, T)
    results = {
        "Gaussian": cpd.detect(rng.normal(size=T)),
        "1% outliers": cpd.detect(rng.normal(size=T) + outliers),
        "Student-t, 3 df": cpd.detect(rng.standard_t(3, T)),
        "trend": cpd.detect(rng.normal(size=T) + 0.05 * np.arange(T)),
        "overdispersed counts": cpd.detect(counts, cpd.Counts.from_data(counts)),
        "binary": cpd.detect(rng.uniform(size=T) < 0.3, cpd.Binary()),
        "one-hot, 5 classes": cpd.detect_from_classes(
            np.eye(5)[rng.choice(5, T, p=rng.dirichlet([5] * 5))]
        ),
        "flat posteriors": cpd.detect_from_classes(flat_rows(2, rng, [T])),
    }
    rates = {name: 1000 * len(result.alarms) / T for name, result in results.items()}
    return pd.DataFrame([rates], ["In 1,000 steps"]).map("{:.1f}".format)


def draw_days(slots, rng):
    """Five classes of zero-mean circadian and binary days, whose mix changes every 100 days."""
    hours = np.arange(slots) * 24 / slots
    labels = np.concatenate([rng.choice(5, 100, p=rng.dirichlet([0.5] * 5)) for _ in range(6)])
    real = 0.5 * rng.normal(size=(600, slots))
    for k in range(5):
        kernel = cpd.Circadian(
            lengthscale=rng.uniform(0.5, 2), coefficients=rng.normal([2, 0, 0, 0, 0], 0.5)
        )
        real[labels == k] += rng.multivariate_normal(
            0 * hours, kernel(hours[:, None]), np.sum(labels == k)
        )
    binary = 1.0 * (rng.uniform(size=real.shape) < rng.uniform(size=(5, slots))[labels])
    kinds = {"real": "real", "binary": "binary"}
    return cpd.Days(pd.RangeIndex(600), {"real": real, "binary": binary}, kinds, hours)


def mixed_days(options):
    """Table 4.2: the F1 in hindsight with a margin of ten days, and the false alarms online.

    These are means of five seeds. `ruptures` works offline, and is told the number of changes.
    """
    records = []
    for slots, seed in itertools.product((2, 10, 50), options.seeds(5)):
        days = draw_days(slots, np.random.default_rng(seed))
        chances = cpd.DayProfiles.fit(days, 5, zero_mean=True, restarts=2).probabilities(days)
        raw = tasks.standardise(np.hstack(list(days.values.values())))
        online = {
            "Classes first": cpd.detect_from_classes(chances),
            "Plain": cpd.detect(raw),
            "Two principal components": cpd.detect(np.linalg.svd(raw, False)[0][:, :2]),
        }
        record = {"Slots of each type": slots}
        for name, result in online.items():
            record[f"{name}: F1"] = cpd.f1_score(result.changepoints, EVENTS, 10)
            record[f"{name}: false alarms"] = scored(result)["false_alarms"]
        found = ruptures.KernelCPD("rbf", min_size=5).fit(raw).predict(len(EVENTS))[:-1]
        records.append(record | {"ruptures: F1": cpd.f1_score(found, EVENTS, 10)})
    return pd.DataFrame(records).groupby("Slots of each type").mean()


def class_counts(options):
    """Table 4.1: each fixed number of classes, on days of 24 slots that have five.

    These are means of five seeds, with two restarts of EM. Lower criteria are better.
    """
    fits, scores = {}, {"Point estimate": {}, "Default": {}}
    for seed, classes in itertools.product(options.seeds(5), range(2, 8)):
        days = draw_days(24, np.random.default_rng(seed))
        profiles = cpd.DayProfiles.fit(days, classes, zero_mean=True, restarts=2)
        fit, chances = profiles.log_likelihood, profiles.probabilities(days)
        fits[seed, classes] = {
            "Log likelihood": fit,
            "BIC": profiles.criteria[classes],
            "AIC": 2 * (profiles.num_parameters - fit),
        }
        for own, model in zip(scores.values(), (cpd.PointEstimates(), None), strict=True):
            own[seed, classes] = scored(cpd.detect_from_classes(chances, model))
    fits = pd.DataFrame(fits).T
    table, false_alarms = fits.groupby(level=1).mean(), 0
    for name, own in scores.items():
        means = pd.DataFrame(own).T.groupby(level=1).mean()
        table[f"{name}: rate, delay"] = rate_and_delay(means)
        false_alarms += means["false_alarms"]
    table["False alarms"] = false_alarms
    for criterion in ("BIC", "AIC"):
        chosen = fits[criterion].unstack().idxmin(axis=1).value_counts()
        table[f"Seeds on which {criterion} chooses it"] = chosen.reindex(table.index, fill_value=0)
    return table.rename_axis("Classes")


def draw(result, top, path):
    figure, (above, below) = plt.subplots(
        2, sharex=True, figsize=(9, 4.5), height_ratios=[2, 1], layout="constrained"
    )
    top(above)
    below.plot(
        result.index, result.run_length, color=BLUE, linewidth=1, label="most probable run length"
    )
    raised = [alarm.raised_at for alarm in result.alarms]
    below.plot(raised, np.zeros(len(raised)), "^", color=ORANGE, label="alarm", clip_on=False)
    for position in result.changepoints:
        above.axvline(position, color="0.2", linewidth=0.6)
    above.set_title("Vertical lines are the change points in hindsight", fontsize=10)
    below.set_ylabel("steps")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def well_log(options):
    """Unbounded classes, with an expected length of a million. Some changes are outliers."""
    values = loadmat(options.data / "well_log.mat")["well"].ravel().astype(float)
    model = cpd.UnboundedClasses.from_data(values)
    result, labels = cpd.detect(values, model, expected_length=1e6), model.classify(values)

    def top(ax):
        ax.scatter(result.index, values / 1000, 2, labels % 10, cmap="tab10", vmin=0, vmax=10)
        ax.set_ylabel("response (thousands), by class")

    draw(result, top, options.figures / "well_log.png")
    return pd.DataFrame(
        {"Classes": labels.max() + 1, "Changes": len(result.changepoints)}, ["Found"]
    )


def bike_routines(options):
    """Hourly rentals. The changes come at the starts and ends of winters, and at Christmas."""
    table = pd.read_csv(options.data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
    table.index = table["dteday"] + pd.to_timedelta(table["hr"], "h")
    result = cpd.detect_routine_changes(table, counts=["casual", "registered"])

    def top(ax):
        daily, labels = table["cnt"].resample("D").sum(), result.probabilities.to_numpy().argmax(1)
        ax.scatter(daily.index, daily, 8, labels, cmap="tab10", vmin=0, vmax=10)
        ax.set_ylabel("rentals a day, by profile")

    draw(result, top, options.figures / "bike_routines.png")
    found = {"Classes": result.profiles.num_classes, "Changes": len(result.changepoints)}
    return pd.DataFrame(found, ["Found"])


def detector_speed(options):
    """Seconds beside the unpruned detector of `changepoint`, whose time grows as a square."""
    rng = np.random.default_rng(0)
    series = np.repeat(rng.normal(0, 3, 500), 200) + rng.normal(size=100_000)

    def unpruned(values):
        peer = changepoint.Bocpd(changepoint.NormalGamma(), 100.0)
        for value in values:
            peer.step(value)

    short, long = (running.timed(cpd.detect, series[:length])[0] for length in (10_000, 100_000))
    theirs, _ = running.timed(unpruned, series[:10_000])
    found = {
        "Ours, 10,000 points": short,
        "Ours, 100,000": long,
        "Theirs, 10,000": theirs,
        "Theirs over ours at 100,000, extrapolated": 100 * theirs / long,
    }
    return pd.DataFrame(found, ["Seconds"])
