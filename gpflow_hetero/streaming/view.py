"""The view of a stream."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from ..core.prior import LatentPrior
from ..core.sites import Sites, SiteTerm
from ..core.variational import Whitened
from ..core.view import SparseGP
from ..likelihoods import Gaussian, OutputLikelihood
from ..sites.sketch import Sketch
from ..structure import structure
from ..tables import InputSchema
from .output_site import OutputSite

# Fewer values of an output are too few to learn hyperparameters from, or to judge others by.
ENOUGH_VALUES = 20


class FirstOptions(NamedTuple):
    """What `from_data` was asked, so that a stream can choose its starting values again."""

    own_kernels: bool
    independent: bool
    seed: int
    proposed: bool
    varying_noise: bool = False


class SitePoints(NamedTuple):
    """Where one output's past lies: inputs, the rows that each stands for, and the fit [S, K]."""

    X: np.ndarray
    mass: np.ndarray
    centre: np.ndarray

    def rows(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the fit, repeated in proportion to their mass."""
        levels = (np.arange(count) + 0.5) / count * self.mass.sum()
        chosen = np.searchsorted(self.mass.cumsum(), levels)
        return self.X[chosen], self.centre[chosen]


class StreamGP(SparseGP):
    """A sparse GP whose sites hold its past, and only some of whose inducing points are in use."""

    sites_hold_all_data = True

    def __init__(
        self,
        model: Any,
        schema: InputSchema,
        function_names: Sequence[str] | None,
        first_options: FirstOptions | None,
    ) -> None:
        super().__init__(model, schema, function_names=function_names)
        self.first_options = first_options

    def prior(self) -> LatentPrior:
        return LatentPrior(self.model, tf.convert_to_tensor(self.model.active))

    def sites(self) -> list[Sites]:
        pairs = zip(self.model.memories, self.noises(), strict=True)
        own = [_at_noise(site.in_use(), noise).numpy() for site, noise in pairs]
        inherited = [store.read().numpy() for store in self.model.inherited]
        return [each for each in own + inherited if each.precision.any()]

    def site_term(self, prior: LatentPrior) -> SiteTerm:
        model = self.model
        if model.carry == "thesis":
            return SiteTerm(prior.on_latents(), [model.latent_site.read()], model.latent_constant)
        sites, constant = [], model.parameter_summary.log_value(self.summarised_variables())
        if self.pseudo_rows is not None:
            return SiteTerm(prior, [], constant + self._log_prior_of_mean())
        for site, noise in zip(model.memories, self.noises(), strict=True):
            sites.append(_at_noise(site.for_a_step(), noise))
            constant += 0.0 if noise is None else site.log_normaliser(noise)
        sites += [store.read() for store in model.inherited]
        return SiteTerm(prior, sites, constant + self._log_prior_of_mean())

    def total_rows(self, at_hand: tf.Tensor) -> tf.Tensor:
        batch_rows = self.model.batch_rows
        return tf.where(batch_rows > 0, batch_rows, super().total_rows(at_hand))

    def counts(self) -> list[int | None]:
        return [round(float(site.moments[0])) for site in self.model.memories]

    def extent(self, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        old = [points.X for points in self.site_points()]
        return np.vstack([X, *old]), self.model.function_start.numpy()[1]

    def outputs_and_sites(self) -> list[tuple[OutputLikelihood, OutputSite]]:
        return list(zip(self.outputs, self.model.memories, strict=True))

    def site_points(self) -> list[SitePoints]:
        if self.pseudo_rows is not None:
            X, outputs = self.pseudo_rows.in_use()
            found = [SitePoints(X, own.mass, own.centre) for own in outputs]
        else:
            found = [
                SitePoints(site.points.numpy()[0], site.mass.numpy(), site.centre.numpy()[0].T)
                for site in self.model.memories
            ]
        return [SitePoints(*(array[each.mass > 0] for array in each)) for each in found]

    def stores(self) -> list[Any]:
        """All that holds the past, and so fades."""
        model, rows = self.model, filter(None, [self.pseudo_rows, self.held])
        return [*model.memories, *model.inherited, model.parameter_summary, *rows]

    def keep_schema(self, schema: InputSchema) -> None:
        self.model._schema = self.schema = schema  # noqa: SLF001 (the view speaks for the model)

    @property
    def suspects(self) -> Mapping[int, Sequence[float]]:
        """See `wild_values`."""
        return dict(self.model._suspects)  # noqa: SLF001 (as above)

    @suspects.setter
    def suspects(self, values: Mapping[int, Sequence[float]]) -> None:
        self.model._suspects = tuple(values.items())  # noqa: SLF001 (as above)

    def input_counts(self) -> dict[int, int]:
        counts = self.model.held_rows.input_counts.numpy() if self.held else ()
        return {d: int(n) for d, n in enumerate(counts) if d not in self.schema.group_positions}

    def mark_reviewed(self) -> None:
        for site in self.model.memories:
            site.reviewed.assign(site.moments.numpy()[[0, 2]])

    def reset_q(self) -> None:
        """Put the global q at the prior."""
        q = self.q(self.prior())
        self.assign_q(Whitened(0 * q.mean, tf.linalg.diag(tf.ones_like(q.mean))))

    def moments(self) -> np.ndarray:
        """The number, mean and variance of each output's values, [3, P]."""
        return np.transpose([site.moments.numpy() for site in self.model.memories])

    def means_of(self, inputs: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Those of some outputs' functions [N, K], each at its own inputs."""
        if not inputs:
            return {}
        mean = self.mean_at(np.vstack(list(inputs.values())))
        parts = np.split(mean, np.cumsum([len(X) for X in inputs.values()])[:-1])
        pairs = zip(inputs, parts, strict=True)
        return {p: own[:, list(self.function_indices[p])] for p, own in pairs}

    def nugget_of(self, p: int) -> np.ndarray:
        """The covariance [K, K] of the nugget in those functions."""
        own = list(self.function_indices[p])
        root = np.zeros((len(own), 1)) if self.nugget is None else self.nugget.numpy()[own]
        return root @ root.T

    def sketches(self) -> list[Sketch | None]:
        found = [site.sketch and site.sketch.read() for site in self.model.memories]
        return [each if each and len(each.mass) else None for each in found]

    def noises(self) -> list[tf.Tensor | None]:
        return [_noise(*pair) for pair in self.outputs_and_sites()]

    def summarised_variables(self) -> list[tf.Variable]:
        """The likelihoods' parameters that have no sufficient statistics, unconstrained."""
        pairs = zip(self.outputs, self.noises(), strict=True)
        leaves = structure([output for output, noise in pairs if noise is None]).leaves
        return [p.unconstrained_variable for p in leaves if isinstance(p, gpflow.Parameter)]

    def fading(self, rows: float) -> float:
        """The weight that the past keeps after this many more rows."""
        half_life = self.model.half_life
        return 1.0 if half_life is None else float(0.5 ** (rows / half_life))

    def points_in_use(self) -> int:
        """The most inducing points that any latent has in use."""
        return int(self.model.active.numpy().sum(axis=1).max())

    def _log_prior_of_mean(self) -> Any:
        """While only one class has been seen, a free mean would go where rows leave no site."""
        mean = self.model.mean_function
        if self.first_options is None or type(mean) is not gpflow.functions.Constant:
            return 0.0
        location, scale = tf.unstack(self.model.function_start)
        return -0.5 * tf.reduce_sum(tf.square((mean.c - location) / (2 * scale)))


def _noise(output: OutputLikelihood, site: OutputSite) -> tf.Tensor | None:
    if not site.unit_noise:
        return None
    # A subclass of Gaussian has no `gaussian_noise`, but a site that was kept at one has to follow.
    return output.noise_variance if isinstance(output, Gaussian) else output.gaussian_noise()


def _at_noise(site: Sites, noise: tf.Tensor | None) -> Sites:
    return site if noise is None else site.tempered(1.0 / noise)
