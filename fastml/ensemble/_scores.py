"""From an ensemble's scores, (rows, n_scores), to answers. One score stands for two classes."""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.threads import threads_for
from fastml._kernels.chances import fill_chances


def flat(scores: Array) -> Array:
    """A single score for each row as a vector."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def chances(scores: Array) -> Array:
    """Each class's probability: the sigmoid of one score, or the softmax of several."""
    out = np.empty((len(scores), max(scores.shape[1], 2)))
    fill_chances(np.ascontiguousarray(scores), out, threads_for(8 * scores.size))
    return out


def likeliest(classes: Array, scores: Array) -> Array:
    """The class with the highest score, and the first among equals."""
    if scores.size == 1:  # NumPy's calls would add a third to the time of a one-row prediction
        return (classes[1:2] if scores.item() > 0 else classes[:1]).copy()
    return classes.take(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1))
