"""A fitted model's findings, without its data: the "module" of Sec. 3.1."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from scipy.cluster.vq import vq

from ..copula.statistics import Copula
from ..core.batch import Rows
from ..core.dependence import learn_copula
from ..core.marginals import Conditional, mean_at
from ..core.points import input_scales, spread_rows
from ..core.prior import LatentPrior
from ..core.pseudo_rows import PseudoRows
from ..core.sites import Sites, SiteTerm
from ..core.sources import view_of
from ..core.variational import Whitened
from ..core.view import SparseGP
from ..likelihoods import OutputLikelihood
from ..planning.options import require_count
from ..sites.from_q import Directions, ratio_sites
from ..sites.from_rows import RowSites, observed_row_sites, on_fewer_points, site_of_rows
from ..sites.recovery import recovered_sites
from ..sites.sketch import Sketch
from ..state import State
from ..storage import FLAG, INTEGER, NUMERIC, OPTIONAL, saved
from ..structure import copied, structure, variable_of
from ..tables import InputSchema, duration_in_days
from .detail import Detail, detail_of
from .disclosure import Rule, coarse_kernel
from .flattening import flattened
from .sparse import portable_view
from .withheld import without_people

SiteKind = Literal["recovered", "plain"]
# Modules by the title that messages give them, such as "Module 3".
Titled = Mapping[str, "GPModule"]

MIN_ROWS = 5
_FEWEST_POINTS, _MOST_POINTS, _POINTS_PER_INDUCING = 12, 500, 3


@dataclass(frozen=True)
class Sizes:
    """The arguments `min_rows`, `num_points` and `num_pseudo_rows` of `GPModule.from_model`."""

    min_rows: int
    points: int | None
    pseudo_rows: int | None

    def __post_init__(self) -> None:
        require_count("min_rows", self.min_rows)
        if self.points is not None:
            require_count("num_points", self.points)


@saved(
    name=str,
    likelihood=OutputLikelihood,
    functions=[INTEGER],
    observations=OPTIONAL,
    sketch=Sketch | None,
)
class ModuleOutput(NamedTuple):
    """One output of a module.

    :ivar observations: their number, or None if that is unknown.
    :ivar sketch: of its rows, if the module was made from all of them.
    """

    name: str
    likelihood: OutputLikelihood
    functions: tuple[int, ...]
    observations: int | None
    sketch: Sketch | None = None


@saved(points=NUMERIC, function=NUMERIC, mean=NUMERIC, variance=NUMERIC)
class Landmarks(NamedTuple):
    """The source's posterior of `function` [T] at `points` [T, D], where its sites lie."""

    points: np.ndarray
    function: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def take(self, which: np.ndarray) -> "Landmarks":
        return Landmarks(*(column[which] for column in self))

    @classmethod
    def concatenate(cls, several: Iterable["Landmarks"]) -> "Landmarks":
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def jointly(self, functions: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The first one's points, and the means and variances [S, K] of all at their nearest."""
        each = [self.take(self.function == function) for function in functions]
        if not all(len(own.points) for own in each):
            return None
        points, scales = each[0].points, input_scales(each[0].points)
        each = [own.take(vq(points / scales, own.points / scales)[0]) for own in each]
        _, _, means, variances = zip(*each, strict=True)
        return points, np.column_stack(means), np.column_stack(variances)


@saved(
    schema=InputSchema,
    outputs=[ModuleOutput],
    named=FLAG,
    sites=[Sites],
    log_normaliser=NUMERIC,
    landmarks=Landmarks,
    kernel=gpflow.kernels.Kernel,
    mean_function=Callable,
    elbo=OPTIONAL,
    scatter=OPTIONAL,
    copula=Copula | None,
    detail=Detail | None,
)
@dataclass(frozen=True, eq=False, repr=False)
class GPModule:
    """What a fitted GP learnt from its data, as Gaussian sites, with its hyperparameters.

    Make one with `from_model`, send it with `save`, and merge many with `EnsembleSVGP`. By
    default it holds nothing about fewer than five rows. That is not differential privacy.

    :ivar elbo: the bound that the module's model reached, if `fit_modules` fitted it.
    :ivar scatter: the prior covariance [J, J] of its model's local latents, if that had any.
    :ivar copula: the dependence within its rows, if that was learnt.
    :ivar detail: the fine structure that its model had, if any.
    """

    schema: InputSchema
    outputs: tuple[ModuleOutput, ...]
    named: bool
    sites: tuple[Sites, ...]
    log_normaliser: float
    landmarks: Landmarks
    kernel: gpflow.kernels.Kernel
    mean_function: gpflow.functions.MeanFunction
    elbo: float | None = None
    scatter: np.ndarray | None = None
    copula: Copula | None = None
    detail: Detail | None = None

    @classmethod
    def from_model(
        cls,
        model: gpflow.models.GPModel,
        data: Any = None,
        *,
        min_rows: int = MIN_ROWS,
        sites: SiteKind = "recovered",
        num_points: int | None = None,
        num_pseudo_rows: int | None = None,
        output_names: Sequence[str] | None = None,
    ) -> "GPModule":
        """Summarise a fitted SVGP, SGPR, VGP or GPR, or one of this package's models.

        :param data: the `(X, Y)` that it was fitted to, which gives the best sites. SGPR, VGP and
            GPR use the data that they hold.
        :param min_rows: the fewest rows, and the fewest people where there are groups, that any
            part of the module stands for. Pass 1 for data that is not private.
        :param sites: without data, "recovered" finds from q where the data lay, and "plain" is
            the ratio q / p of Eq. 3.11.
        :param num_points: the most points of a site. By default three for each inducing point,
            from 12 to 500. With `min_rows=1`, that is above 12 no more than half of the rows, and
            a stream's own sites are kept whole unless it is given.
        :param num_pseudo_rows: the most that carry a model's detail, by default
            2,048. Zero leaves the detail out.
        :param output_names: names for the outputs. Those of one name are merged as one function.
        """
        if sites not in ("recovered", "plain"):
            raise ValueError(f"sites must be 'recovered' or 'plain', not {sites!r}.")
        if sites == "plain" and data is not None:
            raise ValueError("Plain sites do not use data. Leave out data= or sites='plain'.")
        gp = checked_view(model, every_row=sites == "plain")
        sizes = Sizes(min_rows, num_points, 0 if sites == "plain" else num_pseudo_rows)
        module = make_module(gp, rows_of(gp, data), sizes, sites)
        if output_names is not None:
            module = _renamed(module, output_names)
        return cls(**vars(module))

    @property
    def input_names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def output_names(self) -> list[str]:
        return list(dict.fromkeys(output.name for output in self.outputs))

    def shifted(self, offset: Sequence[float] | Mapping[str, Any]) -> "GPModule":
        """The same findings, moved by an amount for each input, or for some inputs by name.

        A datetime moves by a number of days, or by a duration of a fixed length.
        """
        names = self.input_names
        if not isinstance(offset, Mapping):
            if np.size(offset) != len(names):
                raise ValueError(f"The offset needs a number for each of {names}, not {offset!r}.")
            offset = dict(zip(names, np.ravel(offset), strict=True))
        move = np.zeros(len(names))
        for name, amount in offset.items():
            if name not in names:
                raise ValueError(f"{name!r} is not an input. The inputs are {names}.")
            move[names.index(name)] = duration_in_days(amount)
        if not np.isfinite(move).all() or move[list(self.schema.category_positions)].any():
            raise ValueError(f"An offset must be finite, and zero for categories, not {offset!r}.")
        outputs = (o._replace(sketch=o.sketch and o.sketch.shifted(move)) for o in self.outputs)
        return dataclasses.replace(
            self,
            outputs=tuple(outputs),
            sites=tuple(s._replace(points=s.points + move) for s in self.sites),
            landmarks=self.landmarks._replace(points=self.landmarks.points + move),
            detail=self.detail and self.detail.shifted(move),
        )

    def __repr__(self) -> str:
        points = sum(s.points.shape[0] * s.points.shape[1] for s in self.sites)
        return f"GPModule(inputs={self.input_names}, outputs={self.output_names}, {points} points)"


def as_modules(given: Iterable[Any], sites: SiteKind) -> dict[str, GPModule]:
    """Modules from models or modules, by the title that messages give them, such as "Module 3".

    Those that are made here are never handed over, so they keep all that their models know.
    """
    if isinstance(given, GPModule | gpflow.Module):
        raise TypeError("EnsembleSVGP takes a list of models or modules, even if there is one.")
    modules = {}
    for key, item in given.items() if isinstance(given, Mapping) else enumerate(given):
        title = f"Module {key!r}"
        try:
            is_module = isinstance(item, GPModule)
            modules[title] = (
                item if is_module else GPModule.from_model(item, min_rows=1, sites=sites)
            )
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{title}: {error}") from error
    if not modules:
        raise ValueError("There are no modules. Give at least one fitted model.")
    return modules


def checked_view(model: Any, every_row: bool = False) -> SparseGP:
    """The view of a model from which a module or a stream is to be made."""
    # State may hold either by design, as cells do for a missing value.
    learnt = (leaf for leaf in structure(model).leaves if not isinstance(leaf, State))
    if not all(np.isfinite(variable_of(leaf)).all() for leaf in learnt):
        raise ValueError("The model holds NaN or infinity. Fit it again.")
    gp = view_of(model, every_row)
    require_standard_predictions(gp)
    return gp


def rows_of(gp: SparseGP, data: Any) -> Rows | None:
    """The encoded rows that a model was fitted to, if the caller or its cells have them."""
    if data is not None and gp.sites_hold_all_data:
        raise ValueError("A stream's sites already hold its data. Leave out data=.")
    if data is not None:
        return gp.encode(data)
    return (gp.cells.X.numpy(), gp.cells.Y.numpy()) if gp.cells and gp.has_cells() else None


def make_module(
    model: SparseGP,
    rows: Rows | None,
    sizes: Sizes,
    kind: SiteKind = "recovered",
    compiled: RowSites | None = None,
) -> GPModule:
    """Every module that a user gets is made here.

    :param compiled: for the model as it is.
    """
    if not _is_fitted(model):
        raise ValueError("The model has not been fitted, so it has nothing to put in a module.")
    gp = portable_view(model, rows, sizes.min_rows)
    flat, rows = flattened(gp), None if kind == "plain" else rows
    # Rows alone would not stand for all that a model with pseudo-rows has seen.
    own = None if gp.pseudo_rows is not None else rows
    compiled = compiled if flat is model else None
    if sizes.min_rows == 1:
        module = module_of(flat, own, kind, sizes.points, compiled)
        detail = detail_of(gp, rows, sizes.pseudo_rows, None)
        return dataclasses.replace(module, schema=without_people(gp.schema), detail=detail)
    if (own := _rows_for_sites(flat, own, kind)) is None:
        sites = _sites_of_posterior(flat, kind)
    else:
        X = gp.schema.anonymous(own[0])
        sites = [*flat.sites(), *observed_row_sites(flat, X, own[1], compiled)]
    if rows is None and kind == "recovered" and gp.held_data() is not None:
        rows = own
    rule = Rule(gp, flat, sites, rows if gp.needs_rows else None, sizes.min_rows)
    most = sizes.points or usual_points(flat.model.q_mu.shape[0], math.inf)
    sketches = [rule.sketch(p, most) if p in rule.outputs else None for p in range(len(gp.outputs))]
    module = _module(flat, list(rule.sites(most)), rule.counts, sketches)
    return _redacted(module, flat, rule, detail_of(gp, rows, sizes.pseudo_rows, rule))


def _is_fitted(gp: SparseGP) -> bool:
    if gp.sites_hold_all_data:
        return any(gp.counts())
    # A model starts with a mean of zero, and a diagonal root with one value for each latent.
    mean, root = map(np.asarray, gp.q(gp.prior()))
    is_start = not mean.any() and np.allclose(root, root[:, :1, :1] * np.eye(root.shape[-1]))
    return not is_start or gp.held_data() is not None


def _redacted(module: GPModule, gp: SparseGP, rule: Rule, detail: Detail | None) -> GPModule:
    """Without the outputs and the labels that are kept back.

    Each field is named here, so that a new one cannot travel unseen.
    """
    prior, kept, recoded = gp.prior(), rule.functions, rule.labels.recoded
    outputs = (module.outputs[p] for p in rule.outputs)
    marks = module.landmarks.take(np.isin(module.landmarks.function, kept))
    is_whole, pairs = len(kept) == gp.likelihood.latent_dim, np.ix_(kept, kept)
    if detail is not None:
        X, each = detail.rows
        rows = PseudoRows(recoded(X), [each[p] for p in rule.outputs])
        detail = Detail(rows, detail.spaces, detail.nugget[pairs])

    def on_kept(site: Sites) -> Sites:
        """Any function that is left out is taken to be at its fit."""
        fit = mean_at(prior, gp.q(prior), site.points[0]).T
        centre = site.centre - np.delete(site.mixing, kept, 2) @ np.delete(fit, kept, 0)
        return site._replace(
            points=recoded(site.points), mixing=site.mixing[..., kept], centre=centre
        )

    return GPModule(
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
        detail=detail,
    )


def module_of(
    gp: SparseGP,
    rows: Rows | None,
    kind: SiteKind = "recovered",
    num_points: int | None = None,
    compiled: RowSites | None = None,
) -> GPModule:
    """All that a model without levels has learnt. It may give rows away."""
    if (rows := _rows_for_sites(gp, rows, kind)) is not None:
        return _from_rows(gp, rows, num_points, compiled)
    sites, sketches = _sites_of_posterior(gp, kind), gp.sketches()
    if _carries_sites(gp, kind) and num_points is not None:
        sites = [each for batch in sites for each in on_fewer_points(gp, batch, num_points)]
        sketches = [sketch and sketch.within(num_points) for sketch in sketches]
    return _module(gp, sites, gp.counts(), sketches)


def _rows_for_sites(gp: SparseGP, rows: Rows | None, kind: SiteKind) -> Rows | None:
    """Those that are given, or that the model holds. It learns its copula from them if need be."""
    if rows is None and kind == "recovered" and (held := gp.held_data()) is not None:
        rows = gp.encode(held)
    if rows is not None:
        if np.isnan(rows[1]).all():
            raise ValueError(
                "The data observes nothing. Pass the rows that the model was fitted to."
            )
        gp.copula = gp.copula or learn_copula(gp, *rows, None)
    return rows


def _from_rows(
    gp: SparseGP, data: Rows, num_points: int | None, compiled: RowSites | None = None
) -> GPModule:
    """The module of a model that was fitted to these rows, beside any sites that it carries."""
    X, Y = data
    # A module says nothing about any one group.
    X = gp.schema.anonymous(X)
    prior, rng, space = gp.prior(), np.random.default_rng(0), gp.kernel_space(X)
    earlier = gp.sites()
    counts: list[int | None] = gp.counts() if earlier else [0] * len(gp.output_names)
    by_output = observed_row_sites(gp, X, Y, compiled)
    sites, sketches = list(earlier), list[Sketch | None]([None] * len(counts))
    for p, (output, rows) in enumerate(zip(gp.outputs, by_output, strict=True)):
        if not (seen := ~np.isnan(Y[:, p])).any():
            continue
        size = num_points or usual_points(prior.Z.shape[1], seen.sum())
        sites.append(site_of_rows(gp, prior, rows, spread_rows(space[seen], size, rng)))
        if not earlier:
            observed = Y[seen][:, gp.likelihood.columns[p]]
            sketches[p] = Sketch.of(output, X[seen], observed, gp.schema.label_counts, size)
        if (before := counts[p]) is not None:
            counts[p] = before + len(rows.points)
    return _module(gp, sites, counts, sketches)


def usual_points(num_inducing: int, rows: float) -> int:
    """The size of a site that is made from rows."""
    return int(
        max(min(_POINTS_PER_INDUCING * num_inducing, _MOST_POINTS, rows / 2), _FEWEST_POINTS)
    )


def _carries_sites(gp: SparseGP, kind: SiteKind) -> bool:
    """Whether the module takes a stream's own sites."""
    return gp.sites_hold_all_data and gp.pseudo_rows is None and kind == "recovered"


def _sites_of_posterior(gp: SparseGP, kind: SiteKind) -> list[Sites]:
    prior, model = gp.prior(), gp.model
    q = gp.q(prior)
    if _carries_sites(gp, kind):
        sites = gp.sites()
    elif not _is_fitted(gp):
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
) -> GPModule:
    prior, portable = gp.prior(), [output.portable() for output in gp.outputs]
    likelihoods, kernel, mean = copied((portable, gp.model.kernel, gp.model.mean_function))
    q, functions = gp.q(prior), gp.likelihood.function_indices
    outputs = map(ModuleOutput, gp.function_names, likelihoods, functions, counts, sketches)
    return GPModule(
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


def _renamed(module: GPModule, names: Sequence[str]) -> GPModule:
    if len(set(names)) != len(module.outputs):
        raise ValueError(
            f"output_names needs a list of {len(module.outputs)} different names, one for each "
            f"output, not {names!r}."
        )
    pairs = zip(module.outputs, names, strict=True)
    outputs = tuple(output._replace(name=str(name)) for output, name in pairs)
    return dataclasses.replace(module, outputs=outputs, named=True)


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


def landmarks_of(prior: LatentPrior, q: Whitened, found: Sequence[Sites]) -> Landmarks:
    J, D = prior.W.shape[0], prior.Z.shape[-1]
    points, touched = [np.empty((0, D))], [np.empty((0, J), bool)]
    for sites in found:
        points.append(sites.points.reshape(-1, D))
        touched.append(np.repeat(sites.mixing.any(axis=1), sites.points.shape[1], axis=0))
    X = np.vstack(points)
    f = Conditional.at(prior, tf.constant(X, prior.Z.dtype))(q)
    rows, function = np.nonzero(np.vstack(touched))
    mean, variance = (moment.numpy()[rows, function] for moment in (f.mean, f.variance()))
    return Landmarks(X[rows], function, mean, variance)
