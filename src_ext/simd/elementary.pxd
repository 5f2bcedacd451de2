# Vector exp and log, within three units in the last place.
#
# The series are summed in pairs of terms (Estrin's scheme), because a stochastic step waits for
# each result, and Horner's rule would be three times as long a chain.

from libc.math cimport M_LN2, M_LOG2E, M_SQRT2

from simd.vector cimport d_exponent, d_if_less, d_madd, d_min, d_power_of_two, d_splat, vd


cdef inline vd _cubic(vd x, vd square, double a, double b, double c, double d) noexcept nogil:
    return d_madd(d_madd(d_splat(d), x, d_splat(c)), square, d_madd(d_splat(b), x, d_splat(a)))


cdef inline vd _exp_series(vd x, vd* whole, vd* rest) noexcept nogil:
    """Split x into n log(2) + r, with |r| <= log(2) / 2, and return (exp(r) - 1) / r."""
    cdef vd rounder = d_splat(6755399441055744.0), bounded = d_min(d_splat(710), x)
    cdef vd n = d_madd(bounded, d_splat(M_LOG2E), rounder) - rounder
    # The first part of log(2) has 32 bits.
    cdef vd r = d_madd(n, d_splat(-0.6931471803691238), bounded)
    r = d_madd(n, d_splat(-1.9082149292705877e-10), r)
    cdef vd r2 = r * r
    cdef vd r4 = r2 * r2
    cdef vd low = _cubic(r, r2, 1, 1. / 2, 1. / 6, 1. / 24)
    cdef vd middle = _cubic(r, r2, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320)
    cdef vd high = _cubic(r, r2, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600)
    whole[0], rest[0] = n, r
    return d_madd(high, r4 * r4, d_madd(middle, r4, low))


cdef inline vd d_exp(vd x) noexcept nogil:
    """Zero below -707, so that no result is denormal. Infinity and NaN are passed on."""
    cdef vd n, r
    cdef vd series = _exp_series(x, &n, &r)
    cdef vd twice = d_madd(series, r + r, d_splat(2))
    return d_if_less(x, d_splat(-707), d_splat(0), twice * d_power_of_two(n - d_splat(1)))


cdef inline vd d_expm1(vd x) noexcept nogil:
    """exp(x) - 1, within eight units in the last place."""
    cdef vd n, r
    cdef vd series = _exp_series(d_if_less(x, d_splat(-40), d_splat(-40), x), &n, &r)
    cdef vd half = d_power_of_two(n - d_splat(1))
    return d_splat(2) * d_madd(series * r, half, half - d_splat(0.5))


cdef inline vd _log_of_parts(vd exponent, vd excess) noexcept nogil:
    """log(2^exponent (1 + excess)), where 1 + excess is within a factor of sqrt(2) of 1."""
    # log(1 + f) = 2 atanh(s), with s = f / (2 + f); and 2 s = f - f s.
    cdef vd s = excess / (excess + d_splat(2))
    cdef vd z = s * s
    cdef vd z2 = z * z
    cdef vd z4 = z2 * z2
    cdef vd low = _cubic(z, z2, 2. / 3, 2. / 5, 2. / 7, 2. / 9)
    cdef vd high = _cubic(z, z2, 2. / 11, 2. / 13, 2. / 15, 2. / 17)
    cdef vd series = d_madd(d_madd(d_splat(2. / 19), z4, high), z4, low)
    return d_madd(exponent, d_splat(M_LN2), d_madd(s, series * z - excess, excess))


cdef inline vd d_log(vd x) noexcept nogil:
    """For x from 1e-307 to 1e307."""
    cdef vd exponent = d_exponent(x * d_splat(M_SQRT2))
    return _log_of_parts(exponent, d_madd(x, d_power_of_two(-exponent), d_splat(-1)))


cdef inline vd d_log1p(vd x) noexcept nogil:
    """log(1 + x), for x above -1 and up to 1e307."""
    cdef vd exponent = d_exponent((x + d_splat(1)) * d_splat(M_SQRT2))
    cdef vd scale = d_power_of_two(-exponent)
    return _log_of_parts(exponent, d_madd(x, scale, scale - d_splat(1)))
