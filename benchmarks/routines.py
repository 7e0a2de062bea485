"""Changes planted in a real step record and in generated ones, beside a CUSUM on daily totals."""

import copy

import numpy as np
import pandas as pd

from gpflow_hetero import cpd

from . import people, running

HISTORY, CHANGE, HORIZON, YEAR = 60, 90, 30, 365.25
# A Monday. Ninety days later, Madrid's clocks go forward.
START, ZONE = pd.Timestamp("2024-01-01"), "Europe/Madrid"
TRIALS = {"pedometer": 60, "regular": 25, "ordinary": 60, "irregular": 60, "streaky": 60}


def frame(steps, zone=None):
    times = pd.date_range(START, periods=steps.size, freq="h")
    times = times.tz_localize(zone, nonexistent="NaT", ambiguous="NaT")
    return pd.DataFrame({"steps": steps.ravel()}, times)[times.notna()]


def learnt(record, until):
    """A detector that has learnt from the history, and then watched up to a day."""
    day = (record.index.tz_localize(None) - START).days
    detector = cpd.RoutineDetector.from_data(
        record[day < HISTORY], counts=["steps"], false_alarms_per_year=1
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
    records["an unworn week"] = steps[:end] * ~np.isin(np.arange(end) - CHANGE, range(7))[:, None]

    detector = learnt(frame(steps), CHANGE)
    ours = {name: alarm_days(detector, frame(each)) for name, each in records.items()}
    zoned = frame(steps[:end], ZONE)
    ours["the clocks go forward"], records["the clocks go forward"] = (
        alarm_days(learnt(zoned, CHANGE), zoned),
        steps,
    )
    return {
        "ours": ours,
        "totals": {name: total_scores(each) for name, each in records.items()},
        "smallest": detector.result().smallest_change()["size"].tolist(),
    }


def patchy_trial(seed):
    """An irregular person, of whose days and hours 30% each have no row."""
    rng = np.random.default_rng(seed)
    steps = people.generated("irregular", rng)
    kept = (rng.uniform(size=steps.shape) < 0.7) & (rng.uniform(size=(len(steps), 1)) < 0.7)
    kept[0, 0] = True
    halved = np.vstack([steps[:CHANGE], rng.binomial(steps, 0.5)[CHANGE : CHANGE + 21]])
    quiet, changed = (frame(each)[kept.ravel()[: each.size]] for each in (steps, halved))
    detector = learnt(quiet, CHANGE)
    found = any(day >= CHANGE for day in alarm_days(detector, changed))
    return [found, yearly([alarm_days(detector, quiet)], len(steps))]


def yearly(alarms, days):
    return YEAR * np.mean([len(each) for each in alarms]) / (days - HISTORY)


def delays(alarms):
    """Each trial's alarms within the horizon, in days after the change."""
    return [[day - CHANGE for day in each if 0 <= day - CHANGE < HORIZON] for each in alarms]


def summary(alarms, is_a_change):
    """The share of trials with an alarm within the horizon, and their median delay."""
    first = [each[0] for each in delays(alarms) if each]
    share = f"{len(first) / len(alarms):.0%}"
    return f"{share}, {np.median(first):g}" if is_a_change and first else share


def planted(person, options):
    """A person's column of the table, the CUSUM's threshold, and the most repeated alarms."""
    seeds = range(5 if options.quick else TRIALS[person])
    cases = {f"{person} {seed}": (person, seed, options) for seed in seeds}
    trials = list(running.in_parallel(options, trial, cases).values())
    quiet = [each["totals"]["untouched"] for each in trials]
    days = len(quiet[0])
    rate = yearly([each["ours"]["untouched"] for each in trials], days)
    # The CUSUM is given hindsight: the lowest threshold that keeps it to our rate on these records.
    threshold = next(
        h for h in np.arange(2, 100, 0.1) if yearly([cusum(z, h) for z in quiet], days) <= rate
    )
    found, repeats = {"False alarms a year": f"{rate:.2f}"}, []
    for name in trials[0]["ours"]:
        ours = [each["ours"][name] for each in trials]
        found[name.capitalize()] = summary(ours, name in people.CHANGES)
        if name in people.CHANGES:
            theirs = [cusum(each["totals"][name], threshold) for each in trials]
            found[f"{name.capitalize()}: CUSUM"] = summary(theirs, name != "two hours later")
            repeats.append(np.mean([len(each) > 1 for each in delays(ours)]))
    fall, hours = np.median([each["smallest"] for each in trials], axis=0)
    found["Median `smallest_change()`"] = f"{fall:.0%}, {hours:.1f} h"
    return found, threshold, max(repeats)


def routines(options):
    """The second table has the pedometer's true record, repeated alarms and patchy records."""
    columns, thresholds, repeats = zip(*(planted(each, options) for each in TRIALS), strict=True)
    steps = people.pedometer(options.data)
    ours = alarm_days(learnt(frame(steps), CHANGE), frame(steps))
    theirs = cusum(total_scores(steps), thresholds[0])
    cases = {f"patchy {seed}": (seed,) for seed in options.seeds(60)}
    patchy = running.in_parallel(options, patchy_trial, cases)
    found, false_alarms = np.mean(list(patchy.values()), axis=0)
    others = {
        "Alarms a year on the pedometer's true record": yearly([ours], len(steps)),
        "The same for the CUSUM": yearly([theirs], len(steps)),
        "Largest share of trials in which a change drew two alarms": max(repeats),
        "Share of halvings found within three weeks in a patchy record": found,
        "False alarms a year in a patchy record": false_alarms,
    }
    return {
        "routines": pd.DataFrame(columns, [person.capitalize() for person in TRIALS]).T,
        "routine_alarms": pd.Series(others).to_frame("Value"),
    }
