"""What the transformers share: reading columns of numbers, and naming them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from fastml._core.dask.blocks import Blocks
from fastml._core.dask.lazy import Transforming
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_matrix,
    csr_class,
    empty_result,
    precision_of,
)
from fastml._core.maths.columns import ColumnMoments, column_moments

INFINITY = "Input X contains infinity. Drop or clip those values."


def allocate(shape: tuple[int, ...], dtype: Any, order: Any = "C") -> Array:
    cure = "Transform fewer rows at a time, or make fewer features."
    return empty_result(shape, dtype, cure, order)


def as_columns(X: Matrix) -> Matrix:
    """X in the float type of its results, and contiguous in whichever order is nearer its own."""
    dtype = precision_of(X)
    if isinstance(X, Blocks):
        return X.map(as_columns).described(dtype)
    if not isinstance(X, np.ndarray):
        return X if X.dtype == dtype else X.astype(dtype)
    if X.dtype == dtype and X.flags.forc and X.flags.aligned:
        return X
    copy = allocate(X.shape, dtype, "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C")
    copy[:] = X
    return copy


def finite_moments(X: Matrix, weights: Array | None = None) -> ColumnMoments:
    moments = column_moments(X, weights)
    if np.fmin.reduce(moments.low) == -np.inf or np.fmax.reduce(moments.high) == np.inf:
        raise ValueError(INFINITY)
    return moments


def refuse_overflow(extremes: Array) -> None:
    """Check the results for each column's lowest and highest value, which bound all the others."""
    if (overflows := np.isinf(extremes).any(axis=0)).any():
        raise ValueError(
            f"Column {overflows.argmax()} of X has values so far beyond those seen in fit that "
            f"their result overflows {extremes.dtype}. Clip them."
        )


def result_for(X: Array, original: Array, copy: bool) -> Array:
    """Where a value-by-value result goes: over X if that is our own copy, or the user allows."""
    if X is not original or (not copy and X.flags.writeable):
        return X
    return allocate(X.shape, X.dtype, "C" if X.flags.c_contiguous else "F")


def in_format_of(given: Data, result: Matrix) -> Matrix:
    """A sparse result as a matrix or an array, and as CSC or else CSR, as the user's input was."""
    if not sparse.issparse(given):  # a frame of sparse columns
        return csr_class()(result)
    if not isinstance(given, sparse.spmatrix):
        return result.tocsc() if given.format == "csc" else result
    return (sparse.csc_matrix if given.format == "csc" else sparse.csr_matrix)(result)


class Transformer(Transforming, Estimator):
    @staticmethod
    def _as_matrix(X: Data) -> Matrix:
        """Numbers written as text, as ``csv.reader`` gives them, are read too."""
        if isinstance(X, (list, tuple)):
            X = np.asarray(X)
        if isinstance(X, np.ndarray) and X.dtype.kind in "US":
            X = X.astype(float)
        return as_matrix(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _input_names(self, input_features: Data) -> Array:
        """The given names, checked against those seen in ``fit``; or those; or x0, x1, ..."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def _read_result(self, X: Data, width: int) -> Matrix:
        """The input of ``inverse_transform``, whose column names are not checked."""
        X = self._as_matrix(X)
        if X.shape[1] != width:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {width} "
                "features as input: the number that transform returns."
            )
        return X
