"""Arrays at the addresses that kernels need."""

import copy
import gc
import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray


def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A float32 array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _is_data(value: Any) -> bool:
    return not isinstance(value, (type, FunctionType, ModuleType))


def aligned(value: Any, opens: Callable[[Any], bool] = _is_data) -> Any:
    """`value`, with its arrays at addresses that a kernel may read.

    Dask, like any pickle in parts, leaves them anywhere. They are sought in all that `opens`
    accepts. Only the unaligned ones, and what holds them, are copied.
    """
    kept: dict[int, Any] = {}

    def must_move(each: Any) -> bool:
        if id(each) in kept:
            return False
        kept[id(each)] = each
        if isinstance(each, np.ndarray):
            moves = not each.flags.aligned
        else:
            moves = opens(each) and sum(map(must_move, gc.get_referents(each))) > 0
        if moves:
            del kept[id(each)]
        return moves

    return copy.deepcopy(value, kept) if must_move(value) else value
