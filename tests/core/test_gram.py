"""Cross products against NumPy, on every route of the kernel."""

import numpy as np
import pytest
from scipy import sparse

import fastml
from fastml._core.maths.gram import gram, row_products

pytestmark = pytest.mark.kernel


def assert_matches(found, Z, weights, tolerance, centred=True):
    Z, weights = Z.astype(np.float64), np.ones(len(Z)) if weights is None else weights
    means = np.average(Z, axis=0, weights=weights) * centred
    expected = (Z - means).T * weights @ (Z - means)
    norms = np.sqrt(expected.diagonal()) + 1e-200
    assert found.weight == pytest.approx(weights.sum(), rel=tolerance)
    assert (np.abs(found.means - means) <= tolerance * (norms + np.abs(means))).all()
    assert (np.abs(found.products - expected) <= tolerance * np.outer(norms, norms)).all()
    np.testing.assert_array_equal(found.products, found.products.T)


@pytest.mark.parametrize("shape", [(2, 1), (5, 3), (3001, 1), (700, 16), (4100, 28), (600, 203)])
@pytest.mark.parametrize("kind", ["double", "widened", "single", "rough", "sparse", "scattered"])
@pytest.mark.parametrize(("n_targets", "centred"), [(0, True), (1, False), (3, True)])
def test_products(rng, shape, kind, n_targets, centred):
    X = rng.normal(3, size=shape).astype("f" if kind in ("widened", "single", "rough") else "d")
    X *= (rng.random(shape) < 0.05) | (kind != "scattered")
    Y = rng.normal(100, size=(len(X), n_targets))
    weights = rng.random(len(X)) if n_targets else None
    given = sparse.csr_array(X) if kind in ("sparse", "scattered") else X
    found = gram(given, weights, Y, centred=centred, rough=kind == "rough", single=kind == "single")
    assert found.rough == (kind in ("single", "rough"))
    tolerance = {"rough": 1e-4, "single": 1e-6}.get(kind, 1e-12)
    assert_matches(found, np.c_[X, Y], weights, tolerance, centred)
    # Rounding the rows must not reach the means, from which the intercept comes.
    means = np.average(np.c_[X, Y], axis=0, weights=weights)
    assert np.abs(found.means - centred * means).max() < 3e-6


@pytest.mark.parametrize("shape", [(700, 15), (300, 70)])
@pytest.mark.parametrize(("options", "tolerance"), [({}, 1e-12), ({"rough": True}, 1e-4)])
@pytest.mark.parametrize("dtype", "fd")
def test_fortran_order_is_read_in_place(rng, shape, options, tolerance, dtype):
    X, weights = np.asfortranarray(rng.normal(3, size=shape), dtype), rng.random(shape[0])
    Y = rng.normal(size=(len(X), 2))
    assert_matches(gram(X, weights, Y, **options), np.c_[X, Y], weights, tolerance)
    assert_matches(gram(X, single=True), X, None, 1e-6)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_full", [0, 3, 90])
def test_products_of_rows(rng, container, n_full):
    X = rng.normal(size=(20, 90)) * (rng.random((20, 90)) < 0.1)
    X[:, :n_full] += 1e6
    Z = X - X.mean(axis=0)
    np.testing.assert_allclose(row_products(container(X), X.mean(axis=0), ""), Z @ Z.T, atol=1e-12)


@pytest.mark.parametrize("n", [1000, 1001, 1002])
def test_float32_products_err_in_proportion_to_their_own_columns(rng, n):
    X = (rng.normal(size=(n, 80)) + rng.normal(size=(n, 1))) * np.geomspace(1e-12, 1e12, 80)
    X[:, 3], X[:600, 5], X[7, 9] = 0.5, 0, 1e6
    X = X[:, rng.permutation(80)].astype(np.float32)
    found = gram(X, single=True)
    assert found.rough
    assert_matches(found, X, None, 1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_offsets_cancel_and_constants_vanish(rng, container):
    X = np.zeros((3000, 40))
    X[:, 0], X[:, 1], X[::7, 2] = 1.7e9 + rng.integers(4, size=3000), 0.1, 1
    found = gram(container(X))
    assert found.products[0, 0] == pytest.approx(3000 * (X[:, 0] - 1.7e9).var(), rel=1e-12)
    assert not found.products[1].any()


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_float32_is_not_used_beyond_its_range(rng, scale):
    X = (rng.normal(size=(500, 3)) * [1, scale, 1]).astype(np.float32)
    assert_matches(gram(X, rough=True), X, None, 1e-12)
    assert_matches(gram(X, single=True), X, None, 1e-12)


@pytest.mark.parametrize("shape", [(40_000, 9), (900, 304)])
@pytest.mark.parametrize("options", [{}, {"rough": True}, {"single": True}])
def test_same_bits_at_any_thread_count(rng, shape, options):
    X, found = rng.normal(size=shape).astype(np.float32), set()
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.add(gram(X, **options).products.tobytes())
    assert len(found) == 1
