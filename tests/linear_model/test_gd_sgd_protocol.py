"""The protocol, hard inputs and threads, for all four gradient-descent estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.linear_model import GDClassifier, GDRegressor, SGDClassifier, SGDRegressor

FIXED = {"max_iter": 3, "tol": None, "random_state": 0}
MODELS = {
    "gd-regressor": GDRegressor(**FIXED),
    "gd-softmax": GDClassifier(**FIXED),
    "gd-batches": GDClassifier(batch_size=8, alpha=1, **FIXED),
    "sgd-regressor": SGDRegressor(eta0=1e-6, **FIXED),
    "sgd-classifier": SGDClassifier(penalty="elasticnet", **FIXED),
    "sgd-held-out": SGDClassifier(early_stopping=True, tol=2, random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def expected_failures(estimator):
    if not isinstance(estimator, (SGDClassifier, SGDRegressor)):
        return {}
    reason = "One step of twice the length is not two steps. scikit-learn's fail alike."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [GDRegressor(), GDClassifier(), SGDRegressor(), SGDClassifier("log_loss")],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda values: np.flip(np.flip(values).copy()),
        lambda values: values.astype(">f8"),
        lambda values: values.astype(np.uint8),
        lambda values: values.astype(np.float16),
        lambda values: pd.DataFrame(values).astype("Int64").squeeze(),
        lambda values: pl.DataFrame(values) if values.ndim == 2 else pl.Series(values),
    ],
    ids=["fortran", "reversed", "big-endian", "uint8", "float16", "nullable", "polars"],
)
def test_any_form_gives_the_model_of_a_clean_copy(model, blobs, form):
    X, y = blobs
    clean = clone(model).fit(X, y)
    assert_array_equal(model.fit(form(X), form(y)).coef_, clean.coef_, strict=True)
    assert_allclose(model.predict(form(X)), clean.predict(X))


def test_float32_stays_float32(model, blobs):
    X, y = blobs
    expected = clone(model).fit(X, y).coef_.astype(np.float32)
    assert_array_equal(model.fit(X.astype(np.float32), y).coef_, expected, strict=True)


def test_untidy_sparse_rows_give_the_model_of_tidy_ones(model, blobs):
    X, y = blobs
    X[::7] = 0
    # Each value is stored in two halves, in descending columns, zeros too.
    columns = np.tile(np.arange(4)[::-1], 2 * len(X))
    untidy = sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, 8 * np.arange(121)))
    expected = clone(model).fit(sparse.csr_array(X), y).coef_
    assert_allclose(model.fit(untidy, y).coef_, expected, rtol=1e-9)


def test_a_row_of_weight_zero_is_absent(model, blobs):
    X, y = blobs
    kept = np.arange(len(y)) % 4 > 0
    expected = clone(model).fit(X[kept], y[kept]).coef_
    X[~kept] = 1e130
    assert_allclose(model.fit(X, y, sample_weight=kept).coef_, expected, rtol=1e-9)


def test_text_labels_come_back(model, blobs):
    if is_classifier(model):
        X, names = blobs[0] / 255, pd.Series(["ash", "elm", "oak"], dtype="category")[blobs[1]]
        assert_array_equal(model.fit(X, names).predict(X), names)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_threads_do_not_change_the_bits(model, rng, layout):
    X, y = layout(rng.normal(size=(12_000, 24))), rng.integers(19, size=12_000)
    fits = []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            model.fit(X, y)
            fits.append(pickle.dumps((model.coef_, model.cost_history_, model.predict(X))))
    assert fits[0] == fits[1] == fits[2]


def test_a_dense_fit_makes_no_copy(model, rng, peak_bytes):
    X, y = rng.random((20_000, 200), np.float32), rng.integers(3, size=20_000)
    assert peak_bytes(lambda: model.fit(X, y)) < X.nbytes / 4


def test_a_monitor_scores_each_iteration(model, blobs, monitored):
    assert monitored(model, {"score": "r2"}, *blobs)["score"].count() == model.n_iter_ + 1


def test_a_signal_ends_a_fit_and_leaves_no_model(model, blobs, ctrl_c_after):
    ctrl_c_after(0.02)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9, tol=None).fit(*blobs)
    assert not hasattr(model, "coef_")
