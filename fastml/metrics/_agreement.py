"""Accuracy and the confusion matrix."""

import warnings

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, NONE, one_of
from fastml._core.runtime.memory import require_memory
from fastml.metrics._counts import (
    Cells,
    cross_tabulate,
    read_pair,
    row_sums,
    share_classes,
    total,
)
from fastml.metrics._inputs import is_matrix, positions, read_indicators, read_label_list

_SUMMED_AXES = {"true": 1, "pred": 0, "all": None}


def accuracy_score(
    y_true: Data, y_pred: Data, *, normalize: bool = True, sample_weight: Data = None
) -> float:
    """The share of the rows that are predicted right.

    Parameters
    ----------
    y_true, y_pred : array of shape (n,) or (n, n_outputs), or sparse indicator matrix
        A row with several labels is right only if all of them are.
    normalize : bool, default=True
        False gives the number, or the weight, of the right rows.
    sample_weight : array of shape (n,), default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.metrics import accuracy_score
    >>> accuracy_score(["cat", "dog", "dog", "dog"], ["cat", "cat", "dog", "dog"])
    0.75
    """
    BOOLEAN.check(normalize, "normalize", "accuracy_score")
    truth, guess, weights = read_pair(y_true, y_pred, sample_weight)
    if sparse.issparse(truth) or sparse.issparse(guess):
        truth = sparse.csr_array(read_indicators(truth, "y_true"))
        right = row_sums(truth != sparse.csr_array(read_indicators(guess, "y_pred"))) == 0
    elif is_matrix(truth):
        right = row_sums(~_matches(truth.ravel(), guess.ravel()).reshape(truth.shape)) == 0
    elif weights is None and _is_whole(truth) and _is_whole(guess):
        right = truth == guess
    else:
        cells = cross_tabulate(*share_classes(truth, guess), weights)
        right, weights = cells.left == cells.right, cells.weight
    return total(right, weights, normalize)


def _is_whole(labels: Data) -> bool:
    """Whether the dtype alone shows the labels to be valid."""
    return isinstance(labels, np.ndarray) and labels.dtype.kind in "iub"


def _matches(truth: Array, guess: Array) -> Array:
    if not (_is_whole(truth) and _is_whole(guess)):
        truth, guess = (coding.codes() for coding in share_classes(truth, guess))
    return truth == guess


def confusion_matrix(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    sample_weight: Data = None,
    normalize: str | None = None,
) -> Array:
    """How often each true class, by row, was predicted as each class, by column.

    Parameters
    ----------
    y_true, y_pred : array of shape (n,)
    labels : list, default=None
        The classes of the rows and columns, in order. Samples with any other are left out. The
        default is every class that occurs, sorted.
    sample_weight : array of shape (n,), default=None
    normalize : "true", "pred", "all" or None, default=None
        Divide by the sum of each row, of each column, or of the whole.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Integers, unless it is normalised or the weights are floats.

    Examples
    --------
    >>> from fastml.metrics import confusion_matrix
    >>> confusion_matrix(["cat", "dog", "dog", "dog"], ["cat", "cat", "dog", "dog"])
    array([[1, 0],
           [1, 2]])
    """
    (one_of(*_SUMMED_AXES) | NONE).check(normalize, "normalize", "confusion_matrix")
    y_true, y_pred, weights = read_pair(y_true, y_pred, sample_weight)
    truth, guess = share_classes(y_true, y_pred)
    cells, size = cross_tabulate(truth, guess, weights), len(truth.classes)
    if labels is not None:
        size = len(labels := read_label_list(labels))
        places = positions(truth.classes, labels)
        rows, columns = places[cells.left], places[cells.right]
        # Rows of zero weight leave no cell, and still count as present.
        if rows.max() < 0 and places[truth.codes()].max() < 0:
            raise ValueError(f"At least one label specified must be in y_true. Got {labels}.")
        kept = (rows >= 0) & (columns >= 0)
        cells = Cells(rows[kept], columns[kept], cells.weight[kept])
    if size == 1:
        message = "A single label was found. For a matrix with every class, pass them as labels."
        warnings.warn(message, UserWarning, stacklevel=2)
    whole = normalize is None and (weights is None or np.asarray(sample_weight).dtype.kind in "iub")
    require_memory(8 * size**2, f"A confusion matrix of {size:,} classes", "Choose some labels.")
    matrix: Array = np.zeros((size, size), np.int64 if whole else np.float64)
    np.add.at(matrix.ravel(), cells.left * size + cells.right, cells.weight.astype(matrix.dtype))
    if normalize is not None:
        matrix /= divisors(matrix, normalize)
    return matrix


def divisors(matrix: Array, normalize: str) -> Array:
    """What turns a confusion matrix into shares. An empty row or column stays at 0."""
    sums = matrix.sum(axis=_SUMMED_AXES[normalize], keepdims=True)
    return np.where(sums == 0, 1, sums)
