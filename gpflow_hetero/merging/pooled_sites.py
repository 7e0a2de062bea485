"""The pooling of a module that holds sites."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.batch import Batch
from ..core.level import groupings_of
from ..core.sites import Sites
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..sites.moving import moved_onto
from ..sites.pools import Census
from ..sites.probe import Probe
from ..sites.sketch import Sketch
from .disclosure import OPT_OUT, Rule, shared_rows


class SitePools:
    """:param gp: the model, and `flat` the view of it whose `sites` are to be pooled.

    :param rows: all those that the model has seen, if they are at hand. Otherwise its sites and
        sketches must tell how many there were, and where.
    :ivar counts: of each output's values, each by its weight.
    """

    def __init__(
        self, gp: SparseGP, flat: SparseGP, sites: Sequence[Sites], rows: Batch | None, least: int
    ) -> None:
        self._gp, self._flat, self._sites, self._rows, self._per_row = gp, flat, sites, rows, 1.0
        if rows is not None:
            self.rule = Rule.of_rows(gp, gp.schema, rows.rows, least)
            seen = ~np.isnan(gp.likelihood.values(rows.Y))
            self.counts = np.ceil(rows.weight @ seen).astype(int).tolist()
            self._shared = shared_rows(seen, self.rule.people)
            return
        self.counts = counts = _estimated_counts(gp, flat, sites)
        groups = max((each.count for each in groupings_of(gp.levels)), default=1)
        self._per_row = min(groups / max(counts), 1.0) if groups > 1 else 1.0
        census = Census.around(flat, sites, max(counts) * self._per_row)
        telling = map(_fewest_in_sketch, gp.outputs, gp.sketches(), counts)
        people = [math.ceil(count * self._per_row) for count in telling]
        self.rule = Rule(gp, gp.schema, census, counts, people, least)

    def sites(self, most: int) -> Iterator[Sites]:
        """One for each mixing of the functions, whose points are the centres of pools."""
        rule, alike = self.rule, defaultdict(list)
        for batch in (each for each in self._sites if len(each.points)):
            mixings, which = np.unique(batch.mixing, axis=0, return_inverse=True)
            for number, mixing in enumerate(mixings):
                alike[mixing.tobytes()].append(batch.take(which.ravel() == number))
        for sites in alike.values():
            used, indices = sites[0].mixing[0].any(axis=0), self._gp.likelihood.function_indices
            outputs = [p for p in rule.outputs if rule.counts[p] and used[list(indices[p])].any()]
            if not outputs:
                continue
            if self._rows is None:
                count = min(rule.counts[p] for p in outputs) * self._per_row
                census = Census.around(self._flat, sites, count)
            else:
                census = rule.census.take(~np.isnan(self._rows.Y[:, outputs]).all(axis=1))
            census = census._replace(X=rule.labels.blurred(census.X))
            points = census.points(self._flat, most, rule.least, rule.labels.usable)
            yield moved_onto(self._flat, sites, points, rule.labels.blurred)

    def sketch(self, p: int, most: int) -> Sketch | None:
        """A stream's own will do, unless its bins may each be one person's rows."""
        gp, rule, own = self._gp, self.rule, self._gp.sketches()[p]
        if p not in rule.outputs:
            return None
        if self._rows is not None and rule.counts[p]:
            (X, Y, weight, _), seen = self._rows, self._shared[:, p]
            people = rule.people.take(seen)
            # One heavy row would show through its bin's mean.
            if not people.are_enough or np.any(weight != 1):
                return None
            X, observed = gp.schema.anonymous(X[seen]), Y[seen][:, gp.likelihood.columns[p]]
            own = Sketch.of(gp.outputs[p], X, observed, gp.schema.label_counts, most, people)
        elif own is not None and self._per_row == 1.0 and own.mass.sum() >= rule.least:
            own = own.pooled(most, rule.least)
        else:
            return None
        own = own.relabelled(rule.labels.places(), rule.labels.schema.label_counts)
        return own.coarse(rule.least)


def _fewest_in_sketch(output: OutputLikelihood, sketch: Sketch | None, count: int) -> int:
    """The number of its telling rows (see `Rule`), as far as a sketch shows it."""
    if sketch is None or output.kind != "continuous" or not len(output.atoms):
        return count
    return round(sketch.mass @ sketch.shares_of_numbers()) or count


def known_counts(gp: SparseGP) -> Sequence[float | None]:
    """Of each output's values. `fit` notes them, where `num_data` tells only of the rows."""
    noted = getattr(gp.model, "input_gradients", None)
    return gp.counts() if noted is None or gp.sites_hold_all_data else noted.counts.tolist()


def _estimated_counts(gp: SparseGP, flat: SparseGP, sites: Sequence[Sites]) -> list[int]:
    """Those that the model knows, or else the rows that would give its sites their precision."""
    X, found = np.vstack([each.points.reshape(-1, len(gp.schema.names)) for each in sites]), []
    for count, (output, own) in zip(known_counts(gp), gp.outputs_and_functions(), strict=True):
        if count is None and not output.has_samples:
            raise ValueError(f"The rows cannot be counted. Pass data=, or set num_data. {OPT_OUT}")
        if count is None:
            shifts = ((each.mixing[..., own[0]], each.precision) for each in sites)
            total = sum(np.einsum("bk,bkslt,bl->", d, precision, d) for d, precision in shifts)
            probe = Probe.of(output, np.zeros((len(own),) * 2), X, flat.mean_at(X)[:, own])
            count = total / max(probe.curvature[:, 0, 0].mean(), 1e-300)
        found.append(round(count))
    return found
