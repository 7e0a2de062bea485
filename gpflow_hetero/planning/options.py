"""What the caller asks of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from gpflow.kernels import IsotropicStationary, Kernel

from ..kernels import CategoryMatern32, Term, TimeAxis
from .plan import Kernels, require_count


@dataclass(frozen=True)
class Options:
    """The arguments of `HeterogeneousSVGP.from_data` that `choose` reads, and these:

    :ivar terms: those of the default kernel, with its `axes`, if they are not to be found.
    :ivar is_sample: whether the rows are the first of a stream, which will go on.
    :ivar is_pilot: whether the rows only stand in for the data, and so have no finer structure.
    :ivar is_sparse: whether any detail must go into levels, and not into exact cells.
    :ivar finds_panels: whether labels beside a date get series of their own.
    """

    num_latent_gps: int | None = None
    num_inducing: int | None = None
    kernels: Kernels = None
    independent: bool = False
    detail: Any = "auto"
    trend: Any = "auto"
    seasons: Any = "auto"
    holidays: str | None = None
    varying_noise: Any = "auto"
    keep_wild: bool = False
    seed: int = 0
    terms: Sequence[Term] | None = None
    axes: Sequence[TimeAxis] = ()
    is_sample: bool = False
    is_pilot: bool = False
    is_sparse: bool = False
    finds_panels: bool = False

    def __post_init__(self) -> None:
        for name in ("num_latent_gps", "num_inducing"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.varying_noise not in ("auto", True, False):
            raise ValueError(
                f"varying_noise must be 'auto', True or False, not {self.varying_noise!r}."
            )
        if self.kernels is not None and not _are_kernels(self.kernels):
            raise TypeError(
                "kernels must be a list of GPflow kernels, one for each latent, or a stationary "
                f"class such as gpflow.kernels.Matern32, not {self.kernels!r}."
            )

    @property
    def own_kernels(self) -> Sequence[Kernel] | None:
        """The kernels, if they are given as objects, which start from their own values."""
        return None if isinstance(self.kernels, type) else self.kernels

    @property
    def allows_cells(self) -> bool:
        """Whether the model may have exact cells, and a kernel that learns its inputs."""
        is_open = self.kernels is None and (self.detail is True or is_auto(self.detail))
        return is_open and not self.is_sparse


_INTERNAL = {"terms", "axes", "is_sample", "is_pilot", "is_sparse", "finds_panels"}
ARGUMENTS = {field.name for field in fields(Options)} - _INTERNAL


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _are_kernels(kernels: Any) -> bool:
    if isinstance(kernels, type):
        # This package's own kernels need more than lengthscales.
        is_ours = issubclass(kernels, CategoryMatern32)
        return issubclass(kernels, IsotropicStationary) and not is_ours
    return isinstance(kernels, Sequence) and all(isinstance(each, Kernel) for each in kernels)
