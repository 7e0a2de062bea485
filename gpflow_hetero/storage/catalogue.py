"""The classes and functions of GPflow, TFP and TensorFlow that can be saved."""

from collections.abc import Callable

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

from . import registry
from .declarations import FLAG, INTEGER, NUMERIC, OPTIONAL, declare

_VARYING = (*NUMERIC, gf.Function)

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


def _under(prefix: str) -> Callable[..., None]:
    return lambda cls, **fields: declare(cls, f"{prefix}.{cls.__name__}", **fields)


def _kernels() -> None:
    add = _under("gpflow.kernels")
    declare(gk.Kernel, _active_dims=(slice, np.ndarray))
    declare(gk.Stationary, variance=NUMERIC, lengthscales=NUMERIC)
    for cls in (gk.SquaredExponential, gk.Exponential, gk.Matern12, gk.Matern32, gk.Matern52):
        add(cls)
    add(gk.Cosine)
    add(gk.RationalQuadratic, alpha=NUMERIC)
    add(gk.White, variance=NUMERIC)
    add(gk.Constant, variance=NUMERIC)
    add(gk.Linear, variance=NUMERIC)
    add(gk.Polynomial, degree=NUMERIC, offset=NUMERIC)
    add(
        gk.ArcCosine,
        order=INTEGER,
        variance=NUMERIC,
        bias_variance=NUMERIC,
        weight_variances=NUMERIC,
    )
    add(gk.Coregion, output_dim=INTEGER, rank=INTEGER, W=NUMERIC, kappa=NUMERIC)
    add(gk.Periodic, base_kernel=gk.Kernel, period=NUMERIC)
    add(categorical.Categorical, wrapped_kernel=gk.Kernel, _Z_deltas=NUMERIC)
    add(
        gk.Convolutional,
        image_shape=object,
        patch_shape=object,
        base_kernel=gk.Kernel,
        colour_channels=INTEGER,
        weights=NUMERIC,
    )
    declare(gk.Combination, kernels=[gk.Kernel])
    add(gk.Sum)
    add(gk.Product)
    add(gk.ChangePoints, locations=NUMERIC, steepness=NUMERIC)
    add(gk.SharedIndependent, kernel=gk.Kernel, output_dim=INTEGER)
    add(gk.SeparateIndependent)
    add(gk.LinearCoregionalization, W=NUMERIC)
    declare(
        hierarchical.HierarchicalEmbeddingKernel,
        **dict.fromkeys(["_n_feat", "_n_ind", "_n_cond", "_n_uncond"], INTEGER),
        **dict.fromkeys(["_feature_dims", "_indicator_dims", "_bounds"], NUMERIC),
        **dict.fromkeys(["_required", "_required_is_ignore"], NUMERIC),
        **dict.fromkeys(["_indicator_dims_tuple", "_cond_local_idx", "_uncond_local_idx"], object),
        _hierarchy=[hierarchical.HierarchyNode],
        uncond_lengthscales=OPTIONAL,
        base_kernel=gk.Kernel,
    )
    add(hierarchical.ArcHierarchical)
    add(hierarchical.WedgeHierarchical)
    add(hierarchical.HierarchyNode)
    add(hierarchical.ActivityCondition)


def _likelihoods() -> None:
    add = _under("gpflow.likelihoods")
    declare(gl.Likelihood, input_dim=OPTIONAL, latent_dim=OPTIONAL, observation_dim=OPTIONAL)
    declare(gl.QuadratureLikelihood, quadrature=gpflow.quadrature.GaussianQuadrature)
    declare(gl.MonteCarloLikelihood, num_monte_carlo_points=INTEGER)
    add(
        gpflow.quadrature.NDiagGHQuadrature,
        dim=INTEGER,
        n_gh=INTEGER,
        n_gh_total=INTEGER,
        Z=NUMERIC,
        dZ=NUMERIC,
    )
    add(
        gl.Gaussian,
        variance=(*_VARYING, type(None)),
        scale=(*_VARYING, type(None)),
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
    add(gl.Ordinal, bin_edges=NUMERIC, num_bins=INTEGER, sigma=NUMERIC)
    add(gl.Softmax, num_classes=INTEGER)
    add(gl.RobustMax, epsilon=NUMERIC, num_classes=INTEGER, _squash=NUMERIC)
    add(gl.MultiClass, num_classes=INTEGER, num_gauss_hermite_points=INTEGER, invlink=gl.RobustMax)
    add(gl.SwitchedLikelihood, likelihoods=[gl.Likelihood])
    add(gl.MultiLatentTFPConditional, conditional_distribution=Callable)
    add(gl.HeteroskedasticTFPConditional, scale_transform=Callable, conditional_distribution=None)


def _functions() -> None:
    add = _under("gpflow.functions")
    add(gf.Constant, c=NUMERIC)
    add(gf.Zero, output_dim=INTEGER, c=None)
    add(gf.Linear, A=NUMERIC, b=NUMERIC)
    add(gf.Identity, input_dim=OPTIONAL)
    add(gf.Polynomial, powers=NUMERIC, w=NUMERIC)
    add(gf.Additive, add_1=Callable, add_2=Callable)
    add(gf.Product, prod_1=Callable, prod_2=Callable)
    add(gf.SwitchedFunction, functions=[Callable])
    add(gf.SwitchedMeanFunction)


def _models() -> None:
    add = _under("gpflow.inducing_variables")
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

    add = _under("gpflow.models")
    declare(
        gm.GPModel,
        kernel=gk.Kernel,
        likelihood=gl.Likelihood,
        mean_function=Callable,
        num_latent_gps=NUMERIC,
    )
    sparse = {"inducing_variable": gi.InducingVariables, "num_data": OPTIONAL}
    add(gm.SVGP, **sparse, q_mu=NUMERIC, q_sqrt=NUMERIC, whiten=FLAG)
    add(gm.SGPR, **sparse, data=[NUMERIC])
    add(gm.GPRFITC, **sparse, data=[NUMERIC])
    add(gm.GPR, data=[NUMERIC])
    add(gm.VGP, data=[NUMERIC], num_data=NUMERIC, q_mu=NUMERIC, q_sqrt=NUMERIC)
