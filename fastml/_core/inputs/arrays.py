"""From the user's data to the matrices that kernels read."""

import math
import reprlib
from functools import partial
from typing import Any, TypeAlias

import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array

from fastml._core.dask.blocks import Blocks, refuse_dask
from fastml._core.inputs.plain_frames import frame_values, is_native
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.layout import copy_floats, is_canonical
from fastml._kernels.magnitude import largest_magnitude

Array: TypeAlias = NDArray[Any]
# An array, a list, a SciPy sparse matrix or a data frame.
Data: TypeAlias = Any
# A NumPy array or a SciPy CSR array, of two dimensions; or, in a fit that takes Dask input,
# `Blocks` of them. Its `size` counts the stored values.
Matrix: TypeAlias = Any

# Between these, sums of squares neither overflow nor vanish in float64.
SMALLEST, LARGEST = 1e-140, 1e140
_INDEX_LIMIT = np.iinfo(np.intc).max
# NumPy copies this many in the time that a kernel takes to start.
_FEW_VALUES = 2048


def is_plain(X: Data) -> bool:
    """Whether X is a non-empty, numeric NumPy matrix, which needs no slower validation."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def refuse_masked(values: Data, name: str) -> None:
    """Call this before ``np.asarray``, which would uncover the hidden values."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Fill them, or drop their rows.")


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) or (isinstance(X, Blocks) and X.density is None)


def require_dense(X: Data, who: str, name: str = "X") -> Data:
    if sparse.issparse(X) or (isinstance(X, Blocks) and not is_dense(X)):
        raise TypeError(f"{who} does not take sparse {name}. Pass {name}.toarray().")
    return X


def _is_plain_csr(X: Data) -> bool:
    return (
        type(X) in (sparse.csr_array, sparse.csr_matrix)
        and X.ndim == 2
        and X.dtype.kind in "fiub"
        and X.dtype.isnative
        and 0 < X.shape[0] == len(X.indptr) - 1
        and 0 < X.shape[1] <= _INDEX_LIMIT
        and X.data.shape == X.indices.shape
        and X.indices.dtype == X.indptr.dtype == np.intc
        and X.indices.flags.contiguous
        and X.indptr.flags.contiguous
        and is_canonical(X.indices, X.indptr, X.shape[1])
    )


def as_matrix(X: Data, name: str = "X") -> Matrix:
    """A numeric array or canonical CSR array, with the dtype and layout that the user gave."""
    if is_plain(X) or isinstance(X, Blocks):
        return X
    if _is_plain_csr(X):
        # A new wrapper, so that nothing cached on the user's is trusted or changed. SciPy's
        # constructor would repeat the checks, which take longer than a prediction for one row.
        wrapper = object.__new__(sparse.csr_array)
        vars(wrapper).update(vars(X))
        wrapper.has_canonical_format = True
        return wrapper
    refuse_dask(X)
    if is_plain(values := frame_values(X)):
        return values
    refuse_masked(X, name)
    try:
        matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=name)
        X = matrix.astype(np.float64) if matrix.dtype.kind == "O" else matrix
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(
            f"{name} has text{_in_columns(X)}: {error}. Encode it with OneHotEncoder in a "
            "ColumnTransformer, or use trees or boosting, which take text as it is."
        ) from None
    if X.dtype.kind not in "fiub":
        raise ValueError(f"{name} has dtype {X.dtype}. Convert it to numbers.")
    return X if isinstance(X, np.ndarray) else _canonical(X, name)


def _in_columns(X: Data) -> str:
    if not narwhals.dependencies.is_into_dataframe(X):
        return ""
    text = narwhals.String, narwhals.Categorical, narwhals.Enum, narwhals.Object
    names = [name for name, dtype in narwhals.from_native(X).schema.items() if dtype in text]
    return f" in the columns {reprlib.repr(names)}"


def _canonical(X: Matrix, name: str) -> Matrix:
    if X.shape[1] > _INDEX_LIMIT:
        raise ValueError(f"Sparse {name} may have at most {_INDEX_LIMIT:,} columns.")
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    X.check_format()
    if X.nnz <= _INDEX_LIMIT:
        X.indices, X.indptr = (part.astype(np.intc, copy=False) for part in (X.indices, X.indptr))
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def csr_class() -> Any:
    """The class of sparse results, which scikit-learn's configuration chooses."""
    return sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix


def precision_of(*matrices: Matrix) -> type[np.floating]:
    """The dtype of results: float32 from float32 alone, and otherwise float64."""
    return np.float32 if all(X.dtype.char == "f" for X in matrices) else np.float64


def _copy(X: Array, out: Array) -> float | None:
    """Fill a C-ordered array. Return the largest magnitude, if that was seen on the way."""
    if X.size < _FEW_VALUES or not is_native(X) or out.dtype.char not in "fd":
        out[:] = X
        return None
    if X.flags.c_contiguous:
        X, out = X.reshape(1, -1), out.reshape(1, -1)
    return copy_floats(X, out, threads_for(2 * X.size))


def c_ordered(X: Array, dtype: type[np.floating] | None = None) -> Array:
    """A C-ordered copy, in another float type if one is given."""
    _copy(X, out := np.empty(X.shape, dtype or X.dtype))
    return out


def empty_result(shape: tuple[int, ...], dtype: Any, cure: str, order: Any = "C") -> Array:
    """An empty array, unless it cannot fit."""
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, "The result", cure)
    return np.empty(shape, dtype, order)


def float_type(X: Matrix) -> type[np.floating]:
    """The narrower float type that holds X exactly."""
    return np.float32 if X.dtype.char == "f" or X.dtype.itemsize <= 2 else np.float64


def _laid_out(X: Matrix, name: str) -> tuple[Matrix, float | None]:
    """X as kernels read it, and its largest magnitude if copying showed that."""
    dtype, dense = float_type(X), isinstance(X, np.ndarray)
    if X.dtype == dtype and (not dense or (X.flags.c_contiguous and X.flags.aligned)):
        return X, None
    require_memory(
        X.size * np.dtype(dtype).itemsize,
        f"A floating-point copy of {name}",
        "Pass a C-ordered float32 or float64 array, which is not copied, or fewer rows.",
    )
    if not dense:
        return X.astype(dtype), None
    out = np.empty(X.shape, dtype)
    return out, _copy(X, out)


def as_float_layout(X: Matrix, name: str = "X") -> Matrix:
    """As `as_floats`, without looking at the values."""
    return _laid_out(X, name)[0]


def as_floats(
    X: Matrix, name: str = "X", *, allow_nan: bool = False, whole: bool = False
) -> Matrix:
    """A checked, C-ordered matrix of the narrower float type that holds X exactly.

    Kernels compute in float64 from either type. If X is a `whole` data set, and not a batch of
    queries, its values must not all be vanishingly small.
    """
    if isinstance(X, Blocks):
        check = partial(as_floats, name=name, allow_nan=allow_nan)
        X = X.map(check).described(float_type(X)).cache()
        # One ordinary block shows that X is not all tiny.
        if whole and X.only([0]).reduce(_largest, max) < SMALLEST:
            _require_summable(X.reduce(_largest, max), name, whole)
        return X
    X, largest = _laid_out(X, name)
    if largest is None:
        largest = largest_magnitude(X, threads_for(X.size // 4))
    if math.isnan(largest):
        if not allow_nan:
            raise ValueError(
                f"Input {name} contains NaN. Drop those rows, or fill them in with an imputer "
                "such as sklearn.impute.SimpleImputer."
            )
        stored = X if isinstance(X, np.ndarray) else X.data
        largest = max(abs(end.reduce(stored, None, initial=0).item()) for end in (np.fmin, np.fmax))
    if largest == math.inf:
        raise ValueError(f"Input {name} contains infinity. Drop or clip those values.")
    _require_summable(largest, name, whole)
    return X


def _largest(block: Matrix) -> float:
    return largest_magnitude(block, 1)


def _require_summable(largest: float, name: str, whole: bool) -> None:
    if largest > LARGEST or (whole and 0 < largest < SMALLEST):
        raise ValueError(
            f"The largest magnitude in {name} is {largest:.3g}, whose square is beyond what "
            f"float64 can sum. Rescale {name} to between {SMALLEST:g} and {LARGEST:g}."
        )


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """``X[start:stop]``, without the copy that SciPy makes of a whole matrix."""
    return X if start == 0 and stop >= X.shape[0] else X[start:stop]


def take_rows(X: Matrix, rows: Array) -> Matrix:
    """Of `Blocks`, the rows come here."""
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def rows_at(X: Matrix, rows: Array) -> Matrix:
    """As `take_rows`, for rising numbers. Of `Blocks`, the rows stay where they are."""
    return X.select(rows) if isinstance(X, Blocks) else X[rows]


def columns_of(X: Matrix, columns: Any) -> Matrix:
    """A copy of the columns at these positions, C-ordered if X is dense."""
    if isinstance(X, Blocks):
        return X.map(columns_of, columns).described(X.dtype, (len(columns),))
    return X.take(columns, axis=1) if isinstance(X, np.ndarray) else X[:, columns]


def as_doubles(X: Matrix) -> Array:
    """A few rows, such as centres, as a dense float64 array."""
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)
