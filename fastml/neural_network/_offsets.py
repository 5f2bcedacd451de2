"""Offsets that float32 could not carry, which are taken off X and y before the engine sees them.

That changes only the first and last biases, so the objective is the same.
"""

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, as_doubles, take_rows
from fastml._core.runtime.memory import require_memory

# A mean is taken off if it is this many times the spread, and this many times 1.
_FAR = 1e3


def sample_of(values: Matrix, rows: Array) -> Matrix:
    return take_rows(values, rows[:: len(rows) // 256 + 1])


def far_means(values: Matrix, rows: Array) -> Array | None:
    """The means of the columns that lie far from zero, and 0 for the others. None if none does."""
    if not isinstance(values, np.ndarray) or len(rows) < 2 or abs(values[rows[0]]).max() < _FAR:
        return None
    sample = as_doubles(sample_of(values, rows))
    steps = sample - sample[0]
    means = sample[0] + steps.mean(axis=0)
    far = abs(means) > _FAR * np.maximum(steps.std(axis=0), 1)
    return means * far if far.any() else None


def without(offsets: Array | None, values: Matrix) -> Matrix:
    if offsets is None:
        return values
    require_memory(8 * values.shape[0] * len(offsets), "A centred copy of X", "Standardise X.")
    return (values if isinstance(values, np.ndarray) else values.toarray()) - offsets


def moved_biases(
    coefs: list[Array], biases: list[Array], of_X: Array | None, of_y: Array | None, sign: int
) -> list[Array]:
    """From the biases for X and y to those for the centred ones, or back if `sign` is -1."""
    biases = list(biases)
    if of_y is not None:
        biases[-1] = biases[-1] - sign * of_y
    if of_X is not None:
        biases[0] = biases[0] + sign * (of_X @ coefs[0])
    return biases
