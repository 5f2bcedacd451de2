"""XGBoost's interface: its formulas, its evaluation sets, and what scripts do with a model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fastml.ensemble import XGBClassifier, XGBRegressor


@pytest.fixture
def table(rng):
    X = rng.integers(12, size=(400, 3)).astype(float)
    return X, np.exp(X[:, 0] / 6) + X[:, 1] / 4 + 3 * rng.random(400)


def watched(model, X, y, weights=None):
    sets, extra = [(X[:300], y[:300]), (X[300:], y[300:])], {}
    if weights is not None:
        extra["sample_weight_eval_set"] = [weights[:300], weights[300:]]
    return model.fit(*sets[0], eval_set=sets, verbose=False, **extra)


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({}, 0.3 * 8 / 3),
        ({"eta": 1, "lambda": 2, "alpha": 1}, 7 / 4),
        ({"max_delta_step": 1}, 0.3),
        ({"gamma": 42}, 0.3 * 8 / 3),
        ({"gamma": 43}, 0),
        ({"min_child_weight": 2.5}, 0),
        ({"monotone_constraints": "(-1,)"}, 0),
    ],
)
def test_a_round_takes_xgboosts_step(settings, step):
    """Each half has G = 8 and H = 2, so that the split gains 2 * 64 / 3."""
    model = XGBRegressor(n_estimators=1, **settings).fit([[0], [0], [1], [1]], [0, 0, 8, 8])
    assert_allclose(model.predict([[0], [1]]), [4 - step, 4 + step])
    assert_allclose(model.intercept_, [4])


def test_softmax_steps_have_xgboosts_doubled_hessians():
    model = XGBClassifier(n_estimators=1).fit([[0], [1], [1]] * 9, ["ash", "elm", "oak"] * 9)
    assert_allclose(model.predict_proba([[0]]), [softmax([0.36, -0.18, -0.18])], rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "name", "oracle"),
    [
        ({}, "rmse", metrics.root_mean_squared_error),
        ({"objective": "reg:absoluteerror"}, "mae", metrics.mean_absolute_error),
        ({"objective": "reg:squaredlogerror"}, "rmsle", metrics.root_mean_squared_log_error),
        ({"objective": "reg:gamma"}, "gamma-deviance", metrics.mean_gamma_deviance),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
            "quantile",
            metrics.mean_pinball_loss,
        ),
        *(
            (
                {"objective": each, "eval_metric": "mape"},
                "mape",
                metrics.mean_absolute_percentage_error,
            )
            for each in ("count:poisson", "reg:tweedie", "reg:pseudohubererror")
        ),
        ({"eval_metric": metrics.r2_score}, "r2_score", metrics.r2_score),
    ],
)
def test_a_regressors_metrics(table, rng, settings, name, oracle):
    (X, y), weights = table, rng.random(400)
    model = watched(XGBRegressor(n_estimators=30, max_depth=2, **settings), X, y, weights)
    expected = oracle(y[300:], model.predict(X[300:]), sample_weight=weights[300:])
    assert model.evals_result()["validation_1"][name][-1] == pytest.approx(expected, rel=1e-4)
    assert model.score(X, y) > 0.6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_metrics(table, n_classes):
    X, y = table[0], np.array(["ash", "elm", "oak"])[np.digitize(table[1], [5, 7][: n_classes - 1])]
    names = ["mlogloss", "merror"] if n_classes == 3 else ["logloss", "error"]
    model = watched(XGBClassifier(n_estimators=9, eval_metric=[*names, "auc", "aucpr"]), X, y)
    found = [history[-1] for history in model.evals_result()["validation_1"].values()]
    X, y = X[300:], y[300:]
    p, truth = model.predict_proba(X), y[:, None] == model.classes_
    area = metrics.roc_auc_score(truth, p, average="weighted")
    assert found[:3] == pytest.approx([metrics.log_loss(y, p), 1 - model.score(X, y), area])
    first = 3 - n_classes
    stepped = metrics.average_precision_score(truth[:, first:], p[:, first:])
    assert found[3] == pytest.approx(stepped, abs=0.02)


@pytest.mark.parametrize(("metric", "best"), [("logloss", np.argmin), ("auc", np.argmax)])
def test_early_stopping_predicts_with_the_best_round(table, metric, best):
    X, y = table[0], table[1] > 5
    model = watched(XGBClassifier(early_stopping_rounds=3, eval_metric=["error", metric]), X, y)
    history = model.evals_result()["validation_1"][metric]
    assert model.best_iteration == best(history) == len(history) - 4
    assert model.best_score == history[-4]
    short = XGBClassifier(n_estimators=len(history) - 3).fit(X[:300], y[:300])
    assert_array_equal(model.predict_proba(X), short.predict_proba(X))
    assert model.apply(X).shape == (400, len(history) - 3)
    assert not hasattr(model.set_params(early_stopping_rounds=None).fit(X, y), "best_iteration")


def test_the_log_shows_every_few_rounds_and_the_last(table, capsys):
    XGBRegressor(n_estimators=5).fit(*table, eval_set=[table], verbose=3)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == [
        f"[{i}]\tvalidation_0-rmse" for i in (0, 3, 4)
    ]


def test_a_callback_may_stop_the_fit(table):
    class Stop:
        before_training = after_training = staticmethod(lambda model: model)
        before_iteration = staticmethod(lambda model, epoch, log: False)

        def after_iteration(self, model, epoch, log):
            model.set_attr(best_iteration="1", best_score="0.5")
            return len(log["validation_0"]["rmse"]) == model.num_boosted_rounds() == 4

    model = watched(XGBRegressor(callbacks=[Stop()]), *table)
    assert (model.get_booster().num_boosted_rounds(), model.best_iteration) == (4, 1)


def test_a_function_fits_as_the_same_named_objective_does(table):
    def logistic(y, scores):
        return expit(scores) - y, expit(scores) * expit(-scores)

    X, y = table[0], table[1] > 5
    ours, named = (
        XGBClassifier(objective=each, base_score=0.5, n_estimators=3, max_depth=2).fit(X, y)
        for each in (logistic, None)
    )
    assert_allclose(ours.predict_proba(X), named.predict_proba(X), atol=1e-5)


def test_each_output_is_fitted_as_if_alone(table):
    X, y = table
    for kind, Y in (XGBRegressor, np.c_[y, -y * y]), (XGBClassifier, np.c_[y > 4, y < 7]):
        model = kind(n_estimators=4)
        alone = [watched(model, X, column).predict(X) for column in Y.T]
        assert_array_equal(watched(model, X, Y).predict(X), np.transpose(alone))
    model = XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9], max_depth=1)
    assert_allclose((y[:, None] < watched(model, X, y).predict(X)).mean(0), [0.1, 0.9], atol=0.04)


def test_rounds_may_be_added_to_a_model_its_file_or_its_margins(table, tmp_path):
    X, y = table[0], np.digitize(table[1], [5, 7])
    whole, first = (XGBClassifier(n_estimators=count).fit(X, y) for count in (5, 2))
    first.save_model(tmp_path / "first.json")
    rest, expected = XGBClassifier(n_estimators=3), whole.predict_proba(X)
    for earlier in first, first.get_booster(), tmp_path / "first.json":
        assert_allclose(rest.fit(X, y, xgb_model=earlier).predict_proba(X), expected)
    margins = first.predict(X, output_margin=True)
    assert_allclose(
        rest.fit(X, y, base_margin=margins).predict_proba(X, base_margin=margins), expected
    )
    assert_allclose(whole.predict_proba(X, base_margin=margins, iteration_range=(2, 5)), expected)


def test_a_model_of_a_frame_survives_a_file(table, tmp_path):
    X = pd.DataFrame({"tree": [["ash", "elm", None][int(x) % 3] for x in table[0][:, 0]]})
    X["age"], y = table[0][:, 1], np.where(table[1] > 5, "tall", "short")
    model, loaded, path = XGBClassifier(missing=3).fit(X, y), XGBClassifier(), tmp_path / "m.json"
    model.save_model(path)
    loaded.load_model(path)
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.get_booster().get_score() == model.get_booster().get_score()
    with pytest.raises(ValueError, match="not a regressor"):
        XGBRegressor().load_model(path)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_another_value_may_stand_for_missing(table, form):
    X, y = table
    blank = np.where(X == 5, np.nan, X)
    expected = XGBRegressor(n_estimators=3).fit(form(blank), y).predict(blank)
    assert_array_equal(XGBRegressor(n_estimators=3, missing=5).fit(form(X), y).predict(X), expected)


def test_importances_count_and_weigh_splits():
    X, y = [[0, 7], [0, 7], [1, 7], [1, 7]], [0, 0, 8, 8]
    booster = XGBRegressor(n_estimators=2, learning_rate=0.75).fit(X, y).get_booster()
    expected = {"weight": 2, "cover": 4, "total_cover": 8, "gain": 80 / 3, "total_gain": 160 / 3}
    for kind, value in expected.items():
        assert booster.get_score(importance_type=kind) == {"f0": pytest.approx(value)}


def test_further_keywords_survive_cloning_and_searches(table):
    model = XGBRegressor(n_estimators=5, eta=0.001, use_label_encoder=False)
    assert clone(model).get_params()["eta"] == 0.001
    assert GridSearchCV(model, {"eta": [0.01, 0.5]}, cv=2).fit(*table).best_params_ == {"eta": 0.5}
    with pytest.warns(UserWarning, match="max_dept"):
        model.set_params(max_dept=3).fit(*table)
    with pytest.warns(UserWarning, match="scale_pos_weight"):
        XGBClassifier(n_estimators=1, scale_pos_weight=2).fit(table[0], table[1] // 4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (XGBRegressor(booster="dart"), "'booster'"),
        (XGBRegressor(objective="rank:ndcg"), "rank:ndcg"),
        (XGBRegressor(objective="multi:softmax"), "XGBClassifier"),
        (XGBRegressor(objective="reg:logistic"), "from 0 to 1"),
        (XGBRegressor(objective="reg:quantileerror"), "quantile_alpha"),
        (XGBRegressor(objective="count:poisson", base_score=-1), "base_score"),
        (XGBRegressor(eval_metric="ndcg"), "ndcg"),
        (XGBRegressor(eta=-1), "'eta'"),
        (XGBClassifier(eval_metric="logloss"), "mlogloss"),
    ],
)
def test_mistakes_are_named(blobs, model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*blobs, eval_set=[blobs])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_common_value_takes_only_one_bin(form):
    x = np.append(np.zeros(10_000), np.arange(1.0, 901))
    X = form(x[:, None])
    model = XGBRegressor(n_estimators=1, max_bin=10, max_depth=0, reg_lambda=0, learning_rate=1)
    found = np.unique(model.fit(X, x, np.ones(len(x))).predict(X))
    np.testing.assert_allclose(found, [0, *np.arange(50.5, 900, 100)], atol=1e-3)


def test_a_lone_row_gets_its_own_copy_of_the_label():
    X, y = np.array([[0.0], [1.0]] * 20), ["ash", "oak"] * 20
    model = XGBClassifier(n_estimators=2).fit(X, y)
    model.predict(X[:1])[0] = "elm"
    assert [model.predict(row).tolist() for row in X[:2, None]] == [["ash"], ["oak"]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_lone_row_has_the_scores_it_has_in_a_batch(rng, dtype, n_classes):
    X, y = rng.normal(size=(40, 3)).astype(dtype), np.arange(40) % n_classes
    X[::7, 0] = np.nan
    model = XGBClassifier(n_estimators=300, min_child_weight=0).fit(X, y)
    alone = [model.predict(row, output_margin=True)[0] for row in X[:, None]]
    assert_array_equal(alone, model.predict(X, output_margin=True))


def test_infinity_is_refused_in_a_fit_and_beyond_every_threshold_after_it():
    X, y = np.arange(40.0)[:, None], np.arange(40.0)
    model = XGBRegressor(n_estimators=3).fit(X, y)
    assert model.predict([[-np.inf], [np.inf]]).tolist() == model.predict(X[[0, -1]]).tolist()
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.where(X > 0, X, -np.inf), y)
