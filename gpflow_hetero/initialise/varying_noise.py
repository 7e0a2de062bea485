"""Which outputs get a `NoiseProfile`, for `fit` to fill in."""

from typing import Any

from ..likelihoods import Gaussian
from ..likelihoods.noise_profile import NoiseProfile
from .table import Table

_RAMPS = 6


def add_noise_profiles(table: Table, setting: Any) -> None:
    if setting not in ("auto", True, False):
        raise ValueError(f"varying_noise must be 'auto', True or False, not {setting!r}.")
    if not setting:
        return
    counts = [0 if each.group else len(each.labels) or _RAMPS for each in table.schema.columns]
    for output in table.likelihood.outputs.values():
        if isinstance(output, Gaussian) and output.gaussian_noise() is not None:
            output.profile = NoiseProfile(counts)
