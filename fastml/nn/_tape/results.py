"""Results on which a Keras script may call ``.numpy()``."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array


class Values(np.ndarray):
    """An array like any other. Arithmetic on it gives plain arrays and numbers."""

    def numpy(self) -> Array:
        return np.asarray(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(self.numpy())


class Number(float):
    def numpy(self) -> np.float64:
        return np.float64(self)


def as_result(values: Any) -> Any:
    """Anything but a plain array, such as a tensor or a frame, is left as it is."""
    return values.view(Values) if type(values) is np.ndarray else values
