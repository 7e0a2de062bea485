"""A program written against a release must keep working. Additions are free."""

import pytest

import gpflow_hetero as gh
from gpflow_hetero import likelihoods as lk
from tests.released.interface import SNAPSHOT, breaks, broken_arguments, snapshot


def broken(lines):
    return [f"{line}: {reason}" for line in lines for reason in breaks(line)]


def test_no_released_name_or_argument_has_gone():
    found = broken(SNAPSHOT.read_text().splitlines())
    assert not found, "\n".join(found)


def test_a_new_snapshot_can_be_written_and_holds():
    lines = snapshot()
    assert "hook gpflow_hetero.likelihoods:OutputLikelihood._adapt(self, X, y)" in lines
    assert not broken(lines)


@pytest.mark.parametrize(
    ("present", "reasons"),
    [
        (lambda a, b=1, *, c=2, **renamed: 0, []),
        (lambda a=0, b=1, new=3, c=2, *, newer=4, **rest: 0, []),
        (lambda a, b=1, **rest: 0, ["c is gone"]),
        (lambda a, b=1, *, c=2: 0, ["variadic keyword is gone"]),
        (lambda a, renamed=1, *, c=2, **rest: 0, ["b is gone"]),
        (lambda a, new=3, b=1, *, c=2, **rest: 0, ["b has moved"]),
        (lambda a, *, b=1, c=2, **rest: 0, ["b has become keyword-only"]),
        (lambda a, /, b=1, *, c=2, **rest: 0, ["a has become positional-only"]),
        (lambda a, b, *, c=2, **rest: 0, ["b has become required"]),
        (lambda a, b=1, *, new, c=2, **rest: 0, ["new has become required"]),
    ],
)
def test_only_changes_that_break_a_call_are_reported(present, reasons):
    assert list(broken_arguments(lambda a, b=1, *, c=2, **rest: 0, present)) == reasons


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (gh, "__all__", gh.__all__[1:]),
        (gh, "History", type("History", (), {})),
        (gh.History, "steps", lambda self: 0),
        (gh.History, "to_frame", property()),
        (gh.GPModule, "from_model", lambda self, model, data=None: 0),
        (lk.OutputLikelihood, "_cdf", lambda self, X, F, y, upper=False: 0),
        (lk.OutputLikelihood, "__abstractmethods__", frozenset(["_cdf"])),
    ],
)
def test_a_break_is_noticed(owner, name, value, monkeypatch):
    lines = SNAPSHOT.read_text().splitlines()
    before = broken(lines)
    monkeypatch.setattr(owner, name, value)
    assert set(broken(lines)) > set(before)


def test_a_module_that_has_moved_is_noticed():
    assert breaks("name gpflow_hetero.moved:Report") == ["gpflow_hetero.moved is gone"]
