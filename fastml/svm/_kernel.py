"""A kernel over the rows of one matrix, and the route by which its values are computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    as_matrix,
    take_rows,
)
from fastml._core.maths.columns import column_moments
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance.function import FunctionSpace
from fastml._kernels import banks, dense_banks

# In the order of src_ext/svm/formulas.pxd.
NAMES = ("linear", "poly", "rbf", "sigmoid")

_SAMPLE_ROWS = 127
# A row's reach is gamma times its squared distance from the centre. A kernel value that comes from
# a product is off by about the reach times the product's precision.
_MOST_SINGLE_REACH, _MOST_DOUBLE_REACH = 64, 1e7
# With fewer columns, the products are too small a part of the work for float32 to matter.
_LEAST_SINGLE_WIDTH = 32
# A larger problem reads too few of its values to repay a table of them all.
_TABLE_ROWS = 500


class Formula(NamedTuple):
    kind: int
    degree: int
    gamma: float
    coef0: float


def overall_variance(X: Matrix) -> float:
    """The variance of all of a matrix's values together."""
    if isinstance(X, np.ndarray):
        moments = column_moments(X)
        return float(moments.variance.mean() + moments.mean.var())
    size = X.shape[0] * X.shape[1]
    mean = X.data.sum(dtype=np.float64) / size
    return float((np.square(X.data - mean).sum() + (size - X.nnz) * mean**2) / size)


def _offsets(sample: Matrix) -> Array | None:
    """The medians of the sparse columns that lie far from 0 beside their spread, if any do."""
    columns, counts = np.unique(sample.indices, return_counts=True)
    if not (full := columns[2 * counts > sample.shape[0]]).size:
        return None
    low, middle, high = np.quantile(sample[:, full].toarray(), [0.25, 0.5, 0.75], 0, method="lower")
    centre = np.zeros(sample.shape[1])
    centre[full] = np.where(high - low < np.abs(middle) / 8, middle, 0)
    return centre if np.abs(centre).max() > 1 else None


class Kernel(ABC):
    # About how many operations one value takes.
    cost = 4
    symmetric = True

    def __init__(self, X: Matrix) -> None:
        self.X = X

    @abstractmethod
    def bank(self, capacity: int) -> banks.Bank:
        """Room for this many rows."""

    def for_problems(self, size: int, reuse: float, n_bytes: float) -> "Kernel":
        """The same values, by the best route for problems of up to `size` variables.

        Together they hold each value about `reuse` times. A table may take `n_bytes`.
        """
        return self

    def explain_overflow(self) -> NoReturn:
        raise ValueError(
            "The kernel's values are not finite, or are beyond float32's range. Scale the "
            "columns, for example with StandardScaler, or lower gamma or degree."
        )


class GramKernel(Kernel):
    """X holds the values. A sample of them is checked, unless it is known to be `symmetric`."""

    def __init__(self, X: Array, symmetric: bool = False) -> None:
        super().__init__(X)
        if not symmetric:
            stride = 1 + len(X) // _SAMPLE_ROWS
            sample = X[::stride, ::stride].astype(np.float64)
            self.symmetric = bool(np.abs(sample - sample.T).max() <= 0.01 * np.abs(sample).max())

    def bank(self, capacity: int) -> banks.Bank:
        return banks.GramBank(self.X, capacity)


class FormulaKernel(Kernel):
    """One of `NAMES`. `slack` is the error allowed in a value that comes from float32 products."""

    def __init__(self, X: Matrix, formula: Formula, slack: float) -> None:
        super().__init__(X)
        n_rows, width = X.shape
        self._formula, name = formula, NAMES[formula.kind]
        self.cost = 8 + X.size // (4 * n_rows)
        self._listed = not isinstance(X, np.ndarray) and width > max(128, 8 * X.size / n_rows)
        self.centre: Array | None = None
        self._single = self._differences = False
        if name not in ("linear", "rbf"):
            return
        # Moving the origin changes neither the RBF kernel nor the linear kernel's dual solution.
        sample = take_rows(X, np.arange(0, n_rows, 1 + n_rows // _SAMPLE_ROWS))
        if self._listed:
            self.centre = _offsets(sample)
            self.X = self.for_bank(X)
            return
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        self.centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        if name == "rbf":
            moments = column_moments(X)
            furthest = np.maximum(moments.high - self.centre, self.centre - moments.low)
            reach = formula.gamma * float(np.square(furthest).sum())
            self._differences = reach > _MOST_DOUBLE_REACH
            self._single = (
                width >= _LEAST_SINGLE_WIDTH
                and 1e-20 < formula.gamma < 1e20
                and max(reach, 1) <= min(_MOST_SINGLE_REACH, slack * 2**23)
            )

    def for_problems(self, size: int, reuse: float, n_bytes: float) -> Kernel:
        n_rows, width = self.X.shape
        many_small = reuse > 1 and size <= min(2 * self.cost, _TABLE_ROWS)
        few_dear = self.cost >= 16 and n_rows <= _TABLE_ROWS * min(reuse, 4)
        needed = 4 * n_rows**2 + (16 * self.X.size if self._listed else 8 * n_rows * width)
        if not (many_small or few_dear) or needed > n_bytes:
            return self
        require_memory(needed, "The kernel cache", "Lower cache_size.")
        table, bank = np.empty((n_rows, n_rows), np.float32), self.bank(n_rows)
        bank.hold_rows(np.arange(n_rows))
        banks.fill_matrix(bank, table, threads_for(table.size * self.cost))
        return GramKernel(table, symmetric=True)

    def for_bank(self, Q: Matrix) -> Matrix:
        """Rows as the bank takes them. Only one that lists its rows does not centre them itself."""
        if not self._listed or self.centre is None:
            return Q
        ones = sparse.csr_array(np.ones((Q.shape[0], 1)))
        return as_matrix(sparse.csr_array(Q) - ones @ sparse.csr_array(self.centre[None]))

    def bank(self, capacity: int) -> banks.Bank:
        X, formula, width = self.X, self._formula._asdict(), self.X.shape[1]
        what, cure = "The kernel's working memory", "Use fewer columns."
        if self._listed:
            # A regression has two variables for each row, and may hold both.
            most = 2 * int(np.sort(np.diff(X.indptr))[-banks.room_for(capacity) // 2 :].sum())
            require_memory(12 * width + 16 * most, what, cure)
            return banks.SparseBank(X, capacity, formula, most)
        require_memory(8 * width * (capacity + 256), what, cure)
        centre = np.zeros(width) if self.centre is None else self.centre
        if self._single:
            return dense_banks.SingleBank(X, capacity, formula, centre)
        return dense_banks.DoubleBank(X, capacity, formula, centre, self._differences)


class _CompiledKernel(Kernel):
    def __init__(self, X: Matrix, function: Callable[..., Any], compiled: Any) -> None:
        super().__init__(X)
        self._function, self._compiled, self.cost = function, compiled, 16 * X.shape[1]

    def bank(self, capacity: int) -> banks.Bank:
        return banks.FunctionBank(self.X, capacity, self._compiled.address)

    def explain_overflow(self) -> NoReturn:
        # Compiled code cannot raise. The space finds a pair that fails, and repeats it in Python.
        space = FunctionSpace(as_doubles(self.X), self._function, {})
        for _ in space.blocks(space.rows, threads_for(space.work(space.rows))):
            pass
        super().explain_overflow()


def takes_two_rows(function: Callable[..., Any], X: Matrix) -> bool:
    """Whether a kernel is a function of two rows, as opposed to two matrices."""
    # Heights that differ from the width keep a function of rows from passing for the other form.
    shape = (4, 5) if X.shape[1] in (2, 3) else (2, 3)
    first, second = (take_rows(X, np.arange(n) % X.shape[0]).astype(np.float64) for n in shape)

    def shape_of_result(a: Matrix, b: Matrix) -> tuple[int, ...] | None:
        try:
            with np.errstate(all="ignore"):
                return np.shape(function(a, b))
        except Exception:
            return None

    return shape_of_result(first, second) != shape and shape_of_result(*as_doubles(first)[:2]) == ()


def _require_room(height: int, width: int) -> None:
    cure = "Use a named kernel or a function of two rows that Numba compiles: those need no matrix."
    require_memory(8 * height * width, "The kernel matrix", cure)


def values_by_rows(function: Callable[..., Any], Q: Matrix, X: Matrix) -> Array:
    _require_room(Q.shape[0], X.shape[0])
    space, Q = FunctionSpace(as_doubles(X), function, {}), as_doubles(Q)
    return as_floats(space.matrix(Q, np.float64, threads_for(space.work(Q))), "kernel(x, y)")


def kernel_of_rows(function: Callable[..., Any], X: Matrix) -> Kernel:
    sample = as_doubles(X[:: 1 + X.shape[0] // 32])
    space = FunctionSpace(sample, function, {})
    space.matrix(sample, np.float64, 1)
    if space.compiled is None:
        return GramKernel(values_by_rows(function, X, X))
    return _CompiledKernel(X, function, space.compiled)


def count_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def values_by_matrices(function: Callable[..., Any], Q: Data, X: Data) -> Array:
    _require_room(*(shape := (count_rows(Q), count_rows(X))))
    values = function(Q, X)
    if np.shape(values) != shape:
        raise ValueError(
            f"The kernel must return a matrix of shape {shape} for two matrices, or a number for "
            f"two rows. It returned shape {np.shape(values)}."
        )
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return as_floats(as_matrix(values), "kernel(X, Y)")
