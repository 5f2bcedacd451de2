"""Scores of predicted labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml import metrics

PRF = "precision_recall_fscore_support"


def noisy(rng, classes, n):
    truth = rng.choice(classes, n)
    return truth, np.where(rng.random(n) < 0.6, truth, rng.choice(classes, n))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("classes", "n"),
    [([0, 1], 9), ([-1, 1], 1003), (["b", "a", "cc"], 700), ([1.0, 5.0], 400), (range(300), 900)],
    ids=str,
)
def test_scores_of_classes_are_scikit_learns(classes, n, rng, agrees, weigh):
    y, weights = noisy(rng, classes, n), weigh(n)
    for normalize in True, False:
        agrees("accuracy_score", *y, normalize=normalize, sample_weight=weights)
    for labels in None, [classes[1], classes[0] * 1000 + classes[1] * 7, classes[0]]:
        options = {"labels": labels, "sample_weight": weights}
        for normalize in None, "true", "pred", "all":
            ours, theirs = agrees("confusion_matrix", *y, normalize=normalize, **options)
            assert ours.dtype == theirs.dtype
        for average in None, "micro", "macro", "weighted":
            agrees(PRF, *y, average=average, **options)


@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score"])
@pytest.mark.parametrize("zero_division", ["warn", 0, 1, np.nan])
def test_undefined_scores_are_scikit_learns(name, zero_division, agrees):
    for y in ([0, 0], [0, 0]), ([0, 1], [0, 0]), ([0, 0], [0, 1]), (["a"], ["a"]):
        agrees(name, *y, zero_division=zero_division)
    for average in "macro", "weighted", "micro":
        for labels in None, [3], [3, 9]:
            options = {"average": average, "labels": labels, "zero_division": zero_division}
            agrees(name, [0, 1, 2, 2], [0, 3, 2, 0], **options)


@pytest.mark.parametrize("beta", [0, 0.5, 2, np.inf])
def test_beta_and_the_positive_label(beta, rng, agrees):
    y = noisy(rng, ["no", "yes"], 50)
    agrees(PRF, *y, beta=beta, average="binary", pos_label="no")
    agrees(PRF, *y, beta=beta, average="macro", pos_label="no")


@pytest.mark.parametrize(
    "forms",
    [(np.array, np.array), (sparse.csr_matrix, sparse.coo_array), (pd.DataFrame, sparse.csc_array)],
    ids=["dense", "sparse", "mixed"],
)
def test_scores_of_indicators_are_scikit_learns(forms, rng, agrees, weigh):
    y = [form((rng.random((60, 4)) < 0.4).astype(int)) for form in forms]
    weights = weigh(60)
    agrees("accuracy_score", *y, sample_weight=weights)
    for average in None, "micro", "macro", "weighted", "samples":
        agrees(PRF, *y, average=average, sample_weight=weights)
        agrees(PRF, *y, average=average, sample_weight=weights, labels=[3, 0], zero_division=np.nan)


def test_stored_zeros_and_minus_ones_are_absent_labels():
    dense = np.array([[1, 0, 0], [0, 1, 1]])
    stored = sparse.csr_array(([0, 1, 1, 1], [2, 0, 2, 1], [0, 2, 4]))
    for truth in stored, 2 * dense - 1:
        assert metrics.f1_score(truth, dense, average="samples") == 1
    assert metrics.accuracy_score(stored, dense) == 1
    assert stored.indices.tolist() == [2, 0, 2, 1]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 2, st.integers(1, 200)), min_size=1, max_size=9))
def test_whole_weights_are_repeats(rows):
    truth, guess, weights = np.array(rows).T
    options = {"labels": range(-2, 3)}
    weighted = metrics.confusion_matrix(truth, guess, sample_weight=weights, **options)
    repeated = metrics.confusion_matrix(truth.repeat(weights), guess.repeat(weights), **options)
    assert_array_equal(weighted, repeated, strict=True)
    assert weighted.sum() == weights.sum()


@pytest.mark.parametrize(
    "form",
    [
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="int64[pyarrow]"),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"y": y}),
        lambda y: np.array(y, object),
        lambda y: np.array(y, ">u8"),
        lambda y: np.array(y, np.float16),
        pl.Series,
    ],
)
def test_labels_match_by_value_in_any_container(form):
    truth, guess = form([3, 3, 8, 8, 8]), [3, 8, 8, 8, 8]
    assert metrics.accuracy_score(truth, guess) == 0.8
    assert metrics.recall_score(truth, guess, pos_label=3) == 0.5
    assert metrics.confusion_matrix(truth, [3, 8, 8, 8, 9])[:2].tolist() == [[1, 1, 0], [0, 2, 1]]


def test_large_labels_of_two_types_stay_apart():
    truth, guess = np.array([2**62, 2**62 + 1], np.uint64), np.array([2**62 + 1, 2**62 + 1])
    assert metrics.confusion_matrix(truth, guess).tolist() == [[0, 1], [0, 1]]


def test_several_outputs_are_right_only_together():
    assert metrics.accuracy_score([["a", "x"], ["b", "y"]], [["a", "x"], ["b", "z"]]) == 0.5


def test_many_classes_need_no_square_table(peak_bytes):
    y = np.arange(100_000)
    assert peak_bytes(lambda: metrics.f1_score(y, y, average="macro")) < 20e6
    with pytest.raises(MemoryError, match="1,000,000 classes"):
        metrics.confusion_matrix(np.arange(10**6), np.arange(10**6))


@pytest.mark.parametrize("name", ["accuracy_score", "f1_score", "confusion_matrix"])
@pytest.mark.parametrize(
    ("truth", "guess", "weights", "problem"),
    [
        ([0, 1], [0.2, 0.9], None, "y_pred is continuous"),
        ([0, np.nan], [0, 1], None, "y_true contains NaN"),
        (pd.Series([0, None], dtype="Int64"), [0, 1], None, "missing"),
        (np.ma.array([0, 1], mask=[0, 1]), [0, 1], None, "masked"),
        (["0", "1"], [0, 1], None, "string and number"),
        ([0, 1], [0, 1, 1], None, "inconsistent numbers"),
        ([0, 1], [[1, 0], [0, 1]], None, "both as labels"),
        ([], [], None, "at least one sample"),
        (None, [0], None, "vector or a matrix"),
        ([0, 1], [0, 1], [1.0], "inconsistent numbers"),
        ([0, 1], [0, 1], [1, np.nan], "NaN"),
        ([0, 1], [0, 1], [1.0, -1.0], "Negative"),
        ([0, 1], [0, 1], [0.0, 0.0], "zero"),
    ],
)
def test_bad_input_is_named(name, truth, guess, weights, problem):
    with pytest.raises(ValueError, match=problem):
        getattr(metrics, name)(truth, guess, sample_weight=weights)


@pytest.mark.parametrize(
    ("y", "options", "problem"),
    [
        ([0, 1, 2], {}, "Target is multiclass"),
        (np.eye(2), {}, "Target is multilabel"),
        (["a", "b"], {}, "pos_label=1 is not a valid label"),
        ([0, 1], {"average": "samples"}, "needs multilabel"),
        ([0, 1], {"average": "mean"}, "'average' parameter of f1_score"),
        ([0, 1], {"zero_division": 2}, "zero_division"),
        ([0, 1], {"average": None, "labels": []}, "at least one label"),
        (np.eye(2), {"average": None, "labels": [2]}, "from 0 to 1"),
        ([[0, 1], [2, 1]], {"average": None}, "indicator matrix"),
    ],
)
def test_options_that_do_not_fit_the_labels_are_refused(y, options, problem):
    with pytest.raises(ValueError, match=problem):
        metrics.f1_score(y, y, **options)


def test_a_confusion_matrix_needs_a_true_label(agrees):
    agrees("confusion_matrix", [0, 1], [0, 1], labels=[1, 5], sample_weight=[1.0, 0.0])
    agrees("confusion_matrix", [1], [1])
    with pytest.raises(ValueError, match="must be in y_true"):
        metrics.confusion_matrix([0, 1], [0, 2], labels=[2, 3])


def test_a_number_names_the_class_that_spells_it(agrees):
    agrees("f1_score", ["0", "1", "1"], ["0", "1", "0"], labels=[0, 1], average="macro")
    agrees("recall_score", [0, 1, 1], [0, 1, 0], labels=["1", "0"], average=None)
    agrees("f1_score", ["1", "1"], ["1", "1"])


def test_rows_of_no_weight_are_left_out_of_the_mean_over_samples():
    truth, guess = [[1, 0], [1, 0]], [[0, 0], [1, 0]]
    options = {"average": "samples", "sample_weight": [1, 0], "zero_division": np.nan}
    assert np.isnan(metrics.precision_score(truth, guess, **options))


def test_weights_whose_sum_overflows_are_refused():
    with pytest.raises(ValueError, match="too large to sum"):
        metrics.accuracy_score([0, 1], [0, 1], sample_weight=[1e308, 1e308])
