"""One GP from many fitted ones, without their data (Sec. 3.1 and App. C)."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import gpflow
import numpy as np
import tensorflow as tf
from gpflow import kernels as gk

from ..inference.bound import Bound
from ..inference.conditional import Whitened, assign_q, whitened_q
from ..inference.prior import latent_kernels
from ..inference.settle import settle
from ..inference.sites import Sites, SiteTerm
from ..initialise.table import Table, listed
from ..state import state_variable
from ..structure import anatomy, blend, copied
from . import defaults
from .alignment import Aligned, align
from .heterogeneous import HeterogeneousSVGP
from .module import GPModule, Landmarks, SiteKind
from .screening import screen, warn_of_contradictions
from .site_store import SiteStore, in_batches


class EnsembleSVGP(HeterogeneousSVGP):
    """A GP whose likelihood is the product of its modules' sites, and of any new data.

    It predicts as soon as it is built. `fit(ensemble)` then learns its hyperparameters and
    inducing points. Outputs of the same name, and unnamed single outputs, are one function.

    :param modules: fitted models or modules, in a list or by a name for messages to use.
    :param kernels: one for each latent, copied. By default they are of the modules' type if all
        have the same, and Matérn 3/2 otherwise.
    :param inducing_points: where to start them, in place of choosing `num_inducing` of them.
    :param mean_function: copied, in place of a trainable constant.
    :param sites: how models become modules. See `GPModule.from_model`.

    The other arguments are those of `HeterogeneousSVGP.from_data`.
    """

    def __init__(
        self,
        modules: Iterable[Any] | Mapping[str, Any],
        *,
        num_latent_gps: int | None = None,
        num_inducing: int = 100,
        kernels: Sequence[gk.Kernel] | None = None,
        inducing_points: Any = None,
        mean_function: gpflow.functions.MeanFunction | None = None,
        independent: bool = False,
        sites: SiteKind = "recovered",
        seed: int = 0,
    ) -> None:
        titled = as_modules(modules, sites)
        screen(titled)
        aligned = align(titled)
        warn_of_contradictions(list(titled), aligned)

        table = _as_table(aligned, copied(listed(kernels)))
        if kernels is None:
            count = defaults.count_latents(table, num_latent_gps, independent)
            table = _with_their_kernels(table, list(titled.values()), count)
        parts = defaults.starting_parts(table, num_latent_gps, num_inducing, independent, seed)
        inducing_variable = parts.inducing_variable
        if inducing_points is not None:
            Z = aligned.schema.encode(inducing_points)
            inducing_variable = gpflow.inducing_variables.SeparateIndependentInducingVariables(
                [gpflow.inducing_variables.InducingPoints(Z) for _ in parts.kernel.kernels]
            )
        mean_function = copied(mean_function) or parts.mean_function
        super().__init__(
            parts.kernel, aligned.likelihood, inducing_variable, mean_function=mean_function
        )
        self._schema = aligned.schema
        self._points_are_rows = parts.points_are_rows and inducing_points is None
        self._merged_names = tuple(aligned.function_names)
        self._merged_counts = tuple(aligned.counts)
        self._function_scales = table.start[1]
        self.sites = [SiteStore(batch) for batch in in_batches(aligned.sites)]
        self.log_normaliser = state_variable(sum(m.log_normaliser for m in titled.values()))

        if table.kernels is None:
            self._search_lengthscales()
        assign_q(self, self._best_q()[1])

    @classmethod
    def from_data(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("An ensemble is built from fitted models: EnsembleSVGP([model_a, ...]).")

    def elbo(self, data: Any = None) -> tf.Tensor:
        """The bound of Eq. 3.15, plus the expected log likelihood of any new data."""
        if data is not None:
            return super().elbo(data)
        prior = self._prior()
        q = whitened_q(self, prior)
        return self._bound().carried(prior, q) - q.kl()

    def maximum_log_likelihood_objective(self, data: Any = None) -> tf.Tensor:  # type: ignore[override]
        return self.elbo(data)

    def log_posterior_density(self, data: Any = None) -> tf.Tensor:  # type: ignore[override]
        return super().log_posterior_density(data)

    def training_loss(self, data: Any = None) -> tf.Tensor:
        return super().training_loss(data)

    def training_loss_closure(self, data: Any = None, *, compile: bool = True) -> Any:
        if data is not None:
            return super().training_loss_closure(data, compile=compile)
        return tf.function(lambda: self.training_loss()) if compile else self.training_loss

    def _best_q(self) -> tuple[float, Whitened]:
        """The highest bound at the present hyperparameters, and the q that reaches it."""
        bound = self._bound()
        prior = bound.prior()
        sites = SiteTerm(prior, [store.read() for store in self.sites])
        q = settle(bound, None, sites, whitened_q(self, prior))
        return float(sites.value(q) - q.kl()), q

    def _search_lengthscales(self) -> None:
        """Stretch all the lengthscales by the best of a few factors, as the bound is cheap."""
        starts = [(k.lengthscales, k.lengthscales.numpy()) for k in self.kernel.kernels]

        def stretch(factor: float) -> float:
            for parameter, start in starts:
                parameter.assign(factor * start)
            return np.nan_to_num(self._best_q()[0], nan=-np.inf)

        stretch(max(2.0 ** np.arange(1, -5, -1), key=stretch))

    def _bound(self) -> Bound:
        return dataclasses.replace(
            super()._bound(),
            sites=lambda: [store.read() for store in self.sites],
            constant=lambda: self.log_normaliser,
        )

    def _carried_sites(self) -> list[Sites]:
        return [Sites(*(array.numpy() for array in store.read())) for store in self.sites]

    def _function_names(self) -> list[str]:
        return list(self._merged_names)

    def _counts(self) -> list[int | None]:
        return list(self._merged_counts)

    def _extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = [store.points.numpy().reshape(-1, X.shape[1]) for store in self.sites]
        return np.vstack([X, *points]), self._function_scales


def as_modules(given: Iterable[Any] | Mapping[str, Any], sites: SiteKind) -> dict[str, GPModule]:
    if isinstance(given, GPModule | gpflow.Module):
        raise TypeError("EnsembleSVGP takes a list of models or modules, even if there is one.")
    items: Iterable[tuple[Any, Any]] = (
        given.items() if isinstance(given, Mapping) else enumerate(given)
    )
    modules = {}
    for key, item in items:
        title = f"Module {key!r}"
        try:
            is_module = isinstance(item, GPModule)
            modules[title] = item if is_module else GPModule.from_model(item, sites=sites)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{title}: {error}") from error
    if not modules:
        raise ValueError("There are no modules. Give at least one fitted model.")
    return modules


def _as_table(aligned: Aligned, kernels: list[gk.Kernel] | None) -> Table:
    """The modules' landmarks, standing in for the data that `from_data` would start from."""
    marks = Landmarks(*map(np.concatenate, zip(*aligned.landmarks, strict=True)))
    # A fixed order makes the starting values the same whatever the modules' order.
    order = np.lexsort((marks.mean, *marks.points.T))
    marks = Landmarks(*(column[order] for column in marks))
    likelihood = aligned.likelihood
    location, scale = np.zeros(likelihood.latent_dim), np.ones(likelihood.latent_dim)
    for function in np.unique(marks.function):
        rows = marks.function == function
        location[function] = marks.mean[rows].mean()
        scale[function] = np.sqrt(marks.mean[rows].var() + marks.variance[rows].mean()) or 1.0
    leading = [group[0] for group in likelihood.groups]
    Y = np.where(marks.function[:, None] == leading, marks.mean[:, None], np.nan)
    X: np.ndarray = marks.points.astype(gpflow.default_float())
    return Table(X, Y, len(X), aligned.schema, likelihood, kernels, (location, scale))


def _with_their_kernels(table: Table, modules: Sequence[GPModule], count: int) -> Table:
    """If all the modules chose one kind of kernel, the ensemble starts with that kind too."""
    theirs = [kernel for module in modules for kernel in latent_kernels(module.kernel, 1)]
    kinds = {type(kernel) for kernel in theirs}
    if len(kinds) > 1:
        return table
    if kinds <= {gk.SquaredExponential, gk.Matern12, gk.Matern32, gk.Matern52}:
        # Lengthscales from small regions say little about the whole, so they are found afresh.
        return table._replace(kernel_type=kinds.pop())
    forms, leaves = zip(*map(anatomy, theirs), strict=True)
    columns = table.schema.names
    same_columns = all(m.schema.names == columns or not m.schema.named for m in modules)
    if len(set(forms)) > 1 or not same_columns or table.schema.category_positions:
        return table
    return table._replace(
        kernels=[blend(theirs[0], leaves, [1] * len(leaves)) for _ in range(count)]
    )
