"""A model's summary, in words and in the units of its data."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import gpflow
import numpy as np
import pandas as pd

from ..core.view import SparseGP
from ..likelihoods.varying import VaryingGaussian
from ..planning.inherit import plan_of
from ..tables.columns import shortened
from ..tables.frames import collected
from ..words import counted, listed
from .means import require_means
from .variance import NOISE, divide_variance

_ROWS = 1000
_WIDTH, _MOST_OUTPUTS = 100, 36
_PARTS_IN_ALL, _FEWEST_PARTS, _MOST_PARTS, _LEAST_SHARE = 48, 2, 8, 0.005
# What is worth a mention: the deviation of the log noise variance, and its tails' factor.
_LEAST_VARIATION, _LEAST_WIDENING = 0.2, 1.5


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What `model.summary()` returns. It shows as text, or as a table in a notebook.

    :ivar outputs: a row for each output, with its `likelihood` and the standard deviation of its
        `noise` in its own units, which is NaN for classes.
    :ivar shares: each part's share of each output's variance, with a column for each output. Its
        index has a kind ("input", "trend", "season", "detail", "group" or "noise") and a name.
    :ivar notes: the sentences above the table.
    :ivar discounted: the `row`, `column` and `value` of each wild cell, up to 100 in a column.
    """

    outputs: pd.DataFrame
    shares: pd.DataFrame
    notes: list[str]
    discounted: pd.DataFrame

    def __repr__(self) -> str:
        rows = [[*map(shortened, row[:2]), *row[2:]] for row in self._rows()]
        widths = [max(len(row[k]) for row in rows) + 2 for k in range(3)]
        lines = [line for note in self.notes for line in textwrap.wrap(note, _WIDTH)] + [""]
        for *cells, parts in rows[: 1 + _MOST_OUTPUTS]:
            start = "".join(map(str.ljust, cells, widths))
            indent = " " * len(start)
            lines += textwrap.wrap(parts, _WIDTH, initial_indent=start, subsequent_indent=indent)
        if (others := len(self.outputs) - _MOST_OUTPUTS) > 0:
            lines.append(f"The other {others} are in .outputs and .shares.")
        return "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ")

    def _repr_html_(self) -> str:
        header, *rows = self._rows()
        table = pd.DataFrame(rows, columns=header).to_html(index=False, justify="left", border=0)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # Notebooks take text between dollar signs for mathematics, except in these classes.
        return f'<div class="tex2jax_ignore mathjax_ignore">{notes}{table}</div>'

    def _rows(self) -> Iterator[list[str]]:
        yield ["Output", "Likelihood", "Noise", "Shares of the variance"]
        count = int(np.clip(_PARTS_IN_ALL // len(self.outputs), _FEWEST_PARTS, _MOST_PARTS))
        for name, (family, noise) in self.outputs.iterrows():
            shares = self.shares[name].drop(NOISE).droplevel(0).sort_values(ascending=False)
            named = shares[shares >= _LEAST_SHARE].iloc[:count]
            cells = [(shortened(part), share) for part, share in named.items()]
            if (others := shares.sum() - named.sum()) >= _LEAST_SHARE:
                cells.append(("others", others))
            cells.append(("noise", self.shares[name][NOISE]))
            parts = (
                f"{part} {share:.0%}".replace(" ", "\N{NO-BREAK SPACE}") for part, share in cells
            )
            yield [name, family, "" if np.isnan(noise) else f"±{_rounded(noise)}", ", ".join(parts)]


def summarise(gp: SparseGP, X: Any) -> Summary:
    """See `HeterogeneousSVGP.summary`."""
    require_means(gp.likelihood, "summary")
    X = _typical_rows(gp, X)
    noise, shares = divide_variance(gp, X)
    names = pd.Index(gp.output_names, name="output")
    families = [output.family_name for output in gp.outputs]
    outputs = pd.DataFrame({"likelihood": families, "noise": noise}, names)
    parts = pd.MultiIndex.from_tuples(shares, names=NOISE._fields)
    table = pd.DataFrame(shares.values(), parts, names).sort_index()
    cells = pd.DataFrame([*gp.wild.cells, *gp.model.outliers], columns=["row", "column", "value"])
    notes = [*_notes(gp), *_notes_on_noise(gp, X), *_notes_on_cells(cells)]
    return Summary(outputs, table, notes, cells)


def _typical_rows(gp: SparseGP, given: Any) -> np.ndarray:
    """Complete rows that are like the training data, each in a new group."""
    samples = [level.sample.numpy() for level in gp.levels if level.sample is not None]
    if gp.cells is not None and gp.cells.num_cells:
        samples.append(gp.cells.X.numpy())
    if given is not None:
        X = gp.encode_inputs(*collected(given))
        if len(X) < 2:
            raise ValueError(
                "summary needs rows that vary. Pass the training rows, or leave X out."
            )
    else:
        X = samples[0] if samples else gp.input_distribution().sample(_ROWS, len(gp.schema.names))
    X = X[np.resize(np.random.default_rng(0).permutation(len(X)), _ROWS)]
    X[:, gp.schema.group_positions] = np.nan
    return gp.filled(X).astype(gpflow.default_float())


def _notes(gp: SparseGP) -> Iterator[str]:
    names, rows = gp.schema.names, max(count or 0 for count in gp.counts())
    sizes = f"{counted(len(gp.output_names), 'output')} from {counted(len(names), 'input')}"
    # Streams and ensembles count each output's values, which may lie in different rows.
    is_exact = len(gp.output_names) == 1 or rows == gp.model.num_data
    seen = f" and {'' if is_exact else 'at least '}{counted(rows, 'row')}" if rows else ""
    yield f"{type(gp.model).__name__}: {sizes}{seen}."
    if not gp.is_fitted():
        yield "It has not been fitted, so these are only its starting values."
    yield from plan_of(gp).sentences()


def _notes_on_noise(gp: SparseGP, X: np.ndarray) -> Iterator[str]:
    varying, heavy = [], []
    for name, output in gp.likelihood.outputs.items():
        if not (isinstance(output, VaryingGaussian) and output.profile.is_learnt()):
            continue
        profile = output.profile
        parts = profile.parts(X)
        if parts.sum(axis=1).std() > _LEAST_VARIATION:
            varying.append((name, gp.schema.names[parts.std(axis=0).argmax()]))
        if profile.widening() > _LEAST_WIDENING:
            heavy.append(name)
    if varying:
        names, inputs = (_listed(each) for each in zip(*varying, strict=True))
        yield f"The noise of {names} varies, most with {inputs}."
    if heavy:
        yield f"The noise of {_listed(heavy)} has heavy tails."


def _notes_on_cells(cells: pd.DataFrame) -> Iterator[str]:
    if len(cells):
        named = (f"{shortened(name)} in row {shortened(str(row))}" for row, name, _ in cells.values)
        yield f"It discounts the wild values of {listed(named, most=5)}. See .discounted."


def _listed(names: Sequence[str]) -> str:
    return listed(map(shortened, names), most=3)


def _rounded(value: float) -> str:
    """To three digits, with no exponent unless it is extreme."""
    if 1e-4 <= value < 1e12:
        decimals = 2 - math.floor(math.log10(value))
        return f"{round(value, decimals):,.{max(decimals, 0)}f}"
    return f"{value:.3g}"
