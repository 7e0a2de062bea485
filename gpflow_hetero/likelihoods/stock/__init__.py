"""GPflow's own likelihoods, behind the interface of `OutputLikelihood`."""

from gpflow import likelihoods as stock

from ..base import OutputLikelihood
from . import known
from .classes import StockClasses, StockMultiClass, StockOrdered, StockSoftmax
from .numeric import StockNumeric

__all__ = [
    "StockClasses",
    "StockMultiClass",
    "StockNumeric",
    "StockOrdered",
    "StockSoftmax",
    "as_output",
    "by_column",
    "sums_over_columns",
]


def as_output(likelihood: stock.Likelihood, column: tuple[int, int] = (0, 1)) -> OutputLikelihood:
    """`likelihood` itself if it is one of ours, or else a wrapper that keeps it as `.wrapped`.

    :param column: which column of Y the output is, and how many `likelihood` models.
    """
    if isinstance(likelihood, OutputLikelihood):
        return likelihood
    if not isinstance(likelihood, stock.Likelihood):
        hint = " Call the class to make one." if isinstance(likelihood, type) else ""
        raise ValueError(f"Expected a likelihood such as Gaussian(), but got {likelihood!r}.{hint}")
    several = likelihood.observation_dim not in (None, 1)
    if several or isinstance(likelihood, stock.SwitchedLikelihood):
        raise ValueError(
            f"{type(likelihood).__name__} models several columns of Y, but an output has one. "
            "List a likelihood for each column instead."
        )
    output: StockClasses
    if isinstance(likelihood, stock.Softmax):
        output = StockSoftmax(likelihood, column)
    elif isinstance(likelihood, stock.MultiClass):
        output = StockMultiClass(likelihood, column)
    elif isinstance(likelihood, stock.Bernoulli | stock.Ordinal):
        output = StockOrdered(likelihood, column)
    else:
        return StockNumeric(likelihood, column)
    unchanged = output.keeps_density and not output.has_own_bound
    return output if unchanged else StockClasses(likelihood, column)


def by_column(likelihood: stock.Likelihood, width: int) -> list[OutputLikelihood]:
    """An output for each of the `width` columns of Y that `likelihood` models."""
    if known.may_differ_by_column(likelihood):
        return [as_output(likelihood, (position, width)) for position in range(width)]
    if width > 1 and sums_over_columns(likelihood):
        raise ValueError(
            f"{type(likelihood).__name__} gives only the joint density of the {width} columns of "
            "Y. Subclass ScalarLikelihood, or list a likelihood for each column."
        )
    return [as_output(likelihood) for _ in range(width)]


def sums_over_columns(likelihood: stock.Likelihood) -> bool:
    """Whether it takes any number of columns, and cannot give the density of each."""
    return likelihood.latent_dim is None and not isinstance(likelihood, stock.ScalarLikelihood)
