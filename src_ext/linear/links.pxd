# From a block of scores, `outputs` for each row, to labels or probabilities.
#
# One output stands for two classes. Blocks are padded, so that passes may run on whole vectors.

from libc.math cimport log

from linear.losses cimport d_sigmoid, logistic_terms
from simd.elementary cimport d_exp
from simd.vector cimport (
    D_LANES,
    d_load,
    d_load_first,
    d_lowest,
    d_max,
    d_splat,
    d_store,
    d_sum,
    d_zip_high,
    d_zip_low,
    vd,
)


cdef enum:
    TAIL = -37  # below this a sigmoid is an exponential, so a shift keeps the proportions


cdef inline void pick_labels(
    const double* scores, Py_ssize_t count, Py_ssize_t outputs, Py_ssize_t* labels
) noexcept nogil:
    """Of equal scores, the first wins."""
    cdef Py_ssize_t row, c, best
    cdef double top
    for row in range(count):
        if outputs == 1:
            labels[row] = scores[row] > 0
            continue
        best, top = 0, _largest(scores + row * outputs, outputs)
        for c in range(outputs - 1, -1, -1):
            best = c if scores[row * outputs + c] >= top else best
        labels[row] = best


cdef inline double _largest(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double top = values[0]
    cdef Py_ssize_t i
    cdef vd tops
    if count < D_LANES:
        for i in range(1, count):
            top = max(values[i], top)
        return top
    tops = d_load(values + count - D_LANES)
    for i from 0 <= i < count - D_LANES by D_LANES:
        tops = d_max(tops, d_load(values + i))
    return -d_lowest(-tops)


cdef inline vd _log_sigmoid(vd score) noexcept nogil:
    return -logistic_terms(d_splat(1), score).value


cdef inline void two_classes(
    const double* scores, Py_ssize_t count, bint logs, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef vd score, first, second
    for i from 0 <= i < count by D_LANES:
        score = d_load(scores + i)
        first = _log_sigmoid(-score) if logs else d_sigmoid(-score)
        second = _log_sigmoid(score) if logs else d_sigmoid(score)
        d_store(out + 2 * i, d_zip_low(first, second))
        d_store(out + 2 * i + D_LANES, d_zip_high(first, second))


cdef inline double _total(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, whole = count - count % D_LANES
    cdef vd total = d_load_first(values + whole, count - whole)
    for i from 0 <= i < whole by D_LANES:
        total += d_load(values + i)
    return d_sum(total)


cdef inline void many_classes(
    double* scores, Py_ssize_t count, Py_ssize_t outputs, bint one_vs_rest, bint logs, double* out
) noexcept nogil:
    """The scores' exponentials or sigmoids, scaled to sum to 1. The scores are overwritten."""
    cdef Py_ssize_t i, row, size = count * outputs
    cdef double top, total
    cdef vd score
    if one_vs_rest and logs:
        for i from 0 <= i < size by D_LANES:
            d_store(scores + i, _log_sigmoid(d_load(scores + i)))
        one_vs_rest = False
    for row in range(count):
        top = _largest(scores + row * outputs, outputs)
        if not one_vs_rest or top < TAIL:
            for i in range(row * outputs, (row + 1) * outputs):
                scores[i] = scores[i] - top + (TAIL if one_vs_rest else 0)
    for i from 0 <= i < size by D_LANES:
        score = d_load(scores + i)
        d_store(out + i, d_sigmoid(score) if one_vs_rest else d_exp(score))
    for row in range(count):
        total = _total(out + row * outputs, outputs)
        total = log(total) if logs else 1 / total
        for i in range(row * outputs, (row + 1) * outputs):
            out[i] = scores[i] - total if logs else out[i] * total
