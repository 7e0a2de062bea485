"""A fitted model's findings, without its data: the "module" of Sec. 3.1."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np

from ..copula.statistics import Copula
from ..core.sites import Sites
from ..core.view import SparseGP
from ..pooling.tables import PlainTable, PooledTable
from ..storage import FLAG, NUMERIC, OPTIONAL, saved
from ..tables import InputSchema, duration_in_days
from .detail import Detail
from .findings import Findings, Landmarks, ModuleOutput
from .making import SiteKind, checked_view, make_module, rows_of
from .sizes import MIN_ROWS, Sizes

# Modules by the title that messages give them, such as "Module 3".
Titled = Mapping[str, "GPModule"]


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
    tables=[PlainTable | PooledTable],
    largest_weight=NUMERIC,
)
@dataclass(frozen=True, eq=False, repr=False)
class GPModule(Findings):
    """What a fitted GP learnt from its data, as pooled tables or as Gaussian sites.

    Make one with `from_model`, send it with `save`, and merge many with `EnsembleSVGP`. By
    default it holds nothing about fewer than five rows. That is not differential privacy.

    :ivar elbo: the bound that the module's model reached, if `fit_modules` fitted it.
    :ivar scatter: the prior covariance [J, J] of its model's local latents, if that had any.
    :ivar copula: the dependence within its rows, if that was learnt.
    :ivar detail: the fine structure that goes with its sites, if any.
    :ivar tables: in place of sites, summaries of the rows of a default model.
    :ivar largest_weight: the most rows that any one counts as, if it was made with `min_rows=1`.
    """

    @classmethod
    def from_model(
        cls,
        model: gpflow.models.GPModel,
        data: Any = None,
        *,
        weights: Any = None,
        min_rows: int = MIN_ROWS,
        sites: SiteKind = "recovered",
        num_points: int | None = None,
        num_pseudo_rows: int | None = None,
        output_names: Sequence[str] | None = None,
    ) -> "GPModule":
        """Summarise a fitted SVGP, SGPR, VGP or GPR, or one of this package's models.

        :param data: the `(X, Y)` that it was fitted to, which gives the best module. A model that
            holds its rows uses those.
        :param weights: those that `data` was fitted with.
        :param min_rows: the fewest rows, and the fewest people where there are groups, that any
            part of the module stands for. Pass 1 for data that is not private.
        :param sites: without data, "recovered" finds from q where the data lay, and "plain" is
            the ratio q / p of Eq. 3.11.
        :param num_points: the most points of a table, by default 1,024, or of a site. That has by
            default three for each inducing point, from 12 to 500. With `min_rows=1`, it is above
            12 no more than half of the rows, and a stream's own sites are kept whole.
        :param num_pseudo_rows: the most pools of a table, by default 4,096, or the most that carry
            detail beside sites, by default 2,048. Zero leaves the detail out.
        :param output_names: names for the outputs. Those of one name are merged as one function.
        """
        require_site_kind(sites)
        if sites == "plain" and data is not None:
            raise ValueError("Plain sites do not use data. Leave out data= or sites='plain'.")
        gp = _fitted_view(model, sites)
        sizes = Sizes(min_rows, num_points, num_pseudo_rows)
        module = cls(**vars(make_module(gp, rows_of(gp, data, weights), sizes, sites)))
        return module if output_names is None else _renamed(module, output_names)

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
            tables=tuple(t._replace(offset=t.offset + move) for t in self.tables),
            detail=self.detail and self.detail.shifted(move),
        )

    def __repr__(self) -> str:
        points = sum(s.points.shape[0] * s.points.shape[1] for s in self.sites)
        rows = max((table.num_rows for table in self.tables), default=0)
        size = f"{rows} rows" if rows else f"{points} points"
        return f"GPModule(inputs={self.input_names}, outputs={self.output_names}, {size})"


def require_site_kind(sites: str) -> None:
    if sites not in ("recovered", "plain"):
        raise ValueError(f"sites must be 'recovered' or 'plain', not {sites!r}.")


def as_modules(given: Iterable[Any], sites: SiteKind) -> dict[str, GPModule]:
    """Modules from models or modules, by the title that messages give them, such as "Module 3".

    Those that are made here are never handed over, so they keep all that their models know.
    """
    if isinstance(given, GPModule | gpflow.Module):
        raise TypeError("EnsembleSVGP takes a list of models or modules, even if there is one.")
    require_site_kind(sites)
    modules = {}
    for key, item in given.items() if isinstance(given, Mapping) else enumerate(given):
        title = f"Module {key!r}"
        try:
            modules[title] = item if isinstance(item, GPModule) else _whole(item, sites)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{title}: {error}") from error
    if not modules:
        raise ValueError("There are no modules. Give at least one fitted model.")
    return modules


def _fitted_view(model: Any, sites: SiteKind) -> SparseGP:
    gp = checked_view(model, every_row=sites == "plain")
    if not gp.is_fitted():
        raise ValueError("The model has not been fitted, so it has nothing to put in a module.")
    return gp


def _whole(model: Any, sites: SiteKind) -> GPModule:
    gp = _fitted_view(model, sites)
    rows = rows_of(gp, None)
    sizes = Sizes(1, None, None if rows is None else len(rows.X))
    return GPModule(**vars(make_module(gp, rows, sizes, sites)))


def _renamed(module: GPModule, names: Sequence[str]) -> GPModule:
    if len(set(names)) != len(module.outputs):
        raise ValueError(
            f"output_names needs a list of {len(module.outputs)} different names, one for each "
            f"output, not {names!r}."
        )
    pairs = zip(module.outputs, names, strict=True)
    outputs = tuple(output._replace(name=str(name)) for output, name in pairs)
    return dataclasses.replace(module, outputs=outputs, named=True)
