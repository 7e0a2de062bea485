"""What a term of the default kernel must say about itself."""

import abc
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import tensorflow as tf

from ..deviations import Deviations
from ..storage import INTEGER, saved_base
from ..structure import copied
from ..tables import InputSchema
from .features import Coordinates, Features
from .profiles import matern32_profile, squared_distances

T = TypeVar("T", bound="Term")

# Inducing points come in multiples of this, so that similar tables share their compiled steps.
POINTS_STEP = 16


@saved_base(columns=[(INTEGER, str)])
class Term(tf.Module, abc.ABC):
    """One term of a `TableKernel`. Its variance over the data should be about one.

    A subclass defines `covariance`, and keeps any Parameters as attributes. Each latent gets a
    copy of its own, and learns the term's share of its variance.

    :param columns: the names of the inputs that it reads. In a kernel they become positions among
        the kernel's active columns.
    :cvar kind: what a summary calls it.
    :cvar weight: its starting share, where the smooth term has 1.
    :cvar grows: whether it grows along a trend, as a season of sales does.
    :cvar is_local: whether it fades with the distance between its `coordinates`. Cells then
        gather the rows that are near in them.
    :cvar may_vanish: whether its share has no prior. One that can mimic noise should have none.
    """

    kind = "custom"
    weight = 0.5
    grows = is_local = may_vanish = False

    def __init__(self, *columns: Any) -> None:
        super().__init__()
        if not all(isinstance(column, str | Integral) for column in columns):
            raise TypeError(f"Give each input's name as an argument of its own, not {columns!r}.")
        self.columns = columns

    @abc.abstractmethod
    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """[..., M, N], between the `coordinates` [..., M, K] and [..., N, K] of some rows."""

    def coordinates(self, rows: Coordinates) -> tf.Tensor:
        """[..., N, K]. By default they are its own columns, standardised."""
        return tf.gather(rows.standard, list(self.columns), axis=-1)

    def variance(self, points: tf.Tensor) -> Any:
        """The covariance [..., N] of each point with itself."""
        alone = points[..., None, :]
        return self.covariance(alone, alone)[..., 0, 0]

    def scaled_covariance(self, scale: tf.Tensor, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """`scale * covariance`, which a term may have a quicker way to.

        :meta private:
        """
        return scale * self.covariance(left, right)

    def start(self, features: Features) -> None:
        """Set the starting values that depend on the kernel's inputs."""

    def log_prior(self, features: Features) -> Any:
        """The log density of its default prior, which `fit` weighs by `shrinkage`."""
        return 0.0

    def deviations(self, features: Features) -> list[Deviations]:
        """:meta private:"""
        return []

    def extra_points(self, label_counts: Sequence[int]) -> int:
        """The inducing points that it needs, given how many labels each of the inputs has."""
        return 0

    def inherited(self) -> "Term | None":
        """What passes into a merged kernel, if anything. Terms of one form are then averaged."""
        return self

    def title(self, schema: InputSchema) -> str:
        """How a summary lists it."""
        inputs = " and ".join(self.columns)
        name = f"{'an' if self.kind[:1] in 'aeiou' else 'a'} {self.kind} term"
        return f"{name} in {inputs}" if inputs else name

    def renamed(self: T, rename: Callable[[Any], Any]) -> T:
        """A copy, with each column as `rename` gives it.

        :meta private:
        """
        term = copied(self)
        term.columns = tuple(map(rename, self.columns))
        return term

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.columns))})"


class MaternTerm(Term):
    """A Matérn 3/2 kernel, on coordinates that are in units of 1 / √3 lengthscales."""

    weight = 1.0
    grows = True

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return matern32_profile(squared_distances(left, right))

    def variance(self, points: tf.Tensor) -> Any:
        return 1.0


class DotProductTerm(Term):
    """A regression on the coordinates, with coefficients of unit variance."""

    def covariance(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.matmul(left, right, transpose_b=True)

    def scaled_covariance(self, scale: tf.Tensor, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return self.covariance(scale * left, right)

    def variance(self, points: tf.Tensor) -> Any:
        return tf.reduce_sum(tf.square(points), -1)


class EventTerm(Term):
    """Effects at a few times, which are found in the rows before the fit.

    :meta private:
    """

    weight = 1.0

    @property
    @abc.abstractmethod
    def events(self) -> Sequence[Any]:
        """Those that were found. There is room for a fixed number."""

    @abc.abstractmethod
    def effects(self, rows: Coordinates) -> tf.Tensor:
        """[..., N, room], the size of each event at the rows that it touches."""

    @abc.abstractmethod
    def inherited(self) -> "EventTerm":
        """Without its events, which could give rows away. They are found again in the new rows."""

    def extra_points(self, label_counts: Sequence[int]) -> int:
        return len(self.events)
