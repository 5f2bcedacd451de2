"""A layer's weights, stored as the kernels read them."""

import math
from typing import Any

import numpy as np

from fastml._core.checks import ANY, Check, Shape
from fastml._core.inputs.arrays import Array
from fastml._core.runtime.alignment import aligned_zeros
from fastml._kernels.nn_stage import pitch
from fastml.nn._tape.tensor import Variable
from fastml.nn.regularizers import L2

_LINE = 16  # floats


class Weight(Variable):
    """A float32 array that a layer owns. Compiled networks point at it, so it never moves.

    Attributes
    ----------
    storage : ndarray
        Flat, aligned and zero-padded. Rows of the last axis lie `pitch` apart: whole cache lines
        if the weight is `padded`, and otherwise end to end.
    """

    _caches = ("shape", "pitch", "storage")
    shape: tuple[int, ...] = ()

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
        self.trainable, self.regularizer, self.padded = trainable, regularizer, padded
        width = shape[-1] if shape else 1
        self.pitch = pitch(width) if padded else width
        self.storage = aligned_zeros((-(-math.prod(shape[:-1]) * self.pitch // _LINE) * _LINE,))

    def view_of(self, storage: Array) -> Array:
        """The values of an array that is laid out as `storage` is, in this weight's shape."""
        rows = storage[: math.prod(self.shape[:-1]) * self.pitch]
        if not self.shape:
            return rows.reshape(())
        return rows.reshape(*self.shape[:-1], self.pitch)[..., : self.shape[-1]]

    @property
    def value(self) -> Array:  # type: ignore[override]
        """A view, through which the weight can be changed."""
        return self.view_of(self.storage)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"values": np.array(self.value)}

    def _reopen(self, check: Check) -> None:
        check.array(np.float32, (ANY,) * np.ndim(vars(self)["values"]), "values")
        check.instance(L2 | None, "regularizer")
        values = vars(self).pop("values")
        settings = {name: getattr(self, name) for name in ("trainable", "regularizer", "padded")}
        Weight.__init__(self, values.shape, self.name, **settings)
        self.value[...] = values


def check_weight(check: Check, weight: Any, shape: Shape, padded: bool = False) -> Shape:
    """Check that a loaded layer's weight is laid out as its kernel expects."""
    check.that(isinstance(weight, Weight) and weight.padded == padded, "a weight is not one")
    return check.numbers(shape, weight=weight.value)
