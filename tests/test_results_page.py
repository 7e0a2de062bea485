"""The command that writes docs/results.md."""

import re
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

from benchmarks import __main__ as command
from benchmarks import publishing, running


def test_the_page_shows_or_lists_every_published_table():
    page = publishing.PAGE.read_text("utf-8")
    assert page == publishing.rendered()
    records = publishing.read("measured")[1:]
    titles = {title for title, *_ in records}
    assert titles | {"measured"} == {path.stem for path in publishing.RESULTS.iterdir()}
    assert titles <= {*publishing.SLOT.findall(page), *re.findall(r"`(\w+)`", page)}
    assert {benchmark for _, benchmark, *_ in records} <= set(command.MODULE_OF)


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the published files, and a benchmark `effects` that counts its runs."""
    runs = []

    def effects(options):
        runs.append(options.quick)
        return pd.DataFrame({"Runs": len(runs)}, ["New"])

    module = SimpleNamespace(effects=effects)
    monkeypatch.setattr(command, "importlib", SimpleNamespace(import_module=lambda *_: module))
    monkeypatch.setattr(running, "in_a_process", lambda function, options: function(options))
    monkeypatch.setattr(publishing, "commit", lambda: "abc1234")
    monkeypatch.setattr(publishing, "hardware", lambda: "an abacus")
    folder = shutil.copytree(publishing.RESULTS, tmp_path / "published")
    monkeypatch.setattr(publishing, "PAGE", shutil.copy(publishing.PAGE, folder / "page.md"))
    monkeypatch.setattr(publishing, "RESULTS", folder)
    monkeypatch.setattr(publishing, "ROOT", tmp_path)
    return lambda: {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def test_one_benchmark_rewrites_only_its_own_table(copy):
    before = copy()
    command.main(["--only", "effects"])
    after = copy()
    assert {n for n in after if after[n] != before[n]} == {"effects.csv", "measured.csv", "page.md"}
    added = set(after["page.md"].splitlines()) - set(before["page.md"].splitlines())
    assert added - {"| --- | --- |"} == {
        "|  | Runs |",
        "| New | 1 |",
        "*`--only effects`, at commit abc1234, on an abacus.*",
    }


def test_a_quick_run_is_never_published_even_by_resuming(copy, tmp_path):
    before, arguments = copy(), ["--only", "effects", "--resume", str(tmp_path / "run")]
    command.main([*arguments, "--quick"])
    assert copy() == before
    for _ in range(2):
        command.main(arguments)
        assert publishing.read("effects") == [["", "Runs"], ["New", "2"]]
