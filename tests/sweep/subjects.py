"""Every public model, found from the families' ``__all__``, with ways to fit and question it."""

import dataclasses
import inspect

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import has_fit_parameter

import fastml
from fastml import nn, recommend, rl
from fastml._core.dask.lazy import ROW_METHODS
from fastml.naive_bayes import GaussianNB
from fastml.tree import DecisionTreeClassifier

# Given to each class that has such a parameter, to keep its fit short and seeded.
SMALL = {
    "Cs": 2,
    "buffer_size": 50,
    "cv": 2,
    "hidden": (4,),
    "hidden_layer_sizes": (4,),
    "item_layers": (4,),
    "learning_starts": 8,
    "max_iter": 5,
    "n_clusters": 2,
    "n_estimators": 3,
    "n_factors": 3,
    "n_tastes": 2,
    "random_state": 0,
    "user_layers": (4,),
}
REQUIRED = {
    "activation": "tanh",
    "estimators": [GaussianNB(), DecisionTreeClassifier(random_state=0)],
    "factor": 0.2,
    "filters": 2,
    "function": np.tanh,
    "gamma": 0.9,
    "height_factor": 0.2,
    "input_dim": 10,
    "kernel_size": 2,
    "model": recommend.CollaborativeFilter(2, 1.0, 2, random_state=0),
    "output_dim": 2,
    "rate": 0.2,
    "scale": 0.5,
    "stddev": 0.1,
    "target_shape": (-1, 1),
    "units": 3,
    "width_factor": 0.2,
}


def digits(rng, *shape, limit=10):
    """Whole numbers, which every dtype holds."""
    return rng.integers(limit, size=shape).astype(np.float64)


class Subject:
    """``inputs`` gives named arrays, of which `Q` holds the queries, for ``fit`` and ``ask``."""

    # Parameters that the inputs supply.
    supplied = ()
    takes_sparse = False

    def __init__(self, kind):
        self.kind = kind
        signature = inspect.signature(kind).parameters
        self.rules = getattr(kind, "_rules", {})
        named = [name for name, each in signature.items() if not str(each).startswith("*")]
        self.defaults = {name: signature[name].default for name in named}
        self.parameters = sorted(
            {*named, *(self.rules if "kwargs" in signature else ())} - {*self.supplied, "name"}
        )
        self.settings = {name: SMALL[name] for name in self.parameters if name in SMALL}
        if kind.__name__ == "LogisticRegressionCV":
            # Where a fold lacks a class, an unfinished fit magnifies rounding.
            self.settings["max_iter"] = 100
        for name in set(named) - set(self.supplied):
            if self.defaults[name] is inspect.Parameter.empty:
                self.settings[name] = REQUIRED[name]

    def make(self, parameters, **more):
        return self.kind(**self.settings | more | parameters)


class Tabular(Subject):
    takes_sparse = True

    def inputs(self, rng, n, width):
        X = digits(rng, n, width)
        y = rng.permutation(n) % rng.integers(2, 4)
        if hasattr(self.kind, "is_undecided") or self.kind is fastml.rules.FindS:
            X, y = X[:, :3] % 3, X[:, 0] % 3 == X[0, 0] % 3
        X[:, 0] += 3 * y
        found = {"X": X, "y": y + X[:, -1] * is_regressor(self.make({})), "Q": X[: n // 2] + 0}
        if has_fit_parameter(self.kind, "sample_weight"):
            found["sample_weight"] = 1 + digits(rng, n, limit=3)
        return found

    def fit(self, parameters, X, y, Q, **weights):
        return self.make(parameters).fit(X, y, **weights)

    def ask(self, model, Q):
        names = [name for name in (*ROW_METHODS, "transform", "slopes") if hasattr(model, name)]
        found = {name: getattr(model, name)(Q) for name in names if name != "inverse_transform"}
        return found or {"labels": model.labels_}


class Recommending(Subject):
    def inputs(self, rng, n, width):
        ids = 2 + n // 8
        pairs = rng.integers(ids, size=(n, 2))
        found = {"X": pairs, "y": 1 + digits(rng, n, limit=5), "Q": pairs[: n // 2] + 1}
        for name in "user_features", "item_features":
            if has_fit_parameter(self.kind, name):
                found[name] = digits(rng, ids, width)
        return found

    def fit(self, parameters, X, y, Q, **features):
        return self.make(parameters).fit(X, y, **features)

    def ask(self, model, Q):
        # Lists that are short end in infinite scores, so the best item alone is asked for.
        return {
            "predict": model.predict(Q),
            "recommend": model.recommend(model.user_ids_, 1, exclude_seen=False),
            "unseen": model.recommend(model.user_ids_, 3)[0],
            "similar_items": model.similar_items(model.item_ids_, 1, min_users=0),
        }


class NetworkPart(Subject):
    """A layer, optimiser, loss, penalty or callback, or the network itself, in a small network."""

    def inputs(self, rng, n, width):
        name = self.kind.__name__
        sides = (3, 4) if name.endswith("2D") or "Random" in name else (4,) * name.endswith("1D")
        X, y = digits(rng, n, *sides, width), np.eye(2)[rng.integers(2, size=n)]
        y = y[:, 0] + 0 if "Sparse" in name else y
        return {"X": X, "y": y, "sample_weight": 1 + digits(rng, n), "Q": X[: n // 2] + 0}

    def fit(self, parameters, X, y, sample_weight, Q):
        nn.utils.set_random_seed(0)
        part = self.make(parameters)

        def if_a(kind, otherwise):
            return part if isinstance(part, kind) else otherwise

        if isinstance(part, nn.Normalization):
            part.adapt(X)
        last = nn.Dense(2, "softmax", kernel_regularizer=if_a(nn.L2, None))
        net = nn.Sequential([if_a(nn.Layer, nn.Dense(3)), nn.Flatten(), last])
        net.compile(if_a((nn.SGD, nn.Adam, nn.RMSprop), "adam"), if_a(nn.Loss, "mse"))
        callbacks = [part] if isinstance(part, nn.EarlyStopping) else []
        net.fit(X, y, 16, 2, 0, callbacks, 0.2 * len(callbacks), sample_weight=sample_weight)
        return net

    def ask(self, model, Q):
        return {"predict": model.predict(Q, verbose=0)}


class Network(NetworkPart):
    """Its parameters are those of ``compile`` and ``fit``."""

    def __init__(self, kind):
        self.kind, self.rules = kind, {}
        self.defaults = {
            name: each.default
            for method in (kind.compile, kind.fit)
            for name, each in inspect.signature(method).parameters.items()
        }
        self.parameters = sorted(set(self.defaults) - {"self", "x", "y", "sample_weight"})

    def fit(self, parameters, X, y, sample_weight, Q):
        nn.utils.set_random_seed(0)
        given = {"optimizer": "adam", "loss": "mse", "metrics": None, "verbose": 0} | parameters
        net = nn.Sequential([nn.Dense(3, "relu"), nn.Dense(2)])
        net.compile(*(given.pop(name) for name in ("optimizer", "loss", "metrics")))
        net.fit(X, y, sample_weight=sample_weight, **given)
        return net


class Markov(Subject):
    supplied, takes_sparse = ("P", "R"), True

    def inputs(self, rng, n, width):
        """Each move is certain, so that every dtype holds its probabilities."""
        shape = (n,) if self.kind in (rl.MarkovChain, rl.MRP) else (n, 2)
        found = {"P": np.eye(n)[rng.integers(n, size=shape)], "Q": np.eye(n)[0]}
        return found if self.kind is rl.MarkovChain else found | {"R": digits(rng, *shape)}

    def fit(self, parameters, Q, **matrices):
        return self.make(parameters, **matrices)

    def ask(self, model, Q):
        if self.kind is rl.MDP:
            solution = model.solve()
            return {"solve": solution.values, "evaluate": model.evaluate(solution.policy)}
        return {
            "distribution": model.distribution(Q, 3),
            "stationary": model.stationary_distributions(),
            "simulate": model.simulate(5, random_state=0),
            "values": getattr(model, "values", 0),
        }


class Agent(Markov):
    supplied = ()

    def inputs(self, rng, n, width):
        return super().inputs(rng, n, width) | {"Q": rng.integers(n, size=n // 2)}

    def fit(self, parameters, P, R, Q):
        return self.make(parameters).fit(rl.MDP(P, R, 0.9, max_steps=9), 40)

    def ask(self, model, Q):
        # A forbidden action's value is minus infinity.
        values = model.q_ if self.kind is rl.QLearning else model.q_values(Q)
        return {"predict": model.predict(Q), "values": values.max(axis=-1)}


# These learn nothing and answer nothing by themselves.
NOT_MODELS = {nn.GradientTape, nn.Variable, nn.Input, nn.Layer, nn.Loss, rl.FunctionEnv}


def _subject(family, kind):
    if family == "nn":
        return Network(kind) if kind is nn.Sequential else NetworkPart(kind)
    if family == "rl":
        return Agent(kind) if hasattr(kind, "fit") else Markov(kind)
    return Recommending(kind) if family == "recommend" else Tabular(kind)


SUBJECTS = {
    kind.__name__: _subject(family, kind)
    for family in sorted(set(fastml._FAMILIES) - {"plot"})
    for kind in map(vars(getattr(fastml, family)).get, getattr(fastml, family).__all__)
    if isinstance(kind, type)
    and kind.__module__.startswith("fastml.")
    and not (kind in NOT_MODELS or dataclasses.is_dataclass(kind))
}
