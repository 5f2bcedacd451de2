"""The cross-entropy of predicted probabilities."""

import warnings

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import require_finite
from fastml._core.rules import BOOLEAN
from fastml.metrics._counts import total
from fastml.metrics._inputs import (
    columns_of,
    is_matrix,
    read_array,
    read_classes,
    read_indicators,
    read_label_list,
    read_numbers,
    read_weights,
    require_rows,
)


def log_loss(
    y_true: Data,
    y_proba: Data = None,
    *,
    normalize: bool = True,
    sample_weight: Data = None,
    labels: Data = None,
    y_pred: Data = "deprecated",
) -> float:
    """Minus the mean natural logarithm of the probability given to the true class.

    Parameters
    ----------
    y_true : array of shape (n,), or indicators of shape (n, n_classes)
    y_proba : array of shape (n, n_classes) or (n,)
        A column for each class, in sorted order, or the probability of the second of two. They
        are kept a rounding error of their type away from 0 and 1, so the loss is finite.
    normalize : bool, default=True
        False gives the sum, and not the mean.
    sample_weight : array of shape (n,), default=None
    labels : list, default=None
        Every class, if `y_true` lacks some.
    y_pred : array
        The name that scikit-learn had for `y_proba`, which warns here as it does there.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.metrics import log_loss
    >>> round(log_loss(["ham", "spam"], [[0.9, 0.1], [0.2, 0.8]]), 4)
    0.1643
    """
    BOOLEAN.check(normalize, "normalize", "log_loss")
    if not isinstance(y_pred, str):
        if y_proba is not None:
            raise ValueError("Cannot use both y_pred and y_proba. Pass y_proba alone.")
        warnings.warn("y_pred was renamed to y_proba. Pass that.", FutureWarning, stacklevel=2)
        y_proba = y_pred
    y_true = read_array(y_true, "y_true")
    proba = _read_probabilities(y_proba, y_true.shape[0])
    weights, margin = read_weights(sample_weight, len(proba)), float(np.finfo(proba.dtype).eps)
    if labels is not None:
        labels = read_label_list(labels)
        if not np.array_equal(np.unique(labels), labels):
            message = f"The columns of y_proba are taken as the sorted labels, {np.unique(labels)}."
            warnings.warn(message, stacklevel=2)
    if is_matrix(y_true):
        rows, chances = _chances_of_indicators(y_true, proba, labels)
        # A row adds a term for each label that it has.
        weights = np.ones(len(proba)) if weights is None else weights
        loss = -total(_log(chances, margin), weights[rows], normalize=False)
        return loss / float(weights.sum()) if normalize else loss
    n_classes = proba.shape[1] if proba.ndim == 2 else 2
    columns = columns_of(read_classes(y_true, "y_true"), labels, n_classes, "y_proba")
    if proba.ndim == 1:
        # The distance from the wrong answer.
        chances = np.subtract(proba, columns == 0, dtype=np.float64)
        np.abs(chances, out=chances)
    else:
        chances = proba[np.arange(len(proba)), columns]
    return -total(_log(chances, margin), weights, normalize)


def _read_probabilities(y_proba: Data, n_rows: int) -> Array:
    proba = read_numbers(y_proba, "y_proba")
    require_rows(proba, "y_proba", n_rows)
    if proba.dtype.kind != "f":
        proba = proba.astype(np.float64)
    if not 0 <= (low := proba.min()) <= (high := proba.max()) <= 1:
        require_finite(proba, "y_proba")
        raise ValueError(
            f"y_proba must be from 0 to 1, but runs from {low} to {high}. Pass predict_proba(X)."
        )
    if proba.ndim == 2:
        sums = np.einsum("ij->i", proba)
        if max(sums.max() - 1, 1 - sums.min()) > np.finfo(proba.dtype).eps ** 0.5 + 1e-8:
            warnings.warn("The rows of y_proba do not sum to one.", stacklevel=3)
    return proba


def _chances_of_indicators(y_true: Data, proba: Array, labels: Array | None) -> tuple[Array, Array]:
    """The row and the probability of each label that is present."""
    if proba.ndim == 1:
        proba = np.column_stack([1 - proba, proba])
    if y_true.shape != proba.shape or (labels is not None and len(labels) != proba.shape[1]):
        raise ValueError(
            f"y_proba scores {proba.shape[1]} classes. y_true, and labels if given, must have one "
            "entry for each."
        )
    rows, columns = read_indicators(y_true, "y_true").nonzero()
    return rows, proba[rows, columns]


def _log(chances: Array, margin: float) -> Array:
    """In float64, and in place where they are of that type."""
    chances = chances.astype(np.float64, copy=False)
    return np.log(chances.clip(margin, 1 - margin, out=chances), out=chances)
