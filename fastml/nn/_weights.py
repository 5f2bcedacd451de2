"""A layer's weights, stored as the kernels read them."""

import math
from typing import Any

import numpy as np

from fastml._core.arrays import Array, Data
from fastml._kernels.nn_stage import pitch
from fastml.nn.regularizers import L2

_LINE = 16  # floats


def aligned_zeros(size: int) -> Array:
    room = np.zeros(size + _LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % _LINE
    return room[start : start + size]


def aligned_copy(values: Array) -> Array:
    copy = aligned_zeros(len(values))
    copy[:] = values
    return copy


class Weight:
    """A float32 array that a layer owns. Compiled networks point at it, so it never moves.

    Attributes
    ----------
    storage : ndarray
        Flat, aligned and zero-padded. Rows of the last axis lie `pitch` apart: whole cache lines
        if the weight is `padded`, and otherwise end to end.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        name: str,
        *,
        trainable: bool = True,
        regularizer: L2 | None = None,
        padded: bool = False,
    ) -> None:
        self.shape, self.name = tuple(shape), name
        self.trainable, self.regularizer = trainable, regularizer
        width = shape[-1] if shape else 1
        self.pitch = pitch(width) if padded else width
        self.storage = aligned_zeros(-(-math.prod(shape[:-1]) * self.pitch // _LINE) * _LINE)

    def view_of(self, storage: Array) -> Array:
        """The values of an array that is laid out as `storage` is, in this weight's shape."""
        rows = storage[: math.prod(self.shape[:-1]) * self.pitch]
        if not self.shape:
            return rows.reshape(())
        return rows.reshape(*self.shape[:-1], self.pitch)[..., : self.shape[-1]]

    @property
    def value(self) -> Array:
        """A view, through which the weight can be changed."""
        return self.view_of(self.storage)

    def numpy(self) -> Array:
        return self.value.copy()

    def assign(self, values: Data) -> None:
        if np.shape(values) != self.shape:
            raise ValueError(
                f"The weight {self.name!r} has shape {self.shape}. Got {np.shape(values)}."
            )
        self.value[...] = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Weight {self.name!r} shape={self.shape}, value={self.value!r}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, storage=aligned_copy(state["storage"]))
