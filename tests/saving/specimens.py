"""A small fitted example of every model, and of each unusual state that a model can have.

``python tests/saving/specimens.py`` writes the kept file of each specimen that has none. It never
replaces one: a kept file is what an earlier release wrote, and must open for ever.
"""

import datetime
import decimal
import json
import uuid
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

import fastml
from fastml import (
    anomaly,
    cluster,
    decomposition,
    ensemble,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    nn,
    preprocessing,
    recommend,
    rl,
    rules,
    svm,
    tree,
)
from fastml._core.state import STATE_VERSION

KEPT = Path(__file__).with_name("kept")

# The kept answers are to these inputs, so they must never change. No random generator makes them.
N = 24
X = 4 + 3 * np.sin(np.arange(1.0, 1 + 3 * N) ** 2).reshape(N, 3).round(3)
VALUES = X[:, 0] * X[:, 1] / 4 - X[:, 2]
CLASSES = np.digitize(VALUES, [-2, 1])
WORDS = np.array(["low", "middle", "high"])[CLASSES]
FLAGS = VALUES > 0
WEIGHTS = 1.0 + np.arange(N) % 3
COUNTS = np.floor(X / 2).astype(int)
SPARSE = sparse.csr_array(np.where(X > 4, X, 0))
FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(N) % 7 == 3, np.nan, X[:, 0]),
        "wood": pd.Categorical(np.array(["ash", "elm", "oak", "yew"])[COUNTS[:, 2]]),
        "age": X[:, 1],
    }
)
IMAGES = np.sin(np.arange(N * 72.0) ** 2).reshape(N, 6, 6, 2).round(3)


def widest_gap(a, b):
    return np.abs(a - b).max()


def products(A, B):
    return A @ np.asarray(B, float).T


def nearest_solution(query, cases, solutions, similarities):
    return solutions[0]


def halved(x):
    return x / 2


def fourth_power(y_true, y_pred):
    return (y_true - y_pred) ** 4


def walk(state, action, chance):
    reached = min(max(state + 2 * action - 1, 0), 3)
    return reached, float(reached == 3), reached == 3


class Gated(nn.Layer):
    def __init__(self, units):
        super().__init__()
        self.inner, self.squash = nn.Dense(units), nn.sigmoid

    def build(self, input_shape):
        self.gate, self.shift = self.add_weight((self.inner.units,), "ones"), nn.Variable(0.5)

    def call(self, inputs):
        return self.inner(inputs) * self.squash(self.gate) + self.shift


CUSTOM_OBJECTS = {
    each.__name__: each
    for each in (widest_gap, products, nearest_solution, halved, fourth_power, walk, Gated)
}
_QUESTIONS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


def usual_answers(model, Q):
    found = {name: getattr(model, name)(Q) for name in _QUESTIONS if hasattr(model, name)}
    if hasattr(model, "kneighbors"):
        found["distances"], found["rows"] = model.kneighbors(Q)
    return found or {"labels": getattr(model, "labels_", None)}


class Specimen(NamedTuple):
    make: Callable[[], Any]
    # What a model says, as a dict. It is kept beside the file.
    answers: Callable[[Any], dict[str, Any]]
    # Reaches the kernels that answers do not, as further training does. It may return answers.
    exercise: Callable[[Any], Any] = lambda model: None


_FURTHER = ("score", "apply", "decision_path", "explain", "slopes", "retrieve")
_PROPERTIES = ("feature_importances_", "estimators_samples_", "powers_", "coef_")


def _use_fully(model, Q, y):
    """Ask all else that reaches a kernel, and then learn more."""
    for name in _PROPERTIES:
        getattr(model, name, None)
    for name in _FURTHER:
        if hasattr(model, name):
            getattr(model, name)(*(Q, y) if name == "score" else (Q,))
    if hasattr(model, "inverse_transform"):
        model.inverse_transform(model.transform(Q))
    if hasattr(model, "partial_fit") or hasattr(model, "retain"):
        (getattr(model, "partial_fit", None) or model.retain)(Q, y)
    elif getattr(model, "warm_start", False):
        model.fit(Q, y)
    return usual_answers(model, Q)


def fitted(make, Q=X, y=CLASSES, **options):
    def fit():
        model = make()
        if model.get_params().get("random_state", 0) is None:
            model.set_params(random_state=0)
        return model.fit(Q, y, **options)

    few = Q[:: N // 4]
    return Specimen(fit, partial(usual_answers, Q=few), partial(_use_fully, Q=Q, y=y))


def _estimators():
    def add(kind, y=CLASSES, Q=X, variant="", weighted=False, **parameters):
        options = {"sample_weight": WEIGHTS} if weighted else {}
        name = kind.__name__ + (variant and f"-{variant}")
        found[name] = fitted(partial(kind, **parameters), Q, y, **options)

    found, single = {}, X.astype(np.float32)
    add(anomaly.GaussianAnomalyDetector, feature_transform="log", epsilon=1e-3)
    full = {"covariance_type": "full", "feature_transform": "power", "epsilon": 1e-3}
    add(anomaly.GaussianAnomalyDetector, variant="full", **full)
    add(cluster.AgglomerativeClustering)
    add(cluster.BisectingKMeans, n_clusters=4)
    add(cluster.DBSCAN, eps=2.5)
    add(cluster.DPMeans)
    add(cluster.KMeans, n_clusters=3)
    add(cluster.MiniBatchKMeans, Q=single, n_clusters=3, max_iter=2)
    add(decomposition.PCA, n_components=2, whiten=True)
    found["PCA-batches"] = found["PCA"]._replace(make=lambda: decomposition.PCA(2).partial_fit(X))
    add(mixture.GaussianMixture, n_components=2, warm_start=True)
    add(mixture.GaussianMixture, variant="diag", n_components=2, covariance_type="diag")

    add(tree.DecisionTreeClassifier, WORDS, FRAME, max_depth=3)
    add(tree.DecisionTreeClassifier, np.c_[CLASSES, FLAGS], variant="outputs", max_depth=2)
    add(tree.DecisionTreeRegressor, VALUES, max_depth=3)
    small = {"n_estimators": 2, "max_depth": 2}
    add(ensemble.RandomForestClassifier, WORDS, FRAME, weighted=True, **small)
    add(ensemble.RandomForestRegressor, VALUES, warm_start=True, **small)
    stump = tree.DecisionTreeClassifier(max_depth=1)
    add(ensemble.BaggingClassifier, estimator=stump, n_estimators=2, max_features=2)
    line = linear_model.LinearRegression()
    add(ensemble.BaggingRegressor, VALUES, weighted=True, estimator=line, n_estimators=2)
    add(ensemble.AdaBoostClassifier, n_estimators=2)
    add(ensemble.AdaBoostRegressor, VALUES, n_estimators=2)
    small = {"max_iter": 2, "max_depth": 2, "min_samples_leaf": 2}
    add(ensemble.HistGradientBoostingClassifier, **small)
    add(ensemble.HistGradientBoostingRegressor, VALUES, FRAME, warm_start=True, **small)
    add(ensemble.XGBClassifier, FLAGS, FRAME, n_estimators=2, max_depth=2)
    add(ensemble.XGBRegressor, VALUES, n_estimators=2, max_depth=2, missing=0.0)

    for kind in "LinearRegression", "Ridge", "RidgeCV":
        add(getattr(linear_model, kind), VALUES)
    add(linear_model.Lasso, VALUES, alpha=0.1)
    add(linear_model.ElasticNet, np.c_[VALUES, CLASSES], alpha=0.1, warm_start=True)
    add(linear_model.GDRegressor, VALUES, max_iter=5, tol=None)
    add(linear_model.GDClassifier, max_iter=5, tol=None)
    add(linear_model.LogisticRegression, WORDS, class_weight={"low": 2}, warm_start=True)
    make = found["LogisticRegression"].make
    found["LogisticRegression-sparsified"] = found["LogisticRegression"]._replace(
        make=lambda: make().sparsify()
    )
    add(linear_model.LogisticRegressionCV, FLAGS, Cs=2, cv=StratifiedKFold(2), scoring="accuracy")
    add(linear_model.SGDRegressor, VALUES, max_iter=3, tol=None)
    found["SGDClassifier"] = fitted(
        lambda: linear_model.SGDClassifier(
            average=True, max_iter=3, tol=None, random_state=np.random.RandomState(0)
        )
    )
    add(svm.LinearSVC, max_iter=5)
    add(svm.SVC, WORDS, probability=True)
    add(svm.SVC, FLAGS, SPARSE, "linear", kernel="linear")
    add(svm.SVC, FLAGS, variant="function", kernel=products)
    add(svm.SVR, VALUES, single, kernel="poly", degree=2)
    gram = X @ X.T
    add(svm.SVR, VALUES, gram, "precomputed", kernel="precomputed", C=0.01)

    add(naive_bayes.GaussianNB)
    add(naive_bayes.MultinomialNB, Q=SPARSE)
    add(naive_bayes.BernoulliNB, binarize=4.0)
    add(naive_bayes.CategoricalNB, Q=COUNTS)
    add(naive_bayes.BayesOptimalClassifier, estimators=[naive_bayes.GaussianNB(), stump], cv=2)
    add(neighbors.NearestNeighbors, Q=SPARSE, n_neighbors=1)
    add(neighbors.NearestNeighbors, variant="weighted", metric_params={"w": WEIGHTS[:3]}, p=3)
    add(neighbors.KNeighborsClassifier, WORDS, n_neighbors=3, weights="distance")
    add(neighbors.KNeighborsClassifierCV, FLAGS, n_neighbors=[1, 3], cv=2)
    add(neighbors.KNeighborsRegressor, VALUES, n_neighbors=2)
    add(neighbors.LocallyWeightedRegression, VALUES, bandwidth=2.0)
    add(neighbors.LocallyWeightedRegression, VALUES, variant="count", n_neighbors=9)
    add(neighbors.CaseBase, WORDS, FRAME)
    add(neighbors.CaseBase, VALUES, variant="function", reuse=nearest_solution)
    add(neural_network.MLPClassifier, hidden_layer_sizes=(4,), max_iter=2)
    add(neural_network.MLPRegressor, VALUES, hidden_layer_sizes=(3,), solver="sgd", max_iter=2)

    for kind in "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "MeanNormalizer":
        add(getattr(preprocessing, kind))
    add(preprocessing.PolynomialFeatures)
    add(preprocessing.PowerFeatures, log_offset=1)
    add(preprocessing.PowerTransformer)
    labels = FRAME[["wood"]].assign(count=COUNTS[:, 0])
    add(preprocessing.OneHotEncoder, Q=labels, drop="first", max_categories=3)
    add(rules.FOIL, WORDS, FRAME)
    add(rules.FindS, COUNTS[:, 0] == 2, COUNTS)
    add(rules.CandidateElimination, COUNTS[:, 0] == 2, COUNTS)
    return found


def _pipeline():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    columns = ColumnTransformer(
        [
            ("numbers", numbers, ["size"]),
            ("labels", preprocessing.OneHotEncoder(), make_column_selector("wood")),
        ],
        remainder="passthrough",
    )
    return make_pipeline(columns, linear_model.LogisticRegression())


def network(layers, optimizer, loss, x, y, metrics=None):
    def make():
        nn.utils.set_random_seed(0)
        net = nn.Sequential(layers())
        net.compile(optimizer(), loss, metrics)
        net.fit(x, y, batch_size=8, verbose=0)
        return net

    def train(net):
        nn.utils.set_random_seed(0)
        net.fit(x, y, batch_size=8, verbose=0)
        return {"predict": net.predict(x), "evaluate": net.evaluate(x, y, verbose=0)}

    return Specimen(make, lambda net: {"predict": net.predict(x[:4])}, train)


def _networks():
    def dense():
        scaling = nn.Normalization()
        scaling.adapt(X)
        first = nn.Dense(4, "tanh", kernel_initializer="he_normal", kernel_regularizer=nn.L2())
        noise = [nn.BatchNormalization(), nn.Dropout(0.2, seed=1), nn.GaussianNoise(0.1)]
        return [nn.Input((3,)), scaling, first, *noise, nn.ReLU(), nn.Dense(3), nn.Softmax()]

    def images():
        moves = [nn.RandomFlip(), nn.RandomRotation(0.1), nn.RandomTranslation(0.1, 0.1)]
        moves += [nn.RandomZoom(0.1), nn.RandomShear(0.1)]
        shades = [nn.RandomContrast(0.1, (-1, 1)), nn.RandomGaussianBlur(value_range=(-1, 1))]
        filters = [nn.Conv2D(2, 3, padding="same", activation="relu"), nn.MaxPool2D()]
        ends = [nn.Flatten(), nn.Dense(1, use_bias=False)]
        return [nn.Sequential(moves + shades), nn.Rescaling(2), *filters, *ends]

    def sequences():
        table = [nn.Embedding(4, 4), nn.Reshape((6, 2))]
        filters = [nn.Conv1D(2, 2, padding="causal"), nn.MaxPool1D(), nn.Activation("sigmoid")]
        return [*table, *filters, nn.Flatten(), nn.Dense(3, "softmax")]

    def own():
        return [Gated(2), nn.Lambda(halved), nn.Dense(1)]

    logits, one_hot = nn.BinaryCrossentropy(from_logits=True), np.eye(3)[CLASSES]
    labelled = "sparse_categorical_crossentropy"
    return {
        "Sequential": network(dense, nn.Adam, labelled, X, CLASSES, ["accuracy"]),
        "Sequential-images": network(images, partial(nn.SGD, 0.1, 0.9), logits, IMAGES, FLAGS),
        "Sequential-sequences": network(
            sequences, nn.RMSprop, "categorical_crossentropy", COUNTS, one_hot
        ),
        "Sequential-own": network(own, nn.Adam, fourth_power, X, VALUES, [fourth_power]),
        "Sequential-squared": network(lambda: [nn.Dense(1)], nn.SGD, "mse", X, VALUES),
        "Sequential-absolute": network(lambda: [nn.Dense(1)], nn.SGD, "mae", X, VALUES),
    }


def _recommenders():
    users, items = np.array(["ann", "bo", "cy", "di", "ed", "flo"]), 10 * np.arange(7)
    pairs = pd.DataFrame({"user": users[np.arange(N) % 6], "item": items[np.arange(N) % 7]})
    features = {
        "user_features": pd.DataFrame(X[:6], users),
        "item_features": pd.DataFrame(X[6:13], items),
    }

    def answers(model):
        found = dict(zip(("items", "scores"), model.recommend(["bo", "new"], 2), strict=True))
        return found | {"predict": model.predict(pairs[:4])}

    def use_fully(model):
        model.similar_items(items, 2)
        if hasattr(model, "fold_in"):
            model.fold_in(pairs[:3].assign(user="new"), X[:3, 0])
        for side in "user", "item":
            if hasattr(model, f"add_{side}s"):
                getattr(model, f"add_{side}s")(features[f"{side}_features"] + 1)
        if hasattr(model, "report"):
            model.report([2])
        return dict(zip(("items", "scores"), model.recommend(), strict=True))

    def specimen(make, **options):
        return Specimen(lambda: make().fit(pairs, X[:, 0], **options), answers, use_fully)

    factors = partial(recommend.CollaborativeFilter, 2, 1.0, 2, random_state=0)
    return {
        "CollaborativeFilter": specimen(factors),
        "ImplicitALS": specimen(partial(recommend.ImplicitALS, 2, 1.0, random_state=0)),
        "ContentRegressor": specimen(
            recommend.ContentRegressor, item_features=features["item_features"]
        ),
        "TwoTower": specimen(
            partial(recommend.TwoTower, (4,), (), 2, max_iter=2, random_state=0), **features
        ),
        "RetrieveAndRank": specimen(
            lambda: recommend.RetrieveAndRank(factors(), n_tastes=2, random_state=0),
            item_categories={item: item % 20 for item in items.tolist()},
        ),
    }


def _processes():
    P = X[:3] / X[:3].sum(axis=1, keepdims=True)
    grid = partial(rl.MDP.from_grid, ["S.G", ".H."], 0.9, slip=0.2, max_steps=9)
    corridor = partial(rl.FunctionEnv, walk, 4, 2, max_steps=9)

    def moves():
        return rl.MDP.from_reward_matrix([[-1, 0, -1], [0, -1, 9], [-1, 0, 9]], 0.8, terminal=[2])

    def lake():
        return rl.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=["SF", "HG"]), 0.9)

    def chain(model):
        found = {"later": model.distribution(0, 2), "stationary": model.stationary_distributions()}
        return found | ({"values": model.values} if isinstance(model, rl.MRP) else {})

    def simulate(model):
        return {"path": model.simulate(9, random_state=0), "steps": model.absorption().steps}

    def solve(mdp):
        return {"values": mdp.solve(tol=1e-9, max_iter=300).values}

    def learn_in(mdp):
        agent = rl.QLearning(random_state=0).fit(mdp, 50)
        return {"q": agent.q_, "path": agent.greedy_path(mdp, max_steps=3)}

    def agent(make, env, observations, answer):
        def learn(model):
            return {answer: answers(model.fit(env(), 20))[answer]}

        def answers(model):
            found = getattr(model, answer)
            found = found(observations) if callable(found) else found
            return {"predict": model.predict(observations), answer: found}

        return Specimen(lambda: make().fit(env(), 20), answers, learn)

    def step(env):
        return {"steps": [env.reset()[0], env.step(1)[0]]}

    small = {"batch_size": 4, "learning_starts": 4, "buffer_size": 12}
    dqn = partial(rl.DQN, 3, **small, warm_start=True, random_state=0)
    table = partial(rl.QLearning, warm_start=True, random_state=0)
    poles = partial(gymnasium.make, "CartPole-v1")
    return {
        "MarkovChain": Specimen(
            partial(rl.MarkovChain, P, ["sun", "rain", "fog"]), chain, simulate
        ),
        "MRP": Specimen(partial(rl.MRP, sparse.csr_array(P), X[0], 0.5, [2]), chain, simulate),
        "MDP": Specimen(grid, solve, learn_in),
        "MDP-moves": Specimen(moves, solve, learn_in),
        "MDP-table": Specimen(lake, solve, learn_in),
        "Solution": Specimen(
            lambda: grid().solve(tol=1e-9),
            lambda found: {"q": found.q, "policy": list(found.named_policy.values())},
        ),
        "FunctionEnv": Specimen(corridor, step),
        "QLearning": agent(table, grid, [0, 1], "q_"),
        "DQN": agent(dqn, poles, X.reshape(-1, 4)[:3] / 40, "q_values"),
        "DQN-states": agent(dqn, corridor, [0, 1], "q_values"),
    }


def plain_values():
    """One of each kind of label and of plain parameter."""
    moment = pd.Timestamp("2020-10-25 01:30:00.000000001", tz="UTC").tz_convert("Europe/Paris")
    day, wood = datetime.date(2020, 1, 2), pd.Categorical(["oak", None], ["oak", "ash"], True)
    return [
        *(b"\0", decimal.Decimal("1.10"), uuid.UUID(int=7), {3}, frozenset({4}), slice(1, 2)),
        *(day, datetime.time(3), datetime.timedelta(-1, 2, 3), datetime.datetime(2020, 1, 2)),
        *(moment, pd.Timestamp(day), pd.Timedelta(5, "ms"), pd.Period(day, "M"), pd.NaT, pd.NA),
        *(pd.Interval(0.5, np.inf), np.float32(2), np.float32, np.log1p, fastml.metrics.r2_score),
        *(pd.DataFrame({"wood": wood, 1: [2, 3]}, ["a", "b"]), pd.Series({"a": 0.5}, name="p")),
        RepeatedKFold(n_splits=3, n_repeats=2),
    ]


def _are_as_made(values):
    def shown(value):
        return repr(value) + repr(getattr(value, "unit", None)) + repr(getattr(value, "dtypes", 0))

    return {"same": [shown(a) == shown(b) for a, b in zip(values, plain_values(), strict=True)]}


def _scaler_of_frames():
    def answers(model):
        return {"type": type(model.transform(X[:2])).__name__}

    scaler = preprocessing.StandardScaler
    return Specimen(lambda: scaler().set_output(transform="pandas").fit(X), answers)


SPECIMENS = _estimators() | _networks() | _recommenders() | _processes()
SPECIMENS["Pipeline"] = fitted(_pipeline, FRAME, WORDS)
SPECIMENS["StandardScaler-output"] = _scaler_of_frames()
SPECIMENS["values"] = Specimen(plain_values, _are_as_made)


def make(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return SPECIMENS[name].make()


def as_lists(answers):
    def plain(value):
        if isinstance(value, (list, tuple)):
            return [plain(each) for each in value]
        return (value.toarray() if sparse.issparse(value) else np.asarray(value)).tolist()

    return {name: plain(value) for name, value in answers.items()}


def keep_new_specimens():
    folder = KEPT / f"format_{STATE_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, specimen in SPECIMENS.items():
        if not (path := folder / f"{name}.fastml").exists():
            fastml.save(model := make(name), path)
            path.with_suffix(".json").write_text(
                json.dumps(as_lists(specimen.answers(model))) + "\n"
            )
            print("wrote", path)


if __name__ == "__main__":
    keep_new_specimens()
