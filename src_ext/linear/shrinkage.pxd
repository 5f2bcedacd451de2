# Coordinate descent on a quadratic model plus an L1 penalty.

from libc.math cimport copysign, fabs


cdef inline double lowest(double now, double slope, double bend, double l1) noexcept nogil:
    """Where slope * (t - now) + bend * (t - now)^2 / 2 + l1 * |t| is lowest."""
    if not bend > 0:
        return 0 if l1 > fabs(slope) else now
    cdef double pull = bend * now - slope
    return 0 if fabs(pull) <= l1 else now - (slope + copysign(l1, pull)) / bend


cdef inline double sweep_model(
    const double* hessian, double* slopes, double* theta, const double* l1, Py_ssize_t size
) noexcept nogil:
    """Update `theta` and the `slopes` there. Return a lower bound on how far the model fell."""
    cdef Py_ssize_t i, j
    cdef double target, change, gain = 0
    for j in range(size):
        target = lowest(theta[j], slopes[j], hessian[j * size + j], l1[j])
        change, theta[j] = target - theta[j], target
        if change != 0:
            gain += hessian[j * size + j] * change * change / 2
            for i in range(size):
                slopes[i] += change * hessian[j * size + i]
    return gain
