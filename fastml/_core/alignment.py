"""Arrays at the addresses that kernels need."""

import math
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A float32 array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def aligned(value: Any, depth: int = 4) -> Any:
    """`value`, with its arrays at addresses that a kernel may read.

    Dask, like any pickle in parts, leaves them anywhere. Sparse matrices and our own objects have
    their attributes replaced by equal ones, in place.
    """
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy("K")
    if depth <= 0:
        return value
    kind = type(value)
    if isinstance(value, (tuple, list)):
        items = [aligned(each, depth - 1) for each in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return getattr(kind, "_make", kind)(items)
    elif isinstance(value, partial):
        keywords = {name: aligned(each, depth - 1) for name, each in value.keywords.items()}
        return partial(value.func, *aligned(value.args, depth), **keywords)
    elif isinstance(value, MethodType):
        return MethodType(value.__func__, aligned(value.__self__, depth - 1))
    elif sparse.issparse(value) or kind.__module__.startswith("fastml."):
        attributes = getattr(value, "__dict__", {})
        for name, old in list(attributes.items()):
            if (new := aligned(old, depth - 1)) is not old:
                attributes[name] = new
    return value
