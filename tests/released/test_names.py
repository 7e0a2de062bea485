"""The names and arguments that the released manuals and tutorials show must still exist.

Each line is a name, then its leading arguments in order, and after a star those that go by keyword.
"""

import inspect
from pkgutil import resolve_name

SHOWN = """
HeterogeneousSVGP kernel likelihood inducing_variable * mean_function num_latent_gps q_diag num_data
HeterogeneousSVGP.from_data X Y outputs * num_latent_gps num_inducing kernels shared independent
HeterogeneousSVGP.from_data * detail groups trend seasons holidays varying_noise keep_wild seed
HeterogeneousSVGP.from_plan plan
HeterogeneousSVGP.encode X Y
HeterogeneousSVGP.predict_outputs Xnew * given
HeterogeneousSVGP.sample_outputs Xnew num_samples * seed given
HeterogeneousSVGP.group_effects group * at
HeterogeneousSVGP.summary X
HeterogeneousSVGP.learn_residual_correlation data
HeterogeneousSVGP.residual_correlation
HeterogeneousSVGP.output_correlation
HeterogeneousSVGP.input_names
HeterogeneousSVGP.output_names
ContinualSVGP.from_data X Y outputs * num_latent_gps num_inducing kernels shared independent detail
ContinualSVGP.from_data * groups trend seasons seed half_life carry num_site_points max_groups
ContinualSVGP.from_data * num_pseudo_rows holidays varying_noise keep_wild
ContinualSVGP.from_plan plan
ContinualSVGP.from_model model data * num_inducing half_life carry num_site_points max_groups
ContinualSVGP.from_model * weights num_pseudo_rows
ContinualSVGP.update data * batch_id filtering max_steps batch_size tolerance log_dir validation
ContinualSVGP.update * weights force shrinkage seed
ContinualSVGP.updating data * batch_id force
EnsembleSVGP modules * num_latent_gps num_inducing kernels inducing_points independent sites
GPModule.from_model model data * sites num_points num_pseudo_rows output_names weights min_rows
GPModule.shifted offset
HeterogeneousLikelihood outputs * shared
HeterogeneousLikelihood.censoring Y
HeterogeneousLikelihood.column_names
Plan
Level
Summary
History
UpdateReport
DataWarning
FitWarning
UsageWarning
PartitionError
TrainingError
fit model data * max_steps batch_size tolerance shrinkage seed monitor log_dir validation progress
fit * jit_compile weights
finish model data * weights
plan X Y outputs * shared groups stream
fit_modules partitions build * client num_points num_pseudo_rows weights min_rows progress
natural_gradient_step model data * gamma optimizer
cross_validate build data folds * groups time by_fold weights client progress
effect model X input * values reference level by scale weights
importance model data inputs * weights
evaluate model data * given weights
impute table * draws seed
stack_outputs datasets
save obj path
load path
register * name
export model folder * quantiles
kernels.CategoryMatern32
kernels.TableKernel.shares
likelihoods.Gaussian variance * known_variance
likelihoods.LogNormal variance * known_variance
likelihoods.StudentT scale df
likelihoods.Weibull shape
likelihoods.HetGaussian
likelihoods.Exponential
likelihoods.Gamma
likelihoods.Beta
likelihoods.Poisson exposure
likelihoods.ChainedPoisson exposure
likelihoods.ZeroInflatedPoisson exposure
likelihoods.NegativeBinomial exposure dispersion
likelihoods.Binomial trials
likelihoods.BetaBinomial trials dispersion
likelihoods.Bernoulli labels
likelihoods.Categorical classes
likelihoods.Ordinal classes
likelihoods.Hurdle likelihood
likelihoods.ZeroInflated likelihood
likelihoods.Censored likelihood * left right entry since
likelihoods.Bounded likelihood low high
likelihoods.FromDistribution distribution * kind support
likelihoods.Column position
likelihoods.OutputLikelihood latent_dim
likelihoods.OutputLikelihood.bind_inputs names
likelihoods.OutputLikelihood.decode values
likelihoods.OutputLikelihood.has_cdf
likelihoods.OutputLikelihood.has_mean
likelihoods.OutputLikelihood.has_samples
likelihoods.OutputLikelihood.has_tails
likelihoods.OutputLikelihood._log_density X F y
likelihoods.OutputLikelihood._moments X F
likelihoods.OutputLikelihood.sample X F rng
likelihoods.OutputLikelihood._start X y
likelihoods.OutputLikelihood._cdf X F y
likelihoods.OutputLikelihood._log_tail X F y upper
likelihoods.OutputLikelihood._check X y
likelihoods.OutputLikelihood._expected_log_prob X mean cov y
likelihoods.OutputLikelihood._adapt X y
likelihoods.Predictive.log_prob y censoring
likelihoods.Predictive.cdf y
likelihoods.Predictive.quantile p
likelihoods.Predictive.sample n seed
likelihoods.Predictive.take rows
likelihoods.Predictive.mean
likelihoods.Predictive.variance
likelihoods.Predictive.stddev
likelihoods.Predictive.probabilities
likelihoods.Predictive.mode
monitor.tensorboard_monitor log_dir model data validation * figures_every
monitor.ProgressToTensorBoard log_dir
monitor.HyperparametersToTensorBoard log_dir model
monitor.ScoresToTensorBoard log_dir model data
monitor.InputsToTensorBoard log_dir model data
monitor.FiguresToTensorBoard log_dir model data
plotting.plot_output model output data * along at ax
plotting.plot_outputs model data * along at
plotting.plot_components model output data * along at
plotting.plot_calibration model data * ax
plotting.plot_correlation model * ax
plotting.plot_effect effects * ax
plotting.plot_history history * ax
plotting.plot_modules ensemble modules * along at ax
plotting.plot_run_lengths result * ax
plotting.plot_routine result * events
plotting.plot_change result alarm feature * ax
plotting.plot_days result feature * events ax
plotting.plot_day_profiles profiles feature * ax
plotting.plot_classes profiles
sklearn.GPRegressor likelihood * num_inducing kernels detail groups trend seasons random_state
sklearn.GPRegressor * holidays varying_noise max_steps tolerance shrinkage
sklearn.GPRegressor.fit X y sample_weight
sklearn.GPRegressor.predict X return_std
sklearn.GPClassifier likelihood * num_inducing kernels detail groups trend seasons random_state
sklearn.GPClassifier * holidays varying_noise max_steps tolerance shrinkage
sklearn.GPClassifier.fit X y sample_weight
cpd.detect series model
cpd.detect_from_classes probabilities model
cpd.Detector model * expected_length confidence max_hypotheses
cpd.Detector.update
cpd.Detector.extend series
cpd.Real * slope
cpd.Real.from_data series * slope
cpd.Counts
cpd.Binary
cpd.UnboundedClasses
cpd.Multinomial * weight seed
cpd.PointEstimates
cpd.FullPosterior
cpd.SegmentModel.prior
cpd.SegmentModel.observe
cpd.Circadian
cpd.DayProfiles.fit days
cpd.to_days frame * counts binary real slots day_start empty worn resent
cpd.detect_routine_changes frame * counts binary real slots day_start empty worn resent fit_until
cpd.detect_routine_changes * watch false_alarms_per_year model num_classes by shared_profiles
cpd.RoutineDetector.from_data history * counts binary real slots day_start empty worn resent grace
cpd.RoutineDetector.from_data * watch false_alarms_per_year model num_classes
cpd.RoutineDetector.update rows
cpd.RoutineDetector.close_day
cpd.RoutineDetector.result
cpd.RoutineDetector.explain alarm
cpd.RoutineDetector.lasted alarm
cpd.RoutineDetector.smallest_change
cpd.from_intervals intervals name * start end slots
cpd.mobility fixes home * slots latitude longitude jitter
cpd.score_alarms alarms events max_delay
cpd.f1_score changepoints events margin
cpd.warning_roc scores events window
"""


def test_what_the_released_manuals_show_still_exists():
    for line in SHOWN.strip().splitlines():
        call, _, keywords = line.partition(" * ")
        name, *leading = call.split()
        thing = resolve_name(f"gpflow_hetero.{name}")
        if leading or keywords:
            present = [each for each in inspect.signature(thing).parameters if each != "self"]
            assert present[: len(leading)] == leading, line
            assert set(keywords.split()) <= set(present), line
