"""The published tables: a file for each in results/, and the slots that show them on the page."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
PAGE, RESULTS = ROOT / "docs" / "results.md", ROOT / "benchmarks" / "results"
SLOT = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def cells(table):
    """A DataFrame as rows of text, with its header first."""

    def cell(value):
        if isinstance(value, str):
            return value
        if pd.isna(value):
            return ""
        if abs(value) >= 100 or float(value).is_integer():
            return f"{value:,.0f}"
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.3g}"

    rows = [[str(name), *map(cell, values)] for name, values in table.iterrows()]
    return [[table.index.name or "", *map(str, table.columns)], *rows]


def markdown(rows):
    header, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def read(title):
    with (RESULTS / f"{title}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def write(title, rows):
    with (RESULTS / f"{title}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def commit():
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    is_edited = git("status", "--porcelain", "gpflow_hetero")
    return git("rev-parse", "--short", "HEAD") + (" with edits" if is_edited else "")


def hardware():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'a processor'}"


def keep(benchmark, tables, commit, hardware):
    """Replace one benchmark's tables, and the record of where they were measured."""
    header, *records = read("measured")
    records = [record for record in records if record[0] not in tables]
    for title, rows in tables.items():
        write(title, rows)
        records.append([title, benchmark, commit, hardware])
    write("measured", [header, *sorted(records)])


def rendered():
    """The page, with the kept table in each of its slots."""
    records = {title: record for title, *record in read("measured")}

    def filled(slot):
        source = "*`--only {}`, at commit {}, on {}.*".format(*records[slot[1]])
        return f"<!-- {slot[1]} -->\n\n{markdown(read(slot[1]))}\n{source}\n\n<!-- end -->"

    return SLOT.sub(filled, PAGE.read_text("utf-8"))


def write_page():
    PAGE.write_text(rendered(), "utf-8")
