"""scikit-learn estimators, which wrap `HeterogeneousSVGP.from_data` and `fit`."""

from collections.abc import Sequence
from typing import Any

import gpflow
import narwhals as nw
import numpy as np
import pandas as pd

from .core.prior import columns_read
from .extras import require_extra
from .likelihoods import Predictive
from .models.heterogeneous import HeterogeneousSVGP
from .optimise.driver import Settings
from .structure import copied
from .tables.columns import as_column, as_frame, has_column_names, own_columns, pick_columns
from .tables.data_checks import label_warnings, lookalike
from .tables.frames import collected
from .tables.groups import named_as_groups, read_groups
from .tables.inputs import InputColumn, InputSchema, input_title
from .tables.weights import counted_rows
from .training.fit import fit
from .warning import DataWarning, warn, warn_each

require_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["GPClassifier", "GPRegressor"]

_NEW_LABEL = "(a new label)"


class _GPEstimator(BaseEstimator):
    """:ivar model_: the fitted `HeterogeneousSVGP`."""

    _unsuitable_kinds: tuple[str, ...]

    def __init__(
        self,
        likelihood: gpflow.likelihoods.Likelihood | None = None,
        *,
        num_latent_gps: int | None = None,
        num_inducing: int | None = None,
        kernels: Sequence[gpflow.kernels.Kernel] | None = None,
        detail: Any = "auto",
        groups: Any = None,
        trend: Any = "auto",
        seasons: Any = "auto",
        holidays: str | None = None,
        varying_noise: Any = "auto",
        max_steps: int = Settings.max_steps,
        tolerance: float = Settings.tolerance,
        shrinkage: float = Settings.shrinkage,
        random_state: Any = 0,
    ) -> None:
        self.likelihood, self.kernels = likelihood, kernels
        self.num_latent_gps, self.num_inducing = num_latent_gps, num_inducing
        self.detail, self.groups, self.trend, self.seasons = detail, groups, trend, seasons
        self.max_steps, self.tolerance, self.shrinkage = max_steps, tolerance, shrinkage
        self.holidays, self.varying_noise, self.random_state = holidays, varying_noise, random_state

    def __sklearn_clone__(self) -> Any:
        """scikit-learn copies a list item by item, which would part a kernel that it has twice."""
        kernels, likelihood = copied((self.kernels, self.likelihood))
        return super().__sklearn_clone__().set_params(kernels=kernels, likelihood=likelihood)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _inputs(self, X: Any, y: Any = "no_validation", reset: bool = False) -> Any:
        """A table keeps its types. Anything else becomes an array of numbers."""
        X = collected(X)[0]
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, y, reset=reset, skip_check_array=True)
            return as_frame(X, "X").reset_index(drop=True)
        X = check_array(X, ensure_all_finite="allow-nan", estimator=self, input_name="X")
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        return X.astype(float)

    def _fit(self, X: Any, Y: pd.DataFrame, sample_weight: Any) -> None:
        check_consistent_length(X, Y)
        if sample_weight is not None:
            # scikit-learn pairs rows by position.
            sample_weight = np.asarray(sample_weight)
            sample_weight = (
                np.full(len(Y), sample_weight) if not sample_weight.ndim else sample_weight
            )
        (X, Y), weight = counted_rows((X, Y), sample_weight)
        if isinstance(X, pd.DataFrame):
            X = _with_room_for_new_labels(X, self.groups, self.kernels)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        model = HeterogeneousSVGP.from_data(
            X,
            Y,
            None if self.likelihood is None else [copied(self.likelihood) for _ in Y],
            num_latent_gps=self.num_latent_gps,
            num_inducing=self.num_inducing,
            kernels=self.kernels,
            detail=self.detail,
            groups=self.groups,
            trend=self.trend,
            seasons=self.seasons,
            holidays=self.holidays,
            varying_noise=self.varying_noise,
            seed=seed,
        )
        for output in model.as_sparse_gp().outputs:
            if output.kind in self._unsuitable_kinds:
                raise ValueError(
                    f"{type(self).__name__} cannot use {output.family_name}, which is for "
                    f"{output.kind} values. Use GPClassifier for classes, and GPRegressor for "
                    "numbers."
                )
        settings: Any = {n: getattr(self, n) for n in ("max_steps", "tolerance", "shrinkage")}
        weights = None if weight is None else weight.to_numpy()
        fit(model, (X, Y), weights=weights, seed=seed, progress=False, **settings)
        self.model_ = model

    def _predictives(self, X: Any) -> list[Predictive]:
        check_is_fitted(self)
        schema = self.model_.as_sparse_gp().schema.given
        # An array becomes columns too, since the model would take its labels for their codes.
        columns = pick_columns(self._inputs(X), schema.names, schema.named, "X")
        for column in schema.columns:
            if _NEW_LABEL in column.labels and not column.group:
                columns[column.name] = _with_new_labels_marked(columns[column.name], column)
        return list(self.model_.predict_outputs(columns).values())


class GPRegressor(RegressorMixin, _GPEstimator):
    """A Gaussian process for one or several numeric targets.

    X may be a DataFrame with text, dates and gaps. A label that `fit` never saw is a new one. With
    several targets, y may have gaps too. After `fit`, `model_` is the `HeterogeneousSVGP`.

    :param likelihood: for every target. By default each gets one that suits its values.
    :param random_state: the seed.

    The other arguments are those of `HeterogeneousSVGP.from_data` and of `gpflow_hetero.fit`.
    """

    _unsuitable_kinds = ("categorical",)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "GPRegressor":
        X = self._inputs(X, y, reset=True)
        values = check_array(
            y, dtype=float, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
        )
        names = list(own_columns(y if has_column_names(y) else values, "Y"))
        self._fit(X, pd.DataFrame(values, columns=names), sample_weight)
        self._target_shape = values.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of y. Its standard deviation, if that is asked for, includes the noise."""
        predictives, shape = self._predictives(X), (-1, *self._target_shape)
        mean = np.column_stack([each.mean() for each in predictives]).reshape(shape)
        if not return_std:
            return mean
        return mean, np.column_stack([each.stddev() for each in predictives]).reshape(shape)


class GPClassifier(ClassifierMixin, _GPEstimator):
    """A Gaussian process for classes. It takes the same X and arguments as `GPRegressor`.

    :param likelihood: by default `Bernoulli` for two classes, `Ordinal` if y is an ordered pandas
        category, and otherwise `Categorical`.
    """

    _unsuitable_kinds = ("continuous", "count")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "GPClassifier":
        X = self._inputs(X, y, reset=True)
        labels = column_or_1d(y, warn=True)
        checked = check_array(labels, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(checked)
        classes = np.unique(labels)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}, and a classifier needs two.")
        column = as_column(y, "y")
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        target = pd.Categorical(column if is_category else labels).remove_unused_categories()
        self._fit(X, pd.DataFrame({column.name or "y": target}), sample_weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        (predictive,) = self._predictives(X)
        order = pd.Index(predictive.likelihood.decode(predictive.codes)).get_indexer(self.classes_)
        return predictive.probabilities()[:, order]

    def predict(self, X: Any) -> np.ndarray:
        chosen = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[chosen])


def _with_room_for_new_labels(X: pd.DataFrame, groups: Any, kernels: Any) -> pd.DataFrame:
    """Each column of labels gets one more, which no row has. Groups take new labels already."""
    schema = InputSchema.from_data(X, named_as_groups(groups))
    found = read_groups(groups, schema, columns_read(kernels, X.shape[1]))
    grouped = {d for key in found for d in key}
    for d in sorted({*schema.category_positions} - grouped):
        column, values = schema.columns[d], X.iloc[:, d]
        # from_data would take a category on trust.
        warn_each(label_warnings(values, input_title(column.name)), DataWarning)
        labels = list(dict.fromkeys([*column.labels, _NEW_LABEL]))
        X[X.columns[d]] = pd.Categorical(values.astype(object), labels)
    return X


def _with_new_labels_marked(values: pd.Series, column: InputColumn) -> pd.Series:
    values = values.astype(object)
    is_new = values.notna() & ~values.isin(column.labels)
    if is_new.any() and (pair := lookalike(column.labels, values[is_new].unique())):
        warn(
            f"{input_title(column.name)} has the label {pair[0]!r}, which is taken for a new one, "
            f"but fit saw {pair[1]!r}. If they are the same, give them the same type and spelling.",
            DataWarning,
        )
    return values.mask(is_new, _NEW_LABEL)
