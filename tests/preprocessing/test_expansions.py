"""PolynomialFeatures and PowerFeatures."""

import numpy as np
import pytest
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.preprocessing import PolynomialFeatures, PowerFeatures


@pytest.mark.kernel
@pytest.mark.parametrize("degree", [1, 2, 5, (0, 0), (2, 3), (4, 4)])
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("include_bias", [False, True])
@pytest.mark.parametrize("shape", [(1, 4), (19, 1), (1203, 5)])
def test_products_are_scikit_learns(rng, degree, interaction_only, include_bias, shape):
    options = {"interaction_only": interaction_only, "include_bias": include_bias}
    X = rng.integers(-3, 4, shape) * (rng.random(shape) < 0.7)
    if degree == (0, 0) and not include_bias:
        with pytest.raises(ValueError, match="no columns"):
            PolynomialFeatures(degree, **options).fit(X)
        return
    ours = PolynomialFeatures(degree, **options).fit(X)
    theirs = sklearn.preprocessing.PolynomialFeatures(degree, **options).fit(X)
    assert ours.n_output_features_ == theirs.n_output_features_
    if ours.n_output_features_:
        assert_array_equal(ours.powers_, theirs.powers_)
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    expected = np.prod(X[:, None] ** ours.powers_, axis=2)
    for dtype in (np.float32, np.float64):
        for order in "CF":
            found = ours.set_params(order=order).transform(X.astype(dtype))
            assert_array_equal(found, expected.astype(dtype), strict=True)
            assert found.flags[order]
        for kind in (sparse.csr_array, sparse.csc_matrix):
            found = ours.transform(given := kind(X, dtype=dtype))
            assert (found.format, found.has_canonical_format) == (given.format, True)
            assert_array_equal(found.toarray(), expected.astype(dtype), strict=True)


def test_sparse_columns_past_32_bits():
    width = 100_000
    X = sparse.csr_array(([2.0, 3.0], [0, width - 1], [0, 2]), shape=(1, width))
    found = PolynomialFeatures().fit_transform(X)
    assert found.data.tolist() == [1, 2, 3, 4, 6, 9]
    assert found.indices.tolist() == [0, 1, width, width + 1, 2 * width, found.shape[1] - 1]


def test_products_that_cannot_be_held_are_refused():
    assert PolynomialFeatures().fit_transform(np.uint8([[255]])).tolist() == [[1, 255, 65025]]
    with pytest.raises(ValueError, match="overflow float32"):
        PolynomialFeatures(3).fit_transform(np.float32([[1e20]]))
    with pytest.raises(MemoryError, match="GB"):
        PolynomialFeatures(5).fit_transform(np.ones((1000, 500)))
    with pytest.raises(ValueError, match="too many"):
        PolynomialFeatures(50).fit(np.ones((1, 500)))


def test_powers_roots_and_logarithms(rng):
    X = rng.uniform(0.1, 9, (7000, 3))
    X[0, 0] = np.nan
    powers = [-2, -1, 1 / 3, 0.5, 1, 1.7, 2, 3, 5]
    model = PowerFeatures(powers, log_offset=-0.05)
    expected = np.hstack([X**power for power in powers] + [np.log(X - 0.05)])
    assert_allclose(model.fit_transform(X), expected, rtol=1e-14)
    names = model.get_feature_names_out(["a", "b", "c"])
    assert names[[0, 10, 14, -1]].tolist() == ["a^-2", "b^0.5", "c", "log(c - 0.05)"]


@pytest.mark.parametrize(
    ("powers", "offset"), [([2, 1], None), ([2, 3], None), ([1 / 3], None), ([0.2], 9), ([2], 9)]
)
def test_inverse_keeps_signs(powers, offset):
    X, model = np.array([[-8.0, 2], [0, -0.5]]), PowerFeatures(powers, log_offset=offset)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-14)


def test_sparse_powers(rng):
    X, model = (
        sparse.random_array((30, 5), density=0.3, rng=rng),
        PowerFeatures([0.5], log_offset=1),
    )
    found = model.fit_transform(X)
    assert_allclose(found.toarray(), model.transform(X.toarray()))
    assert_allclose(model.inverse_transform(found).toarray(), X.toarray())
    with pytest.raises(ValueError, match="Sparse input needs"):
        PowerFeatures([-1]).fit(X)


@pytest.mark.parametrize(
    ("powers", "offset", "value"), [([0.5], None, -1), ([-1], None, 0), ([], 2, -2), ([9], 1, 1e99)]
)
def test_values_outside_the_domain_are_refused(powers, offset, value):
    with pytest.raises(ValueError, match="not a finite float64"):
        PowerFeatures(powers, log_offset=offset).fit_transform([[value]])
