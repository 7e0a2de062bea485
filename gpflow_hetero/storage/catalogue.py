"""What can be saved without `register`, and the attributes that each class must have.

Files hold these names and attributes, so changing one needs a migration in `versions.py`.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import functions as gf
from gpflow import inducing_variables as gi
from gpflow import kernels as gk
from gpflow import likelihoods as gl
from gpflow import models as gm
from gpflow.kernels import categorical, hierarchical

from .. import likelihoods as lk
from ..inference.sites import Sites
from ..kernels import CategoryMatern32
from ..likelihoods import counts, discrete, stock
from ..likelihoods.heterogeneous import HeterogeneousLikelihood
from ..models.continual import ContinualSVGP
from ..models.ensemble import EnsembleSVGP
from ..models.heterogeneous import HeterogeneousSVGP
from ..models.module import GPModule, Landmarks, ModuleOutput
from ..models.site_store import SiteStore
from ..models.stream.ledger import Ledger
from ..models.stream.memory import OutputMemory
from ..models.stream.summary import ParameterSummary
from ..tables.inputs import InputColumn, InputSchema
from . import instances, registry

_NONE = type(None)
_INT, _FLAG = Integral, (Integral, np.bool_)
NUMERIC = (gpflow.Parameter, tf.Variable, tf.Tensor, np.ndarray, Real)
_SIZE = (*NUMERIC, _NONE)
_VARYING = (*NUMERIC, gf.Function)
_SOURCE = (Real, str, lk.Column)

# Their constructors take numbers and each other, and never a size to allocate.
_DISTRIBUTIONS = """
    Bates Bernoulli Beta BetaBinomial Binomial Categorical Cauchy Chi Chi2 ContinuousBernoulli
    Deterministic Dirichlet DoublesidedMaxwell ExpGamma ExpInverseGamma Exponential
    ExponentiallyModifiedGaussian Gamma GammaGamma GeneralizedExtremeValue GeneralizedNormal
    GeneralizedPareto Geometric Gumbel HalfCauchy HalfNormal HalfStudentT Horseshoe Independent
    InverseGamma InverseGaussian JohnsonSU Kumaraswamy Laplace LogLogistic LogNormal Logistic
    LogitNormal MixtureSameFamily Moyal MultivariateNormalDiag MultivariateNormalTriL
    NegativeBinomial NoncentralChi2 Normal NormalInverseGaussian PERT Pareto Poisson
    ProbitBernoulli SigmoidBeta SinhArcsinh Skellam StudentT TransformedDistribution Triangular
    TruncatedCauchy TruncatedNormal TwoPieceNormal TwoPieceStudentT Uniform VonMises Weibull Zipf
"""
_BIJECTORS = """
    Ascending Chain CorrelationCholesky Cumsum Exp Expm1 FillScaleTriL FillTriangular Identity
    Invert Log Log1p NormalCDF Power Reciprocal Scale Shift Sigmoid SoftClip SoftmaxCentered
    Softplus Square Tanh TransformDiagonal
"""
_LINKS = "abs exp expm1 log log1p sigmoid softplus sqrt square tanh"


def register_all() -> None:
    _ours()
    _kernels()
    _likelihoods()
    _functions()
    _models()
    for name in _DISTRIBUTIONS.split():
        registry.add(getattr(tfp.distributions, name), f"tfp.distributions.{name}")
    for name in _BIJECTORS.split():
        registry.add(getattr(tfp.bijectors, name), f"tfp.bijectors.{name}")
    for name in _LINKS.split():
        registry.add(getattr(tf.math, name), f"tf.{name}")
    registry.add(tf.identity, "tf.identity")
    registry.add(gl.utils.inv_probit, "gpflow.inv_probit")


def _base(cls: type, /, **attributes: Any) -> None:
    instances.LAYOUTS[cls] = attributes


def under(prefix: str) -> Callable[..., None]:
    def add(cls: type, name: str | None = None, /, **attributes: Any) -> None:
        """`name` is for a class that was renamed after a release: give the old one."""
        registry.add(cls, f"{prefix}.{name or cls.__name__}")
        _base(cls, **attributes)

    return add


def _ours() -> None:
    add = under("gpflow_hetero")
    add(HeterogeneousSVGP, _schema=InputSchema, _points_are_rows=_FLAG)
    add(
        EnsembleSVGP,
        sites=[SiteStore],
        log_normaliser=NUMERIC,
        _merged_names=[str],
        _merged_counts=[_SIZE],
        _function_scales=NUMERIC,
    )
    add(
        ContinualSVGP,
        half_life=_SIZE,
        carry=str,
        memories=[OutputMemory],
        inherited=[SiteStore],
        summary=ParameterSummary,
        ledger=Ledger,
        active=NUMERIC,
        batch_rows=NUMERIC,
        function_start=NUMERIC,
        latent_site=(SiteStore, _NONE),
        latent_constant=_SIZE,
        _recipe=(tuple, _NONE),
        _merged_names=(tuple, _NONE),
    )
    add(OutputMemory, mass=NUMERIC, height=NUMERIC, moments=NUMERIC, reviewed=NUMERIC)
    add(ParameterSummary, centre=NUMERIC, slope=NUMERIC, curvature=NUMERIC)
    add(Ledger, digests=NUMERIC, count=NUMERIC)
    add(SiteStore, points=NUMERIC, mixing=NUMERIC, centre=NUMERIC, slope=NUMERIC, precision=NUMERIC)
    add(Sites, points=NUMERIC, mixing=NUMERIC, centre=NUMERIC, slope=NUMERIC, precision=NUMERIC)
    add(
        GPModule,
        schema=InputSchema,
        outputs=[ModuleOutput],
        named=_FLAG,
        sites=[Sites],
        log_normaliser=NUMERIC,
        landmarks=Landmarks,
        kernel=gk.Kernel,
        mean_function=gf.Function,
        elbo=_SIZE,
    )
    add(
        ModuleOutput, name=str, likelihood=lk.OutputLikelihood, functions=[_INT], observations=_SIZE
    )
    add(Landmarks, points=NUMERIC, function=NUMERIC, mean=NUMERIC, variance=NUMERIC)
    add(InputSchema, columns=[InputColumn], named=_FLAG)
    add(InputColumn, name=str, kind=str, labels=tuple, zoned=_FLAG)
    add(CategoryMatern32, categories=[_INT])

    add(
        HeterogeneousLikelihood,
        outputs={str: lk.OutputLikelihood},
        functions={str: [_INT]},
        named=_FLAG,
    )
    add(lk.Column, position=_INT)
    add(lk.Gaussian, variance=NUMERIC, floor=NUMERIC, _variance_given=_FLAG)
    add(lk.HetGaussian, floor=NUMERIC)
    add(lk.StudentT, scale=NUMERIC, df=NUMERIC, floor=NUMERIC, _scale_given=_FLAG)
    add(lk.Exponential, floor=NUMERIC)
    add(lk.LogNormal)
    add(lk.Gamma, floor=NUMERIC)
    add(lk.Beta, floor=NUMERIC)
    _base(counts.RateLikelihood, exposure=_SOURCE)
    add(lk.Poisson)
    add(lk.ChainedPoisson)
    add(lk.NegativeBinomial, dispersion=NUMERIC, _dispersion_given=_FLAG)
    add(lk.ZeroInflatedPoisson)
    add(lk.Binomial, trials=_SOURCE)
    _base(discrete.ClassLikelihood, num_classes=_INT, labels=(tuple, _NONE))
    add(lk.Bernoulli)
    add(lk.Categorical, moment_dim=_INT)
    add(lk.Ordinal, centre=NUMERIC, gaps=_SIZE)
    add(
        lk.FromDistribution,
        distribution=Callable,
        links=[tuple],
        arguments=dict,
        kind=str,
        support=[NUMERIC],
    )
    add(stock.StockNumeric, wrapped=gl.Likelihood)
    add(stock.StockClasses, wrapped=gl.Likelihood)
    add(stock.StockOrdered, wrapped=gl.Likelihood, kind=str)
    add(stock.StockSoftmax, wrapped=gl.Likelihood, moment_dim=_INT)
    add(stock.StockMultiClass, wrapped=gl.Likelihood, moment_dim=_INT)


def _kernels() -> None:
    add = under("gpflow.kernels")
    _base(gk.Kernel, _active_dims=(slice, np.ndarray))
    _base(gk.Stationary, variance=NUMERIC, lengthscales=NUMERIC)
    for cls in (gk.SquaredExponential, gk.Exponential, gk.Matern12, gk.Matern32, gk.Matern52):
        add(cls)
    add(gk.Cosine)
    add(gk.RationalQuadratic, alpha=NUMERIC)
    add(gk.White, variance=NUMERIC)
    add(gk.Constant, variance=NUMERIC)
    add(gk.Linear, variance=NUMERIC)
    add(gk.Polynomial, degree=NUMERIC, offset=NUMERIC)
    add(gk.ArcCosine, order=_INT, variance=NUMERIC, bias_variance=NUMERIC, weight_variances=NUMERIC)
    add(gk.Coregion, output_dim=_INT, rank=_INT, W=NUMERIC, kappa=NUMERIC)
    add(gk.Periodic, base_kernel=gk.Kernel, period=NUMERIC)
    add(categorical.Categorical, wrapped_kernel=gk.Kernel, _Z_deltas=NUMERIC)
    add(
        gk.Convolutional,
        image_shape=object,
        patch_shape=object,
        base_kernel=gk.Kernel,
        colour_channels=_INT,
        weights=NUMERIC,
    )
    _base(gk.Combination, kernels=[gk.Kernel])
    add(gk.Sum)
    add(gk.Product)
    add(gk.ChangePoints, locations=NUMERIC, steepness=NUMERIC)
    add(gk.SharedIndependent, kernel=gk.Kernel, output_dim=_INT)
    add(gk.SeparateIndependent)
    add(gk.LinearCoregionalization, W=NUMERIC)
    _base(
        hierarchical.HierarchicalEmbeddingKernel,
        **dict.fromkeys(["_n_feat", "_n_ind", "_n_cond", "_n_uncond"], _INT),
        **dict.fromkeys(["_feature_dims", "_indicator_dims", "_bounds"], NUMERIC),
        **dict.fromkeys(["_required", "_required_is_ignore"], NUMERIC),
        **dict.fromkeys(["_indicator_dims_tuple", "_cond_local_idx", "_uncond_local_idx"], object),
        _hierarchy=[hierarchical.HierarchyNode],
        uncond_lengthscales=_SIZE,
        base_kernel=gk.Kernel,
    )
    add(hierarchical.ArcHierarchical)
    add(hierarchical.WedgeHierarchical)
    add(hierarchical.HierarchyNode)
    add(hierarchical.ActivityCondition)


def _likelihoods() -> None:
    add = under("gpflow.likelihoods")
    _base(gl.Likelihood, input_dim=_SIZE, latent_dim=_SIZE, observation_dim=_SIZE)
    _base(gl.QuadratureLikelihood, quadrature=gpflow.quadrature.GaussianQuadrature)
    _base(gl.MonteCarloLikelihood, num_monte_carlo_points=_INT)
    add(
        gpflow.quadrature.NDiagGHQuadrature,
        dim=_INT,
        n_gh=_INT,
        n_gh_total=_INT,
        Z=NUMERIC,
        dZ=NUMERIC,
    )
    add(
        gl.Gaussian,
        variance=(*_VARYING, _NONE),
        scale=(*_VARYING, _NONE),
        variance_lower_bound=NUMERIC,
        scale_lower_bound=NUMERIC,
    )
    add(gl.GaussianMC)
    add(gl.StudentT, df=NUMERIC, scale=_VARYING, scale_lower_bound=NUMERIC)
    add(gl.Exponential, invlink=Callable)
    add(gl.Gamma, invlink=Callable, shape=_VARYING, shape_lower_bound=NUMERIC)
    add(gl.Beta, invlink=Callable, scale=_VARYING, scale_lower_bound=NUMERIC)
    add(gl.Poisson, invlink=Callable, binsize=NUMERIC)
    add(gl.Bernoulli, invlink=Callable)
    add(gl.Ordinal, bin_edges=NUMERIC, num_bins=_INT, sigma=NUMERIC)
    add(gl.Softmax, num_classes=_INT)
    add(gl.RobustMax, epsilon=NUMERIC, num_classes=_INT, _squash=NUMERIC)
    add(gl.MultiClass, num_classes=_INT, num_gauss_hermite_points=_INT, invlink=gl.RobustMax)
    add(gl.SwitchedLikelihood, likelihoods=[gl.Likelihood])
    add(gl.MultiLatentTFPConditional, conditional_distribution=Callable)
    add(gl.HeteroskedasticTFPConditional, scale_transform=Callable, conditional_distribution=None)


def _functions() -> None:
    add = under("gpflow.functions")
    add(gf.Constant, c=NUMERIC)
    add(gf.Zero, output_dim=_INT, c=None)
    add(gf.Linear, A=NUMERIC, b=NUMERIC)
    add(gf.Identity, input_dim=_SIZE)
    add(gf.Polynomial, powers=NUMERIC, w=NUMERIC)
    add(gf.Additive, add_1=Callable, add_2=Callable)
    add(gf.Product, prod_1=Callable, prod_2=Callable)
    add(gf.SwitchedFunction, functions=[Callable])
    add(gf.SwitchedMeanFunction)


def _models() -> None:
    add = under("gpflow.inducing_variables")
    add(gi.InducingPoints, Z=NUMERIC)
    add(gi.InducingPatches)
    add(gi.Multiscale, Z=NUMERIC, scales=NUMERIC)
    add(gi.FallbackSharedIndependentInducingVariables, inducing_variable=gi.InducingVariables)
    add(
        gi.FallbackSeparateIndependentInducingVariables,
        inducing_variable_list=[gi.InducingVariables],
    )
    add(gi.SharedIndependentInducingVariables)
    add(gi.SeparateIndependentInducingVariables)

    add = under("gpflow.models")
    _base(
        gm.GPModel,
        kernel=gk.Kernel,
        likelihood=gl.Likelihood,
        mean_function=Callable,
        num_latent_gps=NUMERIC,
    )
    sparse = {"inducing_variable": gi.InducingVariables, "num_data": _SIZE}
    add(gm.SVGP, **sparse, q_mu=NUMERIC, q_sqrt=NUMERIC, whiten=_FLAG)
    add(gm.SGPR, **sparse, data=[NUMERIC])
    add(gm.GPRFITC, **sparse, data=[NUMERIC])
    add(gm.GPR, data=[NUMERIC])
    add(gm.VGP, data=[NUMERIC], num_data=NUMERIC, q_mu=NUMERIC, q_sqrt=NUMERIC)
