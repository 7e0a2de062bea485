"""One module, in the terms of an ensemble."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.nugget import root_of
from ..core.pseudo_rows import PseudoRows
from ..core.sites import Sites
from ..likelihoods import Gaussian, OutputLikelihood
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..sites.values import as_exact
from ..tables import InputSchema
from .classes import function_map, places
from .detail import Detail
from .findings import Landmarks, ModuleOutput
from .inputs import recoded
from .module import GPModule


class Contribution(NamedTuple):
    """What a module says about the ensemble's output at `position`.

    :ivar likelihood: the ensemble's, which may have other classes than the module's own.
    :ivar functions: those of the ensemble's output.
    :ivar mixing: gives the module's functions of this output from all the ensemble's.
    :ivar fit: the module's own posterior of them: points, and means and variances [S, K].
    :ivar noise: the variance of a row about that fit, with any nugget, if the output is Gaussian.
    """

    position: int
    own: ModuleOutput
    likelihood: OutputLikelihood
    functions: tuple[int, ...]
    mixing: np.ndarray
    fit: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    noise: float | None

    @property
    def has_same_classes(self) -> bool:
        mine, common = (
            (each.kind, each.labels, each.latent_dim, getattr(each, "num_classes", 0))
            for each in (self.own.likelihood, self.likelihood)
        )
        return mine == common

    @property
    def has_rows(self) -> bool:
        """Whether rows can be drawn to stand in for the module's."""
        own = self.own
        return bool(own.sketch or (self.fit and own.observations and own.likelihood.has_samples))

    def translated(self, y: np.ndarray) -> np.ndarray:
        """The module's encoded values, as the ensemble encodes them."""
        if self.has_same_classes:
            return y
        mine: Any = self.own.likelihood
        common: Any = self.likelihood
        position = np.abs(y[..., None] - mine.codes).argmin(axis=-1)
        return np.asarray(common.codes[places(mine, common)][position])


@dataclass(frozen=True, eq=False)
class Part:
    """A module's sites and landmarks, on the ensemble's inputs and functions.

    :ivar placement: gives the module's functions from the ensemble's.
    :ivar detail: the module's, in its own terms, unless its sites have had to change.
    """

    title: str
    module: GPModule
    schema: InputSchema
    outputs: Sequence[Contribution]
    placement: np.ndarray
    sites: Sequence[Sites]
    landmarks: Landmarks
    detail: Detail | None

    @classmethod
    def of(
        cls,
        title: str,
        module: GPModule,
        schema: InputSchema,
        likelihood: HeterogeneousLikelihood,
        positions: Sequence[int],
    ) -> "Part":
        """:param positions: of the module's outputs among the likelihood's."""
        marks = module.landmarks
        marks = marks._replace(points=recoded(marks.points, module.schema, schema))
        identity, common = np.eye(likelihood.latent_dim), list(likelihood.outputs.values())
        rows, outputs = dict[int, np.ndarray](), []
        for p, own in zip(positions, module.outputs, strict=True):
            mixing = identity[list(indices := likelihood.function_indices[p])]
            fit, noise = marks.jointly(own.functions), _noise(module, own)
            each = Contribution(p, own, common[p], indices, mixing, fit, noise)
            if not each.has_same_classes:
                mixing = function_map(own.likelihood, common[p]) @ mixing  # type: ignore[arg-type]
            for function, row in zip(own.functions, mixing, strict=True):
                if not np.array_equal(rows.setdefault(function, row), row):
                    raise ValueError(
                        f"{title} lists the classes of an output differently from other modules, "
                        f"and {own.name!r} shares its function. Give them one list of labels."
                    )
            outputs.append(each._replace(mixing=mixing))
        placement = np.array([rows[function] for function in range(len(rows))])
        sites = [
            s._replace(points=recoded(s.points, module.schema, schema), mixing=s.mixing @ placement)
            for s in module.sites
        ]
        if module.scatter is not None:
            added = module.scatter.diagonal()[marks.function]
            marks = marks._replace(variance=marks.variance + added)
        marks = _placed(marks, outputs)
        return cls(title, module, schema, outputs, placement, sites, marks, module.detail)

    def nugget(self, output: Contribution) -> np.ndarray:
        """The covariance of the module's local latents in that output's functions."""
        own, whole = output.own.functions, self.module.scatter
        return np.zeros((len(own), len(own))) if whole is None else whole[np.ix_(own, own)]

    def draw(self, output: Contribution, share: float) -> tuple[np.ndarray, np.ndarray]:
        """`share` times as many rows as the module saw: inputs, and y with its flags.

        They come from its sketch, or failing that from its own fit.
        """
        own, rng = output.own, np.random.default_rng(output.own.observations)
        if own.sketch is not None:
            X, observed = own.sketch.draw(own.likelihood, share, rng)
            X = recoded(X, self.module.schema, self.schema)
        else:
            assert output.fit is not None and own.observations
            rows = np.resize(rng.permutation(len(output.fit[0])), round(share * own.observations))
            X, mean, _ = (array[rows] for array in output.fit)
            F = mean + rng.normal(size=mean.shape) @ root_of(self.nugget(output)).T
            observed = as_exact(own.likelihood, own.likelihood.sample(X, F, rng))
        observed[:, 0] = output.translated(observed[:, 0])
        return X, observed

    def pseudo_rows(self, function_indices: Sequence[Sequence[int]]) -> PseudoRows:
        """Those of its detail, for an ensemble whose outputs have these functions."""
        assert self.detail is not None
        rows = self.detail.rows
        found = PseudoRows.blank(recoded(rows.X, self.module.schema, self.schema), function_indices)
        outputs = list(found.outputs)
        for output, own in zip(self.outputs, rows.outputs, strict=True):
            mixing = output.mixing[:, list(output.functions)]
            outputs[output.position] = own._replace(
                slope=own.slope @ mixing,
                precision=mixing.T @ own.precision @ mixing,
                centre=own.centre @ np.linalg.pinv(mixing).T,
            )
        return found._replace(outputs=outputs)

    def without(self, functions: Sequence[int]) -> "Part":
        """With no site or landmark on some of the ensemble's functions."""
        return dataclasses.replace(
            self,
            sites=[s for s in self.sites if not s.mixing[..., list(functions)].any()],
            landmarks=self.landmarks.take(~np.isin(self.landmarks.function, functions)),
            detail=None,
        )


def _noise(module: GPModule, output: ModuleOutput) -> float | None:
    own, j = output.likelihood, output.functions[0]
    noise = own.gaussian_noise() if isinstance(own, Gaussian) else None
    nugget = 0.0 if module.scatter is None else module.scatter[j, j]
    return None if noise is None else float(noise) + nugget


def _placed(marks: Landmarks, outputs: Sequence[Contribution]) -> Landmarks:
    """Landmarks of the ensemble's functions, as far as the module's own determine them."""
    found, done = [marks.take(marks.function < 0)], set[int]()
    for output in outputs:
        functions, inverse = output.own.functions, np.linalg.pinv(output.mixing)
        if output.has_same_classes:
            for own, common in zip(functions, output.mixing.argmax(axis=1), strict=True):
                mine = marks.take((marks.function == own) & (own not in done))
                found.append(mine._replace(function=np.full(len(mine.mean), common)))
                done.add(own)
        elif (joint := marks.jointly(functions)) is not None:
            points, mean, variance = joint
            for common in np.flatnonzero(output.mixing.any(axis=0)):
                moments = mean @ inverse[common], variance @ np.square(inverse[common])
                found.append(Landmarks(points, np.full(len(points), common), *moments))
    return Landmarks.concatenate(found)
