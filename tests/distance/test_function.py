"""A Python function as the metric. Warnings are errors, so a silent test also shows it compiled."""

import functools
import pickle
from fractions import Fraction

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, cityblock

import fastml
from fastml.metrics import pairwise_distances, silhouette_score
from fastml.neighbors import NearestNeighbors

FACTOR = 1.0


def manhattan(a, b):
    total = 0.0
    for i in range(len(a)):
        total += abs(a[i] - b[i])
    return total


def scaled(a, b, factor=2.0):
    return factor * manhattan(a, b)


def by_global(a, b):
    return FACTOR * manhattan(a, b)


def by_helpers_global(a, b):
    return by_global(a, b)


def by_fractions(a, b):
    return float(sum(abs(Fraction(x) - Fraction(y)) for x, y in zip(a, b, strict=True)))


class Manhattan:
    def __call__(self, a, b):
        return manhattan(a, b)


@pytest.fixture
def X(rng):
    return rng.normal(size=(12, 3))


def assert_is_manhattan(X, metric, factor=1):
    assert_allclose(pairwise_distances(X, metric=metric), factor * cdist(X, X, "cityblock"))


@pytest.mark.kernel
def test_a_function_serves_every_use_on_several_threads(rng):
    X, labels = rng.normal(size=(400, 6)).astype(np.float32), np.arange(400) % 3
    with fastml.config_context(threads=3):
        found = NearestNeighbors(metric=manhattan).fit(X).kneighbors()
        matrix = pairwise_distances(X, metric=manhattan)
        score = silhouette_score(X, labels, metric=manhattan)
    assert_allclose(found, NearestNeighbors(p=1).fit(X).kneighbors())
    assert_allclose(matrix, cdist(X, X, "cityblock"), 1e-6)
    assert score == pytest.approx(silhouette_score(X, labels, metric="cityblock"))


def test_a_function_is_compiled_once(X, monkeypatch):
    assert_is_manhattan(X, manhattan)
    monkeypatch.setattr(numba, "njit", None)
    assert_is_manhattan(X[:5, :2], manhattan)


def test_parameters_defaults_and_partials_reach_the_function(X):
    assert_is_manhattan(X, scaled, 2)
    assert_allclose(pairwise_distances(X, metric=scaled, factor=3.0), 3 * cdist(X, X, "cityblock"))
    assert_is_manhattan(X, functools.partial(scaled, factor=3.0), 3)
    model = NearestNeighbors(metric=scaled, metric_params={"factor": 3.0}).fit(X)
    assert_allclose(model.kneighbors(X)[0], 3 * np.sort(cdist(X, X, "cityblock"))[:, :5])


def test_a_jitted_function_is_accepted(X):
    assert_is_manhattan(X, numba.njit(manhattan))


def test_the_query_is_the_first_argument():
    assert pairwise_distances([[5]], [[1], [2]], lambda a, b: a[0] / b[0]).tolist() == [[5, 2.5]]


def test_a_changed_global_is_seen_even_in_a_helper(X, monkeypatch):
    model = NearestNeighbors(metric=by_helpers_global).fit(X)
    before = model.kneighbors()[0]
    monkeypatch.setitem(globals(), "FACTOR", 4.0)
    assert_allclose(model.kneighbors()[0], 4 * before)


def test_a_changed_closure_is_seen(X):
    factor, factors = 1.0, np.ones(1)

    def metric(a, b):
        return factor * factors[0] * manhattan(a, b)

    assert_is_manhattan(X, metric)
    factor = 2.0
    assert_is_manhattan(X, metric, 2)
    factors[0] = 3
    assert_is_manhattan(X, metric, 6)


def refusing(a, b):
    if a[0] > b[0]:
        raise LookupError("the user's own message")
    return 1.0


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (refusing, LookupError, "the user's own message"),
        (lambda a, b: abs(a[3] - b[0]), IndexError, "out of bounds"),
        (lambda a, b: np.nan if a[0] > b[0] else 1.0, ValueError, "returned NaN"),
    ],
    ids=["raises", "out_of_bounds", "nan"],
)
def test_a_failure_in_compiled_code_is_raised(X, metric, error, message):
    with pytest.raises(error, match=message):
        NearestNeighbors(metric=metric).fit(X).kneighbors()


def overwriting(a, b):
    a[0] = 0
    return 1.0


@pytest.mark.filterwarnings("ignore:The metric .* will be slow")
@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [(overwriting, ValueError, "read-only"), (lambda a, b: a - b, TypeError, "one number")],
    ids=["writes", "returns_a_vector"],
)
def test_a_function_that_is_no_metric_is_refused(X, metric, error, message):
    with pytest.raises(error, match=message):
        pairwise_distances(X, metric=metric)


@pytest.mark.parametrize("metric", [by_fractions, Manhattan(), cityblock])
def test_what_cannot_be_compiled_works_with_one_warning(X, metric):
    model = NearestNeighbors(metric=metric).fit(X)
    with pytest.warns(RuntimeWarning, match="will be slow.*through Python: .") as caught:
        found = [model.kneighbors(Q)[0] for Q in (X[:6], X[6:])]
    assert len(caught) == 1
    assert_allclose(np.vstack(found), np.sort(cdist(X, X, "cityblock"))[:, :5])


def test_sparse_rows_reach_the_function_as_sparse(X):
    with pytest.warns(RuntimeWarning, match="sparse"):
        found = pairwise_distances(sparse.csr_array(X), metric=lambda a, b: abs(a - b).data.sum())
    assert_allclose(found, cdist(X, X, "cityblock"))


def test_nan_reaches_the_function_only_on_request():
    X = [[1], [np.nan]]
    with pytest.raises(ValueError, match="NaN"):
        pairwise_distances(X, metric=manhattan)
    found = pairwise_distances(X, metric=manhattan, ensure_all_finite="allow-nan")
    assert_allclose(found, [[0, np.nan], [np.nan, np.nan]])


def test_words_are_compared_by_a_function():
    found = pairwise_distances(["ash", "rowan"], ["yew"], lambda a, b: abs(len(a) - len(b)))
    assert found.tolist() == [[0], [2]]


def test_a_model_that_has_used_its_function_still_pickles(X):
    model = NearestNeighbors(metric=manhattan).fit(X)
    found = model.kneighbors()
    assert_allclose(pickle.loads(pickle.dumps(model)).kneighbors(), found)
