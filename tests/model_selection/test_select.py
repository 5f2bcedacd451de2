import joblib
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastml import nn
from fastml.linear_model import LogisticRegression, Ridge
from fastml.model_selection import select_model
from fastml.neighbors import KNeighborsRegressor


@pytest.fixture
def parts(rng):
    X = rng.normal(size=(90, 20))
    y = X[:, 0] + rng.normal(size=90)
    return [(X[i::3], y[i::3]) for i in range(3)]


def test_the_courses_exercise(dam, polynomial):
    result = select_model(polynomial(1), *dam, grid={"degree": range(1, 9)})
    assert (result.parameter, result.best, result.notes) == ("degree", 3, ())
    cubic = np.polynomial.Polynomial.fit(dam[0][0][:, 0], dam[0][1], 3)
    assert result.test_error == pytest.approx(np.mean((cubic(dam[2][0][:, 0]) - dam[2][1]) ** 2))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_agrees_with_a_grid_search(parts, n_jobs):
    grid = {"alpha": np.logspace(-2, 3, 6), "fit_intercept": [True, False]}
    with joblib.parallel_config("threading"):
        result = select_model(Ridge(), *parts, grid=grid, n_jobs=n_jobs)
    split = [(np.arange(30), np.arange(30, 60))]
    search = GridSearchCV(linear_model.Ridge(), grid, scoring="neg_mean_squared_error", cv=split)
    search.fit(*map(np.concatenate, zip(*parts[:2], strict=True)))
    assert result.validation_errors == pytest.approx(-search.cv_results_["mean_test_score"])
    assert result.best == search.best_params_


def test_only_the_winner_meets_the_test_rows(parts):
    asked = []

    class Spy(linear_model.Ridge):
        def fit(self, X, y):
            assert X is parts[0][0]
            return super().fit(X, y)

        def predict(self, X):
            asked.extend([self.alpha] * (X is parts[2][0]))
            return super().predict(X)

    model = Spy()
    result = select_model(model, *parts, grid={"alpha": [1e-3, 1e-2, 1]})
    assert asked == [result.best] == [result.best_model.alpha] == [1]
    assert "end of the range" in repr(result)
    assert not hasattr(model, "coef_")


def test_lists_dicts_ties_and_failures(parts, network):
    result = select_model([KNeighborsRegressor(99), Ridge(), Ridge()], *parts[:2])
    assert result.candidates == ("KNeighborsRegressor", "Ridge [1]", "Ridge [2]")
    assert (result.best_index, result.test_error) == (1, None)
    assert np.isnan(result.validation_errors[0])
    assert "KNeighborsRegressor failed" in repr(result)
    nets = {width: network(nn.Dense(width, "tanh"), nn.Dense(1), loss="mse") for width in (2, 4)}
    result = select_model(nets, *parts, fit_params={"epochs": 2})
    assert result.test_error == pytest.approx(result.best_model.evaluate(*parts[2], verbose=0))


def test_a_step_of_a_pipeline_can_vary(parts):
    steps = [Ridge(1e-9), KNeighborsRegressor(20)]
    assert select_model(make_pipeline(Ridge()), *parts, grid={"ridge": steps}).best in steps
    assert not any(hasattr(step, "n_features_in_") for step in steps)


@pytest.mark.parametrize(
    ("model", "grid", "words"),
    [
        (Ridge(), None, "nothing to choose"),
        (Ridge(), {"degree": [1]}, "PolynomialFeatures"),
        (Ridge(), {"alpha": 1}, "non-empty list"),
        (Ridge(), {"alpha": [-1, -2]}, "Every candidate failed"),
        ([Ridge(), LogisticRegression()], None, "mix"),
        (make_pipeline(Ridge(), Ridge()), {"alpha": [1]}, "could mean"),
    ],
)
def test_bad_input(parts, model, grid, words):
    with pytest.raises(ValueError, match=words):
        select_model(model, *parts, grid=grid)


def test_the_same_rows_cannot_choose_and_report(parts):
    with pytest.raises(ValueError, match="validation and test are the same"):
        select_model([Ridge()], parts[0], parts[1], parts[1])


@pytest.mark.parametrize(("largest", "advised"), [(1.0, True), (np.inf, False)])
def test_there_is_nothing_to_try_beyond_infinity(parts, largest, advised):
    rows = [(X[:, :1], y > 0) for X, y in parts[:2]]
    grid = {"C": [1e-4, 1e-3, largest]}
    result = select_model(LogisticRegression(), *rows, grid=grid, metric="log_loss")
    assert (result.best, bool(result.notes)) == (largest, advised)
