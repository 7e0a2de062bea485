"""Alarms, false alarms and speed of `cpd`, after Sec. 4.3 of the thesis. It needs the extra
"benchmarks"."""

import time
from pathlib import Path

import changepoint
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import ruptures
import tasks
from scipy.io import loadmat

from gpflow_hetero import cpd

EVENTS = [100, 200, 300, 400, 500]
# An alarm counts until the next change, as in the thesis.
HORIZON = 100
BLUE, ORANGE = "#1b6ca8", "#d9822b"


def flat_rows(flatness, rng, lengths=(100,) * 6):
    return np.vstack([rng.dirichlet(rng.uniform(0, flatness, 20), rows) for rows in lengths])


def flat(options):
    table = {}
    for flatness in (2, 3, 4, 10):
        results = [
            cpd.detect_from_classes(flat_rows(flatness, np.random.default_rng(s)))
            for s in range(20)
        ]
        table[flatness] = pd.DataFrame(
            [cpd.score_alarms(r.alarms, EVENTS, HORIZON) for r in results]
        ).mean()
    print(pd.DataFrame(table).round(2))


def samples(options):
    """Table 4.3. The thesis's tiny hazards need every hypothesis to be kept."""
    table = {}
    for flatness in (2, 3, 4, 10):
        scores = {}
        for seed in range(options.seeds):
            rows = flat_rows(flatness, np.random.default_rng(seed))
            detectors = {
                "point estimate, 1e20": (cpd.PointEstimates(), 1e20),
                "point estimate": (cpd.PointEstimates(), 100),
                **{f"S = {S}": (cpd.Multinomial(S, seed=seed), 10.0**S) for S in (10, 50, 100)},
                "full posterior": (cpd.FullPosterior(), 100),
                "default": (None, 100),
            }
            for name, (model, length) in detectors.items():
                most = 100 if length == 100 else len(rows)
                found = cpd.detect_from_classes(
                    rows, model, expected_length=length, max_hypotheses=most
                )
                scores.setdefault(name, []).append(cpd.score_alarms(found.alarms, EVENTS, HORIZON))
        table |= {(name, flatness): pd.DataFrame(runs).mean() for name, runs in scores.items()}
    print(pd.DataFrame(table).T.unstack().round(2).to_string())


def quiet(options):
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
    print(pd.Series({name: 1000 * len(result.alarms) / T for name, result in results.items()}))


def mixed_days(slots, rng):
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


def mixed(options):
    records = []
    for slots in (2, 10, 50):
        for seed in range(options.seeds):
            days = mixed_days(slots, np.random.default_rng(seed))
            chances = cpd.DayProfiles.fit(days, 5, zero_mean=True, restarts=2).probabilities(days)
            raw = tasks.standardise(np.hstack(list(days.values.values())))
            components = np.linalg.svd(raw, full_matrices=False)[0][:, :2]
            online = {
                "hierarchical": cpd.detect_from_classes(chances),
                "plain": cpd.detect(raw),
                "PCA": cpd.detect(components),
            }
            for name, result in online.items():
                scores = cpd.score_alarms(result.alarms, EVENTS, HORIZON)._asdict()
                records.append(
                    {
                        "slots": slots,
                        "method": name,
                        **scores,
                        "f1": cpd.f1_score(result.changepoints, EVENTS, 10),
                    }
                )
            # It works offline, and is told the number of changes.
            found = ruptures.KernelCPD("rbf", min_size=5).fit(raw).predict(len(EVENTS))[:-1]
            records.append(
                {"slots": slots, "method": "ruptures", "f1": cpd.f1_score(found, EVENTS, 10)}
            )
    print(pd.DataFrame(records).groupby(["slots", "method"], sort=False).mean().round(2))


def orders(options):
    """Table 4.1: each fixed number of classes, on days that have five."""
    records = []
    for seed in range(options.seeds):
        days = mixed_days(24, np.random.default_rng(seed))
        for classes in range(2, 8):
            profiles = cpd.DayProfiles.fit(days, classes, zero_mean=True, restarts=2)
            fit, chances = profiles.log_likelihood, profiles.probabilities(days)
            record = {"seed": seed, "classes": classes, "log likelihood": fit}
            record |= {
                "BIC": profiles.criteria[classes],
                "AIC": 2 * (profiles.num_parameters - fit),
            }
            for name, model in {"point": cpd.PointEstimates(), "default": None}.items():
                alarms = cpd.detect_from_classes(chances, model).alarms
                scores = cpd.score_alarms(alarms, EVENTS, HORIZON)._asdict()
                record |= {f"{name}: {key}": value for key, value in scores.items()}
            records.append(record)
    table = pd.DataFrame(records).set_index(["seed", "classes"])
    print(table.groupby("classes").mean().round(2).to_string())
    for criterion in ("BIC", "AIC"):
        print(criterion, "chooses", table[criterion].unstack().idxmin(axis=1).tolist())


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
    values = loadmat(options.data / "well_log.mat")["well"].ravel().astype(float)
    model = cpd.UnboundedClasses.from_data(values)
    result, labels = cpd.detect(values, model, expected_length=1e6), model.classify(values)
    print(
        f"{labels.max() + 1} classes, {len(result.changepoints)} changes,",
        f"{len(result.alarms)} alarms",
    )

    def top(ax):
        ax.scatter(result.index, values / 1000, 2, labels % 10, cmap="tab10", vmin=0, vmax=10)
        ax.set_ylabel("response (thousands), by class")

    draw(result, top, options.figures / "well_log.png")


def bikes(options):
    table = pd.read_csv(options.data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
    table.index = table["dteday"] + pd.to_timedelta(table["hr"], "h")
    result = cpd.detect_routine_changes(table, counts=["casual", "registered"])
    print(result.profiles, f"{len(result.alarms)} alarms", *(d.date() for d in result.changepoints))

    def top(ax):
        daily, labels = table["cnt"].resample("D").sum(), result.probabilities.to_numpy().argmax(1)
        ax.scatter(daily.index, daily, 8, labels, cmap="tab10", vmin=0, vmax=10)
        ax.set_ylabel("rentals a day, by profile")

    draw(result, top, options.figures / "bike_routines.png")


def speed(options):
    rng = np.random.default_rng(0)
    series = np.repeat(rng.normal(0, 3, 500), 200) + rng.normal(size=100_000)

    def timed(run, length):
        began = time.perf_counter()
        run(series[:length])
        return time.perf_counter() - began

    def unpruned(values):
        peer = changepoint.Bocpd(changepoint.NormalGamma(), 100.0)
        for value in values:
            peer.step(value)

    ours = [timed(cpd.detect, length) for length in (10_000, 100_000)]
    theirs = [timed(unpruned, length) for length in (5_000, 10_000)]
    print(f"ours: {ours[0]:.1f} s at 10,000 and {ours[1]:.1f} s at 100,000")
    print(f"changepoint: {theirs[0]:.1f} s at 5,000 and {theirs[1]:.1f} s at 10,000")
    print(f"ratio at 100,000, extrapolating theirs as a square: {100 * theirs[1] / ours[1]:.0f}")


def main():
    everything = (flat, samples, quiet, mixed, orders, well_log, bikes, speed)
    parts = {part.__name__: part for part in everything}
    parser = tasks.arguments(__doc__, seeds=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--figures", type=Path, default=Path("build"))
    options = parser.parse_args()
    options.figures.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        print(f"\n{name}", flush=True)
        parts[name](options)


if __name__ == "__main__":
    main()
