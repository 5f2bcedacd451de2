"""Precision and recall, confusions and importances."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline

from fastml import plot
from fastml.anomaly import GaussianAnomalyDetector
from fastml.linear_model import LogisticRegression, Ridge
from fastml.preprocessing import OneHotEncoder, StandardScaler
from fastml.svm import LinearSVC

X, codes = make_classification(200, 5, n_informative=3, n_classes=3, flip_y=0.2, random_state=0)
y = np.array(["ash", "elm", "oak"])[codes]


def bars(ax):
    names = [text.get_text() for text in ax.get_yticklabels()]
    return dict(zip(names, [bar.get_width() for bar in ax.patches], strict=True))


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
@pytest.mark.parametrize("labels", [y, np.where(codes == 1, "elm", "other")])
def test_the_curve_and_its_threshold_are_those_of_one_class_against_the_rest(model, labels):
    model.fit(X, labels)
    scores = getattr(model, "predict_proba", model.decision_function)(X)
    scores = -scores if scores.ndim == 1 else scores[:, list(model.classes_).index("elm")]
    precision, recall, _ = metrics.precision_recall_curve(y == "elm", scores)
    curve, _, best = plot.precision_recall(model, X, labels, pos_label="elm").lines
    np.testing.assert_allclose(curve.get_xydata(), np.c_[recall, precision])
    assert f"{metrics.average_precision_score(y == 'elm', scores):.2f}" in curve.get_label()
    at = np.argmax(precision * recall / np.maximum(precision + recall, 1e-9))
    np.testing.assert_allclose(best.get_xydata(), [[recall[at], precision[at]]])
    cut = np.sort(scores)[150]
    ring = plot.precision_recall(model, X, labels, pos_label="elm", threshold=cut).lines[-1]
    reached = [
        f(y == "elm", scores >= cut) for f in (metrics.recall_score, metrics.precision_score)
    ]
    np.testing.assert_allclose(ring.get_xydata(), [reached])


@pytest.mark.parametrize("marks", [(0, 1), (False, True), (1, -1)])
def test_a_detector_is_judged_on_finding_the_anomalies(marks):
    odd = np.arange(200) < 9
    detector, labels = GaussianAnomalyDetector().fit(X), np.where(odd, marks[1], marks[0])
    ax = plot.precision_recall(detector, X + 50 * odd[:, None], labels)
    assert ax.lines[0].get_label() == "Average precision 1.00"
    assert ax.lines[1].get_ydata()[0] == odd.mean()


def test_the_positive_class_must_be_named_and_present():
    model = LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="pos_label must be one of"):
        plot.precision_recall(model, X, y)
    with pytest.raises(ValueError, match="no row of the positive class"):
        plot.precision_recall(model, X[codes > 0], y[codes > 0], pos_label="ash")


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_confusions_include_a_class_that_is_never_predicted(normalize):
    model = LogisticRegression().fit(X[codes > 0], y[codes > 0])
    ax = plot.confusion_matrix(model, X, pd.Series(y, dtype="category"), normalize=normalize)
    expected = metrics.confusion_matrix(y, model.predict(X), normalize=normalize)
    np.testing.assert_allclose(ax.images[0].get_array(), expected)
    np.testing.assert_allclose([float(t.get_text()) for t in ax.texts], expected.flat, atol=0.0051)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["ash", "elm", "oak"]


def test_of_many_classes_the_most_confused_are_shown_with_names_that_stay_apart():
    counts = 10 * np.eye(500, dtype=int)
    counts[7, 300] = 5
    names = [f"{'start ' * 9}{number}{' end' * 9}" for number in range(500)]
    ax = plot.confusion_matrix(counts, class_names=names, max_classes=2, normalize="true")
    np.testing.assert_allclose(ax.images[0].get_array(), [[2 / 3, 1 / 3], [0, 1]])
    first, second = (text.get_text() for text in ax.get_yticklabels())
    assert ("7" in first, "300" in second, len(first) < 25) == (True, True, True)


def test_coefficients_keep_their_signs_and_names_through_a_pipeline():
    frame = pd.DataFrame({"tree": y})
    model = make_pipeline(OneHotEncoder(), Ridge(1e-6, fit_intercept=False))
    drawn = bars(plot.importances(model.fit(frame, np.array([1, -5, 3])[codes]), max_features=2))
    assert list(drawn) == ["tree_elm", "tree_oak"]
    np.testing.assert_allclose(list(drawn.values()), [-5, 3], atol=1e-4)


def test_several_classes_and_shuffles_give_importances():
    model = LogisticRegression().fit(X, y)
    shuffled = permutation_importance(model, X, y, n_repeats=2)
    for source, values in (model, abs(model.coef_).mean(0)), (shuffled, shuffled.importances_mean):
        drawn = bars(plot.importances(source, feature_names="abcde"))
        assert drawn == pytest.approx(dict(zip("abcde", values, strict=True)))
    with pytest.raises(ValueError, match="must have 5 names"):
        plot.importances(model, feature_names="abc")


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_steps_name_is_kept_only_to_tell_columns_apart(output):
    X = pd.DataFrame({"a": [0, 1, 2, 3], "b__c": [1, 0, 0, 2], "tree": ["ash", "elm"] * 2})
    columns = make_column_transformer(
        (StandardScaler(), ["a", "b__c"]),
        ("passthrough", ["a"]),
        (OneHotEncoder(sparse_output=False), ["tree"]),
    ).set_output(transform=output)
    ax = plot.importances(make_pipeline(columns, Ridge()).fit(X, [0, 1, 3, 2]))
    names = {text.get_text() for text in ax.get_yticklabels()}
    assert names == {"standardscaler__a", "passthrough__a", "b__c", "tree_ash", "tree_elm"}


def test_a_coefficients_sign_is_explained():
    model = LogisticRegression().fit(X, np.where(codes, "spam", "ham"))
    assert plot.importances(model).get_xlabel() == "Coefficient, towards spam"
