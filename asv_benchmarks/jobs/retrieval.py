"""Retrieval jobs: ten of a million items for 4,000 users, against fastml's exhaustive search.

Tastes and items' features are independent Gaussians. With no clusters, item biases or popularity,
nothing marks an item as a likely candidate, which is the hard case for retrieval.
"""

from functools import cache, partial

import numpy as np

from ..inputs import Input
from ..job import Job

N_USERS, N_ITEMS, N_SERVED = 50_000, 1_000_000, 4000


@cache
def features(width):
    rng = np.random.default_rng(width)
    return [rng.standard_normal((n, width), dtype=np.float32) for n in (N_USERS, N_ITEMS)]


def catalogue(width, per_user, folder):
    """Each user rates random items by the product of their features, with noise."""
    rng, (tastes, traits) = np.random.default_rng(0), features(width)
    users, items = (
        np.arange(N_USERS).repeat(per_user),
        rng.integers(N_ITEMS, size=N_USERS * per_user),
    )
    ratings = np.einsum("ij,ij->i", tastes[users], traits[items]) / width**0.5
    ratings += rng.normal(0, 0.5, len(users))
    pairs, source = np.stack([users, items], axis=1), f"generated ratings of rank {width}"
    return Input(pairs, np.arange(N_SERVED), source, ratings)


@cache
def linear(data):
    from fastml.recommend import ContentRegressor

    return ContentRegressor().fit(data.X, data.y, item_features=features(32)[1])


@cache
def towers(data):
    from fastml.recommend import TwoTower

    tastes, traits = features(16)
    model = TwoTower(max_iter=2, random_state=0)
    return model.fit(data.X, data.y, user_features=tastes, item_features=traits)


def exhaustively(fitted, data):
    model = fitted(data)
    model.recommend(0)
    return lambda: model.recommend(data.queries)[0]


def by_retrieval(fitted, data):
    from fastml.recommend import RetrieveAndRank

    served = RetrieveAndRank(fitted(data), random_state=0).fit(data.X, data.y)
    return lambda: served.recommend(data.queries)[0]


@cache
def top_tens(fitted, data):
    return exhaustively(fitted, data)()


def serving(name, input, fitted):
    def sought_per_found(data, items):
        return items.size / (items[:, :, None] == top_tens(fitted, data)[:, None]).sum()

    ours, peers = partial(by_retrieval, fitted), {"exhaustive": partial(exhaustively, fitted)}
    # The slack is that of keeping nine in ten.
    return Job(name, input, ours, peers, sought_per_found, 1 / 9, target=10, in_mean=False)


JOBS = [
    serving("retrieval.towers", partial(catalogue, 16, 20), towers),
    serving("retrieval.linear", partial(catalogue, 32, 40), linear),
]
