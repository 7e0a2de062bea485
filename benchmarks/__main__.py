"""Run the benchmarks, keep their tables in benchmarks/results/ and show them in docs/results.md."""

import argparse
import importlib
from pathlib import Path

import pandas as pd

from . import publishing, running

# Each module's benchmarks. One is a function that takes `running.Options`. It returns a table, or
# several by name.
MODULES = {
    "strong": ["strong_signals", "every_split"],
    "scoreboard": ["scoreboard", "new_strong_tables", "wide_table"],
    "small_tables": ["small_tables"],
    "forecasts": [
        *("series", "spoilt_series", "further_records", "house_sales", "trains"),
        *("many_series", "years_ahead"),
    ],
    "calibration": ["calibration"],
    "robustness": ["awkward"],
    "amounts": ["amounts"],
    "survival": ["survival"],
    "effects": ["effects"],
    "effect_curves": ["effect_curves"],
    "real_studies": ["real_effects"],
    "gap": ["gap"],
    "rows": ["seattle", "imputation", "missing_inputs"],
    "local": ["maps", "map_race", "a_pass", "visits", "ratings", "long_series", "large_map"],
    "spoilt": ["spoilt_tables"],
    "divisions": ["divisions", "membership", "varying_noise"],
    "parts": ["housing_in_parts", "bikes_by_month", "streamed_visits"],
    "ensemble": ["modules_50", "modules_250", "modules_5000", "sunspot_modules", "banana_modules"],
    "continual": ["thesis_streams", "filtering"],
    "routines": ["routines"],
    "changepoints": [
        *("false_alarms", "flat_posteriors", "samples", "mixed_days", "class_counts"),
        *("well_log", "bike_routines", "detector_speed"),
    ],
    "plugin": ["own_loop", "one_row"],
    "speed": ["races", "steps", "repeats", "peer_recipes"],
    "scale": ["default_growth", "growth"],
}
MODULE_OF = {name: module for module, names in MODULES.items() for name in names}


def arguments(argv):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MODULE_OF, metavar="NAME", help="any of %(choices)s")
    add("--quick", action="store_true", help="run fewer cases, and only print the tables")
    add("--data", type=Path, default=Path("data"), metavar="DIR", help="the folder of data files")
    add("--resume", type=Path, metavar="DIR", help="a folder that keeps each finished measurement")
    add("--render", action="store_true", help="run nothing, and write the page from the tables")
    return parser.parse_args(argv)


def measure(name, given):
    """The benchmark's tables by name, as text, with the commit and the hardware."""
    benchmark = getattr(importlib.import_module(f".{MODULE_OF[name]}", __package__), name)
    folder = given.resume and given.resume / ("quick" if given.quick else "full") / name
    figures = publishing.ROOT / ("build" if given.quick else "docs") / "figures"
    figures.mkdir(parents=True, exist_ok=True)
    options = running.Options(given.data, given.quick, folder, figures)

    def run():
        source = publishing.commit(), publishing.hardware()
        # A process of its own keeps its threads, traces and peak memory from the next benchmark.
        found = running.in_a_process(benchmark, options)
        tables = {name: found} if isinstance(found, pd.DataFrame) else found
        return {title: publishing.cells(table) for title, table in tables.items()}, *source

    return running.resumed(options, "tables", run)


def main(argv=None):
    given = arguments(argv)
    if given.render:
        return publishing.write_page()
    for name in given.only or MODULE_OF:
        tables, commit, hardware = measure(name, given)
        for title, rows in tables.items():
            print(f"\n{title}\n\n{publishing.markdown(rows)}", flush=True)
        if not given.quick:
            publishing.keep(name, tables, commit, hardware)
            publishing.write_page()


if __name__ == "__main__":
    main()
