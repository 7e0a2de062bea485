"""The record of a model's structure."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from gpflow.kernels import Kernel

from ..core.level import Level
from ..initialise.metric import Metric
from ..initialise.table import Table
from ..kernels import Term, TimeAxis
from ..likelihoods import Categorical
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..likelihoods.varying import VaryingGaussian
from ..optimise.scales import LOCAL_SHARE
from ..structure import copied
from ..tables.columns import quote
from ..words import counted, listed
from .loadings import starting_loadings

Kernels = type | Sequence[Kernel] | None


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What a model of a table is to be made of. `gh.plan` chooses one, and `from_plan` builds it.

    It prints as a few sentences. Change one with `adding`, or with `dataclasses.replace`.

    :ivar table: the rows, encoded, with their likelihoods.
    :ivar num_inducing: the most points of each latent.
    :ivar terms: those of the default kernel, which name their inputs.
    :ivar axes: the inputs that have a trend or seasons.
    :ivar kernels: None for the default kernel. Otherwise a kernel for each latent, or their class.
    :ivar levels: the local latents.
    :ivar exact: whether it has exact cells, and a default kernel that learns its inputs.
    :ivar stream: whether it is for a stream, whose first rows the table holds.
    :ivar metric: how the default kernel first compares rows. It is found if it is None.
    :ivar rng: for the starting values. It is copied, so one plan always builds the same model.
    """

    table: Table
    num_latent_gps: int
    num_inducing: int
    terms: Sequence[Term] = ()
    axes: Sequence[TimeAxis] = ()
    kernels: Kernels = None
    levels: Sequence[Level] = ()
    independent: bool = False
    exact: bool = False
    stream: bool = False
    metric: Metric | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        J, Q, names = self.table.likelihood.latent_dim, self.num_latent_gps, self.kernel_inputs
        require_count("num_latent_gps", Q)
        require_count("num_inducing", self.num_inducing)
        if self.independent and Q != J:
            raise ValueError(f"An independent plan needs a latent for each of its {J} functions.")
        if self.kernels is None and not self.terms:
            raise ValueError("A plan needs either terms for the default kernel, or other kernels.")
        if self.kernels is not None and self.terms:
            raise ValueError("Terms are for the default kernel, so they cannot go with kernels=.")
        if self.exact and self.kernels is not None:
            raise ValueError("Exact cells need the default kernel.")
        for name in (name for term in self.terms for name in term.columns if name not in names):
            raise ValueError(f"A term names {name!r}, but the kernel's inputs are {quote(names)}.")
        for level in self.levels:
            title = type(level).__name__
            for d in (d for d in level.columns if d not in range(self.table.X.shape[1])):
                raise ValueError(f"{title} has the column {d!r}. Give it plan.position(name).")
            if level.W.shape[0] != J:
                raise ValueError(
                    f"{title}'s W needs a row for each of {J} functions. Use loadings()."
                )

    def adding(self, *parts: Term | Level) -> "Plan":
        """The plan with further terms of the default kernel, or further levels."""
        plan = self
        for part in parts:
            if isinstance(part, Term):
                plan = dataclasses.replace(plan, terms=(*plan.terms, part))
            elif isinstance(part, Level):
                plan = dataclasses.replace(plan, levels=(*plan.levels, part))
            else:
                raise TypeError(f"A plan takes a Term or a Level, not {part!r}.")
        return plan

    def position(self, name: str) -> int:
        """The column of the encoded X that holds an input."""
        return self.table.schema.positions([name], "The call")[0]

    def loadings(self, share: float = LOCAL_SHARE) -> np.ndarray:
        """A starting W for a new level, which has this share of each function's spread."""
        rng = None if self.independent else np.random.default_rng(0)
        spreads = share * self.table.start[1]
        return starting_loadings(self.table.likelihood, spreads, self.num_latent_gps, rng)

    @property
    def kernel_inputs(self) -> list[str]:
        """The inputs that the default kernel sees: all but groups, exposures and trials."""
        return self.table.kernel_names

    @property
    def has_alike_classes(self) -> bool:
        """Whether its one output has a latent for each class. Those then share one kernel.

        :meta private:
        """
        likelihood, Q = self.table.likelihood, self.num_latent_gps
        return self.exact and is_classes(likelihood) and likelihood.latent_dim + 1 == Q

    def copy(self) -> "Plan":
        """A plan that shares no Parameter with this one."""
        features = self.metric and self.metric.features
        # One copy of them all keeps whatever they share with each other.
        likelihood, kernels, levels, features = copied(
            (self.table.likelihood, self.kernels, self.levels, features)
        )
        return dataclasses.replace(
            self,
            table=self.table._replace(likelihood=likelihood),
            kernels=kernels,
            levels=levels,
            metric=self.metric and self.metric._replace(features=features),
        )

    def sentences(self) -> Iterator[str]:
        """:meta private:"""
        schema, latents = self.table.schema, counted(self.num_latent_gps, "latent GP")
        cells = ", with exact cells" if self.exact else ""
        yield f"It has {latents} on up to {counted(self.num_inducing, 'inducing point')}{cells}."
        if self.kernels is None:
            yield f"Its kernel has {listed(term.title(schema) for term in self.terms)}."
        else:
            kinds = [self.kernels] if isinstance(self.kernels, type) else map(type, self.kernels)
            yield f"Its kernel is {listed(kind.__name__ for kind in kinds)}."
        if titles := [title for level in self.levels for title in level.titles(schema.names)]:
            yield f"Its local latents are for {'; '.join(dict.fromkeys(titles))}."

    def __repr__(self) -> str:
        outputs = self.table.likelihood.outputs.items()
        families = listed(f"{name} ({output.family_name})" for name, output in outputs)
        varies = any(isinstance(output, VaryingGaussian) for _, output in outputs)
        noise = ["Its noise may vary between rows."] if varies else []
        return "\n".join([f"A plan for {families}.", *self.sentences(), *noise])


def is_classes(likelihood: HeterogeneousLikelihood) -> bool:
    """Whether it is one `Categorical`, of over two classes."""
    return [*map(type, likelihood.outputs.values())] == [Categorical] and likelihood.latent_dim > 1


def require_count(name: str, count: object) -> None:
    if not isinstance(count, int | np.integer) or count is True or count < 1:
        raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
