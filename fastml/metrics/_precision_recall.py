"""Precision, recall and F-scores."""

import math
import warnings
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import NONE, NOT_NEGATIVE, Rule, one_of
from fastml.metrics._counts import (
    class_counts,
    cross_tabulate,
    indicator_counts,
    read_pair,
    share_classes,
)
from fastml.metrics._inputs import is_matrix, positions, read_indicators, read_label_list

_AVERAGE = one_of("binary", "micro", "macro", "weighted", "samples") | NONE
_ZERO_DIVISION = one_of("warn") | Rule(
    "0, 1 or NaN", lambda value: isinstance(value, Real) and (value in (0, 1) or math.isnan(value))
)


def f_terms(found: Array, predicted: Array, true: Array, beta: float) -> tuple[Array, Array]:
    """The numerator and denominator of F-beta, which is precision at 0 and recall at infinity."""
    if (ratio := beta * beta) == math.inf:
        return found, true
    return (1 + ratio) * found, ratio * true + predicted


class _Counts:
    """The weight found, predicted and true in each thing that is averaged over."""

    def __init__(
        self,
        owner: str,
        y_true: Data,
        y_pred: Data,
        labels: Data,
        pos_label: Any,
        average: str | None,
        sample_weight: Data,
        zero_division: str | float,
    ) -> None:
        _AVERAGE.check(average, "average", owner)
        _ZERO_DIVISION.check(zero_division, "zero_division", owner)
        self.average, self.zero_division = average, zero_division
        truth, guess, self.weights = read_pair(y_true, y_pred, sample_weight)
        if average != "binary" and pos_label not in (None, 1):
            warnings.warn(
                f"pos_label={pos_label!r} is ignored unless average is 'binary'. To score one "
                f"class, pass labels=[{pos_label!r}].",
                stacklevel=3,
            )
        if is_matrix(truth):
            counts = self._count_indicators(truth, guess, labels)
        else:
            counts = self._count_classes(truth, guess, labels, pos_label)
        if average == "micro":
            counts = counts.sum(axis=1, keepdims=True)
        self.found, self.predicted, self.true = counts

    def _count_classes(self, y_true: Data, y_pred: Data, labels: Data, pos_label: Any) -> Array:
        if self.average == "samples":
            raise ValueError("average='samples' needs multilabel indicators. Choose another.")
        truth, guess = share_classes(y_true, y_pred)
        classes = truth.classes
        if self.average == "binary":
            if len(classes) > 2:
                raise _not_binary("multiclass")
            if len(classes) == 2 and pos_label not in classes.tolist():
                raise ValueError(
                    f"pos_label={pos_label!r} is not a valid label. Pass one of {classes.tolist()}."
                )
            labels = [pos_label]
        # The last column stays empty, for the labels that do not occur.
        counts = class_counts(cross_tabulate(truth, guess, self.weights), len(classes) + 1)
        if labels is None:
            return counts[:, :-1]
        labels = read_label_list(labels)
        if isinstance(labels[0], str) != isinstance(classes[0], str):
            # As in scikit-learn, the label 1 then names the class "1".
            labels, classes = labels.astype(str), classes.astype(str)
        return counts[:, positions(labels, classes)]

    def _count_indicators(self, truth: Matrix, guess: Matrix, labels: Data) -> Array:
        if self.average == "binary":
            raise _not_binary("multilabel-indicator")
        truth, guess = read_indicators(truth, "y_true"), read_indicators(guess, "y_pred")
        if labels is not None:
            columns = positions(read_label_list(labels), np.arange(truth.shape[1]))
            if columns.min() < 0:
                raise ValueError(
                    f"With indicator matrices, labels are columns from 0 to {truth.shape[1] - 1}. "
                    f"Got {labels}."
                )
            truth, guess = truth[:, columns], guess[:, columns]
        counts = indicator_counts(truth, guess, self.weights, per_row=self.average == "samples")
        if self.average == "samples" and self.weights is not None:
            counts, self.weights = counts[:, self.weights > 0], self.weights[self.weights > 0]
        return counts

    def score(self, name: str, beta: float, warn: bool = True) -> Any:
        """F-beta, averaged."""
        above, below = f_terms(self.found, self.predicted, self.true, beta)
        fill = 0.0 if self.zero_division == "warn" else float(self.zero_division)
        scores = np.divide(above, below, out=np.full(len(below), fill), where=below != 0)
        if warn and self.zero_division == "warn" and not below.all():
            lacking = {0: "predicted", math.inf: "true"}.get(beta, "true or predicted")
            unit, parts = ("row", "labels") if self.average == "samples" else ("label", "samples")
            warnings.warn(
                f"{name.capitalize()} is ill-defined for a {unit} with no {lacking} {parts}, and "
                "is taken as 0. Choose the value with zero_division.",
                UndefinedMetricWarning,
                stacklevel=3,
            )
        return scores if self.average is None else self._mean(scores)

    def _mean(self, scores: Array) -> float:
        """Of the scores that are not NaN. If those have no weight, they count equally."""
        weights = {"weighted": self.true, "samples": self.weights}.get(str(self.average))
        if not (known := ~np.isnan(scores)).any():
            return math.nan
        if weights is None or not weights[known].any():
            return float(scores[known].mean())
        return float(np.average(scores[known], weights=weights[known]))


def _not_binary(kind: str) -> ValueError:
    return ValueError(
        f"Target is {kind} but average='binary'. Choose 'micro', 'macro', 'weighted' or None."
    )


def precision_recall_fscore_support(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: Data = None,
    zero_division: str | float = "warn",
) -> tuple[Any, Any, Any, Array | None]:
    """Precision, recall, F-score and the count of each class, from one reading of the labels.

    Parameters
    ----------
    y_true, y_pred : array of shape (n,), or dense or sparse indicators of shape (n, n_labels)
    beta : float, default=1.0
        How many times as much recall matters as precision, in the F-score.
    labels : list, default=None
        The classes, or the indicator columns, to score, in order. The default is all, sorted.
    pos_label : label, default=1
        The class to score if `average` is "binary".
    average : "binary", "micro", "macro", "weighted", "samples" or None, default=None
        None scores each class. "micro" pools their counts. "macro" is the mean of their scores,
        and "weighted" weighs those by support. "samples" is the mean over rows of indicators.
    warn_for : collection of str, default=("precision", "recall", "f-score")
        The scores that warn when they are undefined.
    sample_weight : array of shape (n,), default=None
    zero_division : "warn", 0, 1 or NaN, default="warn"
        The value of 0 / 0. "warn" gives 0 and a warning. NaN is left out of averages.

    Returns
    -------
    precision, recall, f_score : float, or ndarray of shape (n_labels,) if `average` is None
    support : ndarray of shape (n_labels,) if `average` is None, and otherwise None

    Examples
    --------
    >>> from fastml.metrics import precision_recall_fscore_support
    >>> precision_recall_fscore_support([0, 1, 1, 1], [0, 0, 1, 1], average="binary")
    (1.0, 0.6666666666666666, 0.8, None)
    """
    owner = "precision_recall_fscore_support"
    NOT_NEGATIVE.check(beta, "beta", owner)
    options = labels, pos_label, average, sample_weight, zero_division
    counts = _Counts(owner, y_true, y_pred, *options)
    support = counts.true.astype(np.int64) if sample_weight is None else counts.true
    return (
        counts.score("precision", 0, "precision" in warn_for),
        counts.score("recall", math.inf, "recall" in warn_for),
        counts.score("f-score", float(beta), "f-score" in warn_for),
        support if average is None else None,
    )


def precision_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: str | float = "warn",
) -> Any:
    """Of the rows predicted to be in a class, the share that are.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
        As for `precision_recall_fscore_support`, but `average` is "binary" by default.

    Returns
    -------
    float, or ndarray of shape (n_labels,) if `average` is None

    Examples
    --------
    >>> from fastml.metrics import precision_score
    >>> precision_score([0, 1, 1, 1], [1, 1, 0, 0])
    0.5
    """
    options = labels, pos_label, average, sample_weight, zero_division
    return _Counts("precision_score", y_true, y_pred, *options).score("precision", 0)


def recall_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: str | float = "warn",
) -> Any:
    """Of the rows in a class, the share that are predicted to be.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
        As for `precision_recall_fscore_support`, but `average` is "binary" by default.

    Returns
    -------
    float, or ndarray of shape (n_labels,) if `average` is None

    Examples
    --------
    >>> from fastml.metrics import recall_score
    >>> recall_score(["ham", "spam", "spam"], ["ham", "ham", "spam"], pos_label="spam")
    0.5
    """
    options = labels, pos_label, average, sample_weight, zero_division
    return _Counts("recall_score", y_true, y_pred, *options).score("recall", math.inf)


def f1_score(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Data = None,
    zero_division: str | float = "warn",
) -> Any:
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
        As for `precision_recall_fscore_support`, but `average` is "binary" by default.

    Returns
    -------
    float, or ndarray of shape (n_labels,) if `average` is None

    Examples
    --------
    >>> from fastml.metrics import f1_score
    >>> f1_score([0, 1, 1, 1], [0, 0, 1, 1])
    0.8
    """
    options = labels, pos_label, average, sample_weight, zero_division
    return _Counts("f1_score", y_true, y_pred, *options).score("f-score", 1)
