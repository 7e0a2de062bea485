"""The estimators with their default settings, fitted to convergence."""

import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpflow_hetero.sklearn import GPClassifier, GPRegressor
from tests.plugin.test_sklearn import table  # noqa: F401


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [GPRegressor(), GPClassifier()],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "A kernel is learnt without heavy weights."
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_searches_and_pipelines_in_several_processes(table, curve):  # noqa: F811
    X, y = table[0].assign(town=["alone", *table[0]["town"][1:]]), table[1]
    assert cross_val_score(GPRegressor(), X, y, cv=KFold(2), n_jobs=2).min() > 0.7
    pipeline = make_pipeline(StandardScaler(), GPRegressor(detail=False))
    search = GridSearchCV(pipeline, {"gpregressor__num_inducing": [1, 16]}, cv=2, n_jobs=2)
    assert search.fit(*curve).best_params_ == {"gpregressor__num_inducing": 16}
