"""GaussianMixture, against scikit-learn's and on hard inputs."""

import pickle

import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml.mixture import GaussianMixture

KINDS = ["full", "tied", "diag", "spherical"]
STARTS = ["kmeans", "k-means++", "random", "random_from_data"]
PARAMETERS = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
each_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def groups(rng, n=600, d=4, gap=2.0):
    y = np.arange(n) % 3
    return rng.normal(size=(n, d)) @ (np.eye(d) + 0.2) + gap * np.eye(3, d)[y], y


def from_first_rows(X, kind, library=GaussianMixture, **options):
    matrix = np.eye(X.shape[1]) + 0.1
    precisions = {
        "full": np.array([matrix] * 3),
        "tied": matrix,
        "diag": matrix[:3],
        "spherical": np.arange(1.0, 4),
    }[kind]
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3], "precisions_init": precisions}
    return library(3, covariance_type=kind, **{"tol": 0, "max_iter": 8, **start, **options})


def assert_same(ours, theirs, names=(*PARAMETERS, "lower_bounds_"), atol=1e-9):
    for name in names:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, atol, err_msg=name)


def as_matrices(model):
    values, (k, d) = model.covariances_, model.means_.shape
    if model.covariance_type in ("diag", "spherical"):
        return values.reshape(k, 1, -1) * np.eye(d)
    return np.broadcast_to(values, (k, d, d))


def expected_failures(_):
    shuffled = (
        "The check shuffles the weighted rows, so one seed draws other starts than it does from "
        "the repeated rows. A test here compares the two from a given start."
    )
    classifier = (
        "The check takes whatever has predict_proba for a classifier, and reads tags that a "
        "mixture lacks. tests/test_hard_inputs.py gives it sparse input."
    )
    return {
        "check_sample_weight_equivalence_on_dense_data": shuffled,
        "check_sample_weight_equivalence_on_sparse_data": shuffled,
        "check_estimator_sparse_array": classifier,
        "check_estimator_sparse_matrix": classifier,
    }


@parametrize_with_checks(
    [GaussianMixture(2, covariance_type=kind) for kind in ("full", "diag")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@each_kind
@pytest.mark.parametrize(("d", "gap"), [(4, 2), (4, 1000), (50, 3)])
def test_every_iteration_is_scikit_learns(rng, kind, d, gap):
    X, _ = groups(rng, d=d, gap=gap)
    ours = from_first_rows(X, kind).fit(X)
    theirs = from_first_rows(X, kind, sklearn.mixture.GaussianMixture).fit(X)
    assert_same(ours, theirs, atol=1e-7)
    assert_array_equal(ours.cost_history_, np.negative(ours.lower_bounds_))
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)


@each_kind
def test_stopping_is_scikit_learns(rng, kind):
    X, _ = groups(rng)
    ours, theirs = (
        from_first_rows(X, kind, library, tol=1e-3, max_iter=100).fit(X)
        for library in (GaussianMixture, sklearn.mixture.GaussianMixture)
    )
    assert_same(ours, theirs, ["means_", "precisions_", "n_iter_", "converged_", "lower_bound_"])
    start = from_first_rows(X, kind, max_iter=0).fit(X)
    assert_allclose(start.precisions_, start.precisions_init)
    assert start.score(X) == pytest.approx(ours.lower_bounds_[0])


@each_kind
@pytest.mark.parametrize("start", STARTS)
def test_restarts_find_planted_groups(rng, kind, start):
    X, y = groups(rng, 90, gap=25)
    options = {"covariance_type": kind, "init_params": start, "random_state": 0}
    model = GaussianMixture(3, **options)
    if start == "random":
        model.set_params(max_iter=0).fit(X)
        assert_allclose(model.weights_ @ model.means_, X.mean(axis=0))
        assert 0 < model.means_.std(axis=0).max() < 2
    else:
        assert adjusted_rand_score(y, model.set_params(n_init=12).fit_predict(X)) == 1


@each_kind
def test_weights_count_as_repeats_at_any_scale(rng, kind):
    X, weights = groups(rng)[0], rng.integers(4, size=600)
    X[3:][weights[3:] == 0] = 1e30
    repeated = X.repeat(weights, axis=0)
    expected = from_first_rows(X, kind).fit(repeated)
    for scale in 1, 1e-200, 1e130:
        assert_same(from_first_rows(X, kind).fit(X, sample_weight=weights * scale), expected)
    assert expected.bic(X, weights) == pytest.approx(expected.bic(repeated))


@pytest.mark.parametrize("start", STARTS)
def test_a_row_of_weight_zero_is_never_drawn(rng, start):
    X = np.vstack([np.full((200, 2), 1e6), rng.normal(size=(20, 2))])
    model = GaussianMixture(3, init_params=start, max_iter=0, random_state=0)
    assert np.abs(model.fit(X, sample_weight=X[:, 0] < 1e6).means_).max() < 5


@each_kind
def test_warm_starts_go_on_after_a_pickle(rng, kind):
    X, _ = groups(rng)
    model = from_first_rows(X, kind, max_iter=4, warm_start=True).fit(X)
    model = pickle.loads(pickle.dumps(model)).fit(X)
    assert_same(model, from_first_rows(X, kind).fit(X), PARAMETERS)
    assert model.set_params(tol=1).fit(X).n_iter_ == 1
    with pytest.raises(ValueError, match="warm"):
        model.set_params(n_components=2).fit(X)


def test_hard_assignment_ends_at_its_clusters_own_moments(rng):
    X, _ = groups(rng)
    model = from_first_rows(X, "full", assignment="hard", max_iter=100, tol=1e-12, reg_covar=0)
    labels = model.fit_predict(X)
    assert (np.diff(model.lower_bounds_) > -1e-12).all()
    assert_allclose(model.weights_, np.bincount(labels) / len(X))
    assert_allclose(model.covariances_, [np.cov(X[labels == c].T, ddof=0) for c in range(3)])


@each_kind
def test_samples_have_the_components_moments(rng, kind):
    X, _ = groups(rng)
    model = from_first_rows(X, kind, random_state=0).fit(X)
    rows, labels = model.sample(60_000)
    assert_allclose(np.bincount(labels) / len(rows), model.weights_, atol=0.01)
    for c, covariance in enumerate(as_matrices(model)):
        assert_allclose(rows[labels == c].mean(axis=0), model.means_[c], atol=0.08)
        assert_allclose(np.cov(rows[labels == c].T), covariance, atol=0.15)


@pytest.mark.parametrize("d", [4, 64])
def test_assigned_and_edited_attributes_are_used(rng, d):
    X, _ = groups(rng, d=d)
    fitted, model = from_first_rows(X, "full", max_iter=1).fit(X), GaussianMixture(3)
    model.weights_, model.means_ = fitted.weights_, fitted.means_
    model.precisions_cholesky_ = np.linalg.cholesky(fitted.precisions_)  # the other triangle
    for _ in range(2):
        assert_allclose(model.score_samples(X), fitted.score_samples(X))
        model.precisions_cholesky_ *= 2
        fitted.precisions_cholesky_ = 2 * fitted.precisions_cholesky_
    model.means_ = model.means_[:2]
    with pytest.raises(ValueError, match="shapes"):
        model.predict(X)


@each_kind
def test_distant_pairs_in_float32_have_the_regularisers_variance(kind):
    X = np.float32([[3], [3], [20001], [20001]])
    model = GaussianMixture(2, covariance_type=kind, reg_covar=1e-3, random_state=0).fit(X)
    assert sorted(model.means_.ravel()) == [3, 20001]
    assert_allclose(model.covariances_, 1e-3, rtol=1e-6)
    assert model.covariances_.dtype == model.predict_proba(X).dtype == np.float32


@each_kind
def test_an_offset_or_a_distant_start_costs_no_digits(rng, kind):
    X = groups(rng)[0].round(2) + 1.7e9 - 1.7e9
    near, far = (from_first_rows(rows, kind).fit(rows) for rows in (X, X + 1.7e9))
    assert_same(far, near, ["covariances_", "lower_bounds_"], atol=1e-5)
    model = GaussianMixture(covariance_type=kind, means_init=np.zeros((1, 4)), max_iter=1)
    expected = GaussianMixture(covariance_type=kind).fit(X)
    assert_same(model.fit(X + 1.7e9), expected, ["covariances_"])


@each_kind
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_scale_changes_only_the_units(rng, kind, scale):
    X = groups(rng, gap=9)[0].astype(np.float32)
    model = GaussianMixture(3, covariance_type=kind, reg_covar=0, random_state=0)
    expected = model.fit(X).covariances_.astype(float) * scale**2
    assert_allclose(model.fit(X * np.float32(scale)).covariances_, expected, rtol=1e-5)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    arrays(float, st.tuples(st.integers(3, 12), st.integers(1, 6)), elements=st.integers(-2, 2)),
    st.sampled_from([1e-100, 1, 1e9, 1e130]),
    st.sampled_from(KINDS),
    st.sampled_from(STARTS),
    st.sampled_from(["soft", "hard"]),
)
def test_a_collapse_never_stops_a_fit(X, scale, kind, start, assignment):
    options = {"covariance_type": kind, "init_params": start, "assignment": assignment}
    model = GaussianMixture(3, max_iter=10, random_state=0, **options).fit(X * scale)
    assert all(np.isfinite(getattr(model, name)).all() for name in [*PARAMETERS, "lower_bounds_"])
    assert_allclose(model.predict_proba(X * scale).sum(axis=1), 1)
    assert np.isfinite(model.sample(5)[0]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reg_covar": 0}, "Increase reg_covar"),
        ({"reg_covar": 0, "covariance_type": "diag"}, "Increase reg_covar"),
        ({"n_components": 7}, "n_samples >= n_components"),
        ({"weights_init": [0.5]}, "normalized"),
        ({"means_init": [1, 2]}, "shape"),
        ({"means_init": [[1, np.nan]]}, "NaN"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, "positive-definite"),
        ({"precisions_init": [[[1, 0.5], [0, 1]]]}, "symmetric"),
        ({"precisions_init": [0], "covariance_type": "spherical"}, "positive"),
    ],
)
def test_errors_name_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        GaussianMixture(**options).fit([[1, 2]] * 4)


def test_a_short_fit_warns_and_prints_at_its_interval(rng, capsys):
    X, _ = groups(rng)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        from_first_rows(X, "diag", verbose=1, verbose_interval=3).fit(X)
    assert len(capsys.readouterr().out.splitlines()) == 2


@each_kind
@pytest.mark.parametrize(("n", "d"), [(20_000, 5), (1500, 50)])
def test_the_bits_do_not_depend_on_the_threads(rng, kind, n, d):
    X, results = groups(rng, n, d)[0], []
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            model = GaussianMixture(4, covariance_type=kind, max_iter=3, random_state=0).fit(X)
            results.append([model.covariances_, model.lower_bounds_, model.predict_proba(X)])
    assert_equal(results[1:], results[:2])


def test_no_responsibilities_or_copy_of_x_are_kept(rng, peak_bytes):
    X, _ = groups(rng, 200_000)
    assert peak_bytes(lambda: from_first_rows(X, "full", max_iter=2).fit(X)) < X.nbytes / 10


@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
def test_matrices_beyond_memory_are_refused(start):
    with pytest.raises(MemoryError, match="diag"):
        GaussianMixture(init_params=start).fit(np.eye(2, 1_000_000))


@pytest.mark.kernel
@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_variances_of_very_many_columns_are_scikit_learns(rng, kind):
    X = rng.normal(size=(100, 521)) + 5 * (np.arange(100) % 3)[:, None]
    ours, theirs = (
        from_first_rows(X, kind, library, max_iter=2).fit(X)
        for library in (GaussianMixture, sklearn.mixture.GaussianMixture)
    )
    assert_same(ours, theirs)


def test_a_sentinel_costs_tied_components_no_digits(rng):
    X = groups(rng)[0]
    means = np.vstack([np.full(4, 1e30), X[:2]])
    model = GaussianMixture(3, covariance_type="tied")
    model.weights_, model.means_ = np.full(3, 1 / 3), means
    model.precisions_cholesky_ = np.eye(4)
    logs = -0.5 * ((X[:, None] - means) ** 2).sum(axis=2) - 2 * np.log(2 * np.pi) - np.log(3)
    assert_allclose(model.score_samples(X), np.logaddexp.reduce(logs, axis=1), 1e-12)


@pytest.mark.parametrize("width", [3, 6, 17])
def test_a_row_scores_the_same_alone_as_in_a_batch(rng, width):
    X = groups(rng, d=width)[0]
    model = GaussianMixture(3, random_state=0).fit(X)
    assert_array_equal(model.score_samples(X[:1]), model.score_samples(X)[:1])
