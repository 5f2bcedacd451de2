# The named kernels, as functions of two rows' product and squared norms.

from cython cimport floating

from simd.elementary cimport d_exp, d_expm1
from simd.vector cimport D_LANES, d_load, d_madd, d_min, d_splat, d_store, d_widen, vd

cdef enum:
    LINEAR, POLYNOMIAL, RBF, SIGMOID

cdef struct Formula:
    int kind
    long long degree
    double gamma, coef0


cdef inline vd _power(vd base, long long degree) noexcept nogil:
    cdef vd result = d_splat(1)
    while degree:
        if degree & 1:
            result = result * base
        base = base * base
        degree >>= 1
    return result


cdef inline void apply_formula(
    Formula formula, const floating* products, double norm, const double* norms,
    Py_ssize_t count, double* out,
) noexcept nogil:
    """Kernel values from one row's products with others, in whole vectors."""
    cdef vd value, gamma = d_splat(formula.gamma), coef0 = d_splat(formula.coef0)
    cdef Py_ssize_t j
    if formula.kind == RBF:
        for j in range((count + D_LANES - 1) // D_LANES):
            value = d_splat(norm) + d_load(norms + j * D_LANES)
            value = d_madd(d_widen(products + j * D_LANES), d_splat(2), -value)
            d_store(out + j * D_LANES, d_exp(d_min(d_splat(0), gamma * value)))
    elif formula.kind != LINEAR:
        for j in range((count + D_LANES - 1) // D_LANES):
            value = d_madd(d_widen(products + j * D_LANES), gamma, coef0)
            if formula.kind == POLYNOMIAL:
                value = _power(value, formula.degree)
            else:
                value = d_expm1(d_min(d_splat(40), value + value))
                value = value / (value + d_splat(2))
            d_store(out + j * D_LANES, value)
