"""SVC and SVR as estimators."""

import pickle

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml.svm
from fastml.svm import SVC, SVR


def classes(n_classes, n_rows=160):
    return make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, random_state=0)


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def expected_failures(estimator):
    reason = (
        "As in scikit-learn, gamma='scale' ignores the weights, and a fit is optimal only to tol. "
        "The test of whole weights below fixes gamma and lowers tol."
    )
    failures = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    if estimator.kernel == "precomputed":
        failures["check_estimators_nan_inf"] = "Its query of NaN also has the wrong width."
    return failures


@parametrize_with_checks(
    [SVC(), SVC(kernel="linear", probability=True), SVC(kernel="precomputed"), SVR()],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("n_classes", [None, 2, 4])
def test_the_model_is_laid_out_as_scikit_learns(n_classes, kernel, form, rng):
    X, y = classes(n_classes or 4)
    X, weights = form(X + rng.normal(0, 0.3, X.shape)), rng.uniform(0.5, 2, len(y))
    options = {"kernel": kernel, "tol": 1e-7} | ({"class_weight": "balanced"} if n_classes else {})
    ours, theirs = (
        (library.SVC if n_classes else library.SVR)(**options).fit(X, y, weights)
        for library in (fastml.svm, sklearn.svm)
    )
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "shape_fit_"]
    for name in names + ["coef_"] * (kernel == "linear") + ["class_weight_"] * bool(n_classes):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert type(found) is type(expected), name
        assert_allclose(dense(found), dense(expected), atol=2e-3, strict=True, err_msg=name)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)
    for options in [{"break_ties": True}, {"decision_function_shape": "ovo"}] * bool(n_classes):
        for model in ours, theirs:
            model.set_params(**{"break_ties": False} | options)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(("kind", "method"), [(SVC, "decision_function"), (SVR, "predict")])
def test_whole_weights_are_repeats_and_zero_is_absence(kind, method, rng):
    X, y = classes(3)
    counts = rng.integers(3, size=len(y))
    weighted = kind(gamma=0.1, tol=1e-10).fit(X, y, counts)
    repeated = clone(weighted).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(getattr(weighted, method)(X), getattr(repeated, method)(X), atol=1e-7)
    assert counts[weighted.support_].all()
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])


def test_classes_without_weight_are_never_predicted():
    X, y = classes(4)
    model = SVC(class_weight={0: 0, 2: 0}, probability=True).fit(X, y)
    assert set(model.predict(X)) == set(model.predict_proba(X).argmax(axis=1)) == {1, 3}
    with pytest.raises(ValueError, match="got 1 class"):
        SVC().fit(X, y, y == 1)


def test_a_tube_that_holds_every_row_leaves_only_an_intercept():
    for kernel in "rbf", "linear":
        for form in np.array, sparse.csr_array:
            model = SVR(kernel=kernel, epsilon=5).fit(X := form([[0.0], [1], [2]]), [1, 2, 4])
            assert (model.n_support_, model.predict(X).tolist()) == ([0], [2.5] * 3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_as_good_as_scikit_learns(n_classes):
    X, y = classes(n_classes, 900)
    models = [kind(probability=True, random_state=0) for kind in (SVC, SVC, sklearn.svm.SVC)]
    ours, again, theirs = (model.fit(X[:600], y[:600]).predict_proba(X[600:]) for model in models)
    assert_array_equal(ours, again)
    assert_allclose(ours.sum(axis=1), 1)
    assert np.abs(ours - theirs).mean() < 0.015
    assert log_loss(y[600:], ours) < 1.03 * log_loss(y[600:], theirs)
    assert_allclose(np.exp(models[0].predict_log_proba(X[600:])), ours)


def test_huge_scores_give_finite_probabilities_in_their_order():
    model = SVC(kernel="linear", probability=True, random_state=0)
    model.fit(np.arange(20)[:, None], np.arange(20) > 9)
    found = model.predict_log_proba([[-1e3], [9.5], [1e3]])
    assert np.isfinite(found).all()
    assert (np.diff(found[:, 1]) > 0).all()


def test_probabilities_must_be_asked_for_before_the_fit(blobs):
    model = SVC().fit(*blobs)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(blobs[0])


def of_matrices(A, B):
    return rbf_kernel(A, B, gamma=0.2)


def of_rows(a, b):
    return np.exp(-0.2 * ((a - b) ** 2).sum())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [of_matrices, of_rows])
def test_a_function_gives_the_model_of_the_named_kernel(kernel, form):
    X, y = classes(3, 400)
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel, tol=1e-7).fit(form(X), y)))
    expected = SVC(gamma=0.2, tol=1e-7).fit(X, y).decision_function(X[:50])
    assert_allclose(model.decision_function(form(X[:50])), expected, atol=1e-5)


def test_a_function_that_numba_cannot_compile_works_with_a_warning():
    X, y = classes(2, 30)
    with pytest.warns(RuntimeWarning, match="slow"):
        found = SVR(kernel=np.vdot, tol=1e-7).fit(X[:, :3], y).predict(X[:, :3])
    assert_allclose(
        found, SVR(kernel="linear", tol=1e-7).fit(X[:, :3], y).predict(X[:, :3]), atol=1e-4
    )


def test_a_compiled_function_raises_its_own_error():
    def picky(a, b):
        if a[0] == 77:
            raise KeyError("an odd row")
        return a[0] * b[0] * 1e-4

    with pytest.raises(KeyError, match="an odd row"):
        SVC(kernel=picky).fit(np.arange(100.0)[:, None], np.arange(100) % 2)


def test_a_function_of_rows_is_never_given_nan():
    with pytest.raises(ValueError, match="contains NaN"):
        SVC(kernel=of_rows).fit([[0], [np.nan]], [0, 1])


def test_a_function_of_matrices_may_take_any_objects():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = SVC(kernel=shared_letters).fit(["ash", "sash", "elm", "melt"], [0, 0, 1, 1])
    assert model.predict(["has", "lemon"]).tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        SVC(kernel=lambda A, B: np.ones(3)).fit([[0], [1]], [0, 1])


def test_cross_validation_cuts_a_precomputed_kernel():
    X, y = classes(3, 700)
    found = cross_val_predict(SVC(kernel="precomputed", tol=1e-6), of_matrices(X, X), y, cv=2)
    assert_array_equal(found, cross_val_predict(SVC(gamma=0.2, tol=1e-6), X, y, cv=2))
    with pytest.raises(ValueError, match="square"):
        SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(TypeError, match="toarray"):
        SVC(kernel="precomputed").fit(sparse.eye_array(700), y)


def test_batches_of_pairs_and_of_queries_change_nothing(monkeypatch):
    X, y = classes(4, 300)
    model = SVC(probability=True, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr("fastml.svm._machine._BATCH_VALUES", 1)
    monkeypatch.setattr("fastml.svm._svc._BATCH_VARIABLES", 200)
    assert_array_equal(model.fit(X, y).predict_proba(X), expected)


def test_a_sparse_linear_model_takes_dense_queries():
    X, y = sparse.random_array((60, 500), density=0.02, rng=0), np.arange(60) % 3
    model = SVC(kernel="linear").fit(X, y)
    assert_allclose(model.decision_function(X.toarray()), model.decision_function(X))


def test_verbose_prints_a_line_for_each_pair(blobs, capsys):
    SVC(verbose=True).fit(*blobs)
    assert capsys.readouterr().out.count("dual objective") == 3
