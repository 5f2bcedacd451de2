"""A metric that the user wrote as a Python function of two rows."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.arrays import Array, Matrix, as_doubles
from fastml._core.compiling import CompilationError, compile_function
from fastml._distance.space import Space
from fastml._kernels import callback


def _row_metric(call: Any) -> Any:
    """Wrap a jitted function of two rows as the ``RowMetric`` of src_ext/distance/callback.pyx."""
    import numba
    from numba import types

    row = types.Array(types.float64, 1, "C", readonly=True)
    pair = numba.njit(types.float64(row, row))(lambda a, b: call(a, b))
    doubles = types.CPointer(types.float64)

    @numba.cfunc(types.void(doubles, doubles, types.intp, types.intp, doubles))
    def row_metric(query: Any, rows: Any, count: int, width: int, out: Any) -> None:
        point, others = numba.carray(query, width), numba.carray(rows, (count, width))
        for i in range(count):
            try:
                out[i] = pair(point, others[i])
            except Exception:
                out[i] = np.nan

    return row_metric


def _each_row(X: Matrix) -> list[Matrix]:
    if not isinstance(X, np.ndarray):
        return [X[[i]] for i in range(X.shape[0])]
    X = as_doubles(X).view()
    X.flags.writeable = False
    return list(X)


class FunctionSpace(Space):
    """Dense rows reach the function as read-only float64 vectors, sparse ones as one-row arrays."""

    def __init__(self, X: Matrix, function: Callable[..., float], params: dict[str, Any]) -> None:
        super().__init__(X)
        self.allow_nan = False
        self._function, self._params, self._warned = function, params, False

    def work(self, Q: Matrix) -> int:
        return 16 * super().work(Q)

    def _compiled(self, Q: Matrix) -> Any:
        """Asked for each block, because a value that the function captures may have changed."""
        try:
            if self.needs_whole_rows(Q):
                raise CompilationError("Numba cannot read sparse rows")
            return compile_function(self._function, 2, self._params, _row_metric)
        except CompilationError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"The metric {getattr(self._function, '__name__', self._function)!r} will be "
                    f"slow, because it has to be called through Python: {error}",
                    RuntimeWarning,
                    stacklevel=2,
                )
            return None

    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        rows = self.rows[start : start + out.shape[1]]
        if (compiled := self._compiled(Q)) is None:
            others = _each_row(rows)
            for query, distances in zip(_each_row(Q), out, strict=True):
                distances[:] = [self._call(query, other) for other in others]
            return
        callback.fill_block(compiled.address, as_doubles(Q), as_doubles(rows), out, threads)
        if math.isnan(out.max()):
            # Compiled code cannot raise, so Python repeats the failed pairs to show the error.
            queries, others = _each_row(Q), _each_row(rows)
            for i, j in np.argwhere(np.isnan(out)):
                out[i, j] = self._call(queries[i], others[j])

    def _call(self, a: Matrix, b: Matrix) -> float:
        distance = self._function(a, b, **self._params)
        if np.size(distance) != 1 if type(distance) is np.ndarray else distance is None:
            raise TypeError(f"The metric must return one number. It returned {distance!r}.")
        if distance != distance and not self.allow_nan:
            raise ValueError(f"The metric returned NaN for the rows {a} and {b}.")
        return distance.item() if type(distance) is np.ndarray else distance
