"""Scores of probabilities and decision values."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import fbeta_score, precision_score, recall_score

from fastml import metrics


def binary(rng, n):
    y = rng.permutation(n) % 3 == 0
    return y, rng.normal(y)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "form",
    [
        lambda s: s,
        lambda s: s.round(1).astype(np.float32)[::-1],
        lambda s: s.astype(">f8").round(),
        lambda s: (s * 3).astype(np.int8),
        lambda s: s > 0.5,
        np.zeros_like,
    ],
)
def test_binary_curves_are_scikit_learns(form, rng, agrees, weigh):
    y, scores = binary(rng, 500)
    scores, weights = form(scores), weigh(500)
    for max_fpr in None, 1e-4, 0.3, 1:
        agrees(
            "roc_auc_score", np.where(y, "b", "a"), scores, sample_weight=weights, max_fpr=max_fpr
        )
    # scikit-learn 1.10 divides its counts in the scores' precision.
    curve = partial(agrees, "precision_recall_curve", rtol=2e-7 if scores.dtype == "f" else 1e-11)
    for drop in False, True:
        ours, theirs = curve(2 * y - 1, scores, sample_weight=weights, drop_intermediate=drop)
        assert ours[2].dtype == theirs[2].dtype
    curve(rng.choice(list("abc"), 500), scores, pos_label="b")


@settings(max_examples=50, deadline=None, derandomize=True)
@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=9)] * 2, st.sampled_from([1e-200, 1e130]))
def test_auc_is_the_share_of_pairs_in_order(positives, negatives, weight):
    expected = (1 + np.sign(np.subtract.outer(positives, negatives)).mean()) / 2
    # Beyond 2^53, floats would tie these scores.
    y, scores = [1] * len(positives) + [0] * len(negatives), 2**60 + np.array(positives + negatives)
    for weights in None, np.full(len(y), weight):
        assert metrics.roc_auc_score(y, scores, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_auc_of_several_labels_is_scikit_learns(average, rng, agrees, weigh):
    has = rng.permuted(np.tile([1, 1, 0, 0], (40, 1)), axis=1)
    options = {"average": average, "sample_weight": weigh(40)}
    agrees("roc_auc_score", has, rng.normal(has).round(1), max_fpr=0.6, **options)
    if average != "samples":
        y, proba = rng.choice(list("abcd"), 40), rng.dirichlet(np.ones(4), 40)
        agrees("roc_auc_score", y, proba, multi_class="ovr", **options)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_against_one(average, rng, agrees):
    y, proba = rng.choice([0, 1, 1, 3], 90), rng.dirichlet(np.ones(4), 90)
    options = {"average": average, "multi_class": "ovo", "labels": range(4)}
    weights = rng.integers(3, size=90)
    repeated, _ = agrees("roc_auc_score", y.repeat(weights), proba.repeat(weights, 0), **options)
    assert metrics.roc_auc_score(y, proba, sample_weight=weights, **options) == pytest.approx(
        repeated
    )


def test_a_missing_class_warns(agrees):
    agrees("roc_auc_score", [1, 1], [0.2, 0.4])
    agrees("roc_auc_score", [[1, 0], [0, 0]], [[0.2, 0.4], [0.1, 0.3]], average=None)
    agrees("precision_recall_curve", [0, 0], [0.2, 0.4])
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.roc_auc_score([0, 1], [0.2, 0.4], sample_weight=[0, 1]))


@pytest.mark.parametrize("aim", [{}, {"beta": 3}, {"min_precision": 0.5}, {"min_precision": 0.7}])
def test_the_best_threshold_is_that_of_a_full_search(aim, rng, weigh):
    y, scores = binary(rng, 80)
    scores, options = scores.round(1).astype(np.float32), {"sample_weight": weigh(80)}

    def merit(threshold):
        pair = y, scores >= threshold
        if "min_precision" not in aim:
            return fbeta_score(*pair, beta=aim.get("beta", 1), **options)
        precise = precision_score(*pair, zero_division=0, **options) >= aim["min_precision"]
        return recall_score(*pair, **options) * precise

    weighty = scores if options["sample_weight"] is None else scores[options["sample_weight"] > 0]
    expected = max(np.unique(weighty)[::-1], key=merit)
    labels = np.where(y, "ill", "well")
    assert metrics.best_threshold(labels, scores, pos_label="ill", **aim, **options) == expected


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_log_loss_is_scikit_learns(dtype, rtol, rng, agrees, weigh):
    y, proba = rng.integers(3, size=400), rng.dirichlet(np.ones(3), 400).astype(dtype)
    proba[:9] = [1, 0, 0]
    options = {"sample_weight": weigh(400), "rtol": rtol}
    agrees("log_loss", np.array(list("cab"))[y], np.asfortranarray(proba), **options)
    agrees("log_loss", y // 2 * 2, proba, labels=[2, 1, 0], normalize=False, **options)
    agrees("log_loss", y == 1, proba[:, 0], **options)
    agrees("log_loss", y * 0, proba[:, :1], labels=[0, 1], **options)
    agrees("log_loss", y, proba / 2, **options)
    agrees("log_loss", rng.integers(2, size=(400, 3)), proba, **options)
    agrees("log_loss", y, y_pred=proba, **options)
    one_hot = sparse.csr_array(np.eye(3)[y])
    assert metrics.log_loss(one_hot, proba) == pytest.approx(metrics.log_loss(y, proba))


THIRDS = np.full((3, 3), 1 / 3)


@pytest.mark.parametrize(
    ("name", "y", "scores", "options", "problem"),
    [
        ("roc_auc_score", [0, 1], [0, np.nan], {}, "y_score contains NaN"),
        ("roc_auc_score", [0.3, 0.6], [0, 1], {}, "labels first"),
        ("roc_auc_score", [0, 1], np.eye(2), {}, r"predict_proba\(X\)\[:, 1\]"),
        ("roc_auc_score", [0, 1], ["a", "b"], {}, "real numbers"),
        ("roc_auc_score", [0, 1], [0, 1], {"max_fpr": 0}, "max_fpr"),
        ("roc_auc_score", np.eye(2), [0, 1], {}, "shape of y_true"),
        ("roc_auc_score", [0, 1, 2], THIRDS, {}, "multi_class must be"),
        ("roc_auc_score", [0, 1, 2], 2 * THIRDS, {"multi_class": "ovr"}, "sum to 1"),
        ("roc_auc_score", [0, 1, 1], THIRDS, {"multi_class": "ovr"}, "scores 3 classes"),
        ("roc_auc_score", [0, 1, 2], THIRDS, {"multi_class": "ovo", "average": None}, "macro"),
        ("roc_auc_score", [0, 1, 2], THIRDS, {"multi_class": "ovr", "max_fpr": 0.5}, "Partial"),
        ("roc_auc_score", [0, 1, 2], THIRDS, {"multi_class": "ovr", "labels": [2, 1, 0]}, "order"),
        ("precision_recall_curve", ["a", "b"], [0, 1], {}, "pos_label"),
        ("precision_recall_curve", [0, 1], [0], {}, "inconsistent numbers"),
        ("best_threshold", [0, 0], [0, 1], {}, "no positive"),
        ("best_threshold", [1, 0], [0, 1], {"min_precision": 0.9}, "The most is 0.5"),
        ("best_threshold", [1, 0], [0, 1], {"min_precision": 90}, "from 0 to 1"),
        ("best_threshold", [1, 0], [0, 1], {"min_precision": 0.1, "beta": 2}, "only one"),
        ("log_loss", [0, 1], [0, 1.5], {}, "from 0 to 1"),
        ("log_loss", [0, 1], [0, np.nan], {}, "NaN"),
        ("log_loss", [1, 1], [0.5, 0.5], {}, "as labels"),
        ("log_loss", [1, 2], [0.5, 0.5], {"labels": [0, 1]}, "labels lacks"),
        ("log_loss", np.eye(3, 2), THIRDS, {}, "one entry for each"),
    ],
)
def test_bad_input_is_named(name, y, scores, options, problem):
    with pytest.raises(ValueError, match=problem):
        getattr(metrics, name)(y, scores, **options)


@pytest.mark.parametrize(
    "scores",
    [
        np.uint64(2**64 - 4) + np.arange(4, dtype=np.uint64),
        1 + np.arange(4, dtype=np.longdouble) * np.finfo(np.longdouble).eps,
    ],
    ids=["uint64", "longdouble"],
)
def test_scores_finer_than_float64_stay_apart(scores):
    y = [0, 1, 0, 1]
    assert metrics.roc_auc_score(y, scores) == 0.75
    assert metrics.roc_auc_score(np.eye(2), scores.reshape(2, 2)) == 0.5
    assert (metrics.precision_recall_curve(y, scores)[2] == scores).all()
    assert metrics.best_threshold(y, scores) == scores[1]


def test_half_precision_probabilities_sum_to_one():
    proba = np.array([[0.4, 0.3, 0.3], [0.1, 0.7, 0.2], [0.2, 0.2, 0.6]], np.float16)
    assert metrics.roc_auc_score([0, 1, 2], proba, multi_class="ovr") == 1


def test_a_perfect_weighted_area_is_a_float(rng):
    for weights in rng.random((50, 8)):
        area = metrics.roc_auc_score(np.arange(8) > 3, np.arange(8), sample_weight=weights)
        assert isinstance(area, float)
        assert area == pytest.approx(1)


@pytest.mark.parametrize("aim", [{}, {"min_precision": 0.8}, {"min_precision": 0.5}])
def test_equal_weights_do_not_move_the_best_threshold(aim, rng):
    for _ in range(300):
        y, weights = np.append(rng.random(11) < 0.5, True), np.full(12, rng.random())
        expected = metrics.best_threshold(y, np.arange(12), **aim)
        assert metrics.best_threshold(y, np.arange(12), sample_weight=weights, **aim) == expected
