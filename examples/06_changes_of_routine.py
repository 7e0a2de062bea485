# %% [markdown]
# # Notice a change of routine
#
# A phone counts steps, and notes whether its owner is at home. We learn the kinds of day in that
# record, and raise an alarm when their mix changes.
#
# The record is simulated, so that we know the answer. **This is not a validated clinical tool.** An
# alarm says that the data changed, and nothing about why.

# %%
import numpy as np
import pandas as pd

import gpflow_hetero as gh
from gpflow_hetero import cpd

rng = np.random.default_rng(0)
time = pd.date_range("2024-01-01", "2024-07-01", freq="h", inclusive="left", tz="Europe/Madrid")
change = pd.Timestamp("2024-05-06", tz=time.tz)

# Until the change, weekdays are spent at work. After it, every day is like a weekend.
works, hour = (time.dayofweek < 5) & (time < change), time.hour
out = np.where(works, (hour >= 8) & (hour <= 18), (hour >= 12) & (hour <= 14))
pace = np.select([works & hour.isin([8, 18]), out, hour >= 8], [2500, 400, 80], 2)
records = pd.DataFrame(
    {
        "steps": rng.negative_binomial(2, 2 / (2 + pace)),
        "at_home": rng.uniform(size=len(time)) < np.where(out, 0.1, 0.95),
    },
    index=time,
)
# A tenth of the hours have no row, and the phone is off for four days.
records = records.sample(frac=0.9, random_state=0).sort_index()
records = records.drop(records["2024-02-20":"2024-02-23"].index)
records.head()

# %% [markdown]
# ## In one call
#
# Name the columns by their type. The kinds of day are learnt up to `fit_until`, so the later alarms
# owe nothing to hindsight. A gap counts as missing, and not as zero.

# %%
columns = {"counts": ["steps"], "binary": ["at_home"]}
result = cpd.detect_routine_changes(records, fit_until="2024-03-31", **columns)
ax = gh.plotting.plot_day_profiles(result.profiles, "steps")

# %% [markdown]
# The *run length* is the number of days since the last change. It climbs while the routine holds,
# and falls once the evidence of a new one is strong enough.

# %%
ax = gh.plotting.plot_run_lengths(result)

# %%
pd.DataFrame(result.alarms)

# %% [markdown]
# ## Live
#
# A `RoutineDetector` takes rows as they come, and closes a day when the next one begins. You can
# keep it in a file between runs, with `gh.save` and `gh.load`.

# %%
detector = cpd.RoutineDetector.from_data(records[:"2024-03-31"], **columns)
for _, rows in records["2024-04-01":].resample("D"):
    for alarm in detector.update(rows):
        print(f"{alarm.raised_at:%d %B}: the routine changed on about {alarm.changed_at:%d %B}")

# %% [markdown]
# ## Against what really happened

# %%
scores = cpd.score_alarms(result.alarms, [change])
print(scores)

assert [a.raised_at for a in detector.alarms] == [a.raised_at for a in result.alarms]
assert scores.detection_rate == 1 and scores.false_alarms == 0
assert abs(result.changepoints[0] - change) <= pd.Timedelta(days=3)
