"""A stream's review of its past, which undoes what misleading early batches did.

Beside each output's site, which is precise but holds only near the fit of its day, a stream keeps a
sketch, which is coarse but owes nothing to any fit. A review fits the stream afresh to the new
batch and to rows drawn from the sketches. Any site that does not hold there is made again.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..optimise.steps import TrainingError
from ..sites.from_rows import observed_row_sites
from ..sites.probe import DRAWS, TOLERANCE, Probe, holds
from . import steps
from .absorb import fold_rows
from .past import drawn_from_sketch, probe_rows, recentre, stacked
from .restart import restart
from .trainer import Rows, Trainer
from .view import StreamGP

_PILOT_ROWS, _FEWEST_FOR_AN_OUTPUT = 3000, 300
# What the first rows said about a likelihood's parameters, they said under a poor fit.
_ROWS_FOR_A_FAIR_FIT = 100
_ROWS_FOR_A_SITE, _MOST_COPIES = 2000, 8


def has_doubled(gp: StreamGP) -> bool:
    """Whether an output has twice the values, or twice their squares, that it was reviewed with."""
    counts, _, variances = gp.moments()
    then, spreads = np.transpose([site.reviewed.numpy() for site in gp.model.memories])
    now, before = np.stack([counts, counts * variances]), np.stack([then, then * spreads])
    return bool(np.any((now >= 2 * before) & (now > 0)))


def rows_to_start_from(gp: StreamGP, batch: Rows) -> Rows:
    """A few thousand that stand for the past and the batch."""
    shares = _shares(gp)
    return stacked([*_drawn(gp, shares), _thinned(gp, batch, shares)])


def probe_sites(gp: StreamGP) -> dict[int, Probe]:
    """For each output whose site is approximate and could be made again. A Gaussian's is exact."""
    if gp.model.carry == "thesis":
        return {}
    each = zip(gp.likelihood.outputs.values(), gp.noises(), gp.site_points(), strict=True)
    return {
        p: Probe.of(output, gp.scatter_of(p), *points.rows(DRAWS))
        for p, (output, noise, points) in enumerate(each)
        if noise is None and output.has_samples and len(points.X)
    }


def stale_sites(
    gp: StreamGP, probes: Mapping[int, Probe], tolerance: float = TOLERANCE
) -> set[int]:
    """The outputs whose sites do not hold at the present fit."""
    outputs, stale = list(gp.likelihood.outputs.values()), set()
    for p, f in gp.means_of({p: probe.X for p, probe in probes.items()}).items():
        true_loss = probes[p].true_loss(outputs[p], gp.scatter_of(p), f)
        if not holds(probes[p].loss_by_site(f), true_loss, tolerance):
            stale.add(p)
    return stale


def review(trainer: Trainer, batch: Rows, probes: Mapping[int, Probe], stale: set[int]) -> bool:
    """Review the past, and say whether that has fitted the stream to its sites and the batch.

    :param stale: the outputs that are known to need new sites.
    """
    gp, model = trainer.gp, trainer.gp.model
    counts, _, variances = gp.moments()
    unknown = [p for p, site in enumerate(model.memories) if not site.reviewed[1] and variances[p]]
    gp.mark_reviewed()
    if not (probes or gp.recipe):
        return False
    shares, everything = _shares(gp), rows_to_start_from(gp, batch)
    if model.carry == "thesis":
        # Its site is made from q, whose meaning a new kernel would change.
        if gp.recipe is not None and unknown:
            restart(gp, *everything, only=unknown)
        return False
    past = max(points.mass.sum() for points in gp.site_points())
    model.parameter_summary.fade(past / (past + _ROWS_FOR_A_FAIR_FIT))

    # An inherited site may span the outputs, so it stays or goes with all of theirs.
    inherits = bool(probes) and any(store.precision.numpy().any() for store in model.inherited)
    loose = {p: share for p, share in shares.items() if p in probes or inherits}
    recalled = [probe_rows(gp, p, each, shares[p]) for p, each in probes.items()]
    if not _fit_pilot(trainer, _thinned(gp, batch, loose), loose, everything, recalled):
        recentre(gp, probes)
        # The sites are then the better record, and fresh values may still beat the learnt ones.
        return bool(loose and gp.recipe) and _fit_pilot(trainer, batch, {}, everything, [])
    outputs = list(gp.likelihood.outputs.values())
    stale = stale | stale_sites(gp, probes)
    stale |= {p for p, probe in probes.items() if probe.is_empty(outputs[p], counts[p])}
    if stale and inherits:
        stale = set(loose)
        for store in model.inherited:
            store.fade(0.0)
    for p in sorted(stale):
        _remake_site(trainer, p)
    trainer.run(steps.fit_q_to_sites)
    return not loose


def _fit_pilot(
    trainer: Trainer, batch: Rows, shares: Mapping[int, float], start: Rows, recalled: list[Rows]
) -> bool:
    """Fit afresh, with a share of some outputs' rows for their sites, unless that does worse.

    :param start: rows from which to take the starting values.
    :param recalled: rows from the sites' own fits. The two fits are compared on those, since a
        sketch blurs sharp edges.
    """
    gp, test, learns = trainer.gp, stacked([*recalled, batch]), trainer.can_learn()
    rows = stacked([*_drawn(gp, shares), batch])
    before = trainer.compiler.snapshot()
    trainer.fit_q(batch)
    with _without_sites(gp, list(shares)):
        present = _bound(trainer, test)
        if gp.recipe is not None:
            restart(gp, *start)
        if not trainer.place_points(rows):
            trainer.run(steps.fit_q_to_sites)
        with contextlib.suppress(TrainingError):
            trainer.learn(rows, 1.0) if learns else trainer.fit_q(rows)
        is_better = _bound(trainer, test) + TOLERANCE * (len(test[0]) - len(batch[0])) > present
    if not is_better:
        trainer.compiler.restore(before)
    return is_better


@contextlib.contextmanager
def _without_sites(gp: StreamGP, positions: Sequence[int]) -> Iterator[None]:
    model = gp.model
    stores = [model.memories[p] for p in positions]
    stores += [*model.inherited, model.parameter_summary] if positions else []
    kept = [(variable, variable.read_value()) for store in stores for variable in store.variables]
    for store in stores:
        store.fade(0.0)
    yield
    for variable, value in kept:
        variable.assign(value)


def _bound(trainer: Trainer, rows: Rows) -> float:
    return np.nan_to_num(float(trainer.run(steps.bound_at_q, rows)), nan=-np.inf)


def _shares(gp: StreamGP) -> dict[int, float]:
    """Of each output's rows, that a pilot fit takes."""
    counts = gp.moments()[0]
    most = max(_PILOT_ROWS / len(counts), _FEWEST_FOR_AN_OUTPUT)
    return dict(enumerate(most / np.maximum(counts, most)))


def _drawn(gp: StreamGP, shares: Mapping[int, float]) -> list[Rows]:
    return [drawn_from_sketch(gp, p, share) for p, share in shares.items()]


def _thinned(gp: StreamGP, batch: Rows, shares: Mapping[int, float]) -> Rows:
    """The batch, with only a share of some outputs' values."""
    X, Y = batch[0], batch[1].copy()
    places = np.random.default_rng(0).permutation(len(X)) / len(X)
    for p, share in shares.items():
        Y[np.flatnonzero(places >= share)[:, None], gp.likelihood.columns[p]] = np.nan
    useful = ~np.isnan(gp.likelihood.values(Y)).all(axis=1)
    return X[useful], Y[useful]


def _remake_site(trainer: Trainer, p: int) -> None:
    """Make an output's site from its sketch, about the present fit."""
    gp, (output, store) = trainer.gp, trainer.gp.outputs_and_sites()[p]
    count = store.sketch.read().mass.sum()
    rows = drawn_from_sketch(gp, p, min(_ROWS_FOR_A_SITE / max(count, 1), _MOST_COPIES))
    if not len(rows[0]):
        return
    weight, variables = count / len(rows[0]), gp.summarised_variables()
    gp.model.parameter_summary.forget(variables, output.variables)
    gp.model.parameter_summary.absorb(
        variables, lambda: weight * float(trainer.run(steps.expected_log_likelihood, rows))
    )
    store.clear()
    sites = observed_row_sites(gp, *rows)[p]
    fold_rows(gp, p, sites, weight, min(store.slots // 2 + 1, int(count) + 1))
