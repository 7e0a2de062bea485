"""Changes planted in a real step record and in generated ones, beside a CUSUM on daily totals."""

import copy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import people
import tasks

from gpflow_hetero import cpd

HISTORY, CHANGE, HORIZON, YEAR = 60, 90, 30, 365.25
# A Monday. Ninety days later, Madrid's clocks go forward.
START, ZONE = pd.Timestamp("2024-01-01"), "Europe/Madrid"
PEOPLE = ["pedometer", *people.GENERATED]


def frame(steps, zone=None):
    times = pd.date_range(START, periods=steps.size, freq="h")
    times = times.tz_localize(zone, nonexistent="NaT", ambiguous="NaT")
    return pd.DataFrame({"steps": steps.ravel()}, times)[times.notna()]


def learnt(record, until, rate):
    """A detector that has learnt from the history, and then watched up to a day."""
    day = (record.index.tz_localize(None) - START).days
    detector = cpd.RoutineDetector.from_data(
        record[day < HISTORY], counts=["steps"], false_alarms_per_year=rate
    )
    detector.update(record[(day >= HISTORY) & (day < until)])
    return detector


def alarm_days(detector, record):
    """The days after the history on which a copy of the detector raises alarms."""
    detector = copy.deepcopy(detector)
    detector.update(record[detector.open_day :])
    detector.close_day()
    days = [(alarm.raised_at.tz_localize(None) - START).days for alarm in detector.alarms]
    return [day for day in days if day >= HISTORY]


def total_scores(steps):
    """Log daily totals, standardised by the history's weekday means. Days of zeros are left out."""
    totals = pd.Series(steps.sum(axis=1))
    logs = np.log(totals.where(totals > 0))
    residuals = logs - logs.where(logs.index < HISTORY).groupby(logs.index % 7).transform("mean")
    return (residuals / residuals[:HISTORY].std(ddof=7)).tolist()


def cusum(scores, threshold):
    """Page's two-sided test for a shift of one standard deviation. It restarts after an alarm."""
    up = down = 0.0
    alarms = []
    for day, score in enumerate(np.nan_to_num(scores[HISTORY:]).tolist(), HISTORY):
        up, down = max(up + score - 0.5, 0.0), max(down - score - 0.5, 0.0)
        if max(up, down) > threshold:
            alarms.append(day)
            up = down = 0.0
    return alarms


def trial(person, seed, options):
    rng = np.random.default_rng(seed)
    if person == "pedometer":
        steps = people.shuffled(people.pedometer(options.data), rng)
    else:
        # These have no real change to shuffle away, and shuffling would undo their streaks.
        steps = people.generated(person, rng)
    end = CHANGE + HORIZON
    records = {"untouched": steps}
    for name, change in people.CHANGES.items():
        records[name] = np.vstack([steps[:CHANGE], change(steps, rng)[CHANGE:end]])
    records["unworn week"] = steps[:end] * ~np.isin(np.arange(end) - CHANGE, range(7))[:, None]

    detector = learnt(frame(steps), CHANGE, options.rate)
    ours = {name: alarm_days(detector, frame(each)) for name, each in records.items()}
    zoned = frame(steps[:end], ZONE)
    ours["clocks change"], records["clocks change"] = (
        alarm_days(learnt(zoned, CHANGE, options.rate), zoned),
        steps,
    )
    return {
        "ours": ours,
        "totals": {name: total_scores(each) for name, each in records.items()},
        "smallest": detector.result().smallest_change()["size"].tolist(),
    }


def yearly(alarms, days):
    return YEAR * np.mean([len(each) for each in alarms]) / (days - HISTORY)


def summary(alarms):
    """The share of trials with an alarm within the horizon, their median delay, and repeats."""
    delays = [[day - CHANGE for day in each if 0 <= day - CHANGE < HORIZON] for each in alarms]
    first = [each[0] for each in delays if each]
    return {
        "found": len(first) / len(alarms),
        "delay": np.median(first) if first else np.nan,
        "twice": np.mean([len(each) > 1 for each in delays]),
    }


def planted(person, options):
    trials = [
        tasks.resumed(
            options.resume,
            f"{person}_{options.rate:g}_{seed}",
            lambda seed=seed: trial(person, seed, options),
        )
        for seed in range(5 if options.quick else options.seeds)
    ]
    quiet = [each["totals"]["untouched"] for each in trials]
    days = len(quiet[0])
    rate = yearly([each["ours"]["untouched"] for each in trials], days)
    # The CUSUM is given hindsight: the lowest threshold that keeps it to our rate on these records.
    threshold = next(
        h for h in np.arange(2, 100, 0.1) if yearly([cusum(z, h) for z in quiet], days) <= rate
    )
    table = {}
    for name in trials[0]["ours"]:
        table[name, "ours"] = summary([each["ours"][name] for each in trials])
        table[name, "CUSUM"] = summary([cusum(each["totals"][name], threshold) for each in trials])
    fall, hours = np.median([each["smallest"] for each in trials], axis=0)
    print(f"\n{person}: {rate:.2f} false alarms a year; CUSUM threshold {threshold:.1f}")
    print(f"smallest change reported: a fall of {fall:.0%}, or {hours:.1f} hours")
    print(pd.DataFrame(table).T.unstack(sort=False).round(2).to_string(), flush=True)
    if person == "pedometer":
        unshuffled(threshold, options)


def unshuffled(threshold, options):
    steps = people.pedometer(options.data)
    ours = alarm_days(learnt(frame(steps), CHANGE, options.rate), frame(steps))
    for name, alarms in {"ours": ours, "CUSUM": cusum(total_scores(steps), threshold)}.items():
        print(f"unshuffled, {name}: {yearly([alarms], len(steps)):.1f} a year, on days {alarms}")


def main():
    parser = tasks.arguments(__doc__, seeds=60)
    parser.add_argument("--only", nargs="+", choices=PEOPLE, default=PEOPLE)
    parser.add_argument("--rate", type=float, default=1.0, help="false alarms a year to ask for")
    parser.add_argument("--resume", type=Path, help="a folder that keeps finished trials")
    parser.add_argument("--quick", action="store_true", help="five trials of each person")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*look unworn")
    for person in options.only:
        planted(person, options)


if __name__ == "__main__":
    main()
