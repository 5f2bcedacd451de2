"""Threaded products with a matrix that is centred as it is read. Call them in `serial_blas`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Matrix, as_floats, empty_result, row_range
from fastml._core.runtime.threads import threads_for
from fastml._kernels.projections import dense_product, sparse_product

BLOCK_VALUES = 1 << 21


def is_floats(X: Matrix) -> bool:
    """Whether X is a dense matrix that `product` reads in place."""
    in_one_piece = isinstance(X, np.ndarray) and X.flags.forc and X.flags.aligned
    return in_one_piece and X.dtype in (np.float32, np.float64)


def _contiguous(values: Array, dtype: Any) -> Array:
    values = np.asarray(values, dtype)
    return values if values.flags.forc else values.copy()


def _result(height: int, width: int, dtype: Any) -> Array:
    return empty_result((height, width), dtype, "Use fewer rows at a time, or fewer components.")


def product(
    X: Matrix,
    W: Array,
    shift: Array | None = None,
    offset: Array | None = None,
    *,
    by_rows: bool = False,
    dtype: Any = np.float64,
) -> Array:
    """``(X - shift) @ W + offset``, refusing NaN and infinity in dense X.

    Dense X is contiguous in either order, and no wider a type than `dtype`. Sparse X is CSR, and
    takes a shift but no offset. The shift has a value for each column, or `by_rows` for each row.
    """
    height, outputs = X.shape[0], W.shape[1]
    if 0 in W.shape:
        out = _result(height, outputs, dtype)
        out[:] = 0 if offset is None else offset
        return out
    threads = threads_for((X.size + height * outputs) // 2 + X.size * outputs // 32)
    if not isinstance(X, np.ndarray):
        assert shift is not None
        out, W = _result(height, outputs, np.float64), np.asarray(W, np.float64)
        factors, sums = (shift, np.ones(len(W)) @ W) if by_rows else (np.ones(height), shift @ W)
        if not W.flags.c_contiguous and 0 < X.size < len(W) // 8:
            # A few rows should not pay for reordering all of W.
            W = W[X.indices]
            X = sparse.csr_array((X.data, np.arange(X.size), X.indptr), (height, X.size))
        W, factors, sums = (np.ascontiguousarray(part, np.float64) for part in (W, factors, sums))
        sparse_product(X, W, factors, sums, out, threads)
        return out.astype(dtype, copy=False)
    shift, offset = (None if part is None else _contiguous(part, dtype) for part in (shift, offset))
    out = _result(height, outputs, dtype)
    if not dense_product(X, shift, by_rows, _contiguous(W, dtype), offset, out, threads):
        as_floats(X)
        raise ValueError(f"The result overflows {out.dtype}. Rescale X.")
    return out


def row_blocks(X: Matrix, width: int) -> Iterator[Matrix]:
    """X in runs of rows, for which a dense result of this width is small."""
    step = max(BLOCK_VALUES // width, 256)
    return (row_range(X, start, start + step) for start in range(0, X.shape[0], step))


class Centred:
    """Z = X - mean, which is never formed. Dense products are taken in `dtype`."""

    def __init__(self, X: Matrix, mean: Array, dtype: Any = np.float64) -> None:
        self.X, self.mean, self.dtype = X, mean, dtype
        self.is_wide = X.shape[0] < X.shape[1]

    @cached_property
    def columns(self) -> Matrix:
        return self.X.T if isinstance(self.X, np.ndarray) else self.X.T.tocsr()

    def times(self, W: Array) -> Array:
        return product(self.X, W, self.mean, dtype=self.dtype)

    def transposed_times(self, W: Array) -> Array:
        return product(self.columns, W, self.mean, by_rows=True, dtype=self.dtype)

    def square_times(self, W: Array) -> Array:
        """The product with the smaller of ZZ' and Z'Z."""
        if self.is_wide:
            return self.times(self.transposed_times(W))
        return self.transposed_times(self.times(W))
