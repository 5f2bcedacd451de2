"""What each column adds to a distance that the kernels compute."""

from enum import IntEnum

import numpy as np

from fastml._core.inputs.arrays import Array


class Term(IntEnum):
    """The values of ``Term`` in src_ext/distance/terms.pxd."""

    SQUARE = 0
    ABSOLUTE = 1
    MAXIMUM = 2
    POWER = 3
    UNEQUAL = 4
    PRODUCT = 5
    PRESENT_SQUARE = 6


# The exponent of `Term.POWER`, then each column's weight. Other terms read neither.
NO_POWER = np.zeros(1)


def square_root(reduced: Array) -> Array:
    return np.sqrt(reduced, out=reduced)
