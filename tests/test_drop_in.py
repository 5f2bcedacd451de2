"""A program written for scikit-learn keeps working when its imports change."""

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


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_grid_search_over_a_pipeline_scores_as_scikit_learn_does(name):
    grid = {f"{name.lower()}__n_neighbors": [1, 4, 9], f"{name.lower()}__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=3)
        .fit(*load_wine(return_X_y=True))
        .cv_results_["mean_test_score"]
        for kind in (getattr(library.neighbors, name) for library in (fastml, sklearn))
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
