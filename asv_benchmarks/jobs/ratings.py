"""Recommender jobs: fit ratings, fit clicks, and serve every user's top ten.

fastml is timed from the pairs, so its times include coding the ids and grouping by them. The peers
are handed sparse matrices.
"""

from functools import partial

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from ..inputs import ratings
from ..job import Job

CONFIDENCE = 5


def _matrix(pairs, values, data):
    shape = np.maximum(data.X.max(axis=0), data.queries.max(axis=0)) + 1
    values = np.full(len(pairs), values, np.float32)
    return sparse.csr_matrix((values, tuple(pairs.T.astype(np.intc))), tuple(shape))


def root_mean_squared_error(data, predictions):
    return float(np.sqrt(np.mean((predictions - data.query_y) ** 2)))


def explicit_fastml(data):
    from fastml.recommend import CollaborativeFilter

    model = CollaborativeFilter(n_factors=32, alpha=10.0, max_iter=10, random_state=0)
    return lambda: model.fit(data.X, data.y).predict(data.queries)


def explicit_cmfrec(data, **options):
    from cmfrec import CMF

    X = _matrix(data.X, data.y, data).tocoo()
    users, items = np.ascontiguousarray(data.queries.T, np.intc)
    model = CMF(k=32, lambda_=10.0, niter=10, precompute_for_predictions=False, **options)
    threadpool_limits(1, "blas")
    return lambda: model.fit(X).predict(users, items)


def _precision_at_10(data, users, top):
    """Among the users who have held-out items, the share of their ten that is one of those."""
    held_out = _matrix(data.queries, 1, data)[users]
    hits = held_out[np.arange(len(users))[:, None], top.copy()].sum()
    return float(hits / (10 * np.count_nonzero(np.diff(held_out.indptr))))


def inverse_precision_of_lists(data, top):
    return 1 / _precision_at_10(data, np.unique(data.X[:, 0]), top)


def inverse_precision(data, factors):
    """Of the lists that NumPy makes from the vectors."""
    user_ids, user_vectors, item_ids, item_vectors = factors
    seen, rows, lists = _matrix(data.X, 1, data)[:, item_ids], np.arange(len(user_ids)), []
    for some in np.array_split(rows, 100):
        scores = user_vectors[some] @ item_vectors.T
        scores[seen[user_ids[some]].nonzero()] = -np.inf
        lists.append(item_ids[np.argpartition(scores, -10)[:, -10:]])
    return 1 / _precision_at_10(data, user_ids[rows], np.vstack(lists))


def _our_model():
    from fastml.recommend import ImplicitALS

    return ImplicitALS(n_factors=64, alpha=50.0, confidence=CONFIDENCE, random_state=0)


def implicit_fastml(data):
    def call():
        model = _our_model().fit(data.X)
        return model.user_ids_, model.user_factors_, model.item_ids_, model.item_factors_

    return call


def _their_model(X):
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(64, regularization=50.0, iterations=10, random_state=0)
    model.fit(X, show_progress=False)
    return model


def implicit_implicit(data):
    X, users = _matrix(data.X, 1 + CONFIDENCE, data), np.unique(data.X[:, 0])
    threadpool_limits(1, "blas")

    def call():
        model = _their_model(X)
        return users, model.user_factors[users], np.arange(X.shape[1]), model.item_factors

    return call


def implicit_cmfrec(data):
    from cmfrec import CMF_implicit

    X, users = _matrix(data.X, CONFIDENCE, data).tocoo(), np.unique(data.X[:, 0])
    model = CMF_implicit(k=64, lambda_=50.0, niter=10, precompute_for_predictions=False)
    threadpool_limits(1, "blas")
    return lambda: (users, model.fit(X).A_[users], np.arange(X.shape[1]), model.B_)


def top_fastml(data):
    model = _our_model().fit(data.X)
    return lambda: model.recommend(n=10)[0]


def top_implicit(data):
    threadpool_limits(1, "blas")
    X, users = _matrix(data.X, 1 + CONFIDENCE, data), np.unique(data.X[:, 0])
    model, seen = _their_model(X), X[users]
    return lambda: model.recommend(users, seen, N=10)[0]


JOBS = [
    Job(
        "ratings.explicit",
        ratings,
        explicit_fastml,
        {
            "cmfrec": explicit_cmfrec,
            "cmfrec, all CG": partial(explicit_cmfrec, finalize_chol=False),
        },
        root_mean_squared_error,
        0.005,
    ),
    Job(
        "ratings.implicit",
        ratings,
        implicit_fastml,
        {"implicit": implicit_implicit, "cmfrec": implicit_cmfrec},
        inverse_precision,
        0.02,
    ),
    Job(
        "ratings.top_n",
        ratings,
        top_fastml,
        {"implicit": top_implicit},
        inverse_precision_of_lists,
        0.02,
    ),
]
