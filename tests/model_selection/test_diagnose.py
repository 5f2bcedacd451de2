import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model, metrics, svm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import KNNImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastml import config_context, nn
from fastml.cluster import KMeans
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.model_selection import diagnose
from fastml.neighbors import KNeighborsClassifier
from fastml.tree import DecisionTreeClassifier


def halves(X, y):
    return (X[::2], y[::2]), (X[1::2], y[1::2])


@pytest.fixture
def xor(rng):
    X = rng.normal(size=(400, 2))
    return halves(X, (X[:, 0] * X[:, 1] > 0).astype(int))


@pytest.mark.parametrize("baseline", [None, 0, 2, 10])
@pytest.mark.parametrize(("degree", "verdict"), [(1, "high bias"), (8, "high variance")])
def test_the_courses_exercise(dam, polynomial, baseline, degree, verdict):
    result = diagnose(polynomial(degree), *dam[:2], baseline=baseline)
    assert result.verdict == verdict
    assert f"degree (now {degree})" in " ".join(result.advice)
    if degree == 1:  # The course prints half the mean squared error.
        assert result.train_error / 2 == pytest.approx(22.373906)
        assert result.validation_error / 2 == pytest.approx(29.433818)


@pytest.mark.parametrize("baseline", [None, 0.25])
@pytest.mark.parametrize(
    ("width", "curve", "verdict"),
    [(2, 0, "neither"), (2, 2, "high bias"), (300, 0, "high variance")],
)
def test_verdicts(rng, width, curve, verdict, baseline):
    X = rng.normal(size=(2000, width))
    y = X[:, 0] + curve * np.abs(X[:, 1]) + rng.normal(0, 0.5, 2000)
    assert diagnose(LinearRegression(), *halves(X, y), baseline=baseline).verdict == verdict


def test_both(rng):
    X = rng.normal(size=(600, 100))
    result = diagnose(Ridge(), *halves(X, np.abs(X[:, 0])), baseline=0)
    assert result.verdict == "both"


def test_the_right_model_is_seldom_blamed_for_noise(rng):
    X = rng.normal(size=(40, 120, 1))
    pairs = [halves(x, x[:, 0] + rng.normal(size=120)) for x in X]
    verdicts = [diagnose(LinearRegression(), *pair, train_sizes=()).verdict for pair in pairs]
    assert verdicts.count("neither") >= 37


def test_a_model_no_better_than_a_constant_is_told_so(rng):
    result = diagnose(Ridge(), *halves(np.ones((400, 1)), rng.normal(size=400)))
    assert result.verdict == "neither"
    assert "constant prediction" in result.notes[-1]
    assert "Find features" in result.advice[0]


def test_rounding_is_not_a_gap(rng):
    X = rng.normal(size=(20, 8))
    assert diagnose(LinearRegression(), *halves(X, X.sum(axis=1)), baseline=0).verdict == "neither"


def test_every_container_gives_the_same_curve(xor, container):
    model = linear_model.LogisticRegression(tol=1e-8)
    plain = diagnose(model, *xor, metric="log_loss")
    result = diagnose(model, *((container(X), y) for X, y in xor), metric="log_loss")
    assert result.verdict == "high bias"
    assert "forest" in result.notes[0]
    assert result.train_sizes.tolist() == [20, 40, 70, 120, 200]
    assert result.validation_errors == pytest.approx(plain.validation_errors, 1e-4)
    chances = model.fit(*xor[0]).predict_proba(xor[1][0])
    assert result.validation_error == pytest.approx(metrics.log_loss(xor[1][1], chances), 1e-4)


def test_validation_rows_reach_no_fit_and_no_baseline(rng):
    fits = []

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, X, y, sample_weight):
            assert (sample_weight == y).all()
            fits.append(set(y))

        def predict(self, X):
            return X[:, 0] + 9

    train, (X, y) = halves(np.arange(60.0)[:, None], np.arange(60.0))
    options = {"fit_params": {"sample_weight": train[1]}}
    baselines = {diagnose(Spy(), train, (X, held), **options).baseline for held in (y, -y)}
    assert len(baselines) == 1
    assert fits[1] < fits[2] < fits[3] < fits[4] < fits[0] == set(train[1])


def test_threads_change_nothing(xor):
    reports = set()
    for threads in 1, 2, 5:
        with config_context(threads=threads):
            reports.add(repr(diagnose(DecisionTreeClassifier(random_state=0), *xor)))
    assert len(reports) == 1


def test_text_missing_values_and_documents(rng):
    words = rng.choice(["ash", "elm", "oak"], 200)
    X = pd.DataFrame({"tree": words, "size": np.where(words == "elm", np.nan, 1)})
    bag = make_pipeline(CountVectorizer(), LogisticRegression())
    for model, data in (HistGradientBoostingClassifier(max_iter=9), X), (bag, words.tolist()):
        result = diagnose(model, *halves(data, words))
        assert (result.verdict, result.baseline) == ("neither", 0)
        assert "forest" in result.notes[0]


@pytest.mark.parametrize("model", [Ridge(), KNeighborsClassifier()])
def test_several_outputs(rng, model):
    X = rng.normal(size=(100, 2))
    assert "forest" in diagnose(model, *halves(X, (X > 0) * 1)).notes[0]


def test_small_sizes_keep_rare_classes_and_those_that_fail_are_named(xor):
    X, y = xor[0][0], np.arange(200) == 77
    assert len(diagnose(LogisticRegression(), (X, y), xor[1]).train_sizes) == 5
    result = diagnose(KNeighborsClassifier(30), *xor)
    assert result.train_sizes[0] == 40
    assert "to 20 rows" in result.notes[0]


def test_a_precomputed_kernel(xor):
    kernels = [(X @ xor[0][0].T, y) for X, y in xor]
    linear = diagnose(svm.SVC(kernel="linear"), *xor, baseline=0)
    given = diagnose(svm.SVC(kernel="precomputed"), *kernels, baseline=0)
    assert given.validation_errors == pytest.approx(linear.validation_errors)
    assert "degree" not in " ".join(linear.advice)


def test_the_users_metric(xor):
    result = diagnose(LogisticRegression(), *xor, metric=metrics.zero_one_loss)
    assert result.train_error == pytest.approx(diagnose(LogisticRegression(), *xor).train_error)
    with pytest.raises(TypeError, match="higher for perfect"):
        diagnose(LogisticRegression(), *xor, metric=metrics.f1_score)


@pytest.mark.parametrize("metric", ["error_rate", "log_loss"])
@pytest.mark.parametrize(
    "loss", [nn.BinaryCrossentropy, nn.SparseCategoricalCrossentropy, nn.CategoricalCrossentropy]
)
def test_networks(xor, network, loss, metric):
    net = network(nn.Dense(1 if loss is nn.BinaryCrossentropy else 2), loss=loss(from_logits=True))
    data = [(X, np.eye(2)[y] if loss is nn.CategoricalCrossentropy else y) for X, y in xor]
    assert diagnose(net, *data, metric=metric, fit_params={"epochs": 5}).verdict == "high bias"
    assert not net.weights
    with pytest.raises(ValueError, match="epochs"):
        diagnose(net, *data)
    net.compile("sgd", net.loss, ["accuracy"])
    net.fit(*data[0], verbose=0)
    cost, accuracy = net.evaluate(*data[1], verbose=0)
    expected = cost if metric == "log_loss" else 1 - accuracy
    assert diagnose(net, *data, metric=metric).validation_errors == pytest.approx([expected], 1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": KMeans()}, "must be a classifier"),
        ({"train": np.ones((4, 2))}, "must be a pair"),
        ({"validation": ([[1, 2]], [0, 1])}, "1 rows in X and 2 in y"),
        ({"validation": ([[1, 2]], ["a"])}, "Convert y"),
        ({"validation": ([[1, 2]], [np.nan])}, "NaN"),
        ({"baseline": 5}, "pass 0.05"),
        ({"metric": "mean_squared_error"}, "does not suit"),
        ({"train_sizes": [1.5]}, "train_sizes"),
    ],
)
def test_bad_input(xor, change, words):
    arguments = {"model": LogisticRegression(), "train": xor[0], "validation": xor[1]}
    with pytest.raises((TypeError, ValueError), match=words):
        diagnose(**arguments | change)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_search_is_advised_on_the_parameters_that_won(xor, fitted):
    search = GridSearchCV(LogisticRegression(), {"C": [0.03]}, cv=2)
    result = diagnose(search.fit(*xor[0]) if fitted else search, *xor, train_sizes=())
    assert "Regularise less: raise C (now 0.03)." in result.advice


def test_advice_names_a_boosters_rounds_and_no_imputers_parameters(xor):
    model = make_pipeline(KNNImputer(), HistGradientBoostingClassifier(max_iter=2, max_depth=1))
    advice = " ".join(diagnose(model, *xor, baseline=0, train_sizes=()).advice)
    assert "raise max_iter (now 2)" in advice
    assert "n_neighbors" not in advice


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_ids_do_not_hide_bias_from_the_baseline(rng, frame):
    x = rng.normal(size=1000)
    X = frame({"x": x} | {name: [f"id{i}" for i in rng.integers(300, size=1000)] for name in "abc"})
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())
    result = diagnose(model, *halves(X, x**2), train_sizes=())
    assert result.verdict == "high bias"
    assert result.baseline < 0.1 * result.train_error


def test_an_estimated_baseline_is_no_worse_than_the_model(rng):
    X = rng.normal(size=(400, 10))
    result = diagnose(Ridge(), *halves(X, X.sum(axis=1) + rng.normal(size=400)), train_sizes=())
    assert result.baseline == result.validation_error
    assert "own error" in result.notes[0]


def test_a_rare_class_is_pointed_out(xor):
    rare = [(X, np.arange(200) < 4) for X, _ in xor]
    assert "98.0%" in diagnose(LogisticRegression(), *rare, train_sizes=()).notes[-1]


@pytest.mark.parametrize(("leaves", "advised"), [(3, True), (2, False)])
def test_advice_does_not_ask_for_fewer_than_two_leaves(rng, leaves, advised):
    model = HistGradientBoostingClassifier(
        learning_rate=1, max_leaf_nodes=leaves, min_samples_leaf=1
    )
    X, y = rng.normal(size=(200, 20)), rng.integers(2, size=200)
    result = diagnose(model, *halves(X, y), baseline=0, train_sizes=[])
    assert "Use a simpler model" in str(result.advice)
    assert ("lower max_leaf_nodes" in str(result.advice)) == advised
