"""Every route to the axes agrees with a singular value decomposition."""

import numpy as np
import pytest
import sklearn.decomposition
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml.decomposition import PCA, _axes
from fastml.decomposition._lanczos import Lanczos
from fastml.decomposition._products import product


def decaying(rng, n, d, dtype=np.float64):
    rank = min(n, d, 40)
    signal = rng.normal(size=(n, rank)) * 0.85 ** np.arange(rank) @ rng.normal(size=(rank, d))
    return (signal + rng.normal(5, 0.1, (n, d))).astype(dtype)


def assert_principal(model, X, tol):
    """The axes are orthonormal, and the scores have the largest variances that there are."""
    Z = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    Z, axes, k = Z - Z.mean(axis=0), model.components_.astype(np.float64), model.n_components_
    values = np.linalg.svd(Z, compute_uv=False)
    noise = 1e-12 * values[0]
    assert_allclose(model.singular_values_, values[:k], tol, noise)
    assert_allclose(axes @ axes.T, np.eye(k), atol=tol)
    assert_allclose(np.linalg.norm(Z @ axes.T, axis=0), values[:k], tol, max(noise, tol * 1e-3))
    shares = values[:k] ** 2 / (values @ values or 1)
    assert_allclose(model.explained_variance_ratio_, shares, 3 * tol, 1e-12)


@pytest.fixture
def searching(monkeypatch):
    """Search by products with X, even where a direct route is quicker."""
    monkeypatch.setattr(_axes, "_plan_search", lambda X, request: request.search(min(X.shape)))


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(1, 1, 1), (70, 9, 3), (33, 2100, 12), (700, 37, 45)])
@pytest.mark.parametrize("by_rows", [False, True])
def test_products(rng, shape, by_rows):
    n, d, k = shape
    X, W = np.float32(rng.normal(size=(n, d))), rng.normal(size=(d, k))
    shift = rng.normal(size=n if by_rows else d)
    expected = (X - (shift[:, None] if by_rows else shift)) @ W
    for form in np.array, np.asfortranarray, np.float64, sparse.csr_array:
        for factor in W, np.asfortranarray(W):
            assert_allclose(product(form(X), factor, shift, by_rows=by_rows), expected, atol=1e-11)
    assert_allclose(product(X, W, offset=W[0], dtype=np.float32), X @ W + W[0], atol=1e-3)


@settings(max_examples=120, derandomize=True, database=None, deadline=None)
@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 2**32), st.booleans())
def test_tiny_constant_and_repeated_columns(n, d, seed, all_axes):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) * rng.choice([0, 1e-9, 1e-4, 1, 1], d))[:, rng.integers(d, size=d)]
    model = PCA(None if all_axes else int(rng.integers(min(n, d))) + 1).fit(X)
    assert_principal(model, X, 1e-8)


@pytest.mark.parametrize(
    ("shape", "dtype", "solver", "tol"),
    [
        ((300, 100), np.float64, "auto", 1e-10),
        ((100, 2500), np.float32, "full", 1e-6),
        ((620, 600), np.float64, "covariance_eigh", 1e-10),
        ((9000, 40), np.float32, "auto", 1e-5),
        ((600, 640), np.float32, "randomized", 1e-5),
        ((640, 600), np.float64, "auto", 1e-8),
    ],
)
def test_each_route_at_any_thread_count(rng, shape, dtype, solver, tol):
    X, results = decaying(rng, *shape, dtype), []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            results.append((model := PCA(6, svd_solver=solver)).fit_transform(X))
        assert_array_equal(results[-1], results[0])
    assert_principal(model, X, tol)


def test_rounded_products_give_way_where_they_would_show(rng):
    X = np.float32(rng.normal(size=(9000, 256)))
    X[:, 0] = X[:, 1] + X[:, 2] + 1e-3 * X[:, 0]
    assert_principal(PCA().fit(X), X, 1e-6)


@pytest.mark.parametrize("binary", [False, True])
def test_float32_products_are_as_exact_as_scikit_learns(rng, binary):
    X = rng.normal(size=(9000, 256))
    X = np.linspace(0, 2, 256) < X if binary else X
    X = np.float32(X - X.mean(axis=0))
    variances, axes = (part.T[::-1][:50] for part in np.linalg.eigh(np.cov(X.T)))
    ours, theirs = PCA(50).fit(X), sklearn.decomposition.PCA(50).fit(X)
    assert_allclose(ours.explained_variance_, variances, 1e-7)
    errors = [np.linalg.norm(abs(model.components_) - abs(axes)) for model in (ours, theirs)]
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("shape", [(400, 240), (240, 400)])
@pytest.mark.parametrize("kind", ["sparse", "timestamps", "low_rank", "zeros"])
def test_searches_converge(rng, searching, shape, kind):
    X = decaying(rng, *shape)
    if kind == "timestamps":
        X[:, 0] = 1.7e9 + 1e7 * rng.random(len(X))
    elif kind == "low_rank":
        X = X[:, :3] @ X[:3]
    else:
        X = sparse.random_array(shape, density=0.05 * (kind == "sparse"), rng=rng)
    assert_principal(PCA(10).fit(X), X, 1e-7)


def test_a_search_finds_every_copy_of_an_eigenvalue(rng):
    diagonal = np.repeat([3.0, 2, 1], [20, 30, 550])[:, None]
    values, _ = Lanczos(600, 22, 1e-12, rng).solve(lambda block: diagonal * block, 1e-6)
    assert_allclose(values, diagonal[:22, 0])


def test_large_inputs_are_not_copied_or_made_dense(rng, peak_bytes):
    X = np.float32(rng.normal(size=(40_000, 50)))
    assert peak_bytes(lambda: PCA(2).fit_transform(X)) < X.nbytes / 4
    S = sparse.random_array((3000, 20_000), density=3e-4, rng=rng) @ sparse.diags_array(
        0.9 ** np.arange(20_000.0) + 0.01
    )
    assert peak_bytes(lambda: PCA(2).fit_transform(S)) < 2e7
