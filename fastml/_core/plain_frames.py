"""Frames of plain numbers, read without the checks that would cost most of a call."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.threads import threads_for
from fastml._kernels.layout import gather_floats


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def is_native(values: Any) -> bool:
    """Whether this is an array of numbers that a kernel can convert."""
    return (
        type(values) is np.ndarray
        and values.dtype.char in "?bhilqBHILQfd"
        and values.dtype.isnative
        and values.flags.aligned
    )


def column_names(X: Any) -> list[Any] | None:
    """Those of a pandas or Polars frame."""
    if is_pandas(X):
        return X.columns.tolist()
    return X.columns if is_polars_dataframe(X) else None


def frame_values(X: Any) -> NDArray[Any] | None:
    """A frame's numbers in their common dtype, or None if it holds anything else or is no frame."""
    if is_polars_dataframe(X):
        types = set(map(type, X.dtypes))
        return X.to_numpy() if all(each.is_float() or each.is_integer() for each in types) else None
    # pandas has no public view of its arrays, and even its list of dtypes outlasts a prediction.
    blocks = getattr(getattr(X, "_mgr", None), "blocks", None) if is_pandas(X) else None
    if not blocks or not all(is_native(block.values) for block in blocks):
        return None
    if len(blocks) == 1:
        return X.to_numpy()
    return _gathered([(block.values, block.mgr_locs.as_array) for block in blocks], X.shape)


def _gathered(blocks: list[tuple[Any, Any]], shape: tuple[int, int]) -> NDArray[Any]:
    """Floats go straight into C order, which spares a second copy."""
    dtype, size = np.result_type(*{values.dtype for values, _ in blocks}), shape[0] * shape[1]
    require_memory(size * dtype.itemsize, "The frame as one array", "Pass fewer rows.")
    out = np.empty(shape, dtype, "C" if dtype.kind == "f" else "F")
    if dtype.kind == "f":
        gather_floats(blocks, out, threads_for(2 * size))
    else:
        for values, places in blocks:
            out.T[places] = values
    return out
