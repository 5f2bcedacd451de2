"""Threads change no bit of a result, survive a fork, and stop for Ctrl-C."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

import fastml
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.metrics import pairwise_distances, silhouette_samples
from fastml.neighbors import NearestNeighbors


def cluster(X, kind=KMeans, **params):
    weights = 1 + np.sin(np.arange(X.shape[0]))
    model = kind(30, max_iter=4, random_state=0, **params).fit(X, sample_weight=weights)
    fitted = model.cluster_centers_, model.labels_, model.inertia_, model.cost_history_
    return *fitted, model.transform(X), model.score(X)


def search(X, **params):
    model = NearestNeighbors(**params).fit(X)
    distances, rows = model.kneighbors(X[:700])
    graph = model.radius_neighbors_graph(X[:700], distances.mean(), mode="distance")
    return distances, rows, graph.data, graph.indices


def score(X):
    return silhouette_samples(X, np.arange(X.shape[0]) % 7)


# A job, and the rows and columns that give it enough work for five threads.
JOBS = {
    "kmeans_narrow": (cluster, 40_000, 5),
    "kmeans_wide": (cluster, 6000, 60),
    "kmeans_bound_for_each_centre": (cluster, 3000, 150),
    "kmeans_sparse": (lambda X: cluster(sparse.csr_array(X * (X > 0))), 8000, 40),
    "minibatch": (lambda X: cluster(X, MiniBatchKMeans, batch_size=4000), 8000, 40),
    "tree": (search, 20_000, 3),
    "screen": (search, 4000, 40),
    "scan": (lambda X: search(X, p=1), 1500, 40),
    "search_sparse": (lambda X: search(sparse.csr_array(X * (X > 1)), metric="cosine"), 1500, 40),
    "pairwise": (pairwise_distances, 700, 40),
    "mahalanobis": (lambda X: pairwise_distances(X, metric="mahalanobis"), 700, 40),
    "silhouette": (score, 2500, 10),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", JOBS)
def test_the_same_bits_at_any_thread_count(rng, name):
    job, *shape = JOBS[name]
    X, results = rng.normal(size=shape), []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            results.append(job(X))
    assert_equal(results[1], results[0])
    assert_equal(results[2], results[0])


def test_a_tied_clustering_is_the_same_at_any_thread_count_and_in_a_new_process(run_python):
    # The larger square is the one with enough work to be threaded.
    code = """
        import joblib, numpy as np, fastml
        digests = set()
        for threads in 1, 2, 5:
            with fastml.config_context(threads=threads):
                models = [
                    fastml.cluster.KMeans(2, n_init=3, random_state=0).fit(
                        np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], copies, axis=0)
                    )
                    for copies in (1000, 30_000)
                ]
            digests.add(joblib.hash([(each.labels_, each.cluster_centers_) for each in models]))
        print(*digests)
    """
    exec(textwrap.dedent(code), here := {})
    assert here["digests"] == {run_python(code)}


@pytest.mark.parametrize("width", [3, 40])
def test_python_threads_share_a_model_while_it_builds_its_index(rng, width):
    X, batches = rng.normal(size=(5000, width)), rng.normal(size=(60, 30, width))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(NearestNeighbors().fit(X).kneighbors, batches))
    assert_equal(found, list(map(NearestNeighbors().fit(X).kneighbors, batches)))


def test_a_forked_child_predicts_and_fits(run_python):
    code = """
        import os, signal, numpy as np, fastml
        fastml.set_config(threads=2)
        X = np.random.default_rng(0).random((30_000, 20))
        def work():
            neighbours = fastml.neighbors.NearestNeighbors().fit(X).kneighbors(X[:500])[1]
            return fastml.cluster.KMeans(9, max_iter=3, random_state=0).fit(X), neighbours.sum()
        def agrees():
            again, total = work()
            return total == first_total and (model.predict(X) == again.labels_).all()
        model, first_total = work()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if agrees() else 1)
        print(os.waitpid(child, 0)[1], agrees())
    """
    assert run_python(code) == "0 True"


def test_ctrl_c_ends_jobs_that_would_take_minutes(run_python):
    code = """
        import os, signal, threading, numpy as np, fastml
        from scipy.sparse import csr_array
        from fastml.cluster import KMeans
        from fastml.metrics import pairwise_distances, silhouette_score
        from fastml.neighbors import NearestNeighbors

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((600_000, 40), np.float32)
        wide, model = X.reshape(6000, -1), KMeans(60_000, init=X[:60_000])
        jobs = {
            "seeding": lambda: KMeans(60_000).fit(X),
            "iterations": lambda: model.fit(X),
            "search": lambda: NearestNeighbors().fit(X).kneighbors(),
            "scan": lambda: NearestNeighbors(metric="hamming").fit(X).kneighbors(),
            "sparse": lambda: NearestNeighbors().fit(csr_array(X[:100_000])).kneighbors(),
            "matrix": lambda: pairwise_distances(wide, metric="minkowski", p=2.5),
            "silhouette": lambda: silhouette_score(X, np.arange(len(X)) % 2),
        }
        fastml.set_config(threads=2)
        for name, job in jobs.items():
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                job()
            except KeyboardInterrupt:
                print(name, flush=True)
        assert not hasattr(model, "n_features_in_")
    """
    interrupted = ["seeding", "iterations", "search", "scan", "sparse", "matrix", "silhouette"]
    assert run_python(code, timeout=60).split() == interrupted
