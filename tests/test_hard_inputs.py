"""Awkward but ordinary input, given to every estimator and function."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastml._kernels.layout import is_canonical
from fastml.metrics import silhouette_score
from fastml.neighbors import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor

COLUMNS = ["ash", "elm", "oak", "yew"]


def assert_close(found, expected, scale=1, atol=1e-9):
    """`found` came from data whose distances are `scale` times as long."""
    assert found.keys() == expected.keys()
    for name, values in found.items():
        unscaled = values.astype(np.float64) / (scale if name == "distances" else 1)
        assert_allclose(unscaled, expected[name], rtol=1e-6, atol=atol, err_msg=name)


def test_memory_maps_are_read(compute, blobs, tmp_path):
    paths = [tmp_path / "X.npy", tmp_path / "y.npy"]
    for path, values in zip(paths, blobs, strict=True):
        np.save(path, values)
    assert_equal(compute(*(np.load(path, mmap_mode="r") for path in paths)), compute(*blobs))


def test_booleans_count_as_zero_and_one(compute, blobs):
    X, y = blobs[0] > 8, blobs[1] > 0
    assert_close(compute(X, y), compute(X.astype(float), y.astype(int)))


FRAMES = {
    "pandas": lambda X, y: (pd.DataFrame(X, columns=COLUMNS), pd.Series(y)),
    **{
        dtype: lambda X, y, dtype=dtype: (
            pd.DataFrame(X, columns=COLUMNS).astype(dtype),
            pd.Series(y).astype(dtype),
        )
        for dtype in ["Int64", "UInt8", "Float64", "double[pyarrow]", "int64[pyarrow]"]
    },
    "polars": lambda X, y: (pl.DataFrame(X, schema=COLUMNS), pl.Series(y)),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_frames_give_the_result_of_arrays(compute, blobs, frame):
    assert_close(compute(*FRAMES[frame](*blobs)), compute(*blobs))


LABELS = {
    "list": list,
    "array": np.array,
    "pandas_string": lambda words: pd.Series(words, dtype="string"),
    "pandas_arrow": lambda words: pd.Series(words, dtype=pd.ArrowDtype(pa.string())),
    "pandas_category": lambda words: pd.Categorical(words, ["yew", "oak", "elm", "ash"]),
    "polars_string": pl.Series,
    "polars_category": lambda words: pl.Series(words, dtype=pl.Categorical),
}


@pytest.mark.parametrize("form", LABELS)
def test_predictions_come_back_as_the_users_labels(blobs, form):
    X, y = blobs
    words = [["oak", "ash", "elm"][code] for code in y]
    labels = LABELS[form](words)
    for model in KNeighborsClassifier(), KNeighborsClassifierCV(3):
        assert model.fit(X, labels).predict(X).tolist() == words
        assert model.classes_.tolist() == ["ash", "elm", "oak"]
        assert model.score(X, labels) == 1
    assert silhouette_score(X, labels) == pytest.approx(silhouette_score(X, y))


@pytest.mark.parametrize("frame", ["pandas", "polars"])
def test_swapped_or_renamed_columns_are_named(estimator, answers, blobs, frame):
    X, y = FRAMES[frame](*blobs)
    estimator.fit(X, y)
    assert estimator.feature_names_in_.tolist() == COLUMNS
    with pytest.raises(ValueError, match=r"(?s)oak.*elm"):
        answers(estimator, X[["ash", "oak", "elm", "yew"]])
    X.columns = ["ash", "fir", "oak", "yew"]
    with pytest.raises(ValueError, match=r"(?s)fir.*elm"):
        answers(estimator, X)


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array, pd.DataFrame])
def test_nan_and_infinity_are_named(compute_finite, blobs, form):
    X, y = blobs
    for value, cause in (np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"):
        X[-1, -1] = value
        with pytest.raises(ValueError, match=cause):
            compute_finite(form(X), y)


UNUSABLE = {
    "no_rows": (lambda X: X[:0], "0 sample"),
    "no_columns": (lambda X: X[:, :0], "0 feature"),
    "vector": (lambda X: X[:, 0], "2D array"),
    "complex": (lambda X: X + 1j, "Complex"),
    "masked": (lambda X: np.ma.masked_equal(X, 0), "masked"),
    "pandas_missing": (lambda X: pd.DataFrame(X).astype("Int64").mask(X == 0), "NaN"),
    "polars_missing": (lambda X: pl.DataFrame(np.where(X, X, np.nan)).fill_nan(None), "NaN"),
    "squares_overflow": (lambda X: X * 1e200, "Rescale"),
}


@pytest.mark.parametrize("problem", UNUSABLE)
def test_unusable_rows_give_an_error_that_names_the_cause(compute_finite, blobs, problem):
    spoil, cause = UNUSABLE[problem]
    with pytest.raises(ValueError, match=cause):
        compute_finite(spoil(blobs[0]), blobs[1])


def test_rows_whose_squares_vanish_are_refused(measure, blobs):
    with pytest.raises(ValueError, match="Rescale"):
        measure(blobs[0] * 1e-200, blobs[1])


def test_unusable_queries_give_an_error_that_names_the_cause(estimator, answers, blobs):
    X, y = blobs
    with pytest.raises(NotFittedError, match="fit"):
        answers(estimator, X)
    estimator.fit(X, y)
    for Q, cause in (X[:0], "0 sample"), (X[:, :3], "3 features"), (X[:1] * np.nan, "NaN"):
        with pytest.raises(ValueError, match=cause):
            answers(estimator, Q)


@pytest.mark.parametrize(
    "use",
    [
        KNeighborsClassifier().fit,
        KNeighborsClassifierCV().fit,
        KNeighborsRegressor().fit,
        silhouette_score,
    ],
    ids=["classifier", "classifier_cv", "regressor", "silhouette"],
)
def test_unusable_targets_give_an_error_that_names_the_cause(use, blobs):
    X, y = blobs
    with pytest.raises(ValueError, match=r"120 .*119"):
        use(X, y[1:])
    for missing in (
        np.where(y, y, np.nan),
        np.where(y, y, None),
        pd.Series(y, dtype="Int64").mask(y == 0),
        pd.Series(y, dtype="string").mask(y == 0),
    ):
        with pytest.raises(ValueError, match=r"NaN|missing"):
            use(X, missing)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 2.0**16)])
def test_a_large_offset_costs_only_the_inputs_precision(measure, blobs, dtype, offset):
    X, y = blobs
    found = measure((X + offset).astype(dtype), y)
    # A centre is stored in the input's type, so it may be off by half a step in each column.
    assert_close(found, measure(X, y), atol=2 * np.spacing(dtype(offset)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-100, -30, 100])
def test_scale_changes_only_the_distances(measure, blobs, dtype, exponent):
    X, y = blobs
    scale = 2.0**exponent
    assert_close(measure((X * scale).astype(dtype), y), measure(X, y), scale, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_duplicated_columns(measure, blobs, dtype):
    X, y = blobs
    wider = np.column_stack([X, np.full(len(X), 1.7e9), X]).astype(dtype)
    assert_close(measure(wider, y), measure(X, y), np.sqrt(2), atol=1e-4)


def untidy(X):
    """Each entry, zeros too, stored as two halves, with the columns in falling order."""
    n, width = X.shape
    data, indices = np.tile(X[:, ::-1] / 2, 2).ravel(), np.tile(np.arange(width)[::-1], 2 * n)
    return sparse.csr_matrix((data, indices, np.arange(n + 1) * 2 * width), X.shape)


def with_long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_stored_zeros(X):
    X = sparse.csr_array(X + 1)
    X.data -= 1
    return X


def with_strided_data(X):
    X = sparse.csr_array(X)
    X.data = X.data.repeat(2)[::2]
    return X


def as_bytes(X):
    return sparse.csr_array(X.astype(np.uint8))


@pytest.mark.parametrize(
    "form", [untidy, with_long_indices, with_stored_zeros, with_strided_data, as_bytes]
)
def test_sparse_input_gives_the_result_of_dense(compute, blobs, form):
    X, y = blobs
    X[X < 8] = X[0] = X[-1] = 0
    given = form(X)
    stored = [part.copy() for part in (given.data, given.indices, given.indptr)]
    assert_close(compute(given, y), compute(X, y))
    assert_equal([given.data, given.indices, given.indptr], stored)


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.coo_matrix, sparse.lil_array])
def test_dense_and_sparse_mix_between_fit_and_query(estimator, answers, blobs, form):
    X, y = blobs
    expected = answers(clone(estimator).fit(X, y), X)
    assert_close(answers(estimator.fit(X, y), form(X)), expected)
    assert_close(answers(estimator.fit(form(X), y), X), expected)


@pytest.mark.kernel
def test_only_tidy_structures_skip_the_full_check(rng):
    for _ in range(3000):
        columns = rng.integers(-1, 9, rng.integers(5), np.intc)
        starts = np.array([0, *rng.integers(-1, 6, 2), len(columns)], np.intc)
        rows = np.split(columns, starts[1:-1])
        tidy = (np.diff(starts) >= 0).all() and all((np.diff([-1, *r, 8]) > 0).all() for r in rows)
        assert is_canonical(columns, starts, 8) == tidy
