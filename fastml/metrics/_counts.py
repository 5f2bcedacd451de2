"""Counting how two vectors of labels, or two indicator matrices, go together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.labels import Coding, code_labels
from fastml._core.runtime.threads import threads_for
from fastml._kernels.label_keys import tally
from fastml.metrics._inputs import (
    is_matrix,
    positions,
    read_array,
    read_classes,
    read_weights,
    require_rows,
)

# A larger table of pairs leaves the cache.
_MOST_CELLS = 1 << 16


class Cells(NamedTuple):
    """A table of the weight of each pair of classes, by its entries. A pair may be repeated."""

    left: Array
    right: Array
    weight: Array


def cross_tabulate(left: Coding, right: Coding, weights: Array | None) -> Cells:
    shape, n_rows = (len(left.classes), len(right.classes)), len(left.keys)
    if shape[0] * shape[1] > min(_MOST_CELLS, n_rows):
        return Cells(left.codes(), right.codes(), np.ones(n_rows) if weights is None else weights)
    threads = threads_for(2 * n_rows)
    table = tally(left.keys, left.table, right.keys, right.table, shape, weights, threads)
    rows, columns = table.nonzero()
    return Cells(rows, columns, table[rows, columns])


def read_pair(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[Data, Data, Array | None]:
    """True and predicted labels of one shape, and their weights."""
    truth, guess = read_array(y_true, "y_true"), read_array(y_pred, "y_pred")
    require_rows(guess, "y_pred", truth.shape[0])
    if truth.shape != guess.shape:
        mixed = is_matrix(truth) != is_matrix(guess)
        raise ValueError(
            f"y_true has shape {truth.shape} and y_pred has {guess.shape}. "
            + ("Give both as labels, or both as indicators." if mixed else "They must be equal.")
        )
    return truth, guess, read_weights(sample_weight, truth.shape[0])


def share_classes(y_true: Data, y_pred: Data) -> tuple[Coding, Coding]:
    """Two vectors from `read_pair`, coded by the classes that either has."""
    truth, guess = read_classes(y_true, "y_true"), read_classes(y_pred, "y_pred")
    if truth.classes.tolist() == guess.classes.tolist():
        return truth, guess
    both = truth.classes, guess.classes
    if isinstance(both[0][0], str) != isinstance(both[1][0], str):
        raise ValueError(
            f"Mix of label input types (string and number): y_true has {both[0][:5]} and y_pred "
            f"has {both[1][:5]}. Convert one to the other's labels."
        )
    # NumPy would join signed and unsigned integers as floats, which round.
    alike = both[0].dtype.kind == both[1].dtype.kind
    joined = np.concatenate(both, dtype=None if alike else object)
    classes = code_labels(joined, "y_true with y_pred").classes
    return (
        truth.renumbered(classes, positions(truth.classes, classes)),
        guess.renumbered(classes, positions(guess.classes, classes)),
    )


def class_counts(cells: Cells, n_classes: int) -> Array:
    """Three rows with a column for each class: the weight found, predicted and true."""
    found = np.where(cells.left == cells.right, cells.weight, 0)
    sums = (cells.left, found), (cells.right, cells.weight), (cells.left, cells.weight)
    return np.array([np.bincount(codes, weight, n_classes) for codes, weight in sums])


def indicator_counts(truth: Matrix, guess: Matrix, weights: Array | None, per_row: bool) -> Array:
    """`class_counts` of boolean matrices, for each column, or without weights for each row."""
    if sparse.issparse(truth) or sparse.issparse(guess):
        truth, guess = sparse.csr_array(truth), sparse.csr_array(guess)
    matrices = truth * guess, guess, truth
    return np.array([row_sums(M) if per_row else column_sums(M, weights) for M in matrices], float)


def row_sums(indicators: Matrix) -> Array:
    if sparse.issparse(indicators):
        return indicators @ np.ones(indicators.shape[1])
    return np.einsum("ij->i", indicators, dtype=np.intc)


def column_sums(indicators: Matrix, weights: Array | None) -> Array:
    if sparse.issparse(indicators):
        return (np.ones(indicators.shape[0]) if weights is None else weights) @ indicators
    if weights is None:
        return np.einsum("ij->j", indicators, dtype=np.intp)
    return np.einsum("i,ij->j", weights, indicators)


def total(values: Array, weights: Array | None, normalize: bool) -> float:
    """The weighted sum of a vector, or its weighted mean."""
    if weights is None:
        summed = np.count_nonzero(values) if values.dtype == bool else values.sum()
        return float(summed / len(values) if normalize else summed)
    # Both sums take the same route, so the mean of ones is exactly 1.
    summed = (values * weights).sum()
    return float(summed / weights.sum() if normalize else summed)
