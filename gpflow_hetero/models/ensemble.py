"""One GP from many fitted ones, without their data (Sec. 3.1 and App. C)."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import gpflow
import tensorflow as tf

from ..autograph import converted_only_for_user_code
from ..copula.statistics import Copula
from ..core.batch import Batch
from ..core.bound import Bound
from ..core.compiled import Compiler
from ..core.gaps import is_site
from ..core.pseudo_rows import PseudoRowStore
from ..core.row_store import RowStore
from ..merging.alignment import Aligned, align
from ..merging.making import SiteKind
from ..merging.module import as_modules
from ..merging.remake import merge_afresh
from ..merging.screening import screened, warn_of_contradictions
from ..merging.stand_ins import plan_for, stand_in_rows, with_sites
from ..merging.start import Choices, Local, first_merge, local_part
from ..merging.view import MergedGP
from ..optimise.driver import Optimiser, Settings
from ..optimise.exact import optimiser_of
from ..optimise.objectives import NaturalObjective
from ..planning.build import build
from ..planning.inherit import STAND_IN
from ..planning.plan import Kernels
from ..sites.store import SiteStore, stores_of
from ..state import state_variable
from ..storage import NUMERIC, OPTIONAL, saved
from ..threads import one_blas_thread
from .heterogeneous import HeterogeneousSVGP

_FIRST_STEPS = 15  # Enough to predict before `fit`.


@saved(
    sites=[SiteStore],
    log_normaliser=NUMERIC,
    _merged_names=[str],
    _merged_counts=[OPTIONAL],
    _function_scales=NUMERIC,
    merged_copula=Copula | None,
    largest_weight=NUMERIC,
)
class EnsembleSVGP(HeterogeneousSVGP):
    """A GP whose likelihood is the product of what its modules hold, and of any new data.

    It predicts as soon as it is built. `fit(ensemble)` then learns its hyperparameters and
    inducing points. Outputs of the same name, and unnamed single outputs, are one function.

    :param modules: fitted models or modules, in a list or by a name for messages to use.
    :param kernels: one for each latent, copied. By default they have the linear part, trends and
        seasons of any module. Failing those they are of the modules' one type, or Matérn 3/2.
    :param num_inducing: by default 100 for sites, and otherwise as in `from_data`.
    :param inducing_points: where to start them, in place of choosing `num_inducing` of them.
    :param mean_function: copied, in place of a trainable constant.
    :param sites: how models become modules. See `GPModule.from_model`.

    The other arguments are those of `HeterogeneousSVGP.from_data`.
    """

    __metadata__ = (
        "_merged_names",
        "_merged_counts",
        "_function_scales",
        "merged_copula",
        "largest_weight",
    )
    largest_weight: float
    """The most rows that any one of its modules' counts as. `weighing` is about new rows."""
    merged_copula: Copula | None
    """The dependence within the modules' rows. `copula` adds that of any new data."""

    def __init__(
        self,
        modules: Iterable[Any] | Mapping[str, Any],
        *,
        num_latent_gps: int | None = None,
        num_inducing: int | None = None,
        kernels: Kernels = None,
        inducing_points: Any = None,
        mean_function: gpflow.functions.MeanFunction | None = None,
        independent: bool = False,
        sites: SiteKind = "recovered",
        seed: int = 0,
    ) -> None:
        titled = screened(as_modules(modules, sites))
        self.largest_weight = max(module.largest_weight for module in titled.values())
        has_tables = all(module.tables for module in titled.values())
        aligned = align(titled if has_tables else {t: with_sites(m) for t, m in titled.items()})
        Z = None if inducing_points is None else aligned.schema.encode(inducing_points)
        options = dataclasses.replace(
            STAND_IN,
            num_latent_gps=num_latent_gps,
            num_inducing=num_inducing,
            kernels=kernels,
            independent=independent,
            seed=seed,
        )
        choices = Choices(options, Z, mean_function)
        self._merged_names = tuple(aligned.function_names)
        self._merged_counts = tuple(aligned.counts)
        if has_tables:
            with one_blas_thread():
                self._start_from_tables(aligned, choices)
        else:
            self._start_from_sites(aligned, choices, sites)
        self.copula = self.merged_copula = aligned.copula
        # Modules that each have their own level are expected to differ.
        groups = list(aligned.schema.group_positions)
        if self.held_rows is None or not is_site(self.held_rows.X.numpy()[:, groups]).any():
            warn_of_contradictions(aligned)

    @classmethod
    def from_data(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("An ensemble is built from fitted models: EnsembleSVGP([model_a, ...]).")

    from_plan = from_data

    @converted_only_for_user_code
    def elbo(self, data: Any = None) -> tf.Tensor:
        """The bound of Eq. 3.15, plus the expected log likelihood of any new data."""
        gp = self.as_sparse_gp()
        if data is not None or gp.levels or gp.held:
            return super().elbo(gp.no_rows() if data is None else data)
        bound = Bound(gp)
        return bound(gp.q(bound.prior), kl=self.prior_kl())

    def training_loss_closure(self, data: Any = None, *, compile: bool = True) -> Any:
        if data is not None:
            return super().training_loss_closure(data, compile=compile)
        return tf.function(lambda: self.training_loss()) if compile else self.training_loss

    def _start_from_tables(self, aligned: Aligned, choices: Choices) -> None:
        rows = stand_in_rows(aligned)
        plan = plan_for(aligned, rows, choices.options)
        parts = choices.applied_to(build(plan))
        super().__init__(**parts.arguments())
        self.sites, self.log_normaliser = list[SiteStore](), state_variable(0.0)
        self._function_scales, self.held_rows = plan.table.start[1], RowStore(*rows[:3])
        self._follow(plan, parts.points_are_rows)
        gp = self.as_sparse_gp()
        optimiser = optimiser_of(gp, Compiler(gp), len(rows.X))
        optimiser.run(Batch.of(*gp.no_rows()), Settings(_FIRST_STEPS))

    def _start_from_sites(self, aligned: Aligned, choices: Choices, sites: SiteKind) -> None:
        if sites == "plain":
            start = first_merge(aligned, choices)
        else:
            aligned, start = merge_afresh(aligned, choices)
        model = start.model
        super().__init__(
            model.kernel,
            aligned.likelihood,
            model.inducing_variable,
            mean_function=model.mean_function,
            q_mu=model.q_mu.numpy(),
            q_sqrt=model.q_sqrt.numpy(),
        )
        # New data alone would otherwise overrule what all the modules found.
        gpflow.set_trainable(self.likelihood, False)
        self._schema, self._points_are_rows = aligned.schema, start.points_are_rows
        self._function_scales = start.function_scales
        self.sites, self.log_normaliser = list(model.sites), model.log_normaliser
        if aligned.nugget is not None:
            self.scatter = state_variable(aligned.nugget)
        if sites != "plain" and (local := local_part(aligned, start, choices.options)):
            self._take_detail(local)

    def _take_detail(self, local: Local) -> None:
        self.levels, self.pseudo_rows = local.levels, PseudoRowStore(local.rows)
        self.sites = stores_of(sites for part in local.plain for sites in part.sites)
        self.log_normaliser.assign(sum(part.module.log_normaliser for part in local.plain))
        self.scatter = None if local.nugget is None else state_variable(local.nugget)
        gp = self.as_sparse_gp()
        optimiser = Optimiser(NaturalObjective(gp), Compiler(gp))
        optimiser.run(Batch.of(*gp.no_rows()), Settings(), trust_radius=0.0)

    def as_sparse_gp(self) -> MergedGP:
        merged = self._merged_names, self._merged_counts, self._function_scales
        return MergedGP(self, self._schema, self._points_are_rows, *merged)
