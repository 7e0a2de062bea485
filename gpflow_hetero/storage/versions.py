"""Format versions, and the migrations that bring an old file up to the present one."""

from collections.abc import Callable
from typing import Any

from .errors import Refusal, corrupt, foreign

Description = dict[str, Any]
Buffer = bytes | bytearray

FORMAT = "gpflow_hetero"

MIGRATIONS: list[Callable[[Description, Buffer], tuple[Description, Buffer]]] = []
"""The first turns version 1 into version 2, and so on. Appending one raises the version."""


def current() -> int:
    return len(MIGRATIONS) + 1


def stamp(description: Description) -> Description:
    return {"format": FORMAT, "version": current(), **description}


def check(description: Any) -> None:
    """Refuse a description that is not ours, or is from a later release."""
    if not isinstance(description, dict):
        raise corrupt("its description is not a JSON object.")
    if description.get("format") != FORMAT:
        raise foreign("its description does not name this format.")
    version = description.get("version")
    if type(version) is not int or version < 1:
        raise corrupt("its format version is not a positive whole number.")
    if version > current():
        raise Refusal(
            "is from a newer release",
            f"it has format version {version}, and this release reads up to version {current()}. "
            "Upgrade gpflow_hetero.",
        )


def upgrade(description: Description, arrays: Buffer) -> tuple[Description, Buffer]:
    version = description["version"]
    try:
        for migrate in MIGRATIONS[version - 1 :]:
            description, arrays = migrate(description, arrays)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise corrupt(f"it is not laid out as format version {version} is.") from error
    return description, arrays
