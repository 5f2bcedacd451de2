"""What the survey times: each public name, with its common options and its peers."""

import sys
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Subject:
    # Below `fastml`. scikit-learn and oneDAL are peers wherever they have the same path.
    path: str
    # An estimator's "labels", "values" or "nothing"; or a key of `cases.ARGUMENTS`.
    target: str
    # Each is tried on top of `base`. Keys in capitals shape the data: see `cases.Case`.
    options: list[dict] = field(default_factory=list)
    base: dict = field(default_factory=dict)
    cells: str = "real"
    # The most rows in a fit of narrow and of wide data. Quadratic algorithms have fewer.
    most_rows: tuple[int, int] = (1_000_000, 20_000)
    other_peers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self):
        return self.path.rpartition(".")[2]


def each(**choices):
    return [{name: value} for name, values in choices.items() for value in values]


WEIGHTS, CLASSES, OUTPUTS = {"WEIGHTED": True}, {"CLASSES": 20}, {"OUTPUTS": 20}
TEXT = {"TEXT": True}
QUADRATIC, COSTLY = (20_000, 2_000), (200_000, 2_000)
TEN = {"n_estimators": 10}
ALL_CORES = {"n_jobs": -1}
_SEARCHES = each(metric=["manhattan", "cosine", "chebyshev"], n_neighbors=[100])
_KERNELS = [*each(kernel=["linear", "poly", "sigmoid"]), WEIGHTS]
_SPLITS = [*each(max_depth=[4], min_samples_leaf=[20]), WEIGHTS]
_SGD = [*each(penalty=["elasticnet"], average=[True], early_stopping=[True]), WEIGHTS]
_MLP = each(activation=["tanh"], solver=["sgd", "lbfgs"], hidden_layer_sizes=[(16, 16)])
_BOOST = {"max_iter": 20, "early_stopping": False}
_AVERAGES = [CLASSES | {"average": "macro"}, TEXT | {"average": "weighted"}, WEIGHTS]

# fmt: off
SUBJECTS = [
    Subject("linear_model.LinearRegression", "values", [WEIGHTS, OUTPUTS, {"positive": True}]),
    Subject("linear_model.Ridge", "values", [WEIGHTS, OUTPUTS]),
    Subject("linear_model.RidgeCV", "values", [WEIGHTS, OUTPUTS, {"cv": 5}], most_rows=COSTLY),
    Subject("linear_model.Lasso", "values", [WEIGHTS, OUTPUTS, {"alpha": 1}], {"alpha": 0.01}),
    Subject("linear_model.ElasticNet", "values", [{"alpha": 1}], {"alpha": 0.01}),
    Subject("linear_model.LogisticRegression", "labels",
            [WEIGHTS, CLASSES, TEXT, {"l1_ratio": 1, "solver": "liblinear"},
             {"solver": "newton-cholesky"}, {"l1_ratio": 0.5, "solver": "saga"}]),
    Subject("linear_model.LogisticRegressionCV", "labels", [{"CLASSES": 4}], most_rows=COSTLY),
    Subject("linear_model.SGDClassifier", "labels", [CLASSES, {"loss": "log_loss"}, *_SGD],
            {"max_iter": 10} | ALL_CORES),
    Subject("linear_model.SGDRegressor", "values", [{"loss": "huber"}, *_SGD],
            {"max_iter": 10, "eta0": 1e-3}),
    Subject("linear_model.GDRegressor", "values", most_rows=COSTLY),
    Subject("linear_model.GDClassifier", "labels", most_rows=COSTLY),
    Subject("svm.LinearSVC", "labels", [WEIGHTS, CLASSES, {"loss": "hinge"}, {"penalty": "l1"}]),
    Subject("decomposition.PCA", "nothing",
            each(n_components=[None, 0.9], svd_solver=["randomized", "full"], whiten=[True]),
            {"n_components": 5}),

    Subject("cluster.KMeans", "nothing",
            [WEIGHTS, *each(n_clusters=[2, 100], n_init=[10], algorithm=["elkan"])]),
    Subject("cluster.MiniBatchKMeans", "nothing", [WEIGHTS, {"n_clusters": 100}]),
    Subject("cluster.BisectingKMeans", "nothing", [WEIGHTS, {"n_clusters": 50}]),
    Subject("cluster.DPMeans", "nothing", most_rows=COSTLY),
    Subject("cluster.DBSCAN", "nothing", [WEIGHTS, *each(eps=[0.5], metric=["manhattan"]),
            {"metric": "cosine", "eps": 0.05}], {"eps": 2} | ALL_CORES, most_rows=QUADRATIC),
    Subject("cluster.AgglomerativeClustering", "nothing",
            [*each(linkage=["single", "complete"]), {"linkage": "average", "metric": "cosine"}],
            most_rows=QUADRATIC),
    Subject("mixture.GaussianMixture", "nothing",
            each(covariance_type=["diag", "tied", "spherical"], n_components=[1]),
            {"n_components": 5, "max_iter": 10, "tol": 0}, most_rows=(1_000_000, 2_000)),
    Subject("anomaly.GaussianAnomalyDetector", "nothing"),
    Subject("neighbors.NearestNeighbors", "nothing", _SEARCHES, ALL_CORES),
    Subject("neighbors.KNeighborsClassifier", "labels", [CLASSES, {"weights": "distance"}],
            ALL_CORES),
    Subject("neighbors.KNeighborsRegressor", "values", [OUTPUTS], ALL_CORES),
    Subject("neighbors.KNeighborsClassifierCV", "labels", most_rows=QUADRATIC),
    Subject("metrics.pairwise_distances", "rows", each(metric=["manhattan", "cosine"]),
            most_rows=(2_000, 2_000)),
    Subject("metrics.silhouette_score", "rows and labels", [CLASSES, {"metric": "cosine"}],
            most_rows=QUADRATIC),

    Subject("tree.DecisionTreeClassifier", "labels",
            [CLASSES, *each(criterion=["entropy"], splitter=["random"]), *_SPLITS],
            most_rows=(1_000_000, 2_000)),
    Subject("tree.DecisionTreeRegressor", "values",
            [OUTPUTS, *each(criterion=["absolute_error"], max_leaf_nodes=[32]), *_SPLITS],
            most_rows=COSTLY),
    Subject("ensemble.RandomForestClassifier", "labels",
            [CLASSES, *each(criterion=["entropy"], oob_score=[True]), *_SPLITS], TEN | ALL_CORES,
            most_rows=(200_000, 20_000)),
    Subject("ensemble.RandomForestRegressor", "values", _SPLITS, TEN | ALL_CORES,
            most_rows=QUADRATIC),
    Subject("ensemble.BaggingClassifier", "labels", [{"max_features": 0.5}], ALL_CORES,
            most_rows=QUADRATIC),
    Subject("ensemble.BaggingRegressor", "values", [], ALL_CORES, most_rows=QUADRATIC),
    Subject("ensemble.AdaBoostClassifier", "labels", [CLASSES], TEN, most_rows=COSTLY),
    Subject("ensemble.AdaBoostRegressor", "values", [], TEN, most_rows=COSTLY),
    Subject("ensemble.HistGradientBoostingClassifier", "labels",
            [WEIGHTS, {"CLASSES": 5}, {"early_stopping": True}], _BOOST),
    Subject("ensemble.HistGradientBoostingRegressor", "values",
            each(loss=["absolute_error"], max_leaf_nodes=[255]), _BOOST),
    Subject("ensemble.XGBClassifier", "labels", [{"CLASSES": 5}, {"subsample": 0.5}], TEN,
            other_peers={"XGBoost": "xgboost.XGBClassifier"}),
    Subject("ensemble.XGBRegressor", "values", [WEIGHTS], TEN,
            other_peers={"XGBoost": "xgboost.XGBRegressor"}),

    Subject("svm.SVC", "labels", [CLASSES, {"probability": True}, *_KERNELS],
            most_rows=(5_000, 2_000)),
    Subject("svm.SVR", "values", _KERNELS, most_rows=(5_000, 2_000)),
    Subject("neural_network.MLPClassifier", "labels", [CLASSES, *_MLP], {"max_iter": 3}),
    Subject("neural_network.MLPRegressor", "values", [OUTPUTS], {"max_iter": 3}),

    Subject("naive_bayes.GaussianNB", "labels", [WEIGHTS, CLASSES]),
    Subject("naive_bayes.MultinomialNB", "labels", [WEIGHTS, CLASSES], cells="counts"),
    Subject("naive_bayes.BernoulliNB", "labels", [CLASSES], cells="counts"),
    Subject("naive_bayes.CategoricalNB", "labels", [CLASSES], {"min_categories": 7}, "codes"),
    Subject("preprocessing.StandardScaler", "nothing", [WEIGHTS, {"with_mean": False}]),
    Subject("preprocessing.MinMaxScaler", "nothing", [{"clip": True}]),
    Subject("preprocessing.MaxAbsScaler", "nothing"),
    Subject("preprocessing.MeanNormalizer", "nothing"),
    Subject("preprocessing.PowerTransformer", "nothing", most_rows=COSTLY),
    Subject("preprocessing.PolynomialFeatures", "nothing", [{"interaction_only": True}],
            most_rows=(200_000, 200)),
    Subject("preprocessing.OneHotEncoder", "nothing",
            each(sparse_output=[False], min_frequency=[20]), {"handle_unknown": "ignore"}, "codes"),
    Subject("metrics.accuracy_score", "two labellings", [WEIGHTS, TEXT]),
    Subject("metrics.confusion_matrix", "two labellings", [WEIGHTS, CLASSES, TEXT]),
    *(Subject(f"metrics.{name}", "two labellings", _AVERAGES) for name in
      ["f1_score", "precision_score", "recall_score", "precision_recall_fscore_support"]),
    *(Subject(f"metrics.{name}", "labels and chances", [WEIGHTS]) for name in
      ["log_loss", "roc_auc_score", "precision_recall_curve"]),
    *(Subject(f"metrics.{name}", "two valuations", [WEIGHTS, OUTPUTS]) for name in
      ["r2_score", "mean_squared_error", "mean_absolute_error"]),
]
# fmt: on


def matching(patterns):
    """The subjects whose names match any of these shell patterns."""
    found = [each for each in SUBJECTS if any(fnmatchcase(each.name, text) for text in patterns)]
    if not found:
        sys.exit(f"No name matches. The names are {', '.join(each.name for each in SUBJECTS)}.")
    return found
