"""Format versions, and the migrations that bring an old file up to the present one."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .errors import Refusal, corrupt, foreign

Description = dict[str, Any]
Buffer = bytes | bytearray
State = dict[str, Any]
Migration = Callable[[State], type | None]

FORMAT, VERSION = "gpflow_hetero", 2

_migrations: defaultdict[tuple[int, type], list[Migration]] = defaultdict(list)


def migration(*classes: type, to: int) -> Callable[[Migration], Migration]:
    """Decorates what brings a saved instance up to a format version, from the one before.

    It changes the instance's attributes in place, by name. The parts that they hold are already
    in today's form. It applies to subclasses too. It returns any new class for the instance.
    The migrations of one class run in the order in which they are declared.
    """

    def add(migrate: Migration) -> Migration:
        for cls in classes:
            _migrations[to, cls].append(migrate)
        return migrate

    return add


def added(*classes: type, to: int, **defaults: Any) -> None:
    """The migration for new attributes, which get these values where a file lacks them."""
    migration(*classes, to=to)(lambda state: state.update(defaults | state))


def renamed(*classes: type, to: int, **new_names: str) -> None:
    """The migration for attributes that have other names, given as `old="new"`."""

    @migration(*classes, to=to)
    def rename(state: State) -> None:
        state.update({new: state.pop(old) for old, new in new_names.items()})


def upgrade(cls: type, state: State, version: int) -> type:
    """Change the state, and give the class that it is now for."""
    for to in range(version + 1, VERSION + 1):
        for base in reversed(cls.__mro__):
            for migrate in _migrations.get((to, base), ()):
                cls = migrate(state) or cls
    return cls


def stamp(description: Description) -> Description:
    return {"format": FORMAT, "version": VERSION, **description}


def check(description: Any) -> None:
    """Refuse a description that is not ours, or is from a later release."""
    if not isinstance(description, dict):
        raise corrupt("its description is not a JSON object.")
    if description.get("format") != FORMAT:
        raise foreign("its description does not name this format.")
    version = description.get("version")
    if type(version) is not int or version < 1:
        raise corrupt("its format version is not a positive whole number.")
    if version > VERSION:
        raise Refusal(
            "is from a newer release",
            f"it has format version {version}, and this release reads up to version {VERSION}. "
            "Upgrade gpflow_hetero.",
        )
