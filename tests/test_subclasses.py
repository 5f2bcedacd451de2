"""A user's subclass behaves as it would over scikit-learn's class."""

import copy

import numpy as np
from numpy.testing import assert_array_equal

from fastml.cluster import KMeans
from fastml.neighbors import KNeighborsRegressor


class Shifted(KNeighborsRegressor):
    def __init__(self, lambda_=3.0):
        super().__init__(1)
        self.lambda_ = lambda_

    def fit(self, X, y):
        self.shift_ = np.max(X)
        return super().fit(X - self.shift_, y)

    def predict(self, X):
        return super().predict(X - self.shift_)

    def __getstate__(self):
        return dict(self.__dict__)


class SkipsNearest(KNeighborsRegressor):
    def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
        return tuple(found[:, 1:] for found in super().kneighbors(X, self.n_neighbors + 1))


def test_its_own_attributes_outlive_every_fit():
    X, y = np.array([[0.0], [1], [5]]), [0, 10, 50]
    model = Shifted().fit(X + 7, y).fit(X, y)
    assert model.get_params() == {"lambda_": 3.0}
    assert_array_equal(copy.deepcopy(model).predict(X), y)


def test_predictions_use_its_kneighbors():
    X = [[0], [1], [5]]
    assert_array_equal(SkipsNearest(1).fit(X, [0, 10, 50]).predict(X), [10, 0, 10])


def test_the_old_model_answers_until_a_refit_ends():
    model, seen = KMeans(2, init=[[0], [9]]).fit([[0], [9]]), []

    def start(X, k, random_state):
        seen.append(model.predict([[8]])[0])
        return [[9], [0]]

    model.set_params(init=start, n_init=1).fit([[0], [9]])
    assert (*seen, *model.predict([[8]])) == (1, 0)
