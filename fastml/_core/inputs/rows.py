"""Counting and taking the rows of any container, which keeps its type."""

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # in scikit-learn's public reference, despite its name

from fastml._core.inputs.arrays import Array, Data


def count_rows(data: Data, name: str = "X") -> int:
    try:
        return int(data.shape[0] if hasattr(data, "shape") else len(data))
    except (TypeError, IndexError):
        raise TypeError(
            f"{name} must be an array, a list, a sparse matrix or a frame. "
            f"Got {type(data).__name__}."
        ) from None


def shape_of(data: Data) -> tuple[int, ...]:
    return data.shape if hasattr(data, "shape") else np.asarray(data, object).shape


def take(data: Data, rows: Array) -> Data:
    if type(data) is np.ndarray and data.flags.c_contiguous:
        return data.take(rows, axis=0)
    return data.tocsr()[rows] if sparse.issparse(data) else _safe_indexing(data, rows)
