"""Frames of plain numbers, read without the checks that would cost most of a call."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from numpy.typing import NDArray

from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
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
        types: set[Any] = set(map(type, X.dtypes))
        return X.to_numpy() if all(each.is_float() or each.is_integer() for each in types) else None
    if (blocks := _blocks(X)) is None:
        return None
    return X.to_numpy() if len(blocks) == 1 else _gathered(blocks, X.shape)


def frame_columns(X: Any) -> list[NDArray[Any]] | None:
    """Views of a pandas frame's columns, each in its own dtype. None as for `frame_values`."""
    if (blocks := _blocks(X)) is None:
        return None
    columns: list[Any] = [None] * X.shape[1]
    for values, places in blocks:
        for column, place in zip(values, places.tolist(), strict=True):
            columns[place] = column
    return columns


def _blocks(X: Any) -> list[tuple[Any, Any]] | None:
    """The arrays in which pandas keeps a frame's columns, and the places of each one's columns."""
    # There is no public view of them, and even the list of dtypes outlasts a prediction.
    blocks = getattr(getattr(X, "_mgr", None), "blocks", None) if is_pandas(X) else None
    if not blocks or not all(is_native(block.values) for block in blocks):
        return None
    return [(block.values, block.mgr_locs.as_array) for block in blocks]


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
