# %% [markdown]
# # Notice a change of routine
#
# A phone counts steps. We go from its raw export to an alarm, and to what lies behind the alarm.
#
# The record is simulated, so that we know the answer. **This is not a validated clinical tool.** An
# alarm says that the data changed, and nothing about why.

# %%
import io

import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import cpd

rng = np.random.default_rng(7)
time = pd.date_range("2024-01-01", "2024-06-10", freq="10min", inclusive="left", tz="Europe/Madrid")
change = pd.Timestamp("2024-05-06", tz=time.tz)

# Someone walks to work on weekdays, and goes out at weekends. In May they stop leaving the house.
hour, weekend = time.hour, time.dayofweek >= 5
out = np.where(weekend, hour.isin([12, 13, 14]), hour.isin([8, 18])) & (time < change)
awake = (hour >= np.where(weekend, 9, 7)) & (hour < 23)
walks = rng.uniform(size=len(time)) < np.select([out, awake], [0.7, 0.3], 0.003)
# For a week in March, the phone is in a drawer.
walks &= (time < "2024-03-11") | (time >= "2024-03-18")
steps = 1 + rng.negative_binomial(2, 2 / (2 + np.where(out, 600, 70)))
export = pd.DataFrame({"time": time.tz_convert("UTC"), "steps": steps})[walks].to_csv(index=False)
print(export[:150])

# %% [markdown]
# ## Read the export
#
# It has a row for each bout of walking, and none for rest. Its times are in UTC, so we convert them
# to the owner's clock. Otherwise summer time would look like getting up an hour earlier.

# %%
records = pd.read_csv(io.StringIO(export), parse_dates=["time"], index_col="time")
records = records.tz_convert("Europe/Madrid")

# %% [markdown]
# ## Detect
#
# The export lists only hours with steps, so the others count as zero. The days up to `fit_until`
# are the history, which sets the threshold for the rate of false alarms that we accept. At one a
# year, about one record in three of this length has one. The seed above was chosen for having none,
# so expect some with other seeds.

# %%
options = {"counts": ["steps"], "false_alarms_per_year": 1}
result = cpd.detect_routine_changes(records, fit_until="2024-02-29", **options)
pd.DataFrame(result.alarms)

# %% [markdown]
# Below are the days themselves, the class of each, and the number of days since the last change.
# The detector has added a class for the days at home.

# %%
axes = gh.plotting.plot_routine(result, events=[change])

# %% [markdown]
# The week in the drawer raised no alarm. It is reported as a silence.

# %%
print(result.silences)

# %% [markdown]
# ## Explain
#
# The table compares the days before the change with those after it. Steps fell in every part of the
# waking day, and the plot shows that it is the outings that have gone.

# %%
alarm = next(each for each in result.alarms if each.raised_at >= change)
explanation = result.explain(alarm)
explanation.round(1)

# %%
ax = gh.plotting.plot_change(result, alarm)

# %% [markdown]
# ## Live
#
# A `RoutineDetector` takes rows as they come. With `grace=`, a day waits for rows that sync late.
# Keep the detector in a file between runs, with `gh.save` and `gh.load`.
#
# Before relying on its silence, ask what it could find. A size of 0.3 is a fall of 30%.

# %%
detector = cpd.RoutineDetector.from_data(records[:"2024-02-29"], grace="6h", **options)
detector.smallest_change().round(2)

# %%
for _, rows in records["2024-03-01":].resample("D"):
    for new in detector.update(rows):
        print(f"{new.raised_at:%d %B}: the routine changed on about {new.changed_at:%d %B}")

# %% [markdown]
# ## Against what really happened

# %%
scores = cpd.score_alarms(result.alarms, [change])
print(scores)

whole_day = explanation.set_index(["measure", "time_of_day"]).loc["total", "all day"]
assert detector.alarms == result.alarms
assert scores.detection_rate == 1 and scores.mean_delay <= 5 and scores.false_alarms == 0
assert result.changepoints == [change] and result.silences["days"].tolist() == [7]
assert whole_day["clear"] and whole_day["after"] < 0.4 * whole_day["before"]
assert result.latest_profiles.num_classes > result.profiles.num_classes
