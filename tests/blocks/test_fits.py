"""A fit by blocks gives the model that the same rows give in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml import linear_model, naive_bayes, preprocessing
from fastml._core.dask.block_inputs import filled_runs
from fastml._core.dask.block_quantiles import quantile
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import DBSCAN, KMeans, MiniBatchKMeans
from fastml.decomposition import PCA
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.metrics import pairwise_distances
from fastml.mixture import GaussianMixture
from fastml.nn import Dense, Sequential
from fastml.tree import DecisionTreeClassifier

# The first block has no weight, the second no rows, and most lack a class.
CHUNKS = (50, 0, 1, 249, 300), (3, 1)
MODELS = [
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.MeanNormalizer(),
    naive_bayes.GaussianNB(),
    naive_bayes.MultinomialNB(),
    naive_bayes.BernoulliNB(binarize=1),
    naive_bayes.CategoricalNB(),
    GaussianAnomalyDetector(),
    GaussianAnomalyDetector("full", 0.2, feature_transform="log"),
    PCA(2),
    LinearRegression(),
    Ridge(),
    LogisticRegression(),
    KMeans(3, random_state=0),
    GaussianMixture(2, random_state=0),
]
OPTIONS = [
    PCA("mle", whiten=True),
    LinearRegression(positive=True),
    Ridge(fit_intercept=False),
    LogisticRegression(class_weight="balanced", fit_intercept=False),
    LogisticRegression(l1_ratio=0.5, C=0.05),
    KMeans(30, tol=0, random_state=0),
    KMeans(3, init="random", n_init=2, random_state=0),
    KMeans(3, init=[[0] * 4, [90] * 4, [99] * 4]),
    KMeans(3, init=[[0] * 4, [1] * 4, [99] * 4], empty_clusters="drop"),
    GaussianMixture(2, covariance_type="tied", init_params="random", tol=0.01, random_state=0),
    GaussianMixture(2, covariance_type="diag", init_params="k-means++", random_state=0),
    GaussianMixture(2, covariance_type="spherical", assignment="hard", random_state=0),
]


def _data_for(model, table):
    X, classes, values, weights = table
    if get_tags(model).input_tags.positive_only:
        X = np.abs(X).round()
    more = {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}
    return X, classes if is_classifier(model) else values, more


@pytest.mark.parametrize("model", MODELS + OPTIONS, ids=str)
def test_ragged_blocks_with_weights(model, table, same_fit):
    X, y, more = _data_for(model, table)
    more = {name: da.from_array(value, 170) for name, value in more.items()}
    same_fit(model, da.from_array(X, CHUNKS), y, **more)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_frames_of_unknown_lengths(model, table, same_fit):
    X, y, _ = _data_for(model, table)
    y = np.array(["ash", "elm", "oak"])[y] if is_classifier(model) else y
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y, row=range(600)), 4)
    frame = frame[(frame["row"] < 150) | (frame["row"] > 310)]
    found = same_fit(model, frame[list("abcd")], frame["y"])
    assert found.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_float32_in_more_blocks_than_one_merge_takes(model, table, same_fit):
    X, y, more = _data_for(model, table)
    X = da.from_array(X.astype(np.float32), (33, 4))
    same_fit(model, X, da.from_array(y, 250), tolerance=1e-5, **more)


@pytest.mark.parametrize("model", [m for m in MODELS if get_tags(m).input_tags.sparse], ids=str)
def test_sparse_blocks(model, table, same_fit):
    X, y, more = _data_for(model, table)
    X = np.where(np.abs(X) > 1, X, 0)
    X[:, 3] = np.abs(table[0][:, 3]) + 50
    same_fit(
        model, da.from_array(X, (200, 4)).map_blocks(sparse.csr_matrix), y, tolerance=1e-7, **more
    )


@pytest.mark.parametrize("model", [m for m in MODELS if hasattr(m, "partial_fit")], ids=str)
def test_partial_fit(model, table):
    X, y, _ = _data_for(model, table)
    more = {"classes": [0, 1, 2]} if is_classifier(model) else {}
    found, method = clone(model), "predict_proba" if more else "transform"
    for rows in slice(300), slice(300, None):
        found.partial_fit(da.from_array(X[rows], (100, 4)), y[rows], **more)
    expected = getattr(clone(model).fit(X, y), method)(X)
    np.testing.assert_allclose(getattr(found, method)(X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(1e-9), PCA(), LogisticRegression()], ids=str
)
def test_offset_constant_and_repeated_columns(model, table, same_fit):
    X, y, more = _data_for(model, table)
    X = np.column_stack([X[:, 0] + 1e6, X[:, 1] * 1e-4, np.full(600, 0.1), X[:, 2], X[:, 2]])
    model = model.set_params(n_components=3) if isinstance(model, PCA) else model
    same_fit(model, da.from_array(X, (130, 5)), y, tolerance=1e-6, **more)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=str)
@pytest.mark.parametrize(("n", "d", "outputs"), [(12, 30, 2), (300, 3, 110), (400, 210, 1)])
def test_least_squares_of_any_shape(model, n, d, outputs, rng):
    X, Y = rng.normal(size=(n, d)), rng.normal(size=(n, outputs))
    found = clone(model).fit(da.from_array(X, (n // 3, d)), da.from_array(Y, (n // 2, 1)))
    np.testing.assert_allclose(found.coef_, clone(model).fit(X, Y).coef_, atol=1e-10)


@pytest.mark.parametrize(("n", "d", "classes"), [(40_000, 60, 2), (900, 40, 9), (300, 1700, 3)])
def test_every_model_of_the_logistic_hessian(n, d, classes, rng, same_fit):
    X = rng.normal(size=(n, d))
    y = (X[:, :classes] + rng.gumbel(size=(n, classes))).argmax(axis=1)
    same_fit(LogisticRegression(), da.from_array(X, (n // 2, d)), y, tolerance=1e-7)


def test_an_outlier_does_not_pin_a_logistic_weight(table, same_fit):
    X, y = table[0].copy(), table[2] > 0
    X[y.argmax(), 0] = 1e12
    same_fit(LogisticRegression(), da.from_array(X, (200, 4)), y, tolerance=1e-5)


@pytest.mark.parametrize(
    ("n", "d", "k", "weighted"), [(40_000, 2, 30, False), (3000, 3, 25, True), (900, 50, 9, True)]
)
def test_a_seed_draws_the_start_that_it_draws_in_memory(n, d, k, weighted, rng, same_fit):
    X = rng.normal(size=(n, d))
    X[[7, n - 9], 0] = 60  # Either removes as much as the other, but for rounding.
    more = {"sample_weight": rng.integers(3, size=n)} if weighted else {}
    same_fit(KMeans(k, max_iter=1, random_state=0), da.from_array(X, (n // 3 + 1, d)), **more)


def test_only_all_of_x_can_be_too_small(table, same_fit):
    X, _, y, _ = table
    with pytest.raises(ValueError, match="largest magnitude"):
        Ridge().fit(da.from_array(X * 1e-200, CHUNKS), y)
    X[:51] *= 1e-200
    same_fit(Ridge(), da.from_array(X, CHUNKS), y)


def test_a_polynomial_pipeline(table):
    X, _, y, _ = table
    model = make_pipeline(preprocessing.PolynomialFeatures(), Ridge())
    found = clone(model).fit(da.from_array(X, CHUNKS), y)
    np.testing.assert_allclose(found.predict(X), model.fit(X, y).predict(X))


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(4).fit(da.from_array(np.repeat([[2.0], [7.0]], 3, axis=0), 2))
    assert model.inertia_ == 0


def test_lazy_labels_are_not_saved(table):
    model = KMeans(3).fit(da.from_array(table[0], CHUNKS))
    assert isinstance(model.labels_, da.Array)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "labels_")
    assert hasattr(pickle.loads(pickle.dumps(model.fit(table[0]))), "labels_")


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), PCA(2), *MODELS[-2:]], ids=str)
def test_score(model, table):
    X, y, more = _data_for(model, table)
    model, rows = clone(model).fit(X, y), da.from_array(np.arange(600), 200) >= 0
    blocks = da.from_array(X, 200)[rows], da.from_array(y, 200)[rows]
    assert model.score(*blocks, **more) == pytest.approx(model.score(X, y, **more))


def test_a_pipeline_on_threads_of_this_process(table):
    """The solver holds BLAS while it waits for the transforms, which need it too."""
    X, _, y, _ = table
    model = make_pipeline(preprocessing.StandardScaler(), PCA(4), Ridge())
    X, y = np.tile(X, (4, 1)), np.tile(y, 4)
    with dask.config.set(scheduler="threads"):
        blocks = da.from_array(X, (1200, 4))
        found = clone(model).fit(blocks, y).predict(blocks).compute()
    np.testing.assert_allclose(found, model.fit(X, y).predict(X))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 9000), st.integers(1, 5000), st.floats(0, 1))
def test_quantiles_are_exact(n, distinct, share):
    values = np.random.default_rng(n).integers(distinct, size=n).astype(float)
    found = quantile(filled_runs(da.from_array(values, n // 3 + 1)), share)
    assert found == pytest.approx(np.quantile(values, share), rel=1e-12)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (DBSCAN(), "DBSCAN cannot"),
        (MiniBatchKMeans(), "MiniBatchKMeans cannot"),
        (linear_model.Lasso(), "Lasso cannot"),
        (linear_model.LogisticRegressionCV(), "LogisticRegressionCV cannot"),
        (DecisionTreeClassifier(), "DecisionTreeClassifier cannot"),
        (preprocessing.PowerTransformer(), "PowerTransformer cannot"),
        (KMeans(init=print), "KMeans .* a function as init"),
        (GaussianAnomalyDetector(feature_transform="power"), "feature_transform='power'"),
        (LogisticRegression(l1_ratio=1), "L1 penalty"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_cannot_fit_by_blocks_says_so(model, words):
    with pytest.raises((TypeError, ValueError), match=words):
        model.fit(da.ones((10, 4000), chunks=5000), np.arange(10) % 2)


def test_functions_and_networks_do_not_gather():
    network = Sequential([Dense(1)])
    network.compile(loss="mse")
    for call in pairwise_distances, network.fit:
        with pytest.raises(TypeError, match="would gather"):
            call(da.ones((4, 2)), np.ones((4, 2)))


def _with(values, row, value):
    values = values.astype(float)
    values[row] = value
    return da.from_array(values, 200)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, y: (_with(X, 599, np.nan), y), "contains NaN"),
        (lambda X, y: (da.from_array(X), _with(y, 599, np.nan)), "y contains NaN"),
        (lambda X, y: (da.from_array(X), da.from_array(y[1:])), "inconsistent numbers"),
        (lambda X, y: (da.from_array(X), da.from_array(0 * y)), "only one class"),
        (lambda X, y: (da.from_array(X), y, _with(y, 599, -1)), "Negative values"),
        (lambda X, y: (da.from_array(X), y, da.zeros(600)), "Every sample_weight is zero"),
        (lambda X, y: (da.from_array(X)[:0], y[:0]), "0 samples"),
        (lambda X, y: (da.from_array(X[:, 0]), y), "Expected 2D array"),
        (lambda X, y: (da.from_array(X).map_blocks(lambda b: b[1:]), y), "was expected"),
    ],
)
def test_bad_input_names_its_cause(change, words, table):
    with pytest.raises(ValueError, match=words):
        LogisticRegression().fit(*change(*table[:2]))
