"""What a falling threshold takes from the sorted scores of two classes."""

from libc.stdint cimport int64_t

import numpy as np

ctypedef fused score_t:
    float
    double
    int64_t


def split_by(const score_t[:] values, const unsigned char[::1] chosen, score_t[::1] out):
    """Write the chosen values to the front of `out` and the rest, reversed, to its back."""
    cdef Py_ssize_t i, front = 0, back = values.shape[0] - 1
    cdef bint taken
    with nogil:
        # Writing to both ends spares a branch that cannot be predicted.
        for i in range(values.shape[0]):
            out[front] = out[back] = values[i]
            taken = chosen[i] != 0
            front += taken
            back -= not taken
    return front


def sweep(
    const score_t[::1] positives,
    const double[::1] positive_weights,
    const score_t[::1] negatives,
    const double[::1] negative_weights,
    score_t[::1] thresholds,
):
    """Write the distinct scores in falling order, and return the weight at or above each.

    The scores come in rising order. The weights are both given or both None. The result has a
    row for the positives and one for the negatives, and a column for each threshold written.
    """
    cdef Py_ssize_t p = positives.shape[0] - 1, n = negatives.shape[0] - 1, last = -1
    totals = np.empty((2, p + n + 2))
    cdef double[:, ::1] out = totals
    cdef double hits = 0, false_alarms = 0
    cdef bint positive, weighted = positive_weights is not None
    cdef score_t score, previous = 0
    with nogil:
        while p >= 0 or n >= 0:
            if p >= 0 and n >= 0:
                positive = positives[p] >= negatives[n]
                score = max(positives[p], negatives[n])
            else:
                positive = p >= 0
                score = positives[p] if positive else negatives[n]
            if not weighted:
                hits += positive
                false_alarms += not positive
            elif positive:
                hits += positive_weights[p]
            else:
                false_alarms += negative_weights[n]
            p -= positive
            n -= not positive
            last += (score != previous) | (last < 0)
            thresholds[last], out[0, last], out[1, last] = score, hits, false_alarms
            previous = score
    return totals[:, : last + 1]
