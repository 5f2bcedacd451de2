"""The scalers, against scikit-learn and against exact answers."""

import numpy as np
import pandas as pd
import pytest
import sklearn.preprocessing
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastml.preprocessing import MaxAbsScaler, MeanNormalizer, MinMaxScaler, StandardScaler

SHARED = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    StandardScaler(with_mean=False, with_std=False),
    MinMaxScaler(),
    MinMaxScaler((-2, 5), clip=True),
    MaxAbsScaler(),
    MaxAbsScaler(clip=True),
]
EACH = [StandardScaler, MinMaxScaler, MaxAbsScaler, MeanNormalizer]


def counterpart(model):
    return getattr(sklearn.preprocessing, type(model).__name__)(**model.get_params())


def assert_same_fit(ours, theirs, **tolerance):
    for name, value in vars(theirs).items():
        if name.endswith("_") and value is None:
            assert getattr(ours, name) is None
        elif name.endswith("_"):
            assert np.shape(getattr(ours, name)) == np.shape(value)
            assert_allclose(getattr(ours, name), value, **tolerance, err_msg=name)


@pytest.mark.kernel
@pytest.mark.parametrize("model", SHARED, ids=repr)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("shape", "order"), [((9, 3), "C"), ((301, 131), "C"), ((5001, 7), "F")])
def test_dense_matches_scikit_learn(rng, model, dtype, tolerance, shape, order):
    X, Q = (np.array(rng.normal(1, spread, shape), dtype, order=order) for spread in (1, 2))
    X[:, 1], X[2, 0], Q[3, 2] = 4, np.nan, np.nan
    ours, theirs = clone(model).fit(X), counterpart(model).fit(X)
    close = {"rtol": tolerance, "atol": tolerance}
    assert_same_fit(ours, theirs, **close)
    assert_allclose(ours.transform(Q), theirs.transform(Q), **close, strict=True)
    assert_allclose(ours.inverse_transform(Q), theirs.inverse_transform(Q), **close, strict=True)


@pytest.mark.parametrize("model", [StandardScaler(with_mean=False), MaxAbsScaler(clip=True)])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_sparse_matches_dense(rng, model, kind, dtype):
    X = (rng.integers(-9, 9, (50, 6)) * (rng.random((50, 6)) < 0.3)).astype(dtype)
    X[:, 0] = X[7] = 0
    ours, dense = clone(model).fit(kind(X)), clone(model).fit(X)
    found = ours.transform(kind(2 * X))
    assert type(found) is kind
    assert_allclose(found.toarray(), dense.transform(2 * X), rtol=1e-6, strict=True)
    assert_allclose(ours.inverse_transform(ours.transform(kind(X))).toarray(), X, rtol=1e-6)


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler, MeanNormalizer])
def test_sparse_input_is_never_shifted(kind):
    with pytest.raises(ValueError, match="make it dense"):
        kind().fit(sparse.eye_array(3))


@pytest.mark.parametrize("kind", EACH)
def test_partial_fits_equal_one_fit(rng, kind):
    X, model = rng.normal(1e6, 1, (100, 3)), kind()
    X[:40, 0] = np.nan
    for block in np.split(X, [1, 40, 41]):
        model.partial_fit(block)
    assert_same_fit(model, kind().fit(X), rtol=1e-9)
    assert_same_fit(model.fit(X[50:]), kind().fit(X[50:]), rtol=0)


@pytest.mark.parametrize("kind", [StandardScaler, MeanNormalizer])
def test_weights_repeat_or_remove_rows(rng, kind):
    X, weights = rng.normal(size=(60, 3)), rng.integers(3, size=60)
    X[weights == 0] = 1e9
    found = kind().fit_transform(X, sample_weight=weights).repeat(weights, 0)
    assert_allclose(found, kind().fit_transform(X.repeat(weights, 0)), atol=1e-14)


def test_constant_tiny_and_offset_columns():
    constant = StandardScaler()
    assert not constant.fit_transform(np.full((777, 1), 0.1)).any()
    assert constant.scale_ == 1
    assert StandardScaler().fit([[0.3], [0.1 + 0.2]]).scale_ == 1
    assert_allclose(StandardScaler().fit_transform([[1e-20], [3e-20]]), [[-1], [1]], rtol=1e-15)
    assert_array_equal(MinMaxScaler().fit_transform([[1e-20], [3e-20]]), [[0], [1]])
    for dtype, offset in ((np.float32, 2**24 - 2), (np.float64, 1.7e12)):
        bits = np.arange(1_000_000)[:, None] % 2
        X = (offset + bits).astype(dtype)
        assert_array_equal(StandardScaler().fit_transform(X), 2 * bits - 1)
        assert_array_equal(MinMaxScaler().fit_transform(X), bits)
        assert_array_equal(MeanNormalizer().fit_transform(X), bits - 0.5)


def test_a_spread_beyond_float64_is_refused():
    with pytest.raises(ValueError, match="spread of column 1"):
        StandardScaler().fit([[0, 1e200], [1, -1e200]])
    assert_array_equal(MinMaxScaler().fit_transform([[1e200], [-1e200]]), [[1], [0]])


@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
)
def test_in_place_only_when_asked(layout):
    X = layout(np.array([[1.0, 0], [2, 4]]))
    assert MaxAbsScaler().fit_transform(X) is not X
    assert X.sum() == 7
    assert MaxAbsScaler(copy=False).fit_transform(X) is X
    assert X.sum() == 2.5


def test_callbacks_see_the_fit(monitored):
    data = np.array([[1.0], [3]]), np.zeros(2)
    seen = monitored(StandardScaler(), lambda model, X, y: {"m": model.mean_[0]}, *data)
    assert list(seen["m"]) == [2]


def test_a_fit_makes_no_copy(rng, peak_bytes):
    X = rng.random((100_000, 10))
    for each in (X, X.T.copy().T):
        assert peak_bytes(lambda each=each: StandardScaler().fit(each)) < X.nbytes / 20


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.integers(-9, 9))
)
def test_extremes_are_exact(X):
    varying = np.ptp(X := X / 7, axis=0) > 0
    assert_array_equal(MinMaxScaler().fit_transform(X).max(0), varying)
    assert_array_equal(np.abs(MaxAbsScaler().fit_transform(X)).max(0), X.any(0))
    expected = (X - X.mean(0)) / np.where(varying, np.ptp(X, axis=0), 1)
    assert_allclose(MeanNormalizer().fit_transform(X), expected, atol=1e-14)


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize(("dtype", "large"), [(np.float32, 1e30), (np.float64, 1e300)])
def test_overflow_is_refused_before_anything_is_written(copy, layout, dtype, large):
    model = MaxAbsScaler(copy=copy).fit(np.array([[2, 1e-20]], dtype))
    X = layout(values := np.array([[1, 1], [3, large]], dtype)).copy()
    with pytest.raises(ValueError, match=r"Column 1 .* overflows"):
        model.transform(X)
    assert_array_equal(sparse.csr_array(X).toarray(), values)
    assert (
        model.transform(np.array([[large, 0]], dtype).repeat(2, 0)[::2])[0, 0] == dtype(large) / 2
    )
    assert model.set_params(clip=True).transform(X).max() == 1


def test_a_refused_frame_output_leaves_sparse_input():
    X = sparse.csr_array([[2.0, 4]])
    with pytest.raises(ValueError, match="sparse"):
        MaxAbsScaler(copy=False).set_output(transform="pandas").fit_transform(X)
    assert X.sum() == 6


@pytest.mark.parametrize("copy", [True, False])
def test_sparse_frames_and_numbers_as_text(copy):
    frame = pd.DataFrame([[2.0, 0], [4, 5]]).astype(pd.SparseDtype(float, 0))
    model, expected = MaxAbsScaler(copy=copy), [[0.5, 0], [1, 1]]
    assert_array_equal(model.fit_transform(frame).toarray(), expected)
    assert_array_equal(model.fit_transform([["2", "0"], ["4.0", "5"]]), expected)


def test_assigned_attributes_are_used():
    standard, target, both = StandardScaler(), MinMaxScaler(), MinMaxScaler().fit([[2, 0], [6, 1]])
    standard.mean_, standard.scale_ = [1, 2], np.array([2, 4])
    assert_array_equal(standard.transform([[3, 10]]), [[1, 2]])
    target.min_, target.scale_ = both.min_[0], both.scale_[0]
    assert_array_equal(target.inverse_transform([[0.5]]), [[4]])
    both.scale_[1] = 3
    assert_array_equal(both.transform([[4, 1]]), [[0.5, 3]])


@pytest.mark.parametrize("kind", EACH)
def test_the_scaler_of_one_column_undoes_many(kind):
    model = kind()
    assert_allclose(model.inverse_transform(model.fit_transform([[1], [2], [7]]).T), [[1, 2, 7]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_values_of_a_wide_sparse_matrix(rng, dtype):
    X = sparse.random_array((300, 200), density=0.03, format="csr", dtype=dtype, rng=rng)
    model = StandardScaler(with_mean=False).fit(X)
    assert_array_equal(model.transform(X[:3]).toarray(), model.transform(X)[:3].toarray())
    assert model.transform(sparse.csr_array((2, 200), dtype=dtype)).nnz == 0
