"""LinearSVC against scikit-learn's optimum, on each route."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.svm import LinearSVC

PROBLEMS = {
    "squared": {},
    "hinge": {"loss": "hinge"},
    "l1": {"penalty": "l1"},
    "joint": {"multi_class": "crammer_singer"},
}
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


def sample(rng, n, d, classes):
    """Wide rows are sparse."""
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 30 / d) / 3
    y = (X @ rng.normal(size=(d, classes)) + rng.normal(size=(n, classes))).argmax(axis=1)
    return sparse.csr_array(X) if d > 1000 else X, y


def objective(model, X, y):
    theta = np.c_[model.coef_, np.zeros(len(model.coef_)) + model.intercept_]
    theta[:, -1] /= model.intercept_scaling
    scores = model.decision_function(X).reshape(len(y), -1)
    own = y[:, None] == model.classes_[-len(theta) :]
    if model.multi_class != "ovr":
        return (theta**2).sum() / 2 + model.C * ((scores + ~own).max(axis=1) - scores[own]).sum()
    losses = np.maximum(1 - np.where(own, scores, -scores), 0) ** (1 + (model.loss != "hinge"))
    penalty = np.abs(theta).sum() if model.penalty == "l1" else (theta**2).sum() / 2
    return penalty + model.C * losses.sum()


@parametrize_with_checks([LinearSVC(tol=1e-10), LinearSVC(loss="hinge", tol=1e-10)])
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.kernel
@each_problem
@pytest.mark.parametrize("shape", [(150, 5, 2), (150, 7, 9), (30, 70, 3), (90, 3100, 2)], ids=str)
@pytest.mark.parametrize("options", [{"intercept_scaling": 0.5}, {"fit_intercept": False}], ids=str)
def test_weighted_fits_reach_scikit_learns_optimum(rng, problem, shape, options):
    X, y = sample(rng, *shape)
    weights = rng.integers(4, size=len(y))
    if "multi_class" in problem:
        # liblinear sorts the rows by class, and would give them each other's weights.
        X, y = X[y.argsort()], np.sort(y)
    settings = problem | options | {"C": 0.7, "tol": 1e-8, "class_weight": {1: 2.5}}
    ours = LinearSVC(**settings, random_state=0).fit(X, y, weights)
    theirs = svm.LinearSVC(**settings, max_iter=10**6, random_state=0).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)


@each_problem
@pytest.mark.parametrize("width", [6, 3100])
def test_the_history_ends_at_the_objective_with_any_threads(rng, problem, width):
    X, y = sample(rng, 2000 if width > 6 or not problem else 300, width, 3)
    fits = []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            fits.append(LinearSVC(**problem, C=0.2, random_state=0).fit(X.astype("f"), y))
    assert len({fit.coef_.tobytes() for fit in fits}) == 1
    assert len(fits[0].cost_history_) == fits[0].n_iter_
    assert fits[0].cost_history_[-1] == pytest.approx(objective(fits[0], X, y), rel=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("shape", [(300, 4), (20, 60)], ids=str)
def test_unscaled_and_offset_columns_converge(rng, loss, shape):
    X, y = sample(rng, *shape, 2)
    X = X * np.resize([1e5, 1, 1e-9, 30], shape[1]) + np.resize([0, 1e4, 0, 0], shape[1])
    ours = LinearSVC(loss=loss, random_state=0).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        theirs = svm.LinearSVC(loss=loss, random_state=0).fit(X, y)
    assert ours.n_iter_ < 100
    assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-6)


@each_problem
def test_empty_rows_and_balanced_classes(rng, problem):
    X, y = sample(rng, 30, 70, 3)
    X[:3] = 0
    settings = problem | {"class_weight": "balanced", "fit_intercept": False, "tol": 1e-7}
    theirs = svm.LinearSVC(**settings, max_iter=10**6).fit(X, y)
    assert_allclose(
        LinearSVC(**settings).fit(sparse.coo_array(X), y).coef_, theirs.coef_, atol=1e-4
    )


@each_problem
@pytest.mark.parametrize("max_iter", [0, 1])
def test_a_fit_cut_short_warns(rng, problem, max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LinearSVC(**problem, max_iter=max_iter).fit(*sample(rng, 30, 70, 3))
    assert model.n_iter_ == max_iter


@each_problem
@pytest.mark.parametrize("classes", [2, 3])
def test_a_bootstrap_that_drew_one_class_predicts_it(rng, problem, classes):
    X, y = sample(rng, 60, 3, classes)
    assert (LinearSVC(**problem).fit(X, y, y == 1).predict(X) == 1).all()


def test_the_joint_problem_of_two_classes_needs_no_scaling(rng):
    X, y = sample(rng, 300, 4, 2)
    model = LinearSVC(multi_class="crammer_singer").fit(X := X * [1e5, 1, 1e3, 30], y)
    losses = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
    penalty = (np.append(model.coef_, model.intercept_) ** 2).sum() / 4
    assert model.cost_history_[-1] == pytest.approx(penalty + losses)
    assert model.n_iter_ < 100


def test_bad_requests_are_named(blobs):
    X, y = blobs
    with pytest.raises(ValueError, match="penalty='l1' and loss='hinge'"):
        LinearSVC("l1", "hinge").fit(X, y)
    with pytest.raises(ValueError, match="finite"):
        LinearSVC(C=np.inf).fit(X, y)
    assert_array_equal(LinearSVC("l1").fit(X, y).sparsify().predict(X), y)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("offset", [0, 3, 1e6])
def test_the_kernel_for_small_problems_agrees_with_the_others(rng, monkeypatch, penalty, offset):
    X, y = sample(rng, 120, 6, 3)
    X[:, 0] += offset
    model = LinearSVC(penalty, C=5, tol=1e-7, intercept_scaling=2, random_state=0)
    small = model.fit(X, y).cost_history_[-1]
    monkeypatch.setattr("fastml.svm._linear_solvers._SMALL_WIDTH", 0)
    assert small == pytest.approx(model.fit(X, y).cost_history_[-1], rel=1e-9)


@pytest.mark.kernel
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{"intercept_scaling": 2}, {"fit_intercept": False}], ids=str)
def test_small_fits_of_thin_rows_reach_scikit_learns_optimum(rng, penalty, dtype, options):
    X = sparse.random_array((300, 40), density=0.05, format="csr", dtype=dtype, rng=rng)
    y = (X @ rng.normal(size=(40, 3)) + rng.normal(size=(300, 3)) / 4).argmax(axis=1)
    ours = LinearSVC(penalty, tol=1e-7, **options).fit(X, y)
    theirs = svm.LinearSVC(penalty, tol=1e-9, max_iter=10**5, random_state=0, **options).fit(X, y)
    assert objective(ours, X, y) == pytest.approx(objective(theirs, X, y), rel=1e-9)
    assert ours.cost_history_[-1] == pytest.approx(objective(ours, X, y), rel=1e-9)


def test_a_small_fit_in_which_one_class_cannot_take_its_first_step(rng):
    X, y = rng.normal(size=(30, 5)) + 1000, np.arange(30) % 3
    X[:, 1] = X[:, 0]
    found = LinearSVC(C=0.01, class_weight={0: 1e5}).fit(X, y)
    for label in 1, 2:
        alone = LinearSVC(C=0.01).fit(X, y == label)
        np.testing.assert_allclose(found.coef_[label], alone.coef_[0], atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "C"), [("squared_hinge", 1), ("squared_hinge", 300), ("hinge", 3)]
)
def test_sparse_rows_on_which_ascent_is_slow_reach_the_optimum(rng, monkeypatch, loss, C):
    """Ascent hands over to L-BFGS, or gives its multipliers to Newton's method."""
    X = sparse.random_array((1500, 600), density=0.05, format="csr", rng=rng) * 3
    y = X @ rng.normal(size=600) + 8 * rng.normal(size=1500) > 0
    monkeypatch.setattr("fastml.svm._linear_solvers.Problem.affordable_rounds", lambda _: 20)
    model = LinearSVC(loss=loss, C=C, random_state=0).fit(X, y)
    monkeypatch.setattr("fastml.svm._linear_solvers.Problem.affordable_rounds", lambda _: 0)
    monkeypatch.setattr("fastml.svm._linear_primal._FEWEST_ITERATIONS", np.inf)
    newton = LinearSVC(loss=loss, C=C, tol=1e-7).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(newton, X, y), rel=2e-6)
