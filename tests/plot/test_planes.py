"""Decision regions and anomaly contours, over each kind of table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from fastml import nn, plot
from fastml.anomaly import GaussianAnomalyDetector
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.naive_bayes import GaussianNB
from fastml.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

X, y = make_blobs(90, n_features=3, centers=3, random_state=0)


def regions(ax):
    """The middle of each cell, and the number of its region."""
    corners = ax.collections[0].get_coordinates()
    middles = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    return np.asarray(middles).reshape(-1, 2), np.asarray(ax.collections[0].get_array()).ravel()


def points(ax):
    return {
        artist.get_label().strip(): np.asarray(artist.get_offsets())
        for artist in ax.get_legend_handles_labels()[0]
        if hasattr(artist, "get_offsets")
    }


@pytest.mark.parametrize(
    "kind", [np.array, np.ndarray.tolist, sparse.csc_matrix, pd.DataFrame, pl.DataFrame]
)
def test_regions_are_the_predictions_with_other_columns_at_their_median(kind):
    model = LogisticRegression().fit(kind(X[:-1]), y[:-1])
    ax = plot.decision_boundary(model, kind(X[:-1]), y[:-1], features=(2, 0))
    places, codes = regions(ax)
    rows = np.c_[places[:, 1], np.full(len(places), np.median(X[:-1, 1])), places[:, 0]]
    predicted = (rows @ model.coef_.T + model.intercept_).argmax(axis=1)
    np.testing.assert_array_equal(np.unique(predicted)[codes], predicted)
    np.testing.assert_array_equal(points(ax)["1"], X[:-1][y[:-1] == 1][:, [2, 0]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_and_missing_values_in_a_frame_take_their_typical_values(frame):
    seen = []

    class Spy:
        def predict(self, rows):
            seen.append(rows)
            return np.zeros(len(rows), int)

    columns = {
        "town": ["b", "a", None, "a"],
        "age": [1, 2, 3, 4],
        "pay": [1.0, None, 2.0, 5.0],
        "debt": [np.nan, 9.0, 1.0, 4.0],
    }
    ax = plot.decision_boundary(Spy(), frame(columns), [0, 0, 1, 1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "pay")
    assert (set(seen[0]["town"]), set(seen[0]["debt"])) == ({"a"}, {4.0})
    assert seen[0]["town"].dtype == frame(columns)["town"].dtype
    with pytest.raises(ValueError, match="'town' is not numeric"):
        plot.decision_boundary(Spy(), frame(columns), features=["town", "age"])


def test_a_search_over_a_pipeline_gets_only_rows_that_it_can_take():
    frame = pd.DataFrame({"a": np.exp(X[:, 0]), "b": X[:, 1], "c": pd.Categorical(y % 2)})
    frame.index = frame.index[::-1]
    steps = (
        (PowerTransformer("box-cox"), ["a"]),
        (StandardScaler(), ["b"]),
        (OneHotEncoder(), ["c"]),
    )
    pipeline = make_pipeline(make_column_transformer(*steps), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1]}, cv=2).fit(frame, y)
    assert sum(map(len, points(plot.decision_boundary(search, frame)).values())) == len(y)


def test_a_region_has_the_colour_of_its_class_though_another_has_none():
    model = NearestCentroid().fit(X[y > 0, :2], y[y > 0])
    ax = plot.decision_boundary(model, X[:, :2], y)
    dots = [artist.get_facecolor()[0, :3] for artist in ax.get_legend_handles_labels()[0]]
    np.testing.assert_allclose(ax.collections[0].to_rgba(np.arange(2))[:, :3], dots[1:])


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_a_network_of_one_output_changes_class_at_even_odds(activation):
    net = nn.Sequential([nn.Input((2,)), nn.Dense(1, activation, kernel_initializer="ones")])
    net.compile("sgd", nn.BinaryCrossentropy(from_logits=activation is None))
    places, codes = regions(plot.decision_boundary(net, X[:, :2]))
    clear = np.abs(places.sum(axis=1)) > 1e-4
    np.testing.assert_array_equal(codes[clear], places.sum(axis=1)[clear] > 0)


def test_a_sample_of_many_rows_keeps_a_rare_class(rng):
    rows, labels = rng.normal(size=(200_000, 2)), np.arange(200_000) < 7
    ax = plot.decision_boundary(GaussianNB().fit(rows, labels), rows, labels)
    assert len(points(ax)["True"]) == 7
    assert 4500 < len(points(ax)["False"]) < 5500
    assert "of 200,000 rows" in ax.get_title("left")


def test_many_classes_all_appear_but_not_all_in_the_legend():
    rows, labels = make_blobs(300, centers=100, random_state=0)
    ax = plot.decision_boundary(NearestCentroid().fit(rows[:9], labels[:9] % 2), rows, labels)
    assert ax.get_legend().get_texts()[-1].get_text() == "and 84 more"
    dots = [each for each in ax.collections if type(each).__name__ == "PathCollection"]
    assert sum(len(each.get_offsets()) for each in dots) == 300


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"features": (0, 0)}, "two different"),
        (X, {"features": "x0"}, "two different"),
        (X, {"features": (0, 3)}, "3 is not among"),
        (X, {"y": y[1:]}, "one value for each"),
        (X[:, :1], {}, "two or more features"),
        (X[:0], {}, "rows and columns"),
        (X * np.nan, {}, "no finite values"),
    ],
)
def test_bad_planes_are_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        plot.decision_boundary(GaussianNB().fit(X, y), rows, **options)


def test_a_regressor_has_no_boundary():
    with pytest.raises(TypeError, match="not a regressor"):
        plot.decision_boundary(LinearRegression().fit(X, y), X)


def test_the_threshold_is_drawn_where_the_density_is_epsilon():
    model = make_pipeline(StandardScaler(), GaussianAnomalyDetector("full", 0.1)).fit(X[:, :2])
    line = plot.anomaly_contours(model, X[:, :2]).collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(model.decision_function(line), 0, atol=1e-3)


@pytest.mark.parametrize(
    "model", [GaussianAnomalyDetector(contamination=0.1), IsolationForest(n_estimators=5)]
)
def test_the_flagged_rows_are_marked(model):
    ax = plot.anomaly_contours(model.fit(X), X)
    np.testing.assert_array_equal(points(ax)["Anomaly"], X[model.predict(X) == -1, :2])
