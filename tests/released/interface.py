"""The public interface as lines of text, and the ways in which today's code breaks such a line.

At a release, run `python -m tests.released.interface` to rewrite the snapshot from `docs/api.rst`
and `docs/extending.md`. A line is one of these:

    name module:path                  an attribute, property or field
    call module:path(arguments)       what a program calls, where `=...` marks a default
    hook module:path(arguments)       what a program's subclass defines, and the package calls
    abstract module:path(hooks)       all that a subclass has to define
"""

import inspect
import re
from inspect import Parameter
from pathlib import Path
from pkgutil import resolve_name

SNAPSHOT = Path(__file__).with_name("interface.txt")
DOCS = Path(__file__).parents[2] / "docs"

_PROTOCOLS = ("__call__", "__getitem__", "__iter__", "__len__")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def snapshot():
    """The lines that describe the code as it is."""
    entries = re.findall(r"^\.\. auto(\w+):: (\S+)", (DOCS / "api.rst").read_text(), re.M)
    paths = {":".join(path.rsplit(".", 1)) for kind, path in entries if kind != "module"}
    for module in ["gpflow_hetero", *(path for kind, path in entries if kind == "module")]:
        paths |= {f"{module}:{name}" for name in resolve_name(module).__all__}
    lines = [line for path in sorted(paths) for line in _describe(path)]
    for name in re.findall(r"^\|[^|]*`(\w+)\(", (DOCS / "extending.md").read_text("utf-8"), re.M):
        path = f"gpflow_hetero.likelihoods:OutputLikelihood.{name}"
        lines.append(f"hook {path}{_arguments(resolve_name(path))}")
    return lines


def breaks(line):
    """How the code as it is would fail a program that relies on this line."""
    kind, path, arguments = re.fullmatch(r"(\w+) ([\w.:]+)(?:\((.*)\))?", line).groups()
    owner_path, name = re.fullmatch(r"(.*)[.:](\w+)", path).groups()
    try:
        owner = resolve_name(owner_path)
    except (ImportError, AttributeError):
        return [f"{owner_path} is gone"]
    if name in _fields(owner):
        return []
    if not hasattr(owner, name) or name not in getattr(owner, "__all__", [name]):
        return ["it is gone"]
    thing = getattr(owner, name)
    if kind == "name":
        return ["it has become a method"] if inspect.isfunction(thing) else []
    if kind == "abstract":
        added = thing.__abstractmethods__ - set(arguments.split(", "))
        return [f"a subclass must now define {hook}" for hook in sorted(added)]
    if not callable(thing):
        return ["it cannot be called"]
    if kind == "hook":
        # An optional argument is a break too, as a subclass's hook would not accept it.
        return [] if _arguments(thing) == f"({arguments})" else [f"it takes {_arguments(thing)}"]
    return list(broken_arguments(eval(f"lambda {arguments}: None"), thing))


def broken_arguments(released, present):
    """Why some call that `released` accepts would fail, or mean something else, with `present`."""
    old, new = _parameters(released), _parameters(present)
    for position, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if now is None:
            yield f"{name} is gone"
        elif was.kind <= was.VAR_POSITIONAL and list(new).index(name) != position:
            yield f"{name} has moved"
        elif now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            yield f"{name} has become {now.kind.description}"
    for name, now in new.items():
        if _is_required(now) and not (name in old and _is_required(old[name])):
            yield f"{name} has become required"


def _describe(path):
    thing = resolve_name(path)
    if not inspect.isclass(thing):
        yield _line(path, thing)
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("gpflow_hetero")]
    members = {name for base in ours for name in vars(base)} | set(_fields(thing))
    yield _line(path, thing) if members & {"__init__", "__new__"} else f"name {path}"
    if inspect.isabstract(thing):
        yield f"abstract {path}({', '.join(sorted(thing.__abstractmethods__))})"
    for name in sorted(members):
        if not name.startswith("_") or name in _PROTOCOLS:
            yield _line(f"{path}.{name}", getattr(thing, name, None))


def _line(path, thing):
    return f"call {path}{_arguments(thing)}" if callable(thing) else f"name {path}"


def _fields(thing):
    """A dataclass's fields. Those without a default are not attributes of the class."""
    return getattr(thing, "__dataclass_fields__", ())


def _arguments(function):
    bare = [
        Parameter(each.name, each.kind, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def _parameters(function):
    """By name, except for *args and **kwargs, whose names no caller uses."""
    return {
        each.kind.description if each.kind in _VARIADIC else each.name: each
        for each in inspect.signature(function).parameters.values()
    }


def _is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind not in _VARIADIC


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(snapshot()) + "\n")
