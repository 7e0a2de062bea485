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
_NUM = (gpflow.Parameter, tf.Variable, tf.Tensor, np.ndarray, Real)
_SIZE = (*_NUM, _NONE)
_VARYING = (*_NUM, gf.Function)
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


def _under(prefix: str) -> Callable[..., None]:
    def add(cls: type, name: str | None = None, /, **attributes: Any) -> None:
        """`name` is for a class that was renamed after a release: give the old one."""
        registry.add(cls, f"{prefix}.{name or cls.__name__}")
        _base(cls, **attributes)

    return add


def _ours() -> None:
    add = _under("gpflow_hetero")
    add(HeterogeneousSVGP, _schema=InputSchema, _points_are_rows=_FLAG)
    add(
        EnsembleSVGP,
        sites=[SiteStore],
        log_normaliser=_NUM,
        _merged_names=[str],
        _merged_counts=[_SIZE],
        _function_scales=_NUM,
    )
    add(
        ContinualSVGP,
        half_life=_SIZE,
        carry=str,
        memories=[OutputMemory],
        inherited=[SiteStore],
        summary=ParameterSummary,
        ledger=Ledger,
        active=_NUM,
        batch_rows=_NUM,
        function_start=_NUM,
        latent_site=(SiteStore, _NONE),
        latent_constant=_SIZE,
        _recipe=(tuple, _NONE),
        _merged_names=(tuple, _NONE),
    )
    add(OutputMemory, mass=_NUM, height=_NUM, moments=_NUM, reviewed=_NUM)
    add(ParameterSummary, centre=_NUM, slope=_NUM, curvature=_NUM)
    add(Ledger, digests=_NUM)
    add(SiteStore, points=_NUM, mixing=_NUM, centre=_NUM, slope=_NUM, precision=_NUM)
    add(Sites, points=_NUM, mixing=_NUM, centre=_NUM, slope=_NUM, precision=_NUM)
    add(
        GPModule,
        schema=InputSchema,
        outputs=[ModuleOutput],
        named=_FLAG,
        sites=[Sites],
        log_normaliser=_NUM,
        landmarks=Landmarks,
        kernel=gk.Kernel,
        mean_function=gf.Function,
        elbo=_SIZE,
    )
    add(
        ModuleOutput, name=str, likelihood=lk.OutputLikelihood, functions=[_INT], observations=_SIZE
    )
    add(Landmarks, points=_NUM, function=_NUM, mean=_NUM, variance=_NUM)
    add(InputSchema, columns=[InputColumn], named=_FLAG)
    add(InputColumn, name=str, kind=str, labels=tuple)
    add(CategoryMatern32, categories=[_INT])

    add(
        HeterogeneousLikelihood,
        outputs={str: lk.OutputLikelihood},
        functions={str: [_INT]},
        named=_FLAG,
    )
    add(lk.Column, position=_INT)
    add(lk.Gaussian, variance=_NUM, floor=_NUM, _variance_given=_FLAG)
    add(lk.HetGaussian, floor=_NUM)
    add(lk.StudentT, scale=_NUM, df=_NUM, floor=_NUM, _scale_given=_FLAG)
    add(lk.Exponential, floor=_NUM)
    add(lk.LogNormal)
    add(lk.Gamma, floor=_NUM)
    add(lk.Beta, floor=_NUM)
    _base(counts.RateLikelihood, exposure=_SOURCE)
    add(lk.Poisson)
    add(lk.ChainedPoisson)
    add(lk.NegativeBinomial, dispersion=_NUM, _dispersion_given=_FLAG)
    add(lk.ZeroInflatedPoisson)
    add(lk.Binomial, trials=_SOURCE)
    _base(discrete.ClassLikelihood, num_classes=_INT, labels=(tuple, _NONE))
    add(lk.Bernoulli)
    add(lk.Categorical, moment_dim=_INT)
    add(lk.Ordinal, centre=_NUM, gaps=_SIZE)
    add(
        lk.FromDistribution,
        distribution=Callable,
        links=[tuple],
        arguments=dict,
        kind=str,
        support=[_NUM],
    )
    add(stock.StockNumeric, wrapped=gl.Likelihood)
    add(stock.StockOrdered, wrapped=gl.Likelihood, kind=str)
    add(stock.StockSoftmax, wrapped=gl.Likelihood, moment_dim=_INT)
    add(stock.StockMultiClass, wrapped=gl.Likelihood, moment_dim=_INT)


def _kernels() -> None:
    add = _under("gpflow.kernels")
    _base(gk.Kernel, _active_dims=(slice, np.ndarray))
    _base(gk.Stationary, variance=_NUM, lengthscales=_NUM)
    for cls in (gk.SquaredExponential, gk.Exponential, gk.Matern12, gk.Matern32, gk.Matern52):
        add(cls)
    add(gk.Cosine)
    add(gk.RationalQuadratic, alpha=_NUM)
    add(gk.White, variance=_NUM)
    add(gk.Constant, variance=_NUM)
    add(gk.Linear, variance=_NUM)
    add(gk.Polynomial, degree=_NUM, offset=_NUM)
    add(gk.ArcCosine, order=_INT, variance=_NUM, bias_variance=_NUM, weight_variances=_NUM)
    add(gk.Coregion, output_dim=_INT, rank=_INT, W=_NUM, kappa=_NUM)
    add(gk.Periodic, base_kernel=gk.Kernel, period=_NUM)
    add(categorical.Categorical, wrapped_kernel=gk.Kernel, _Z_deltas=_NUM)
    add(
        gk.Convolutional,
        image_shape=object,
        patch_shape=object,
        base_kernel=gk.Kernel,
        colour_channels=_INT,
        weights=_NUM,
    )
    _base(gk.Combination, kernels=[gk.Kernel])
    add(gk.Sum)
    add(gk.Product)
    add(gk.ChangePoints, locations=_NUM, steepness=_NUM)
    add(gk.SharedIndependent, kernel=gk.Kernel, output_dim=_INT)
    add(gk.SeparateIndependent)
    add(gk.LinearCoregionalization, W=_NUM)
    _base(
        hierarchical.HierarchicalEmbeddingKernel,
        **dict.fromkeys(["_n_feat", "_n_ind", "_n_cond", "_n_uncond"], _INT),
        **dict.fromkeys(["_feature_dims", "_indicator_dims", "_bounds"], _NUM),
        **dict.fromkeys(["_required", "_required_is_ignore"], _NUM),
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
    add = _under("gpflow.likelihoods")
    _base(gl.Likelihood, input_dim=_SIZE, latent_dim=_SIZE, observation_dim=_SIZE)
    _base(gl.QuadratureLikelihood, quadrature=gpflow.quadrature.GaussianQuadrature)
    _base(gl.MonteCarloLikelihood, num_monte_carlo_points=_INT)
    add(gpflow.quadrature.NDiagGHQuadrature, dim=_INT, n_gh=_INT, n_gh_total=_INT, Z=_NUM, dZ=_NUM)
    add(
        gl.Gaussian,
        variance=(*_VARYING, _NONE),
        scale=(*_VARYING, _NONE),
        variance_lower_bound=_NUM,
        scale_lower_bound=_NUM,
    )
    add(gl.GaussianMC)
    add(gl.StudentT, df=_NUM, scale=_VARYING, scale_lower_bound=_NUM)
    add(gl.Exponential, invlink=Callable)
    add(gl.Gamma, invlink=Callable, shape=_VARYING, shape_lower_bound=_NUM)
    add(gl.Beta, invlink=Callable, scale=_VARYING, scale_lower_bound=_NUM)
    add(gl.Poisson, invlink=Callable, binsize=_NUM)
    add(gl.Bernoulli, invlink=Callable)
    add(gl.Ordinal, bin_edges=_NUM, num_bins=_INT, sigma=_NUM)
    add(gl.Softmax, num_classes=_INT)
    add(gl.RobustMax, epsilon=_NUM, num_classes=_INT, _squash=_NUM)
    add(gl.MultiClass, num_classes=_INT, num_gauss_hermite_points=_INT, invlink=gl.RobustMax)
    add(gl.SwitchedLikelihood, likelihoods=[gl.Likelihood])
    add(gl.MultiLatentTFPConditional, conditional_distribution=Callable)
    add(gl.HeteroskedasticTFPConditional, scale_transform=Callable, conditional_distribution=None)


def _functions() -> None:
    add = _under("gpflow.functions")
    add(gf.Constant, c=_NUM)
    add(gf.Zero, output_dim=_INT, c=None)
    add(gf.Linear, A=_NUM, b=_NUM)
    add(gf.Identity, input_dim=_SIZE)
    add(gf.Polynomial, powers=_NUM, w=_NUM)
    add(gf.Additive, add_1=Callable, add_2=Callable)
    add(gf.Product, prod_1=Callable, prod_2=Callable)
    add(gf.SwitchedFunction, functions=[Callable])
    add(gf.SwitchedMeanFunction)


def _models() -> None:
    add = _under("gpflow.inducing_variables")
    add(gi.InducingPoints, Z=_NUM)
    add(gi.InducingPatches)
    add(gi.Multiscale, Z=_NUM, scales=_NUM)
    add(gi.FallbackSharedIndependentInducingVariables, inducing_variable=gi.InducingVariables)
    add(
        gi.FallbackSeparateIndependentInducingVariables,
        inducing_variable_list=[gi.InducingVariables],
    )
    add(gi.SharedIndependentInducingVariables)
    add(gi.SeparateIndependentInducingVariables)

    add = _under("gpflow.models")
    _base(
        gm.GPModel,
        kernel=gk.Kernel,
        likelihood=gl.Likelihood,
        mean_function=Callable,
        num_latent_gps=_NUM,
    )
    sparse = {"inducing_variable": gi.InducingVariables, "num_data": _SIZE}
    add(gm.SVGP, **sparse, q_mu=_NUM, q_sqrt=_NUM, whiten=_FLAG)
    add(gm.SGPR, **sparse, data=[_NUM])
    add(gm.GPRFITC, **sparse, data=[_NUM])
    add(gm.GPR, data=[_NUM])
    add(gm.VGP, data=[_NUM], num_data=_NUM, q_mu=_NUM, q_sqrt=_NUM)
