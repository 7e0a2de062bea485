"""A fitted model's findings, without its data: the "module" of Sec. 3.1."""

import dataclasses
import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import gpflow
import numpy as np
import pandas as pd
import tensorflow as tf

from ..inference.compress import Interpolator, RowSites, gather_rows, row_sites, site_at
from ..inference.conditional import Whitened, marginals, whitened_q
from ..inference.inducing import spread_rows
from ..inference.prior import LatentPrior
from ..inference.ratio import ratio_sites
from ..inference.recovery import recover_site
from ..inference.sites import Sites, SiteTerm
from ..likelihoods import OutputLikelihood
from ..structure import anatomy, copied, variable_of
from ..tables import InputSchema
from ..tables.data import split_pair
from .defaults import kernel_space
from .heterogeneous import HeterogeneousSVGP
from .sources import as_sparse, held_data, portable

SiteKind = Literal["recovered", "plain"]

_FEWEST_POINTS, _MOST_POINTS, _POINTS_PER_INDUCING = 12, 500, 3


class ModuleOutput(NamedTuple):
    """One output of a module. `observations` is their number, or None if that is unknown."""

    name: str
    likelihood: OutputLikelihood
    functions: tuple[int, ...]
    observations: int | None


class Landmarks(NamedTuple):
    """The source's posterior of `function` [T] at `points` [T, D], where its sites lie."""

    points: np.ndarray
    function: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class GPModule:
    """What a fitted GP learnt from its data, as Gaussian sites, with its hyperparameters.

    Make one with `from_model`, send it with `save`, and merge many with `EnsembleSVGP`. It holds
    no rows, but it gives no formal privacy guarantee, and its points may be real inputs.

    :ivar elbo: the bound that the module's model reached, if `fit_modules` fitted it.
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

    @classmethod
    def from_model(
        cls,
        model: gpflow.models.GPModel,
        data: Any = None,
        *,
        sites: SiteKind = "recovered",
        num_points: int | None = None,
        output_names: Sequence[str] | None = None,
    ) -> "GPModule":
        """Summarise a fitted SVGP, SGPR, VGP or GPR, or one of this package's models.

        :param data: the `(X, Y)` that it was fitted to, which gives the best sites. SGPR, VGP and
            GPR use the data that they hold.
        :param sites: without data, "recovered" finds from q where the data lay, and "plain" is
            the ratio q / p of Eq. 3.11.
        :param num_points: the size of sites made from data. By default three for each inducing
            point, from 12 to 500, and above 12 no more than half of the rows.
        :param output_names: names for the outputs. Those of one name are merged as one function.
        """
        if sites not in ("recovered", "plain"):
            raise ValueError(f"sites must be 'recovered' or 'plain', not {sites!r}.")
        if sites == "plain" and data is not None:
            raise ValueError("Plain sites do not use data. Leave out data= or sites='plain'.")
        if not all(np.isfinite(variable_of(leaf)).all() for leaf in anatomy(model).leaves):
            raise ValueError("The model holds NaN or infinity. Fit it again.")
        source = as_sparse(model, every_row=sites == "plain")
        prior = source._prior()
        q = whitened_q(source, prior)
        counts = source._counts()

        if data is not None and source._holds_everything():
            raise ValueError("A stream's sites already hold its data. Leave out data=.")
        if data is None and sites == "recovered":
            data = held_data(model)
        if data is not None:
            X, Y = source.encode(*split_pair(data, "The data"))
            found = source._carried_sites() + _from_rows(source, prior, q, X, Y, num_points)
            carried = counts if source._carried_sites() else [0] * len(counts)
            seen = np.sum(~np.isnan(Y), axis=0)
            counts = [None if c is None else c + int(n) for c, n in zip(carried, seen, strict=True)]
        elif source._holds_everything() and sites == "recovered":
            found = source._carried_sites()
            if any(each.points.shape[1] >= max(c or 0 for c in counts) for each in found):
                _warn_of_exposure()
        else:
            found = _from_q(source, prior, q, sites)
            if source.num_data is not None and source.num_data <= source.q_mu.shape[0]:
                _warn_of_exposure()

        likelihood = source._outputs()
        if output_names is not None and len(set(output_names)) != len(likelihood.outputs):
            raise ValueError(
                f"output_names needs a list of {len(likelihood.outputs)} different names, one "
                f"for each output, not {output_names!r}."
            )
        names = source._function_names() if output_names is None else map(str, output_names)
        copies, kernel, mean_function = copied(
            (list(map(portable, likelihood.outputs.values())), model.kernel, model.mean_function)
        )
        outputs = zip(names, copies, likelihood.groups, counts, strict=True)
        return cls(
            schema=source._schema,
            outputs=tuple(ModuleOutput(*output) for output in outputs),
            named=likelihood.named or output_names is not None,
            sites=tuple(found),
            # This makes E_q[log t] equal KL[q ‖ p], as it does for t = q / p.
            log_normaliser=float(q.kl() - SiteTerm(prior, found).value(q)) if found else 0.0,
            landmarks=_landmarks(prior, q, found),
            kernel=kernel,
            mean_function=mean_function,
        )

    @property
    def input_names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def output_names(self) -> list[str]:
        return list(dict.fromkeys(output.name for output in self.outputs))

    def shifted(self, offset: Sequence[float] | Mapping[str, Any]) -> "GPModule":
        """The same findings, moved by an amount for each input, or for some inputs by name.

        A datetime moves by a number of days or a `Timedelta`.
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
            is_duration = isinstance(amount, pd.Timedelta | np.timedelta64)
            move[names.index(name)] = amount / pd.Timedelta(days=1) if is_duration else amount
        if not np.isfinite(move).all() or move[list(self.schema.category_positions)].any():
            raise ValueError(f"An offset must be finite, and zero for categories, not {offset!r}.")
        return dataclasses.replace(
            self,
            sites=tuple(s._replace(points=s.points + move) for s in self.sites),
            landmarks=self.landmarks._replace(points=self.landmarks.points + move),
        )

    def __repr__(self) -> str:
        points = sum(s.points.shape[0] * s.points.shape[1] for s in self.sites)
        return f"GPModule(inputs={self.input_names}, outputs={self.output_names}, {points} points)"


def _from_q(
    source: HeterogeneousSVGP, prior: LatentPrior, q: Whitened, kind: SiteKind
) -> list[Sites]:
    if not source.q_mu.numpy().any() and np.isin(source.q_sqrt.numpy().round(9), (0, 1)).all():
        return []  # It was never fitted.
    repair = functools.partial(recover_site, prior, q, source._schema.category_positions)
    return ratio_sites(prior, q, repair if kind == "recovered" else None)


def _from_rows(
    source: HeterogeneousSVGP,
    prior: LatentPrior,
    q: Whitened,
    X: np.ndarray,
    Y: np.ndarray,
    num_points: int | None,
) -> list[Sites]:
    if num_points is not None and not (isinstance(num_points, int) and num_points > 0):
        raise ValueError(f"num_points must be a positive whole number, not {num_points!r}.")
    if np.isnan(Y).all():
        raise ValueError("The data observes nothing. Pass the rows that the model was fitted to.")
    likelihood, rng = source._outputs(), np.random.default_rng(0)
    space = kernel_space(X, source._schema, likelihood)
    statistics = row_sites(source._row_sites, X, Y)
    sites = []
    for group, y, rows in zip(likelihood.groups, Y.T, statistics, strict=True):
        seen = ~np.isnan(y)
        if not seen.any():
            continue
        usual = min(_POINTS_PER_INDUCING * q.mean.shape[1], _MOST_POINTS, seen.sum() // 2)
        points = X[seen][spread_rows(space[seen], num_points or max(usual, _FEWEST_POINTS), rng)]
        if len(points) == seen.sum():
            _warn_of_exposure()
        weights = Interpolator(prior, group, points, source._schema.category_positions)
        gathered = gather_rows(weights, X[seen], RowSites(*(array[seen] for array in rows)))
        sites.append(site_at(prior, q, group, points, *gathered))
    return sites


def _warn_of_exposure() -> None:
    warnings.warn(
        "This module has as many points as its model had rows, so the observations can be worked "
        "out from it. If they are private, pass data= and a smaller num_points.",
        stacklevel=3,
    )


def _landmarks(prior: LatentPrior, q: Whitened, found: Sequence[Sites]) -> Landmarks:
    J, D = prior.W.shape[0], prior.Z.shape[-1]
    points, touched = [np.empty((0, D))], [np.empty((0, J), bool)]
    for sites in found:
        points.append(sites.points.reshape(-1, D))
        touched.append(np.repeat(sites.mixing.any(axis=1), sites.points.shape[1], axis=0))
    X = np.vstack(points)
    f = marginals(prior, q, tf.constant(X, prior.Z.dtype))
    rows, function = np.nonzero(np.vstack(touched))
    return Landmarks(
        X[rows], function, f.mean.numpy()[rows, function], f.variance().numpy()[rows, function]
    )
