"""Measure speed, scale and the defaults, and write the tables and figure of docs/performance.md."""

import re
import warnings
from pathlib import Path

import calibration
import pandas as pd
import robustness
import scale
import speed
import tasks

TABLES = (
    speed.races,
    speed.parts,
    speed.repeats,
    scale.growth,
    robustness.awkward,
    calibration.calibration,
)


def markdown(table):
    def cell(value):
        if isinstance(value, str):
            return value
        if pd.isna(value):
            return ""
        if abs(value) >= 100 or float(value).is_integer():
            return f"{value:,.0f}"
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.3g}"

    rows = [["", *table.columns], ["---"] * (1 + table.shape[1])]
    rows += [[name, *map(cell, values)] for name, values in table.iterrows()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def write_table(page, name, table):
    """Print a table, and put it in its slot on a page, if there is one."""
    text = markdown(table)
    print(text, flush=True)
    if page is not None:
        slot = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        page.write_text(slot.sub(rf"\1\n{text}\n\2", page.read_text("utf-8")), "utf-8")


def main():
    tables = {each.__name__: each for each in TABLES}
    parser = tasks.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--tune", action="store_true", help="only try the peers' recipes")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.tune:
        return speed.tune(options)
    for name in options.only:
        write_table(options.docs / "performance.md", name, tables[name](options))


if __name__ == "__main__":
    main()
