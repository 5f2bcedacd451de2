# The losses of one score, with their first two derivatives in that score, and the softmax.
#
# Classification losses take targets of -1 and 1. Everything is inline, so the terms that a caller
# does not read are never computed. fastml/_core/maths/losses.py has the names and formulas.

from libc.math cimport INFINITY

from simd.elementary cimport d_exp, d_log1p
from simd.vector cimport (
    D_LANES,
    d_abs,
    d_if_less,
    d_load,
    d_lowest,
    d_max,
    d_min,
    d_splat,
    d_store,
    d_sum,
    vd,
)


# In the order of `Kind` in fastml/_core/maths/losses.py.
cdef enum:
    SQUARED_ERROR
    HUBER
    EPSILON_INSENSITIVE
    SQUARED_EPSILON_INSENSITIVE
    LOGISTIC
    HINGE
    SQUARED_HINGE
    MODIFIED_HUBER
    USER

# Writes the value, gradient and Hessian. If it fails they are NaN, and `failure` records where.
ctypedef void (*UserLoss)(double y, double score, double* terms, double* failure) noexcept nogil

cdef struct Loss:
    int kind
    double threshold  # the regression losses' epsilon, or the margin that a hinge asks for
    UserLoss function
    double* failure

cdef struct VectorTerms:
    vd value, gradient, hessian


cdef inline Loss read_loss(loss) except *:
    """From a `fastml._core.maths.losses.Loss`, which the caller keeps alive."""
    return Loss(
        loss.kind, loss.threshold, <UserLoss><size_t>loss.address,
        <double*><size_t>loss.failure.ctypes.data,
    )


cdef inline VectorTerms _terms(vd value, vd gradient, vd hessian) noexcept nogil:
    cdef VectorTerms terms
    terms.value, terms.gradient, terms.hessian = value, gradient, hessian
    return terms


cdef inline vd d_sigmoid(vd score) noexcept nogil:
    cdef vd one = d_splat(1), small = d_exp(-d_abs(score))
    return d_if_less(score, d_splat(0), small, one) / (one + small)


cdef inline VectorTerms logistic_terms(vd y, vd score) noexcept nogil:
    cdef vd zero = d_splat(0), one = d_splat(1), margin = y * score
    cdef vd small = d_exp(-d_abs(score))
    cdef vd likelier = one / (one + small)
    cdef vd rarer = small * likelier
    return _terms(
        d_log1p(small) - d_min(zero, margin),
        -y * d_if_less(margin, zero, likelier, rarer),
        likelier * rarer,
    )


cdef inline VectorTerms _regression_terms(int kind, vd epsilon, vd error) noexcept nogil:
    cdef vd zero = d_splat(0), one = d_splat(1), half = d_splat(0.5)
    if kind == SQUARED_ERROR:
        return _terms(half * error * error, error, one)
    cdef vd clipped = d_min(epsilon, d_max(-epsilon, error))
    cdef vd beyond = error - clipped, outside = d_if_less(epsilon, d_abs(error), one, zero)
    if kind == HUBER:
        return _terms(clipped * (error - half * clipped), clipped, one - outside)
    if kind == EPSILON_INSENSITIVE:
        return _terms(d_abs(beyond), d_if_less(error, zero, -outside, outside), zero)
    return _terms(beyond * beyond, beyond + beyond, outside + outside)


cdef inline VectorTerms hinge_terms(int kind, vd threshold, vd y, vd score) noexcept nogil:
    cdef vd zero = d_splat(0), two = d_splat(2), margin = y * score
    cdef vd short_by = d_max(zero, threshold - margin)
    if kind == HINGE:
        # A slope at the corner lets a perceptron leave its start, where every margin is zero.
        return _terms(short_by, d_if_less(threshold, margin, zero, -y), zero)
    cdef vd hessian = d_if_less(zero, short_by, two, zero)
    if kind == SQUARED_HINGE:
        return _terms(short_by * short_by, -two * y * short_by, hessian)
    cdef vd clipped = d_min(two, short_by)
    return _terms(
        clipped * (two * short_by - clipped),
        -two * y * clipped,
        d_if_less(two, short_by, zero, hessian),
    )


cdef inline VectorTerms _user_terms(Loss loss, vd y, vd score, int lanes) noexcept nogil:
    cdef double given[2][D_LANES]
    cdef double found[3][D_LANES]
    cdef double terms[3]
    cdef int lane, i
    d_store(given[0], y)
    d_store(given[1], score)
    for i in range(3):
        d_store(found[i], d_splat(0))
    for lane in range(lanes):
        loss.function(given[0][lane], given[1][lane], terms, loss.failure)
        for i in range(3):
            found[i][lane] = terms[i]
    return _terms(d_load(found[0]), d_load(found[1]), d_load(found[2]))


cdef inline VectorTerms vector_terms(Loss loss, vd y, vd score, int lanes) noexcept nogil:
    """The terms of the first `lanes` samples. The caller must discard the other lanes."""
    if loss.kind == LOGISTIC:
        return logistic_terms(y, score)
    if loss.kind < LOGISTIC:
        return _regression_terms(loss.kind, d_splat(loss.threshold), score - y)
    if loss.kind < USER:
        return hinge_terms(loss.kind, d_splat(loss.threshold), y, score)
    return _user_terms(loss, y, score, lanes)


cdef inline void softmax_block(
    double* scores, Py_ssize_t count, Py_ssize_t width, double* largest, double* sums
) noexcept nogil:
    """Turn each sample's scores into probabilities p, and write sum(exp(score - largest)).

    The scores are padded with minus infinity to a `width` of whole vectors. The loss for class c is
    log(sum) + largest - score[c], its gradient p - onehot(c), and its Hessian diag(p) - p p'.
    """
    cdef vd part
    cdef Py_ssize_t i, k
    # Each stage goes through all samples, so that their chains of latencies overlap.
    for i in range(count):
        part = d_load(scores + i * width)
        for k from i * width + D_LANES <= k < (i + 1) * width by D_LANES:
            part = d_max(part, d_load(scores + k))
        largest[i] = -d_lowest(-part)
    for i in range(count):
        for k from i * width <= k < (i + 1) * width by D_LANES:
            d_store(scores + k, d_exp(d_load(scores + k) - d_splat(largest[i])))
    for i in range(count):
        part = d_load(scores + i * width)
        for k from i * width + D_LANES <= k < (i + 1) * width by D_LANES:
            part += d_load(scores + k)
        sums[i] = d_sum(part)
    for i in range(count):
        part = d_splat(1 / sums[i])
        for k from i * width <= k < (i + 1) * width by D_LANES:
            d_store(scores + k, d_load(scores + k) * part)


cdef inline double softmax(double* scores, Py_ssize_t width, double* largest) noexcept nogil:
    """`softmax_block` for one sample, returning its sum."""
    cdef double total
    softmax_block(scores, 1, width, largest, &total)
    return total
