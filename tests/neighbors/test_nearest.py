"""The searches' interface: graphs, given distances, parameters and errors."""

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.neighbors import NearestNeighbors

BOTH = NearestNeighbors, sklearn.neighbors.NearestNeighbors


@pytest.fixture
def rows(rng):
    return rng.random((80, 3)), rng.random((20, 3))


@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_graphs_are_scikit_learns(rows, graph, mode, interface):
    X, Q = rows
    for queries in Q, None:
        with sklearn.config_context(sparse_interface=interface):
            ours, theirs = (
                getattr(kind(radius=0.3).fit(X), graph)(queries, mode=mode) for kind in BOTH
            )
        assert type(ours) is type(theirs)
        assert_allclose(ours.toarray(), theirs.toarray(), strict=True)


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
def test_precomputed_distances_give_the_neighbours_of_the_rows(rows, container):
    X, Q = rows
    given = NearestNeighbors(metric="precomputed", radius=0.3).fit(container(cdist(X, X)))
    oracle = sklearn.neighbors.NearestNeighbors(radius=0.3).fit(X)
    for distances, queries in (container(cdist(Q, X)), Q), (None, None):
        assert_allclose(given.kneighbors(distances), oracle.kneighbors(queries), 1e-6)
        assert_array_equal(
            given.radius_neighbors_graph(distances).toarray(),
            oracle.radius_neighbors_graph(queries).toarray(),
        )


def test_in_sparse_distances_only_stored_entries_are_neighbours():
    model = NearestNeighbors(metric="precomputed").fit(sparse.eye_array(4))
    query = sparse.csr_array(([7.0, 0.0, 7.0], [3, 2, 1], [0, 3]), shape=(1, 4))
    assert_array_equal(model.kneighbors(query, 3), [[[0, 7, 7]], [[2, 1, 3]]])
    assert model.radius_neighbors(query, 1, return_distance=False)[0].tolist() == [2]
    with pytest.raises(ValueError, match="4 neighbors per sample are required"):
        model.kneighbors(query, 4)


def test_unusable_precomputed_distances_are_named():
    model = NearestNeighbors(n_neighbors=1, metric="precomputed")
    with pytest.raises(ValueError, match="square"):
        model.fit(np.ones((3, 2)))
    model.fit(1 - np.eye(2))
    for query, cause in ([1, -1], "Negative"), ([1, np.nan], "NaN"), ([1, 2, 3], "3 features"):
        with pytest.raises(ValueError, match=cause):
            model.kneighbors([query])


@pytest.mark.parametrize("algorithm", ["ball_tree", "kd_tree", "brute"])
def test_the_algorithm_and_leaf_size_change_nothing(rows, algorithm):
    X, Q = rows
    chosen = NearestNeighbors(algorithm=algorithm, leaf_size=2).fit(X)
    assert_equal(chosen.kneighbors(Q), NearestNeighbors().fit(X).kneighbors(Q))


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_the_effective_metric_is_scikit_learns(rows, p):
    ours, theirs = (kind(p=p).fit(rows[0]) for kind in BOTH)
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


def test_p_in_metric_params_wins_with_a_warning(rows):
    X, Q = rows
    with pytest.warns(SyntaxWarning, match="overrides") as caught:
        model = NearestNeighbors(metric_params={"p": 1}).fit(X)
    assert caught[0].filename == __file__
    assert_allclose(model.kneighbors(Q)[0][:, 0], cdist(Q, X, "cityblock").min(axis=1))


def test_an_infinite_radius_finds_every_row(rows):
    X, Q = rows
    found = NearestNeighbors().fit(X).radius_neighbors(Q, np.inf)[0]
    assert_allclose(np.stack(found), cdist(Q, X))


def test_later_queries_may_have_far_more_neighbours_than_the_first():
    X, Q = np.zeros((900, 1)), np.append(np.full(200, 9), np.zeros(50))[:, None]
    found = NearestNeighbors().fit(X).radius_neighbors(Q, return_distance=False)
    assert [rows.tolist() for rows in found] == [[]] * 200 + [list(range(900))] * 50


def test_queries_in_many_batches_keep_their_own_rows(rows, monkeypatch):
    monkeypatch.setattr("fastml.neighbors._base.BATCH_SIZE", 7 * 32)
    ours, theirs = (kind().fit(rows[0]).kneighbors() for kind in BOTH)
    assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("kneighbors", {"X": [[0]], "n_neighbors": 4}, "n_neighbors <= n_samples_fit"),
        ("kneighbors", {"n_neighbors": 3}, "n_neighbors < n_samples_fit"),
        ("kneighbors", {"n_neighbors": 0}, "n_neighbors"),
        ("kneighbors", {"n_neighbors": 1.5}, "n_neighbors"),
        ("kneighbors_graph", {"mode": "edges"}, "mode"),
        ("radius_neighbors", {"radius": -1}, "radius"),
        ("radius_neighbors", {"radius": np.nan}, "radius"),
        ("radius_neighbors_graph", {"mode": "edges"}, "mode"),
    ],
)
def test_a_bad_argument_is_named(method, arguments, cause):
    model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [2]])
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(**arguments)
