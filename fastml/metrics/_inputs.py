"""Reading what the scores take: labels, indicator matrices, numbers and weights."""

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import (
    LARGEST,
    Array,
    Data,
    Matrix,
    as_matrix,
    refuse_masked,
    require_dense,
)
from fastml._core.inputs.labels import Coding, code_labels, is_coded_series, is_continuous
from fastml._core.inputs.targets import as_weights, require_finite


def read_array(values: Data, name: str) -> Data:
    """A vector, or a matrix of several columns. Sparse matrices and series of text stay so."""
    refuse_masked(values, name)
    if sparse.issparse(values):
        values = as_matrix(values, name) if values.shape[1:] > (1,) else values.toarray()
    elif not is_coded_series(values):
        values = np.asarray(values)
    if len(values.shape) not in (1, 2) or 0 in values.shape:
        raise ValueError(
            f"{name} must be a vector or a matrix, with at least one sample. "
            f"Got shape {values.shape}."
        )
    return values[:, 0] if values.shape[1:] == (1,) else values


def is_matrix(values: Data) -> bool:
    return len(values.shape) == 2


def require_rows(values: Data, name: str, n_rows: int) -> None:
    if values.shape[0] != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has "
            f"{values.shape[0]} and the true values have {n_rows}."
        )


def read_weights(sample_weight: Data, n_rows: int) -> Array | None:
    """`as_weights`, without a copy of weights that are already in order."""
    if sample_weight is None:
        return None
    refuse_masked(sample_weight, "sample_weight")
    weights = np.asarray(sample_weight)
    if weights.ndim == 1:
        require_rows(weights, "sample_weight", n_rows)
        ready = weights.dtype == np.float64 and weights.flags.c_contiguous and weights.flags.aligned
        if ready and weights.min() >= 0 and 0 < weights.max() <= LARGEST:
            return weights
    return as_weights(weights, n_rows)


def read_numbers(values: Data, name: str) -> Array:
    """A numeric vector, or a matrix of several columns. It may hold NaN."""
    values = read_array(values, name)
    require_dense(values, "This call", name)
    values = np.asarray(values)
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind not in "OUT":
        raise ValueError(f"{name} must hold real numbers. Got dtype {values.dtype}.")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers, with none missing: {error}") from error


def read_scores(values: Data, name: str, n_rows: int) -> Array:
    """Finite numbers: one, or a row of them, for each row."""
    scores = read_numbers(values, name)
    require_rows(scores, name, n_rows)
    require_finite(scores, name)
    return scores


def read_classes(labels: Data, name: str, cure: str = "") -> Coding:
    """The classes in a vector from `read_array`."""
    if is_matrix(labels):
        raise ValueError(
            f"{name} must have one label for each row, but has shape {labels.shape}. For one-hot "
            "rows or probabilities, pass the column of the largest value in each."
        )
    coding = code_labels(labels, name)
    if is_continuous(coding.classes):
        cure = cure or "Turn scores into labels with a threshold, or use a regression metric."
        raise ValueError(f"{name} is continuous, and classes are needed. {cure}")
    return coding


def read_indicators(matrix: Matrix, name: str) -> Matrix:
    """Which labels each row has, as booleans, from a matrix of 0 and 1, or of -1 and 1."""
    if matrix.dtype.kind == "O":
        matrix = read_numbers(matrix, name)
    if matrix.dtype.kind in "fiub":
        values = matrix.data if sparse.issparse(matrix) else matrix
        rest = values.size - np.count_nonzero(ones := values == 1)
        if not rest or np.count_nonzero(values == 0) == rest:
            if values is matrix:
                return ones
            return sparse.csr_array((ones, matrix.indices, matrix.indptr), matrix.shape)
        if values is matrix and np.count_nonzero(values == -1) == rest:
            return ones
    raise ValueError(
        f"{name} has several columns, so it must be a multilabel indicator matrix of 0 and 1. "
        "For several outputs with other labels, score each column by itself."
    )


def positions(wanted: Array, among: Array) -> Array:
    """Where each wanted label is among some distinct ones, or -1. Equal numbers match."""
    if wanted.dtype.kind == among.dtype.kind != "O":
        order = among.argsort()
        found = order[np.minimum(among.searchsorted(wanted, sorter=order), len(among) - 1)]
        return np.where(among[found] == wanted, found, -1)
    position = {label: index for index, label in enumerate(among.tolist())}
    return np.array([position.get(label, -1) for label in wanted.tolist()], np.intp)


def read_label_list(labels: Data) -> Array:
    """The `labels` parameter."""
    labels = np.asarray(labels)
    if labels.ndim != 1 or not len(labels):
        raise ValueError(f"labels must be a list of at least one label. Got shape {labels.shape}.")
    return labels


def columns_of(truth: Coding, labels: Data, n_columns: int, name: str) -> Array:
    """Each row's true column in a matrix of scores whose columns are the sorted `labels`."""
    classes = truth.classes if labels is None else np.unique(labels)
    if len(classes) != n_columns:
        raise ValueError(
            f"{name} scores {n_columns} classes, but {'y_true' if labels is None else 'labels'} "
            f"has {len(classes)}: {classes}. Pass the class of each column as labels."
        )
    if (columns := positions(truth.classes, classes)).min() < 0:
        raise ValueError(f"y_true holds {truth.classes[columns < 0]}, which labels lacks.")
    return truth.renumbered(classes, columns).codes()
