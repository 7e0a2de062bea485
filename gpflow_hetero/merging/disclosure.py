"""What a module may hold: nothing about fewer than `min_rows` rows, or that many people.

This is disclosure control, as networks of health data practise it. It is not differential privacy.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..core.batch import Rows
from ..core.level import groupings_of
from ..core.points import input_scales
from ..core.pseudo_rows import PseudoRows
from ..core.sites import Sites
from ..core.view import SparseGP
from ..initialise.warps import no_warps
from ..kernels.features import Features
from ..likelihoods import OutputLikelihood
from ..sites.condensing import places_of, summed_at
from ..sites.pools import Census, moved_onto
from ..sites.probe import Probe
from ..sites.sketch import Sketch
from ..structure import copied
from ..tables.inputs import WITHHELD, input_title
from ..warning import DataWarning, warn
from .withheld import Labels, columns_of_people, people_of

_OPT_OUT = "If the data is not private, pass min_rows=1."


class Rule:
    """Pools each part of one model's module.

    :param least: the fewest rows, and people, in a pool.
    :param gp: the model, and `flat` the view of it whose `sites` are to be pooled.
    :param rows: all those that the model has seen, if they are at hand. Otherwise its sites and
        sketches must tell how many there were, and where.
    :ivar counts: of each output's values.
    :ivar outputs: the positions of those that may be shown, and `functions` theirs.
    """

    def __init__(
        self, gp: SparseGP, flat: SparseGP, sites: Sequence[Sites], rows: Rows | None, least: int
    ) -> None:
        self._gp, self._flat, self._sites, self._rows, self.least = gp, flat, sites, rows, least
        if rows is None:
            self.counts = _estimated_counts(gp, flat, sites)
            groups = max((each.count for each in groupings_of(gp.levels)), default=1)
            self._per_row = min(groups / max(self.counts), 1.0) if groups > 1 else 1.0
            self._census = Census.around(flat, sites, max(self.counts) * self._per_row)
            counts = map(_fewest_in_sketch, gp.outputs, gp.sketches(), self.counts)
            people = [math.ceil(count * self._per_row) for count in counts]
        else:
            self._seen, self._per_row = ~np.isnan(gp.likelihood.values(rows[1])), 1.0
            self._census = census_of(gp, rows)
            self.counts = self._seen.sum(axis=0).tolist()
            values = gp.likelihood.values(rows[1]).T
            people = [len({*self._census.people[own]}) for own in map(_telling, gp.outputs, values)]
        self.outputs = self._outputs_to_show(people)
        self.functions = sorted(
            {j for p in self.outputs for j in gp.likelihood.function_indices[p]}
        )
        for d in columns_of_people(gp.schema, self._census, least):
            raise ValueError(
                f"{input_title(gp.schema.names[d])} seems to name people, so a module must not "
                f"list it. Name it in groups=, or make the module with data=. {_OPT_OUT}"
            )
        _refuse_rare_inputs(gp, least)
        self.labels = Labels.of(gp.schema, self._census, least)
        hidden = self.labels.blurred(self._census.X) != self._census.X
        for d in np.flatnonzero(hidden.any(axis=0)):
            warn(
                f"{input_title(gp.schema.names[d])} has labels that fewer than {least} rows or "
                f"people have. The module calls them all {WITHHELD!r}, so an ensemble cannot tell "
                f"them apart. {_OPT_OUT}",
                DataWarning,
            )

    def sites(self, most: int) -> Iterator[Sites]:
        """One for each mixing of the functions, whose points are the centres of pools."""
        alike, usable, blurred = defaultdict(list), self.labels.usable, self.labels.blurred
        for batch in (each for each in self._sites if len(each.points)):
            mixings, which = np.unique(batch.mixing, axis=0, return_inverse=True)
            for number, mixing in enumerate(mixings):
                alike[mixing.tobytes()].append(batch.take(which.ravel() == number))
        for sites in alike.values():
            used, indices = sites[0].mixing[0].any(axis=0), self._gp.likelihood.function_indices
            outputs = [p for p in self.outputs if self.counts[p] and used[list(indices[p])].any()]
            if not outputs:
                continue
            if self._rows is None:
                count = min(self.counts[p] for p in outputs) * self._per_row
                census = Census.around(self._flat, sites, count)
            else:
                census = self._census.take(self._seen[:, outputs].any(axis=1))
            census = census._replace(X=blurred(census.X))
            points = census.points(self._flat, most, self.least, usable)
            yield moved_onto(self._flat, sites, points, blurred)

    def sketch(self, p: int, most: int) -> Sketch | None:
        """A stream's own will do, unless its bins may each be one person's rows."""
        gp, least, own = self._gp, self.least, self._gp.sketches()[p]
        if self._rows is not None and self.counts[p]:
            (X, Y), seen = self._rows, self._seen[:, p]
            X, observed = gp.schema.anonymous(X[seen]), Y[seen][:, gp.likelihood.columns[p]]
            people = self._census.people[seen], least
            own = Sketch.of(gp.outputs[p], X, observed, gp.schema.label_counts, most, people)
        elif own is not None and self._per_row == 1.0 and own.mass.sum() >= least:
            own = own.pooled(most, least)
        else:
            return None
        return own.relabelled(self.labels.places(), self.labels.schema.label_counts).coarse(least)

    def pseudo_rows(
        self, cells: SparseGP, rows: PseudoRows, most: int
    ) -> tuple[PseudoRows, np.ndarray] | None:
        """Outputs that were observed at different rows get pools of their own.

        The fit's covariance [J, J] about the pools' centres comes too, as they cannot show it.
        """
        alike, found, gaps = defaultdict(list), [], []
        for p in self.outputs:
            alike[(rows.outputs[p].mass > 0).tobytes()].append(p)
        # Those of a stream are means already. Any others may each be at a real row.
        people: np.ndarray | None
        if self._rows is not None:
            people = people_of(cells.schema, rows.X)
        else:
            are_means = cells.sites_hold_all_data and cells.pseudo_rows is not None
            people = None if are_means else np.arange(len(rows.X))
        for outputs in alike.values():
            mass = self._per_row * np.min([rows.outputs[p].mass for p in outputs], axis=0)
            if mass.sum() < self.least:
                continue
            blank = PseudoRows.blank(rows.X, cells.likelihood.function_indices).outputs
            own = [(rows.outputs if p in outputs else blank)[p] for p in range(len(blank))]
            census = Census(self.labels.blurred(rows.X), mass, people).take(mass > 0)
            own_rows = PseudoRows(rows.X, own).take(mass > 0)
            size = max(most // len(alike), 1)
            owner = census.pools(places_of(cells, census.X), size, self.least)
            X = census.centres(cells, owner, self.labels.usable)
            found.append(summed_at(cells, own_rows, owner, X, cells.mean_at))
            gaps.append(cells.mean_at(own_rows.X) - cells.mean_at(X)[owner])
        if not found:
            return None
        missed = np.vstack(gaps)
        return PseudoRows.concatenate(found), missed.T @ missed / len(missed)

    def _outputs_to_show(self, people: Sequence[int]) -> list[int]:
        least = self.least
        if max(people) < least:
            raise ValueError(
                f"The data has too few rows or people to hide any one of them: {max(people)}, "
                f"where min_rows is {least}. {_OPT_OUT}"
            )
        for name, count in zip(self._gp.output_names, people, strict=True):
            if 0 < count < least:
                warn(
                    f"The module leaves out {name!r}, which has values for too few rows or people: "
                    f"{count}, where min_rows is {least}. {_OPT_OUT}",
                    DataWarning,
                )
        return [p for p, count in enumerate(people) if not 0 < count < least]


def census_of(gp: SparseGP, rows: Rows) -> Census:
    return Census(rows[0], np.ones(len(rows[0])), people_of(gp.schema, rows[0]))


def coarse_kernel(kernel: Any, points: np.ndarray, functions: Sequence[int] | None) -> Any:
    """A copy whose default features come from a module's points, in place of quantiles of rows.

    :param functions: the rows of W to keep, if not all.
    """
    kernel = copied(kernel)
    if functions is not None and isinstance(kernel, gpflow.kernels.LinearCoregionalization):
        kernel.W = gpflow.Parameter(tf.gather(kernel.W, functions))
    for each in (kernel, *kernel.submodules):
        if isinstance(features := getattr(each, "features", None), Features):
            X = points[:, each.active_dims]
            features.warps.assign(no_warps(X))
            features.centres.assign(X.mean(axis=0))
            features.scales.assign(input_scales(X, np.flatnonzero(features.labels).tolist()))
            features.bent.assign(0 * features.bent)
            if features.learnt is not None:
                knots = np.linspace(-2, 2, features.learnt.knots.shape[1])
                features.learnt.knots.assign(0 * features.learnt.knots + knots)
    return kernel


def _refuse_rare_inputs(gp: SparseGP, least: int) -> None:
    """Their gaps have been filled from those few values."""
    inputs = getattr(gp.model, "input_distribution", None)
    for columns, copula in zip(inputs.columns, inputs.copulas, strict=True) if inputs else ():
        for d, margin in zip(columns, copula.margins, strict=True):
            if len(margin.values) < least:
                raise ValueError(
                    f"{input_title(gp.schema.names[d])} has only {len(margin.values)} value(s), "
                    f"which a module would give away. Fit the model without it. {_OPT_OUT}"
                )


def _telling(output: OutputLikelihood, y: np.ndarray) -> np.ndarray:
    """The rows that an output must have enough of: any that have amounts, or else all it has."""
    amounts = ~np.isnan(y) & ~np.isin(y, output.atoms)
    return amounts if output.kind == "continuous" and amounts.any() else ~np.isnan(y)


def _fewest_in_sketch(output: OutputLikelihood, sketch: Sketch | None, count: int) -> int:
    """The number of `_telling` rows, as far as a sketch shows it."""
    if sketch is None or output.kind != "continuous" or not len(output.atoms):
        return count
    return round(sketch.mass @ sketch.shares_of_numbers()) or count


def _estimated_counts(gp: SparseGP, flat: SparseGP, sites: Sequence[Sites]) -> list[int]:
    """Those that the model knows, or else the rows that would give its sites their precision."""
    noted = getattr(gp.model, "input_gradients", None)
    known = gp.counts() if noted is None or gp.sites_hold_all_data else noted.counts
    X, found = np.vstack([np.concatenate(each.points) for each in sites]), []
    for count, (output, own) in zip(known, gp.outputs_and_functions(), strict=True):
        if count is None and not output.has_samples:
            raise ValueError(f"The rows cannot be counted. Pass data=, or set num_data. {_OPT_OUT}")
        if count is None:
            shifts = ((each.mixing[..., own[0]], each.precision) for each in sites)
            total = sum(np.einsum("bk,bkslt,bl->", d, precision, d) for d, precision in shifts)
            probe = Probe.of(output, np.zeros((len(own),) * 2), X, flat.mean_at(X)[:, own])
            count = total / max(probe.curvature[:, 0, 0].mean(), 1e-300)
        found.append(round(count))
    return found
