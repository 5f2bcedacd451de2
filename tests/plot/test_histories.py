"""Costs over a fit, and errors over rows or candidates."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.mixture
import sklearn.neural_network
from sklearn import model_selection
from sklearn.datasets import make_regression
from sklearn.pipeline import make_pipeline

from fastml import ensemble, nn, plot
from fastml.cluster import KMeans
from fastml.linear_model import GDRegressor, Lasso, LinearRegression, Ridge
from fastml.model_selection import compare_learning_rates, diagnose, select_model
from fastml.preprocessing import PolynomialFeatures, StandardScaler

X, y = make_regression(80, 2, noise=5, random_state=0)
TRAIN, VALIDATION = (X[:40], y[:40]), (X[40:], y[40:])
STOPPING = {"max_iter": 4, "early_stopping": True}


def assert_curves(ax, expected):
    for line, values in zip(ax.lines, expected, strict=True):
        np.testing.assert_allclose(line.get_ydata(), values)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "curves"),
    [
        (make_pipeline(StandardScaler(), GDRegressor()), lambda m: [m[-1].cost_history_]),
        (KMeans(3), lambda m: [m.cost_history_]),
        (sklearn.neural_network.MLPRegressor(max_iter=3), lambda m: [m.loss_curve_]),
        (sklearn.mixture.GaussianMixture(2), lambda m: [np.negative(m.lower_bounds_)]),
        (sklearn.ensemble.GradientBoostingRegressor(n_estimators=3), lambda m: [m.train_score_]),
        *(
            (
                each.HistGradientBoostingRegressor(**STOPPING),
                lambda m: [-m.train_score_, -m.validation_score_],
            )
            for each in (ensemble, sklearn.ensemble)
        ),
    ],
)
def test_costs_are_found_under_each_name(model, curves):
    assert_curves(plot.cost_history(model.fit(X, y)), curves(model))


def test_networks_boosters_and_several_outputs_have_several_curves():
    net = nn.Sequential([nn.Dense(1)])
    net.compile("sgd", "mse")
    history = net.fit(*TRAIN, epochs=3, validation_data=VALIDATION, verbose=0)
    for source in net, history:
        assert_curves(plot.cost_history(source), history.history.values())
    booster = ensemble.XGBRegressor(n_estimators=3)
    booster.fit(*TRAIN, eval_set=[TRAIN, VALIDATION], verbose=False)
    assert_curves(plot.cost_history(booster), [v["rmse"] for v in booster.evals_result_.values()])
    lasso = Lasso().fit(X, np.c_[y, 2 * y])
    assert_curves(plot.cost_history(lasso), lasso.cost_history_)


def test_a_booster_that_kept_no_costs_says_how_to_get_them():
    with pytest.raises(ValueError, match="early_stopping=True"):
        plot.cost_history(ensemble.HistGradientBoostingRegressor(max_iter=2).fit(X, y))


def test_models_that_share_axes_differ_in_colour_and_dash():
    model = GDRegressor().fit(X, y)
    ax = plot.cost_history(model, label="b", ax=plot.cost_history(model, label="_a"))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", "b"]
    assert len({line.get_color() for line in ax.lines}) == 2
    assert len({line.get_linestyle() for line in ax.lines}) == 2


@pytest.mark.parametrize("rates", [[0.01, 0.1, 3, 1e200], [3, 1e200]])
def test_a_cost_that_explodes_does_not_flatten_the_rest(rates):
    result = compare_learning_rates(GDRegressor(), X, y, rates)
    ax = plot.cost_history(result)
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == len(rates)
    assert result.best_rate is None or ax.get_ylim()[1] < 3 * result.costs[0][0]


@pytest.mark.parametrize("degree", [1, 7])
def test_a_diagnosis_is_drawn_whole_with_its_baseline(degree):
    model = make_pipeline(PolynomialFeatures(degree), LinearRegression())
    result = diagnose(model, TRAIN, VALIDATION, baseline=25)
    ax = plot.learning_curve(result)
    assert_curves(ax, [result.train_errors, result.validation_errors, 25])
    low, high = ax.get_ylim()
    assert low <= result.train_errors.min() <= result.validation_errors.max() <= high
    assert ax.get_yscale() != "log" or low > 1e-3
    with pytest.raises(TypeError, match="nothing else"):
        plot.learning_curve(result, X, y)


def test_an_estimator_is_cross_validated():
    options = {"train_sizes": [10, 30], "cv": 2, "shuffle": False}
    folds = model_selection.learning_curve(Ridge(), X, y, **options)[1:]
    assert_curves(plot.learning_curve(Ridge(), X, y, **options), np.mean(folds, axis=2))
    options = {"param_name": "alpha", "param_range": [1, 2, 3], "cv": 2}
    means = np.mean(model_selection.validation_curve(Ridge(), X, y, **options), axis=2)
    assert_curves(plot.validation_curve(Ridge(), X, y, **options), [*means, means[1].max()])


@pytest.mark.parametrize(
    ("alphas", "scale"),
    [([3, 1, 2], "linear"), ([100, 0.1, 1, 10], "log"), ([0, 0.01, 1, 100], "symlog")],
)
def test_candidates_are_drawn_in_order_on_a_scale_that_parts_them(alphas, scale):
    result = select_model(Ridge(), TRAIN, VALIDATION, grid={"alpha": alphas})
    ax, order = plot.validation_curve(result), np.argsort(alphas)
    errors = result.validation_errors
    assert_curves(ax, [result.train_errors[order], errors[order], errors.min()])
    assert (ax.get_xscale(), ax.lines[2].get_xdata()) == (scale, [result.best])


def test_named_candidates_are_not_joined():
    result = select_model({"$a^$": Ridge(), "_b": Lasso()}, TRAIN, VALIDATION)
    ax = plot.validation_curve(result)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_xticklabels()] == ["$a^$", "_b"]
    assert ax.lines[0].get_linestyle() == "None"


@pytest.mark.parametrize("options", [{}, {"scoring": ["r2"], "refit": False}])
@pytest.mark.parametrize("training", [False, True])
def test_a_search_is_drawn_from_its_results(options, training):
    grid = {"alpha": [1, 5], "tol": [0.1]}
    search = model_selection.GridSearchCV(
        Ridge(), grid, cv=2, return_train_score=training, **options
    )
    means = [v for k, v in search.fit(X, y).cv_results_.items() if k.startswith("mean_t")]
    ax = plot.validation_curve(search)
    assert_curves(ax, [*means[::-1], means[0].max()])
    assert ax.get_xlabel() == "alpha"


def test_several_parameters_are_named_once_and_one_candidate_is_enough():
    grid = {"alpha": [0.5, 1], "fit_intercept": [True, False]}
    ax = plot.validation_curve(select_model(Ridge(), TRAIN, VALIDATION, grid=grid))
    assert (ax.get_xlabel(), ax.get_xticklabels()[0].get_text()) == (", ".join(grid), "0.5, True")
    ax = plot.validation_curve(select_model(Ridge(), TRAIN, VALIDATION, grid={"alpha": [2]}))
    assert [list(line.get_xdata()) for line in ax.lines] == [[2]] * 3
