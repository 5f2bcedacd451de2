"""The factor models' other routes and methods. The ratings jobs time their plain fits."""

from functools import cache

from fastml import recommend

from .. import inputs
from .base import _Benchmark, generated


@cache
def _fitted():
    data = generated(inputs.ratings)
    return recommend.CollaborativeFilter(random_state=0).fit(data.X, data.y)


class CollaborativeFilter(_Benchmark):
    params = (["als", "gd"], ["squared_error", "log_loss"])
    param_names = ("solver", "loss")

    def setup(self, solver, loss):
        data = generated(inputs.ratings)
        model = recommend.CollaborativeFilter(max_iter=5, solver=solver, loss=loss, random_state=0)
        self.call = lambda: model.fit(data.X, data.y >= 4)


class ImplicitALS(_Benchmark):
    params = (["far apart", "text"],)
    param_names = ("ids",)

    def setup(self, ids):
        pairs = generated(inputs.ratings).X
        pairs = pairs.astype("U5") if ids == "text" else pairs * 10**12
        self.call = lambda: recommend.ImplicitALS(max_iter=1, random_state=0).fit(pairs)


class Serving(_Benchmark):
    params = (["predict", "one user at a time", "similar_items"],)
    param_names = ("request",)

    def setup(self, request):
        model, pairs = _fitted(), generated(inputs.ratings).X
        self.call = {
            "predict": lambda: model.predict(pairs),
            "one user at a time": lambda: [model.recommend(user) for user in range(1000)],
            "similar_items": lambda: model.similar_items(model.item_ids_),
        }[request]
