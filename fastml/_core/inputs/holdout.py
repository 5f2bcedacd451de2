"""Setting rows aside to judge a fit by."""

import math
from numbers import Integral

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._kernels.shuffling import shuffle


def split_rows(
    order: Array, classes: Array | None, fraction: float, seed: int
) -> tuple[Array, Array]:
    """The rows to train on and a random share, or count, to hold out, each class in proportion."""
    n_held = int(fraction) if isinstance(fraction, Integral) else math.ceil(fraction * len(order))
    if n_held >= len(order):
        raise ValueError(
            f"validation_fraction={fraction} leaves none of the n_samples={len(order)} rows to "
            "train on. Lower it, pass more rows, or set early_stopping=False."
        )
    dealt = order.copy()
    shuffle(dealt, seed, 0)
    if classes is not None:
        codes = classes.astype(np.min_scalar_type(int(classes.max())))
        dealt = dealt[np.argsort(codes[dealt], kind="stable")]
    held = np.zeros(order[-1] + 1, bool)
    spacing = len(order) / max(n_held, 1)
    held[dealt[((np.arange(n_held) + 0.5) * spacing).astype(np.intp)]] = True
    return order[~held[order]], np.flatnonzero(held)
