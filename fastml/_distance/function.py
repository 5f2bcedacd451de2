"""A metric that the user wrote as a Python function of two rows."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, as_doubles, csr_class
from fastml._core.runtime.compiling import CompilationError, compile_function
from fastml._distance.space import Space
from fastml._kernels import callback

_CHECKED_PAIRS, _CHECK_SECONDS = 32, 0.005


def _row_metric(call: Any) -> Any:
    """Wrap a jitted function of two rows as ``RowMetric``, in src_ext/distance/row_metric.pxd."""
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


def _read_only(X: Array) -> Array:
    X = as_doubles(X).view()
    X.flags.writeable = False
    return X


def _each_row(X: Matrix) -> list[Matrix]:
    if isinstance(X, np.ndarray):
        return list(_read_only(X))
    return [csr_class()(X[[i]]) for i in range(X.shape[0])]


class FunctionSpace(Space):
    """The function gets read-only float64 vectors, or sparse matrices of one row."""

    def __init__(self, X: Matrix, function: Callable[..., float], params: dict[str, Any]) -> None:
        super().__init__(X)
        self.allow_nan = False
        self._function, self._params, self._warned = function, params, False
        self._trusted: Any = None
        self._distrusted: Any = None

    @property
    def compiled(self) -> Any:
        """The ``RowMetric`` that has given every block so far, or None."""
        return None if self._warned else self._trusted

    def work(self, Q: Matrix) -> int:
        return 16 * super().work(Q)

    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        rows = self.rows[start : start + out.shape[1]]
        try:
            if self.needs_whole_rows(Q):
                raise CompilationError("Numba cannot read sparse rows")
            self._fill_compiled(_read_only(Q), _read_only(rows), out, threads)
            return
        except CompilationError as error:
            reason = str(error)
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"The metric {getattr(self._function, '__name__', self._function)!r} will be "
                f"slow, because it has to be called through Python: {reason}",
                RuntimeWarning,
                stacklevel=2,
            )
        others = _each_row(rows)
        for query, distances in zip(_each_row(Q), out, strict=True):
            distances[:] = [self._call(query, other) for other in others]

    def _fill_compiled(self, Q: Array, rows: Array, out: Array, threads: int) -> None:
        # Asked for each block, because a value that the function captures may have changed.
        compiled = compile_function(self._function, 2, self._params, _row_metric)
        if compiled is not self._distrusted:
            callback.fill_block(compiled.address, Q, rows, out, threads)
            if math.isnan(out.max()):
                # Compiled code cannot raise, so Python repeats the failed pairs to show the error.
                for i, j in np.argwhere(np.isnan(out)):
                    out[i, j] = self._call(Q[i], rows[j])
            if (compiled is self._trusted and np.isfinite(out).all()) or self._agrees(Q, rows, out):
                self._trusted = compiled
                return
        self._distrusted = compiled
        raise CompilationError("compiled, it gives other values, as Numba's integers have 64 bits")

    def _agrees(self, Q: Array, rows: Array, out: Array) -> bool:
        """Whether Python gives the block's extreme values, and some others, too."""
        spread = np.arange(1, _CHECKED_PAIRS) * 1_000_003 % out.size
        # Sums taken in another order differ where they cancel, so the slack is the block's.
        typical = np.sort(np.abs(out.flat[spread]))[len(spread) // 2]
        slack = 1e-6 * typical if np.isfinite(typical) else 0
        deadline = time.perf_counter() + _CHECK_SECONDS
        for count, place in enumerate(dict.fromkeys([out.argmin(), out.argmax(), *spread])):
            if count >= 2 and time.perf_counter() > deadline:
                break
            i, j = divmod(place, out.shape[1])
            expected, found = float(self._call(Q[i], rows[j])), float(out[i, j])
            if not (math.isclose(expected, found, rel_tol=1e-6, abs_tol=slack) or found != found):
                return False
        return True

    def _call(self, a: Matrix, b: Matrix) -> float:
        distance = self._function(a, b, **self._params)
        if np.size(distance) != 1 if type(distance) is np.ndarray else distance is None:
            raise TypeError(f"The metric must return one number. It returned {distance!r}.")
        if distance != distance and not self.allow_nan:
            raise ValueError(f"The metric returned NaN for the rows {a} and {b}.")
        return distance.item() if type(distance) is np.ndarray else distance
