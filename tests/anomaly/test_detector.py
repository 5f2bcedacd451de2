"""GaussianAnomalyDetector."""

import json

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import stats
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.anomaly import GaussianAnomalyDetector

each_kind = pytest.mark.parametrize("kind", ["diag", "full"])
each_transform = pytest.mark.parametrize("transform", [None, "log", "power"])


@parametrize_with_checks(
    [
        GaussianAnomalyDetector(),
        GaussianAnomalyDetector("full", feature_transform="log"),
        GaussianAnomalyDetector(feature_transform="power"),
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@each_kind
@pytest.mark.parametrize("ddof", [0, 1])
def test_scores_are_log_densities_and_the_sums_of_their_shares(rng, kind, ddof):
    X = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5)) + 7
    detector = GaussianAnomalyDetector(kind, 0.05, ddof=ddof, reg_covar=0.1).fit(X)
    covariance = np.cov(X.T, ddof=ddof) + 0.1 * np.eye(5)
    assert_allclose(detector.var_, covariance.diagonal())
    if kind == "diag":
        covariance = np.diag(detector.var_)
        assert_allclose(detector.explain(X), stats.norm(X.mean(0), detector.var_**0.5).logpdf(X))
    expected = stats.multivariate_normal(X.mean(axis=0), covariance).logpdf(X)
    assert_allclose(detector.score_samples(X), expected)
    assert_allclose(detector.explain(X).sum(axis=1), expected)
    assert detector.is_anomaly(X).sum() == 10
    detector.set_params(epsilon=1e-4).fit(X)
    assert_array_equal(detector.predict(X), np.where(expected < np.log(1e-4), -1, 1))


@each_kind
def test_the_blame_ignores_units_and_a_thousand_columns_do_not_underflow(rng, kind):
    d = 1000 if kind == "diag" else 30
    X, units = rng.normal(size=(300, d)), 10.0 ** rng.integers(-9, 30, d)
    detector, Q = GaussianAnomalyDetector(kind).fit(X * units), X[:20].copy()
    Q[np.arange(10), np.arange(10)] = 40
    assert detector.select_epsilon(Q * units, np.arange(20) < 10).f1_ == 1
    assert_array_equal(detector.explain(Q[:10] * units, relative=True).argmin(axis=1), range(10))


@pytest.mark.parametrize("seed", range(10))
def test_epsilon_has_the_best_f1_of_any_cut_for_each_way_of_marking(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(6, size=(30, 1)), rng.random(30) < 0.1 + seed / 12
    y[:2] = True, False
    detector = GaussianAnomalyDetector().fit(X)
    scores = detector.score_samples(X)
    best = max(f1_score(y, scores <= cut) for cut in set(scores))
    for marks in y, y.astype(int), 1 - 2 * y, y[:, None].astype(float):
        assert detector.select_epsilon(X, marks).f1_ == pytest.approx(best)
    assert f1_score(y, detector.predict(X) == -1) == pytest.approx(best)
    assert not hasattr(detector.fit(X), "f1_")


@pytest.mark.parametrize(
    "y", [[0, 0, 0], [1, 1, 1], [0, 1, -1], [0, 1, np.nan], list("aab"), [0, 1]]
)
def test_unusable_labels_are_refused(y):
    with pytest.raises(ValueError, match="y_val"):
        GaussianAnomalyDetector().fit([[1], [2]]).select_epsilon([[1], [2], [3]], y)


@pytest.mark.parametrize("transform", ["log", "power"])
def test_a_transform_reveals_anomalies_on_a_skewed_columns_short_side(rng, transform):
    X, Q = np.exp(rng.normal(5, size=(5000, 2))) * [1, -1], [[0.5, -150], [150, -0.5], [150, -150]]
    assert not GaussianAnomalyDetector().fit(X).is_anomaly(Q).any()
    with sklearn.config_context(transform_output="pandas"):
        detector = GaussianAnomalyDetector(feature_transform=transform).fit(X)
        assert detector.is_anomaly(Q).tolist() == [True, True, False]


@each_kind
@each_transform
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_degenerate_columns_and_wild_rows_get_finite_scores(rng, kind, transform, dtype):
    a, flag = rng.normal(size=500), np.arange(500) == 3
    X = np.column_stack([a, a, 1e-9 * a**2, 1.7e9 + 1e3 * a**3, flag, 0 * a, 0 * a + 0.1])
    detector = GaussianAnomalyDetector(kind, feature_transform=transform).fit(X.astype(dtype))
    assert detector.is_anomaly(X.astype(dtype)).sum() == 5
    changed = X[:2].copy()
    changed[[0, 1], [5, 6]] += 0.01
    wild = np.vstack([changed, X[0] + 1e100 * np.eye(7), X[0] - 1e100 * np.eye(7)])
    assert np.isfinite(detector.score_samples(wild)).all()
    assert not np.isnan(detector.explain(wild)).any()
    assert detector.is_anomaly(wild[:2] if transform == "power" else wild).all()


@each_kind
@each_transform
def test_the_bits_do_not_depend_on_the_threads(rng, kind, transform):
    X, results = rng.exponential(size=(30_000, 5)), []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            detector = GaussianAnomalyDetector(kind, feature_transform=transform).fit(X)
            results.append(detector.decision_function(X))
    assert_equal(results[1:], results[:2])


@pytest.mark.parametrize(
    ("name", "f1", "epsilon", "flagged"),
    [("ex8data1", 0.875, 8.99e-5, 6), ("ex8data2", 0.615, 1.377e-18, 117)],
)
def test_the_course_figures(data_file, name, f1, epsilon, flagged):
    data = json.loads(data_file("course_exercises.json").read_text())["data"][name]
    detector = GaussianAnomalyDetector(epsilon=epsilon).fit(data["X"])
    assert detector.is_anomaly(data["X"]).sum() == flagged
    assert detector.select_epsilon(data["Xval"], data["yval"]).f1_ >= f1


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("cover", [0.174, 0.292, 0.262, 0.237, 0.257, 0.192]),
        ("http", [0.933, 0.994, 0.992, 0.934, 0.994, 0.992]),
        ("mammography", [0.421, 0, 0, 0.432, 0.088, 0.092]),
        ("thyroid", [0.732, 0.833, 0.727, 0.745, 0.723, 0.723]),
    ],
)
def test_the_held_out_f1_in_the_docs(data_file, name, figures):
    with np.load(data_file(f"anomaly_{name}.npz")) as data:
        X, y = data["X"], data["y"] == 1
    fifth, found = np.random.default_rng(0).permutation(len(X)) % 5, []
    normal, validation, held_out = X[(fifth < 3) & ~y], X[fifth == 3], X[fifth == 4]
    for kind in "diag", "full":
        for transform in None, "log", "power":
            detector = GaussianAnomalyDetector(kind, feature_transform=transform).fit(normal)
            detector.select_epsilon(validation, y[fifth == 3])
            found.append(f1_score(y[fifth == 4], detector.is_anomaly(held_out)))
    assert_allclose(found, figures, atol=0.002)
