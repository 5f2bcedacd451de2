"""Choosing k from one search for each fold gives what a grid search gives."""

from unittest import mock

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier

from fastml.neighbors import KNeighborsClassifierCV
from fastml.neighbors._index import Index

CANDIDATES = [9, 1, 4, 15]
CASES = {
    "default": {},
    "distance_weights": {"weights": "distance", "p": 3},
    "named_scorer": {"scoring": "f1_macro"},
    "probability_scorer": {"scoring": "neg_log_loss"},
    "own_scorer": {"scoring": lambda model, X, y: model.score(X[::2], y[::2])},
    "splitter": {"cv": ShuffleSplit(3, test_size=0.3, random_state=0)},
    "groups": {"cv": GroupKFold(3)},
    "precomputed": {"metric": "precomputed"},
    "sparse": {"metric": "cosine"},
    "two_outputs": {},
}


@pytest.fixture
def noisy(rng):
    y = rng.integers(3, size=150)
    return rng.normal(size=(150, 4)) + y[:, None], 10 * y + 5


@pytest.mark.parametrize("case", CASES)
def test_scores_and_choice_are_a_grid_searchs(noisy, rng, case):
    (X, y), params = noisy, dict(CASES[case])
    if case == "two_outputs":
        y = (y[:, None] > [5, 15]).astype(int)
    X = cdist(X, X) if case == "precomputed" else sparse.csr_array(X) if case == "sparse" else X
    groups = rng.integers(9, size=150) if case == "groups" else None
    ours = KNeighborsClassifierCV(CANDIDATES, **params).fit(X, y, groups)
    search = {name: params.pop(name, None) for name in ("cv", "scoring")}
    grid = GridSearchCV(KNeighborsClassifier(**params), {"n_neighbors": CANDIDATES}, **search)
    grid.fit(X, y, groups=groups)

    assert {"mean_test_score", "std_test_score", "split2_test_score"} < ours.cv_results_.keys()
    for name, values in ours.cv_results_.items():
        assert_allclose(values, grid.cv_results_[name], err_msg=name)
    assert ours.n_neighbors_ == grid.best_params_["n_neighbors"]
    assert ours.best_score_ == pytest.approx(grid.best_score_)
    assert_array_equal(ours.predict(X), grid.predict(X))


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_each_fold_is_searched_once(noisy, scoring):
    with mock.patch.object(Index, "nearest", autospec=True, side_effect=Index.nearest) as search:
        KNeighborsClassifierCV(cv=4, scoring=scoring).fit(*noisy)
    assert search.call_count == 4


@pytest.mark.parametrize(("given", "n", "most"), [(None, 150, 30), (None, 30, 15), (4, 150, 4)])
def test_the_candidates_count_from_one(noisy, given, n, most):
    model = KNeighborsClassifierCV(given, cv=2).fit(noisy[0][:n], noisy[1][:n])
    assert model.cv_results_["param_n_neighbors"].tolist() == list(range(1, most + 1))


def test_the_earliest_of_equal_candidates_wins(blobs):
    model = KNeighborsClassifierCV([5, 1, 9]).fit(*blobs)
    assert (model.n_neighbors_, model.best_score_) == (5, 1)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"n_neighbors": [1, 121]}, "only 120 rows"),
        ({"n_neighbors": []}, "n_neighbors"),
        ({"n_neighbors": [0, 1]}, "n_neighbors"),
        ({"cv": []}, "no splits"),
        ({"scoring": lambda *_: float("nan")}, "NaN"),
    ],
)
def test_an_impossible_search_is_named(noisy, params, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifierCV(**params).fit(*noisy)
