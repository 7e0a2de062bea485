"""Day profiles that gain classes for a new routine, after Sec. 4.2.4."""

from dataclasses import replace

import numpy as np

from ..records.days import Days
from .mixture import DayProfiles, log_joint

_FEWEST_MEMBERS = 3


def with_new_classes(profiles: DayProfiles, days: Days, earlier: int) -> DayProfiles:
    """Add classes for those of these days that are likelier together than in any known class.

    As in Eq. 4.28, a class attracts a day in proportion to the days that it holds. The known
    classes keep their numbers and their profiles.

    :param earlier: the number of days that the known classes hold.
    """
    while (members := _new_members(profiles, days, earlier)) is not None:
        profiles = _with_class(profiles, days.take(members), earlier)
        days, earlier = days.take(~members), earlier + members.sum()
    return profiles


def _new_members(profiles: DayProfiles, days: Days, earlier: int) -> np.ndarray | None:
    """Hard EM for one new class. A day is judged by the other members, or it would always join."""
    members, positions = np.ones(len(days), bool), np.arange(len(days))
    for _ in range(3):
        if members.sum() < _FEWEST_MEMBERS:
            return None
        trials = (
            _with_class(profiles, days.take(members & (positions != day)), earlier)
            for day in positions
        )
        chosen = [log_joint(trial, days.take([day])).argmax() for day, trial in enumerate(trials)]
        members = np.equal(chosen, profiles.num_classes)
    return members if members.sum() >= _FEWEST_MEMBERS else None


def _with_class(profiles: DayProfiles, members: Days, earlier: int) -> DayProfiles:
    features = {n: each.with_class(members.values[n]) for n, each in profiles.features.items()}
    counts = np.append(earlier * profiles.weights, len(members))
    return replace(profiles, weights=counts / counts.sum(), features=features)
