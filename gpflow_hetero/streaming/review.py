"""A stream's review of its past, which undoes what misleading early batches did.

A review fits the stream afresh, to the new batch and to rows drawn from its sketches. That makes
the stream its own pilot, at which stale sites are repaired as sites/sketch.py describes.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.batch import Batch, Rows
from ..optimise.steps import TrainingError
from ..sites.from_rows import observed_row_sites
from ..sites.probe import DRAWS, TOLERANCE, Probe, holds
from ..sites.sketch import PILOT_ROWS, share_for_a_site
from . import steps
from .absorb import fold_rows
from .past import drawn_from_sketch, probe_rows, recentre
from .restart import restart
from .trainer import Trainer
from .view import StreamGP

# A learnt kernel's knots lie at the rows' quantiles, so they must not fall as far behind.
_GROWTH, _GROWTH_WITH_ROWS = 2.0, 1.5
_FEWEST_FOR_AN_OUTPUT = 300
# The likelihood's statistics from about this many first rows are discounted, as the fit was poor.
_ROWS_FOR_A_FAIR_FIT = 100


def has_grown(gp: StreamGP) -> bool:
    """Whether an output has far more values, or squares of them, than it was reviewed with."""
    counts, _, variances = gp.moments()
    then, spreads = np.transpose([site.reviewed.numpy() for site in gp.model.memories])
    now, before = np.stack([counts, counts * variances]), np.stack([then, then * spreads])
    return bool(np.any((now >= (_GROWTH_WITH_ROWS if gp.held else _GROWTH) * before) & (now > 0)))


def is_due_with(gp: StreamGP, values: np.ndarray) -> bool:
    """Whether these further values [N, P] would bring a stream that holds rows to a review."""
    then = np.array([site.reviewed[0] for site in gp.model.memories])
    now = gp.moments()[0] + np.sum(~np.isnan(values), axis=0)
    return bool(np.any((now >= _GROWTH_WITH_ROWS * then) & (now > 0)))


def rows_to_start_from(gp: StreamGP, batch: Batch) -> Rows:
    """A few thousand that stand for the past and the batch."""
    shares = _shares(gp)
    return Batch.stacked([*_drawn(gp, shares), _thinned(gp, batch, shares)]).rows


def probe_sites(gp: StreamGP) -> dict[int, Probe]:
    """For each output whose site is approximate and could be made again. A Gaussian's is exact."""
    if gp.model.carry == "thesis":
        return {}
    each = zip(gp.outputs, gp.noises(), gp.site_points(), strict=True)
    return {
        p: Probe.of(output, gp.nugget_of(p), *points.rows(DRAWS))
        for p, (output, noise, points) in enumerate(each)
        if noise is None and output.has_samples and len(points.X)
    }


def stale_sites(
    gp: StreamGP, probes: Mapping[int, Probe], tolerance: float = TOLERANCE
) -> set[int]:
    """The outputs whose sites do not hold at the present fit."""
    stale = set()
    for p, f in gp.means_of({p: probe.X for p, probe in probes.items()}).items():
        true_loss = probes[p].true_loss(gp.outputs[p], gp.nugget_of(p), f)
        if not holds(probes[p].loss_by_site(f), true_loss, tolerance):
            stale.add(p)
    return stale


def review(trainer: Trainer, batch: Batch, probes: Mapping[int, Probe], stale: set[int]) -> bool:
    """Review the past, and say whether that has fitted the stream to its sites and the batch.

    :param stale: the outputs that are known to need new sites.
    """
    gp, model = trainer.gp, trainer.gp.model
    variances = gp.moments()[2]
    unknown = [p for p, site in enumerate(model.memories) if not site.reviewed[1] and variances[p]]
    gp.mark_reviewed()
    if not (probes or gp.first_options):
        return False
    everything = rows_to_start_from(gp, batch)
    if model.carry == "thesis":
        # Its site is made from q, whose meaning a new kernel would change.
        if gp.first_options is not None and unknown:
            restart(gp, *everything, only=unknown)
        return False
    past = max(points.mass.sum() for points in gp.site_points())
    model.parameter_summary.fade(past / (past + _ROWS_FOR_A_FAIR_FIT))

    # An inherited site may span the outputs, so it stays or goes with all of theirs.
    inherits = bool(probes) and any(store.precision.numpy().any() for store in model.inherited)
    # The outputs whose sites the pilot does without, and the share of their rows that it takes.
    loose = {p: share for p, share in _shares(gp).items() if p in probes or inherits}
    recalled = [probe_rows(gp, p, probe, loose[p]) for p, probe in probes.items()]
    if not _fit_pilot(trainer, _thinned(gp, batch, loose), loose, everything, recalled):
        recentre(gp, probes)
        # The sites are then the better record, and fresh values may still beat the learnt ones.
        return bool(loose and gp.first_options) and _fit_pilot(trainer, batch, {}, everything, [])

    # A site that is sure of itself draws a fit near, so only the pilot shows it up.
    counts = gp.moments()[0]
    empty = {p for p, probe in probes.items() if probe.is_empty(gp.outputs[p], counts[p])}
    stale = stale | stale_sites(gp, probes) | empty
    if stale and inherits:
        stale = set(loose)
        for store in model.inherited:
            store.fade(0.0)
    for p in sorted(stale):
        _remake_site(trainer, p)
    trainer.run(steps.fit_q_to_sites)
    return not loose


def _remake_site(trainer: Trainer, p: int) -> None:
    """About the present fit, from rows that are drawn from the sketch of the output at `p`."""
    gp, summary = trainer.gp, trainer.gp.model.parameter_summary
    (output, store), variables = gp.outputs_and_sites()[p], gp.summarised_variables()
    count = float(store.sketch.read().mass.sum())
    rows = drawn_from_sketch(gp, p, share_for_a_site(count))
    if not len(rows.X):
        return
    weight = count / len(rows.X)
    sites = observed_row_sites(gp, rows)[p].tempered(weight)
    summary.forget(variables, output.variables)
    summary.absorb(
        variables, lambda: weight * float(trainer.run(steps.expected_log_likelihood, rows))
    )
    store.clear()
    fold_rows(gp, p, sites, np.full(len(rows.X), weight), min(store.slots // 2, int(count)) + 1)


def _fit_pilot(
    trainer: Trainer, batch: Batch, shares: Mapping[int, float], start: Rows, recalled: list[Batch]
) -> bool:
    """Fit afresh, with a share of some outputs' rows for their sites, unless that does worse.

    :param start: rows from which to take the starting values.
    :param recalled: rows from the sites' own fits. The two fits are compared on those, since a
        sketch blurs sharp edges.
    """
    gp, test, learns = trainer.gp, Batch.stacked([*recalled, batch]), trainer.can_learn()
    rows = Batch.stacked([*_drawn(gp, shares), batch])
    before = trainer.compiler.snapshot()
    trainer.fit_q(batch)
    with _without_sites(gp, list(shares)):
        present = _bound(trainer, test)
        if gp.first_options is not None:
            restart(gp, *start)
        if not trainer.place_points(rows):
            trainer.run(steps.fit_q_to_sites)
        with contextlib.suppress(TrainingError):
            if learns:
                trainer.learn(rows, 1.0)
            else:
                trainer.fit_q(rows)
        is_better = _bound(trainer, test) + TOLERANCE * (len(test.X) - len(batch.X)) > present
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


def _bound(trainer: Trainer, rows: Batch) -> float:
    return np.nan_to_num(float(trainer.run(steps.bound_at_q, rows)), nan=-np.inf)


def _shares(gp: StreamGP) -> dict[int, float]:
    """Of each output's rows, that a pilot fit takes."""
    counts = gp.moments()[0]
    most = max(PILOT_ROWS / len(counts), _FEWEST_FOR_AN_OUTPUT)
    return dict(enumerate(most / np.maximum(counts, most)))


def _drawn(gp: StreamGP, shares: Mapping[int, float]) -> list[Batch]:
    return [drawn_from_sketch(gp, p, share) for p, share in shares.items()]


def _thinned(gp: StreamGP, batch: Batch, shares: Mapping[int, float]) -> Batch:
    """The batch, with only a share of some outputs' values."""
    X, Y = batch.X, batch.Y.copy()
    places = np.random.default_rng(0).permutation(len(X)) / len(X)
    for p, share in shares.items():
        Y[np.flatnonzero(places >= share)[:, None], gp.likelihood.columns[p]] = np.nan
    useful = ~np.isnan(gp.likelihood.values(Y)).all(axis=1)
    return batch._replace(Y=Y).take(useful)
