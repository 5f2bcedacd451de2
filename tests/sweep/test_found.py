"""Faults that the sweep found by chance, which another draw might miss."""

import numpy as np
import pytest

from fastml.decomposition import PCA
from fastml.linear_model import LinearRegression
from fastml.naive_bayes import BayesOptimalClassifier, GaussianNB
from fastml.neural_network import MLPRegressor


def test_pca_of_a_wide_x_with_a_column_of_infinities(rng):
    X = rng.random((5, 9))
    X[:, -1] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        PCA().fit(X)


def test_an_empty_list_for_hypotheses():
    with pytest.raises(ValueError, match="0 samples"):
        BayesOptimalClassifier([GaussianNB()]).fit([], [])


def test_linear_scores_beyond_float32():
    model = LinearRegression()
    model.coef_, model.intercept_ = np.float32([1e30]), np.float32(0)
    with pytest.raises(ValueError, match="Rescale X"):
        model.predict(np.float32([[1], [1e30]]))


def test_a_poisson_mean_beyond_float64():
    X = np.linspace(-1, 1, 30)[:, None]
    model = MLPRegressor("poisson", (), solver="lbfgs", random_state=0).fit(X, np.exp(X[:, 0]))
    with pytest.raises(ValueError, match="overflow"):
        model.predict([[1e6]])
