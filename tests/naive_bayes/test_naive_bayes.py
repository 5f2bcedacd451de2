"""The four naive Bayes classifiers, against scikit-learn and exact answers."""

import pickle

import numpy as np
import pytest
import sklearn.naive_bayes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

KINDS = [GaussianNB, MultinomialNB, BernoulliNB, CategoricalNB]
METHODS = ["predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"]


def counts(rng, n, d, k):
    y = rng.permutation(n) % k
    return rng.poisson(rng.uniform(0.3, 2, (k, d))[y]).astype(np.float64), y


def assert_same_model(found, expected, X, rtol=1e-7):
    for name, values in vars(expected).items():
        if name.endswith("_") and name != "epsilon_":
            ours = getattr(found, name)
            pair = map(np.hstack, (ours, values)) if isinstance(values, list) else (ours, values)
            assert_allclose(*pair, rtol, 1e-8, err_msg=name)
    for name in METHODS:
        assert_allclose(getattr(found, name)(X), getattr(expected, name)(X), rtol, 1e-9)


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(30, 1, 1), (61, 5, 2), (300, 17, 9), (90, 270, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_model_is_scikit_learns(rng, kind, shape):
    X, y = counts(rng, *shape)
    theirs = getattr(sklearn.naive_bayes, kind.__name__)().fit(X, y)
    assert_same_model(kind().fit(X, y), theirs, X)
    assert_same_model(kind().fit(small := np.asfortranarray(X, np.uint8), y), theirs, small)
    if kind in (MultinomialNB, BernoulliNB):
        assert_same_model(kind().fit(sparse.csc_array(X), y), theirs, sparse.csr_array(X))


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(priors=[0.7, 0.2, 0.1], var_smoothing=0.1),
        MultinomialNB(alpha=[0.1, 1, 2, 3], fit_prior=False),
        MultinomialNB(class_prior=[0.7, 0.2, 0.1]),
        BernoulliNB(alpha=0.3, binarize=1.5),
        BernoulliNB(binarize=None),
        CategoricalNB(alpha=2, min_categories=[20, 1, 1, 12]),
    ],
    ids=repr,
)
def test_parameters_mean_what_they_do_in_scikit_learn(rng, model):
    X, y = counts(rng, 80, 4, 3)
    X = X / X.max() if getattr(model, "binarize", 0) is None else X
    theirs = getattr(sklearn.naive_bayes, type(model).__name__)(**model.get_params())
    assert_same_model(model.fit(X, y), theirs.fit(X, y), X)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(KINDS), st.integers(0, 2**32), st.integers(1, 6))
def test_weighted_pieces_give_the_fit_of_repeated_rows(kind, seed, pieces):
    rng = np.random.default_rng(seed)
    (X, y), model = counts(rng, 120, 9, 3), kind()
    weights = rng.integers(4, size=len(y))
    for rows in np.array_split(y.argsort(), pieces):
        model.partial_fit(X[rows], y[rows], [2, 0, 1], weights[rows])
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        model = pickle.loads(pickle.dumps(model))
    assert_same_model(model, kind().fit(X.repeat(weights, axis=0), y.repeat(weights)), X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(12_000, 40, 3), (600, 900, 7)])
def test_the_bits_do_not_depend_on_the_thread_count(rng, kind, shape):
    (X, y), weights, results = counts(rng, *shape), rng.random(shape[0]), []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            results.append(kind().fit(X, y, weights).predict_log_proba(X))
        assert_array_equal(results[-1], results[0])


@pytest.mark.parametrize("var_smoothing", [0, 1e-9])
def test_a_constant_column_leaves_the_priors(var_smoothing):
    model = GaussianNB(var_smoothing=var_smoothing).fit([[4]] * 4, [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[4], [1e9]]), [[0.25, 0.75]] * 2)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [(np.float64, 1.7e9, 1), (np.float32, 2**16, 1), (np.float32, 0, 2.0**-100)],
)
def test_offsets_and_scales_cost_no_digits(rng, dtype, offset, scale):
    X, y = counts(rng, 5000, 3, 2)
    model, plain = GaussianNB().fit(dtype(X * scale + offset), y), GaussianNB().fit(X, y)
    assert_allclose(model.var_ / scale**2, plain.var_, 10 * np.finfo(dtype).eps + 1e-12)
    assert model.predict_proba(dtype(X)).dtype == dtype


def test_a_light_far_row_costs_no_digits():
    model = GaussianNB(var_smoothing=0).fit([[0], [2], [1e9]], [0, 0, 0], [1, 1, 2e-18])
    assert_allclose(model.var_, 2, 1e-8)


def test_a_new_category_gives_no_evidence(rng):
    X, y = counts(rng, 50, 3, 3)
    model, Q = CategoricalNB().fit(X, y), X.copy()
    Q[:, 1] = np.resize([model.n_categories_[1], 2**40, 1e100], 50)
    without = CategoricalNB().fit(X[:, ::2], y)
    assert_allclose(model.predict_proba(Q), without.predict_proba(X[:, ::2]))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_without_smoothing_impossible_events_count_only_where_they_occur(kind):
    model = kind(alpha=0).partial_fit([[1, 0], [0, 1], [0, 1]], [0, 1, 1], classes=[0, 1, 2])
    expected = [[1, 0, 0], [0, 1, 0], [1 / 3, 2 / 3, 0]]
    assert_allclose(model.predict_proba([[1, 0], [0, 1], [1, 1]]), expected, 1e-8)
    with pytest.warns(UserWarning, match="alpha too small"):
        kind(alpha=0, force_alpha=False).fit([[1], [0]], [0, 1])


def test_the_threshold_is_rounded_as_the_rows_were():
    model = BernoulliNB(binarize=0.1).fit(np.float32([[0.1], [0.2]]), [0, 1])
    assert_array_equal(model.feature_count_, [[0], [1]])


@pytest.mark.parametrize(
    ("model", "value", "cause"),
    [
        (GaussianNB(priors=[1]), 0, "Number of priors"),
        (GaussianNB(priors=[1, 1]), 0, "sum of the priors"),
        (GaussianNB(priors=[2, -1]), 0, "non-negative"),
        (GaussianNB(var_smoothing=0), 0, "var_smoothing above 0"),
        (MultinomialNB(), -1, "Negative values"),
        (MultinomialNB(alpha=[1, 1]), 0, "each of the 1 features"),
        (BernoulliNB(binarize=None), 2, "from 0 to 1"),
        (CategoricalNB(), 1e18, "OrdinalEncoder"),
        (CategoricalNB(min_categories=[1.5]), 0, "integral"),
        (CategoricalNB(min_categories=[1, 2]), 0, "shape"),
    ],
    ids=repr,
)
def test_unusable_input_is_explained(model, value, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[1], [value]], [0, 1]).predict([[1]])


def test_a_negative_category_is_refused():
    with pytest.raises(ValueError, match="Negative values"):
        CategoricalNB().fit([[1], [0]], [0, 1]).predict([[-1]])
