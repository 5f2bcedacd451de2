import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import confusion_matrix

from fastml import config_context, nn
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.model_selection import error_analysis
from fastml.svm import LinearSVC


class SaysZero(BaseEstimator):
    def predict(self, X):
        return np.zeros(X.shape[0] if hasattr(X, "shape") else len(X), int)


class Classifier(ClassifierMixin, SaysZero):
    pass


class Regressor(RegressorMixin, SaysZero):
    pass


def wrong_in(chosen, rng):
    return (rng.random(len(chosen)) < np.where(chosen, 0.7, 0.03)).astype(int)


def names(result):
    return [part.name for part in result.slices]


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_worst_mistakes_and_confusions(rng, kind):
    X = rng.normal(size=(300, 3))
    y = np.array(["ash", "elm", "oak"])[(X + rng.normal(size=X.shape)).argmax(axis=1)]
    model = kind().fit(X, y)
    result, predicted = error_analysis(model, X, y, top=6), model.predict(X)
    matrix = confusion_matrix(y, predicted)
    assert len(result.confusions) == 6
    for actual, guess, count, share in result.confusions:
        i, j = model.classes_.searchsorted([actual, guess])
        assert (count, share) == (matrix[i, j], matrix[i, j] / matrix[i].sum())
    if kind is LogisticRegression:
        sizes = model.predict_proba(X).max(axis=1) * (y != predicted)
        assert [mistake.row for mistake in result.worst] == np.argsort(-sizes)[:6].tolist()
    assert all(y[row] == actual != guess for row, actual, guess, _ in result.worst)


def test_every_container_gives_the_slice(rng, container):
    X = rng.integers(0, 10, (2000, 3)).astype(float)
    chosen = (X[:, 1] > 6) & (X[:, 2] == 0)
    y = wrong_in(chosen, rng)
    (found,) = error_analysis(Classifier(), container(X), y).slices
    assert found.name == "x2 = 0 and x1 > 6"
    assert found.rows.tolist() == np.flatnonzero(chosen).tolist()
    assert (found.n_mistakes, found.share) == (y[chosen].sum(), y[chosen].sum() / y.sum())
    assert (found.error, found.error_elsewhere) == (y[chosen].mean(), y[~chosen].mean())


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (1.7e9, np.float64)])
def test_a_name_selects_exactly_its_rows(rng, scale, offset, dtype):
    x0 = ((offset + rng.normal(size=3000)) * scale).astype(dtype)
    chosen = x0 > np.quantile(x0, 0.9)
    X = np.column_stack((x0, x0 + rng.normal(0, scale, 3000).astype(dtype), np.ones(3000, dtype)))
    result = error_analysis(Regressor(), X, rng.normal(size=3000) * (1 + 9 * chosen))
    assert np.isin(np.flatnonzero(chosen), result.slices[0].rows).mean() > 0.9
    for part in result.slices:
        # The column that only goes along with x0 is not blamed.
        assert np.flatnonzero(pd.DataFrame({"x0": x0}).eval(part.name)).tolist() == list(part.rows)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_categories_missing_values_and_dates(rng, frame):
    city = rng.choice(["Oslo", "Rome", "Bern", "Linz", "Graz", "Nice", None], 4000)
    size = np.where(rng.random(4000) < 0.05, np.nan, 1)
    day = np.datetime64("2020-01-01", "us") + rng.integers(0, 9, 4000).astype("m8[D]")
    y = wrong_in((city == "Rome") | pd.isna(city) | np.isnan(size) | (day == day.max()), rng)
    X = frame({"city": city.tolist(), "size": size, "day": day, "lists": [[1]] * 4000})
    expected = {"city = Rome", "city is missing", "size is missing", "day = 2020-01-09"}
    assert set(names(error_analysis(Classifier(), X, y))) == expected


def test_a_wide_sparse_matrix_is_sliced_by_its_non_zeros(rng):
    X = sparse.random_array((3000, 5000), density=0.01, format="csr", rng=rng)
    y = wrong_in(X[:, [1234]].toarray().ravel() != 0, rng)
    assert names(error_analysis(Classifier(), X, y)) == ["x1234 != 0"]


@pytest.mark.parametrize(
    ("form", "name"),
    [
        (lambda dark: np.where(dark, "dark", "light"), "dark"),
        (lambda dark: ["dark" if each else None for each in dark], "dark"),
        (lambda dark: [{"dark", "old"} if each else ["old"] for each in dark], "dark"),
        (lambda dark: pl.Series([["dark"] * each for each in dark.tolist()]), "dark"),
        (lambda dark: {"dark": dark.tolist()}, "dark"),
        (lambda dark: pd.DataFrame({"dark": dark, "id": range(500)}), "dark"),
        (lambda dark: pd.Series(np.where(dark, "a", "b"), name="lens"), "lens = a"),
        (lambda dark: pl.DataFrame({"lens": dark * 7}), "lens = 7"),
        (lambda dark: {"lux": 0.5 - dark}, "lux = -0.5"),
    ],
)
def test_tags_in_every_form(rng, form, name):
    dark = np.arange(500) % 10 == 0
    y = wrong_in(dark, rng)
    result = error_analysis(Classifier(), np.ones((500, 2, 2)), y, tags=form(dark))
    assert names(result) == [name]
    table = [[y[dark].sum(), 50 - y[dark].sum()], [y[~dark].sum(), 450 - y[~dark].sum()]]
    exact = stats.fisher_exact(table, "greater").pvalue
    assert result.slices[0].p_value == pytest.approx(exact * result.n_slices_tried, 1e-6, 0)


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("first", [None, 0])
def test_a_list_of_measurements_is_cut_into_ranges(kind, first):
    lux = np.arange(1000) / 1000
    tags = [first, *map(kind, lux[1:])]
    (found,) = error_analysis(Classifier(), np.ones((1000, 1)), lux > 0.8005, tags=tags).slices
    assert found.name == "tag > 0.8"


@pytest.mark.parametrize("model", [Classifier(), Regressor()])
@pytest.mark.parametrize("n_rows", [30, 1000])
def test_noise_is_not_a_finding(rng, model, n_rows):
    X, tags, found = rng.normal(size=(n_rows, 8)), rng.integers(30, size=n_rows), 0
    for _ in range(50):
        y = rng.standard_cauchy(n_rows)
        result = error_analysis(model, X, y > 2 if isinstance(model, Classifier) else y, tags=tags)
        found += bool(result.slices)
    assert found <= 1


def test_tied_errors_do_not_hide_larger_ones():
    X = np.arange(1000)[:, None] % 10
    (found,) = error_analysis(Regressor(), X, np.where(X[:, 0] == 9, 10, 1)).slices
    assert (found.name, found.error, found.error_elsewhere) == ("x0 = 9", 10, 1)


def test_rounding_and_no_mistakes_are_not_findings(rng):
    X = rng.normal(size=(2000, 2))
    result = error_analysis(LinearRegression().fit(X, X), X, X, tags=X[:, 0] > 0)
    assert result.worst == result.slices == result.tags == ()
    assert repr(error_analysis(Classifier(), [[1]], [0])) == "Mistakes: 0 of 1 rows (0.0%)"


def test_threads_change_nothing(rng):
    X, reports = rng.random((70_000, 5), np.float32), set()
    y = wrong_in(X[:, 3] < 0.01, rng)
    for threads in 1, 2, 5:
        with config_context(threads=threads):
            reports.add(repr(error_analysis(Classifier(), X, y)))
    assert len(reports) == 1
    assert "x3 <= 0.01" in reports.pop()


def test_a_network_on_images(rng, network):
    net = network(nn.Flatten(), nn.Dense(3, "softmax"), loss="categorical_crossentropy")
    X, y = rng.random((50, 4, 4, 1)), rng.integers(3, size=50)
    result = error_analysis(net, X, np.eye(3)[y])
    assert (result.errors == (net.predict(X).argmax(axis=1) != y)).all()


def test_the_users_text_stays_text(rng):
    label, chosen = "<script>&\x1b[2J\n", np.arange(200) < 50
    X = pd.DataFrame({label: np.where(chosen, label, "other")})
    result = error_analysis(Classifier(), X, wrong_in(chosen, rng), tags=X[label].tolist())
    html = pickle.loads(pickle.dumps(result))._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;&amp;" in html
    assert "\x1b" not in repr(result)


def test_bad_input():
    with pytest.raises(ValueError, match="tags have 1"):
        error_analysis(Classifier(), [[1], [2]], [0, 1], tags=["a"])
    with pytest.raises(ValueError, match="not fitted"):
        error_analysis(LinearRegression(), [[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="predicts shape"):
        error_analysis(Regressor(), [[1], [2]], np.eye(2))


def test_a_long_slice_shows_every_condition(rng):
    names = [f"the_{place}_of_three_long_column_names" for place in ("first", "second", "third")]
    X = pd.DataFrame(rng.integers(2, size=(400, 3)), columns=names)
    model = LinearRegression().fit(X, np.zeros(400))
    report = repr(error_analysis(model, X, X.all(axis=1) * 1.0))
    assert all(f"{name} = 1" in report for name in names)
