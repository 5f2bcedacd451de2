"""The recommenders that read features, retrieval's preparation, and the ranking metrics."""

from functools import cache

import numpy as np

from fastml import recommend

from .base import _Benchmark, unit


@cache
def shop():
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(5000, 16)), rng.normal(size=(50_000, 16))
    pairs = rng.integers((5000, 50_000), size=(200_000, 2))
    ratings = (users[pairs[:, 0]] * items[pairs[:, 1]]).sum(axis=1) / 4
    return pairs, ratings, users, items


class ContentRegressor(_Benchmark):
    def setup(self):
        self.pairs, self.ratings, self.users, self.items = shop()

    def call(self):
        return recommend.ContentRegressor().fit(self.pairs, self.ratings, item_features=self.items)

    @unit("training RMSE")
    def track_error(self):
        return float(np.std(self.call().predict(self.pairs) - self.ratings))


class TwoTower(ContentRegressor):
    def call(self):
        model = recommend.TwoTower(max_iter=2, random_state=0)
        return model.fit(
            self.pairs, self.ratings, user_features=self.users, item_features=self.items
        )


class RetrieveAndRank(_Benchmark):
    def setup(self):
        self.pairs, self.ratings, _, items = shop()
        self.model = recommend.ContentRegressor().fit(self.pairs, self.ratings, item_features=items)

    def call(self):
        return recommend.RetrieveAndRank(self.model, random_state=0).fit(self.pairs, self.ratings)

    @unit("candidates")
    def track_candidates(self):
        return self.call().n_candidates_


class RankingMetrics(_Benchmark):
    params = (["precision_at_k", "recall_at_k", "ndcg_at_k"],)
    param_names = ("metric",)

    def setup(self, metric):
        lists = {user: range(user, user + 10) for user in range(5000)}
        self.call = lambda: getattr(recommend, metric)(lists, shop()[0])
