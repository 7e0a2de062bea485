"""Saving and loading, from end to end."""

import os
from typing import Any

import gpflow
import numpy as np

from . import archive, limits, versions
from .describe import Describer
from .errors import Refusal, corrupt
from .rebuild import rebuild


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, a module, or a list or dict of them, to exactly `path`.

    The file appears whole or not at all, so a failure leaves an existing one as it was.

    :raises TypeError: if a part is of a class, or is a function, that is not registered.
    :raises ValueError: if `load` would refuse the file, as it does one past a limit.
    """
    describer = Describer()
    try:
        description = versions.stamp(describer.description(obj))
        text, arrays = archive.as_text(description), describer.arrays
        limits.check_text(text)
        limits.check_objects(description)
        # Rebuild it now, so that a file that would not load fails while the user has the model.
        rebuild(description, arrays)
    except Refusal as refusal:
        place = "the object" if refusal.index is None else describer.places[refusal.index]
        raise ValueError(
            f"Cannot save {place}, as it would not load: {refusal.detail}"
        ) from refusal
    archive.write(os.fspath(path), text, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code in the file is run.

    :raises ValueError: if the file is cut short, corrupt, foreign, newer or past a limit, holds a
        class that is not registered, or was made under another default float.
    """
    try:
        description, arrays = archive.read(os.fspath(path))
        limits.check_objects(description)
        _check_float(description)
        return rebuild(description, arrays)
    except Refusal as refusal:
        raise ValueError(f"{os.fspath(path)!r} {refusal.verdict}: {refusal.detail}") from refusal


def _check_float(description: dict[str, Any]) -> None:
    theirs, ours = description.get("float", ""), np.dtype(gpflow.default_float()).name
    if theirs not in (None, "float16", "float32", "float64"):
        raise corrupt("it does not say which float type it uses.")
    if theirs not in (None, ours):
        raise Refusal(
            f"holds {theirs} parameters",
            f"GPflow's default float is {ours}, and it cannot compute with both. "
            f"Call gpflow.config.set_default_float(np.{theirs}) before loading.",
        )
