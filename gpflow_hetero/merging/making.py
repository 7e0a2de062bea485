"""Making a module from a fitted model."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import gpflow
import numpy as np

from ..core.batch import Batch
from ..core.copies import Weighing
from ..core.dependence import learn_copula
from ..core.marginals import mean_at
from ..core.prior import require_points
from ..core.sites import Sites, SiteTerm
from ..core.sources import view_of
from ..core.view import SparseGP
from ..sites.from_q import Directions, ratio_sites
from ..sites.from_rows import RowSites, observed_row_sites
from ..sites.moving import on_own_points
from ..sites.recovery import recovered_sites
from ..sites.sketch import Sketch
from ..state import State
from ..structure import copied, structure, variable_of
from ..tables.weights import counted_rows
from .detail import detail_of
from .disclosure import Rule, coarse_kernel
from .findings import Findings, ModuleOutput, landmarks_of
from .flattening import flattened, with_constant_noise
from .pooled import module_of_tables, redrawn, suits_tables
from .pooled_sites import SitePools
from .sizes import Sizes, usual_points
from .withheld import without_people

SiteKind = Literal["recovered", "plain"]


def checked_view(model: Any, every_row: bool = False) -> SparseGP:
    """The view of a model from which a module or a stream is to be made."""
    # State may hold either by design, as cells do for a missing value.
    learnt = (leaf for leaf in structure(model).leaves if not isinstance(leaf, State))
    if not all(np.isfinite(variable_of(leaf)).all() for leaf in learnt):
        raise ValueError("The model holds NaN or infinity. Fit it again.")
    gp = view_of(model, every_row)
    require_standard_predictions(gp)
    require_points(gp.prior())
    return gp


def rows_of(gp: SparseGP, data: Any, weights: Any = None) -> Batch | None:
    """The encoded rows that a model was fitted to, if the caller or the model has them."""
    if data is not None and gp.sites_hold_all_data:
        raise ValueError("A stream already holds what its data said. Leave out data=.")
    if data is None and weights is None:
        return gp.own_rows()
    if weights is None and getattr(gp.model, "weighing", None):
        own = gp.own_rows()
        if own is None or len(own.X) != len(gp.encode(data)[0]):
            raise ValueError("The model was fitted with weights. Pass them too, as weights=.")
        return own
    data, weight = counted_rows(data, weights)
    unit = gp.weighing.unit if gp.weighing else 1.0
    rows = Batch.of(*gp.encode(data), 1.0 if weight is None else weight.to_numpy() / unit)
    return rows if gp.held is None else gp.for_training(rows)


def make_module(
    model: SparseGP,
    rows: Batch | None,
    sizes: Sizes,
    kind: SiteKind = "recovered",
    compiled: RowSites | None = None,
) -> Findings:
    """Every module that a user gets is made here.

    :param compiled: for the model as it is.
    """
    found = _findings(model, rows, sizes, kind, compiled)
    if sizes.min_rows > 1:
        return found
    # A module of its ensemble must not take one heavy row for several.
    largest = max((model.weighing or Weighing()).largest, 1 if rows is None else rows.weight.max())
    return dataclasses.replace(found, largest_weight=float(largest))


def _findings(
    model: SparseGP, rows: Batch | None, sizes: Sizes, kind: SiteKind, compiled: RowSites | None
) -> Findings:
    if kind == "plain":
        rows, sizes = None, dataclasses.replace(sizes, pseudo_rows=0)
    if rows is not None and suits_tables(model, rows.X, sizes.min_rows):
        _require_values(rows)
        if model.copula is None and model.held is None:
            model.copula = learn_copula(model, *rows.rows, None)
        return module_of_tables(model, rows, sizes)
    if sizes.min_rows > 1 and model.weighing and (rows is None or not model.needs_rows):
        # Only weights are known, and one row may have had the largest.
        least = sizes.min_rows * math.ceil(model.weighing.largest)
        sizes = dataclasses.replace(sizes, min_rows=least)
    if rows is None and sizes.min_rows > 1 and kind != "plain" and (drawn := redrawn(model)):
        return module_of_tables(model, Batch.of(*drawn), sizes)
    return _module_of_sites(model, rows, sizes, kind, compiled)


def _module_of_sites(
    model: SparseGP, rows: Batch | None, sizes: Sizes, kind: SiteKind, compiled: RowSites | None
) -> Findings:
    gp = with_constant_noise(model)
    flat = flattened(gp)
    compiled = compiled if flat is model else None
    # Rows alone would not stand for all that a model with pseudo-rows has seen.
    own = None if gp.pseudo_rows is not None else rows
    if sizes.min_rows == 1:
        module = module_of(flat, own, kind, sizes.points, compiled)
        detail = detail_of(gp, sizes.pseudo_rows)
        return dataclasses.replace(module, schema=without_people(gp.schema), detail=detail)
    if (own := _rows_for_sites(flat, own, kind)) is None:
        sites = _sites_of_posterior(flat, kind)
    else:
        anonymous = own._replace(X=gp.schema.anonymous(own.X))
        sites = [*flat.sites(), *observed_row_sites(flat, anonymous, compiled)]
    # Those that `flat` alone holds were drawn, and so are no census.
    if rows is None and gp.held_data() is not None:
        rows = own
    pools = SitePools(gp, flat, sites, rows if gp.needs_rows else None, sizes.min_rows)
    most = sizes.points or usual_points(flat.model.q_mu.shape[0], math.inf)
    sketches = [pools.sketch(p, most) for p in range(len(gp.outputs))]
    module = _module(flat, list(pools.sites(most)), pools.counts, sketches)
    return _redacted(module, flat, pools.rule)


def _redacted(module: Findings, gp: SparseGP, rule: Rule) -> Findings:
    """Without the outputs and the labels that are kept back.

    Each field is named here, so that a new one cannot travel unseen.
    """
    prior, kept, recoded = gp.prior(), rule.functions, rule.labels.recoded
    outputs = (module.outputs[p] for p in rule.outputs)
    marks = module.landmarks.take(np.isin(module.landmarks.function, kept))
    is_whole, pairs = len(kept) == gp.likelihood.latent_dim, np.ix_(kept, kept)

    def on_kept(site: Sites) -> Sites:
        """Any function that is left out is taken to be at its fit."""
        fit = mean_at(prior, gp.q(prior), site.points[0]).T
        centre = site.centre - np.delete(site.mixing, kept, 2) @ np.delete(fit, kept, 0)
        return site._replace(
            points=recoded(site.points), mixing=site.mixing[..., kept], centre=centre
        )

    return Findings(
        schema=rule.labels.schema,
        outputs=tuple(o._replace(functions=(*map(kept.index, o.functions),)) for o in outputs),
        named=module.named,
        sites=tuple(map(on_kept, module.sites)),
        log_normaliser=module.log_normaliser,
        landmarks=marks._replace(
            points=recoded(marks.points), function=np.searchsorted(kept, marks.function)
        ),
        kernel=coarse_kernel(module.kernel, marks.points, None if is_whole else kept),
        mean_function=module.mean_function if is_whole else gpflow.functions.Zero(),
        scatter=None if module.scatter is None else module.scatter[pairs],
        copula=module.copula and module.copula.among(rule.outputs, rule.least),
    )


def module_of(
    gp: SparseGP,
    rows: Batch | None,
    kind: SiteKind = "recovered",
    num_points: int | None = None,
    compiled: RowSites | None = None,
) -> Findings:
    """All that a model without levels has learnt. It may give rows away."""
    if (rows := _rows_for_sites(gp, rows, kind)) is not None:
        return _from_rows(gp, rows, num_points, compiled)
    sites, sketches = _sites_of_posterior(gp, kind), gp.sketches()
    if _carries_sites(gp, kind) and num_points is not None:
        singles = (batch.take([b]) for batch in sites for b in range(len(batch.points)))
        sites = [
            on_own_points(gp, each, num_points) if each.points.shape[1] > num_points else each
            for each in singles
        ]
        sketches = [sketch and sketch.within(num_points) for sketch in sketches]
    return _module(gp, sites, gp.counts(), sketches)


def _rows_for_sites(gp: SparseGP, rows: Batch | None, kind: SiteKind) -> Batch | None:
    """Those that are given, or that the model holds. It learns its copula from them if need be."""
    if rows is None and kind == "recovered" and (held := gp.held_data()) is not None:
        rows = Batch.of(*gp.encode(held))
    if rows is not None:
        _require_values(rows)
        gp.copula = gp.copula or learn_copula(gp, *rows.rows, None)
    return rows


def _require_values(rows: Batch) -> None:
    if np.isnan(rows.Y).all():
        raise ValueError("The data observes nothing. Pass the rows that the model was fitted to.")


def _from_rows(
    gp: SparseGP, data: Batch, num_points: int | None, compiled: RowSites | None
) -> Findings:
    """The module of a model that was fitted to these rows, beside any sites that it carries."""
    # A module says nothing about any one group.
    X, Y, weight, _ = data = data._replace(X=gp.schema.anonymous(data.X))
    earlier = gp.sites()
    counts: list[int | None] = gp.counts() if earlier else [0] * len(gp.output_names)
    by_output = observed_row_sites(gp, data, compiled)
    sites, sketches = list(earlier), list[Sketch | None]([None] * len(counts))
    for p, (output, rows) in enumerate(zip(gp.outputs, by_output, strict=True)):
        if not (seen := ~np.isnan(Y[:, p])).any():
            continue
        size = num_points or usual_points(gp.model.q_mu.shape[0], seen.sum())
        sites.append(on_own_points(gp, rows, size))
        if not earlier:
            observed = Y[seen][:, gp.likelihood.columns[p]]
            sketches[p] = Sketch.of(
                output, X[seen], observed, gp.schema.label_counts, size, weight=weight[seen]
            )
        if (before := counts[p]) is not None:
            counts[p] = before + math.ceil(weight[seen].sum())
    return _module(gp, sites, counts, sketches)


def _carries_sites(gp: SparseGP, kind: SiteKind) -> bool:
    """Whether the module takes a stream's own sites."""
    return gp.sites_hold_all_data and gp.pseudo_rows is None and kind == "recovered"


def _sites_of_posterior(gp: SparseGP, kind: SiteKind) -> list[Sites]:
    prior, model = gp.prior(), gp.model
    q = gp.q(prior)
    if _carries_sites(gp, kind):
        sites = gp.sites()
    elif not gp.is_fitted():
        sites = []
    elif kind == "recovered":
        inputs = getattr(model, "input_distribution", None)
        sites = recovered_sites(prior, q, gp.schema.category_positions, inputs)
    else:
        sites = ratio_sites(prior, q, Directions(prior, tolerance=1e-7))
    # Inducing points began as rows, so they hold the labels of groups.
    for index, each in enumerate(sites):
        points = gp.schema.anonymous(np.vstack(list(each.points)))
        sites[index] = each._replace(points=points.reshape(each.points.shape))
    return sites


def _module(
    gp: SparseGP, sites: list[Sites], counts: Sequence[int | None], sketches: list[Sketch | None]
) -> Findings:
    prior, portable = gp.prior(), [output.portable() for output in gp.outputs]
    likelihoods, kernel, mean = copied((portable, gp.model.kernel, gp.model.mean_function))
    q, functions = gp.q(prior), gp.likelihood.function_indices
    outputs = map(ModuleOutput, gp.function_names, likelihoods, functions, counts, sketches)
    return Findings(
        schema=gp.schema,
        outputs=tuple(outputs),
        named=gp.likelihood.named,
        sites=tuple(sites),
        # This makes E_q[log t] equal KL[q ‖ p], as it does for t = q / p.
        log_normaliser=float(q.kl() - SiteTerm(prior, sites).value(q)) if sites else 0.0,
        landmarks=landmarks_of(prior, q, sites),
        kernel=kernel,
        mean_function=mean,
        scatter=None if gp.nugget is None else np.inner(gp.nugget, gp.nugget),
        copula=gp.copula,
    )


def require_standard_predictions(gp: SparseGP) -> None:
    if not gp.has_own_predictions():
        return
    X = gp.prior().Z[0]
    f = gp.predictor().marginals(X)
    pairs = zip(gp.source.predict_f(X), (f.mean, f.variance()), strict=True)
    if any(np.linalg.norm(theirs - ours) > 1e-2 * np.linalg.norm(ours) for theirs, ours in pairs):
        raise TypeError(
            f"{type(gp.source).__name__} has its own predict_f, whose results its kernel, mean and "
            "q do not give, so it cannot become a module. Move the change into one of those."
        )
