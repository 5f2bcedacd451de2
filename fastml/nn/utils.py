"""Keras's helpers."""

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml.nn._random import set_random_seed

__all__ = ["set_random_seed", "to_categorical"]


def to_categorical(x: Data, num_classes: int | None = None) -> Array:
    """One-hot rows, for labels that are numbered from 0.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.utils.to_categorical([0, 2])
    array([[1., 0., 0.],
           [0., 0., 1.]], dtype=float32)
    """
    labels = np.asarray(x)
    labels = labels[..., 0] if labels.ndim > 1 and labels.shape[-1] == 1 else labels
    count = int(labels.max()) + 1 if num_classes is None else num_classes
    one_hot = labels[..., None] == np.arange(count)
    if (wrong := ~one_hot.any(axis=-1)).any():
        raise ValueError(f"The label {labels[wrong][0]} is not a whole number below {count}.")
    return one_hot.astype(np.float32)
