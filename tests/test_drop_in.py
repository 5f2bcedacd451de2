"""A program written for scikit-learn keeps working when its imports change."""

import importlib
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from fastml.cluster import KMeans, MiniBatchKMeans

ESTIMATORS = [
    "cluster.AgglomerativeClustering",
    "cluster.KMeans",
    "cluster.MiniBatchKMeans",
    "cluster.BisectingKMeans",
    "cluster.DBSCAN",
    "decomposition.PCA",
    "naive_bayes.BernoulliNB",
    "naive_bayes.CategoricalNB",
    "naive_bayes.GaussianNB",
    "naive_bayes.MultinomialNB",
    "neighbors.NearestNeighbors",
    "neighbors.KNeighborsClassifier",
    "neighbors.KNeighborsRegressor",
    "neural_network.MLPClassifier",
    "neural_network.MLPRegressor",
    "svm.LinearSVC",
    "svm.SVC",
    "svm.SVR",
    "tree.DecisionTreeClassifier",
    "tree.DecisionTreeRegressor",
    "ensemble.RandomForestClassifier",
    "ensemble.RandomForestRegressor",
]
FUNCTIONS = ["metrics.pairwise_distances", "metrics.silhouette_score", "metrics.silhouette_samples"]


def ours_and_theirs(path):
    module, name = path.split(".")
    return [
        getattr(importlib.import_module(f"{library}.{module}"), name)
        for library in ("fastml", "sklearn")
    ]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("path", ESTIMATORS + FUNCTIONS)
def test_parameters_and_defaults_are_scikit_learns(path):
    ours, theirs = ours_and_theirs(path)
    assert ours.__module__.startswith("fastml.")
    assert parameters(ours)[: len(parameters(theirs))] == parameters(theirs)


@pytest.mark.parametrize("path", ESTIMATORS)
@pytest.mark.filterwarnings("ignore:Attribute `prob.*deprecated:FutureWarning")
def test_methods_and_fitted_attributes_are_scikit_learns(path, blobs):
    ours, theirs = (kind().fit(*blobs) for kind in ours_and_theirs(path))
    # These are inherited from scikit-learn's base classes, and nothing reads them.
    unread = {
        "radius",
        "nu",
        "unused_param",
        "epsilon",
        "class_weight",
        "probability",
        "random_state",
    }
    assert public(theirs) - public(ours) <= unread
    for name in public(theirs):
        if inspect.ismethod(method := getattr(theirs, name)):
            assert parameters(getattr(ours, name)) == parameters(method), name


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_grid_search_over_a_pipeline_scores_as_scikit_learn_does(name):
    grid = {f"{name.lower()}__n_neighbors": [1, 4, 9], f"{name.lower()}__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=3)
        .fit(*load_wine(return_X_y=True))
        .cv_results_["mean_test_score"]
        for kind in ours_and_theirs(f"neighbors.{name}")
    )
    assert_allclose(ours, theirs)


def test_cross_validation_cuts_both_axes_of_precomputed_distances():
    X, y = load_wine(return_X_y=True)
    model = fastml.neighbors.KNeighborsClassifier(metric="precomputed")
    assert_array_equal(
        cross_val_score(model, sklearn.metrics.pairwise_distances(X), y),
        cross_val_score(sklearn.neighbors.KNeighborsClassifier(), X, y),
    )


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_set_output_names_a_column_for_each_centre(kind, library, blobs):
    X = blobs[0]
    model = kind(3, random_state=0).set_output(transform=library.__name__)
    frame = model.fit_transform(X)
    assert isinstance(frame, library.DataFrame)
    assert list(frame.columns) == [f"{kind.__name__.lower()}{i}" for i in range(3)]
    assert_allclose(frame.to_numpy(), np.linalg.norm(X[:, None] - model.cluster_centers_, axis=2))
