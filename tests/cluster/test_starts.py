"""The centres from which k-means starts, and the choice among several starts."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.cluster._starts import _candidates, _seeder_factory, starting_centres

# Each is seeded by its own route through the kernels: (columns, clusters, container).
SHAPES = {
    "narrow": (5, 10, np.asarray),
    "boxed": (3, 40, np.asarray),
    "wide": (50, 10, np.asarray),
    "sparse": (20, 10, sparse.csr_array),
}


def starts(X, k, count, init="k-means++", weights=None):
    return list(starting_centres(X, weights, k, init, count, random_state=0))


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_plus_plus_starts_are_as_good_as_scikit_learns(mixture, shape, dtype):
    width, k, container = SHAPES[shape]
    X = mixture(2501, width, k, gap=20).astype(dtype)

    def typical_cost(many):
        return np.median([cdist(X, start, "sqeuclidean").min(axis=1).sum() for start in many])

    theirs = [kmeans_plusplus(X, k, random_state=seed)[0] for seed in range(15)]
    assert typical_cost(starts(container(X), k, 15)) < 1.1 * typical_cost(theirs)


@pytest.mark.kernel
@pytest.mark.parametrize("form", ["narrow", "wide", "sparse"])
def test_plus_plus_draws_by_weight_and_squared_distance(form):
    points, weights = np.array([0.0, 1.1, 3, 4.7]), np.array([1.0, 3, 2, 0.5])
    squares = np.subtract.outer(points, points) ** 2
    # With two clusters, the second centre is the better of two draws.
    chances = np.zeros((4, 4))
    for first, *drawn in itertools.product(range(4), repeat=3):
        pull = weights * squares[first]
        best = min(drawn, key=lambda row: weights @ np.minimum(squares[first], squares[row]))
        chances[first, best] += weights[first] / weights.sum() * np.prod(pull[drawn] / pull.sum())

    X = np.pad(points[:, None], [(0, 0), (0, 0 if form == "narrow" else 60)])
    counts = np.zeros((4, 4))
    for start in starts(sparse.csr_array(X) if form == "sparse" else X, 2, 3000, weights=weights):
        counts[tuple(np.searchsorted(points, start[:, 0]))] += 1
    assert counts.trace() == 0
    assert stats.chisquare(counts[chances > 0], 3000 * chances[chances > 0]).pvalue > 1e-3


@pytest.mark.kernel
def test_darts_thrown_before_a_centre_was_kept_draw_by_the_new_potentials(rng):
    X, weights = np.array([[0.0], [1], [3], [4], [5.5]]), np.array([1.0, 3, 2, 1, 0.5])
    seeder = _seeder_factory(X, weights, 3, 1)()
    seeder.begin(0)
    next(candidates := _candidates(seeder, rng, 100_000))
    seeder.try_rows([3])
    seeder.keep(0)
    counts = np.bincount(list(itertools.islice(candidates, 3000)))
    pull = weights * np.minimum(X**2, (X - 4) ** 2).ravel()
    assert not counts[pull == 0].any()
    assert stats.chisquare(counts[pull > 0], 3000 * pull[pull > 0] / pull.sum()).pvalue > 1e-3


@pytest.mark.kernel
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("shape", SHAPES)
def test_starts_are_distinct_rows_that_have_weight(rng, shape, init):
    width, k, container = SHAPES[shape]
    X, weights = rng.normal(size=(2501, width)), np.zeros(2501)
    weights[chosen := rng.choice(2501, k, replace=False)] = 1
    for start in starts(container(X), k, 3, init, weights):
        assert sorted(start.tolist()) == sorted(X[chosen].tolist())


@pytest.mark.kernel
@pytest.mark.parametrize("shape", SHAPES)
def test_plus_plus_tells_copies_from_near_rows_at_a_large_offset(rng, shape):
    width, k, container = SHAPES[shape]
    distinct = 1.7e9 + rng.permutation(k * width).reshape(k, width) / 64
    for start in starts(container(np.tile(distinct, (250, 1))), k, 3):
        assert sorted(start.tolist()) == sorted(distinct.tolist())


@pytest.mark.parametrize(("n_init", "count"), [("auto", 10), (4, 4)])
def test_restarts_keep_the_lowest_inertia(mixture, n_init, count):
    X, tried = mixture(300, 2, 8, gap=5), []

    def init(X, n_clusters, random_state):
        tried.append(X[random_state.choice(len(X), n_clusters, replace=False)])
        return tried[-1]

    model = KMeans(8, init=init, n_init=n_init, random_state=0).fit(X)
    singles = [KMeans(8, init=start).fit(X) for start in tried]
    best = min(singles, key=lambda single: single.inertia_)
    assert len(tried) == count
    assert len({single.inertia_ for single in singles}) > 2
    assert_array_equal(model.cluster_centers_, best.cluster_centers_)
    assert_array_equal(model.cost_history_, best.cost_history_)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_the_seed_decides_the_model(mixture, kind, init):
    X = mixture(300, 2, 3)
    first, same, other = (
        kind(8, init=init, random_state=seed).fit(X).cluster_centers_
        for seed in (1, np.random.RandomState(1), 2)
    )
    assert_array_equal(first, same)
    assert (first != other).any()


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_given_centres_are_checked_used_once_and_left_alone(blobs, kind):
    X, start = blobs[0], blobs[0][:3].copy()
    with pytest.warns(RuntimeWarning, match="one start") as caught:
        kind(3, init=start, n_init=5).fit(X)
    assert caught[0].filename == __file__
    assert_array_equal(start, X[:3])
    for bad, cause in (start[:2], "shape"), (start[:, :2], "shape"), (start * np.nan, "NaN"):
        for init in bad, lambda *_, bad=bad, **__: bad:
            with pytest.raises(ValueError, match=cause):
                kind(3, init=init).fit(X)
