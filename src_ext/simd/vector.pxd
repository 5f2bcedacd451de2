# The vector types of simd.h. Cython takes them for scalars, so declare every vector local,
# and never mix one with a literal: broadcast it with a splat.

from cython cimport floating


cdef extern from "simd.h" nogil:
    ctypedef float vf
    ctypedef double vd
    ctypedef int vi

    enum:
        F_LANES
        D_LANES
        TILE_ROWS
        TILE_VECTORS

    double madd(double a, double b, double c)  # a * b + c, rounded as d_madd rounds it

    vf f_load(const float* source)
    void f_store(float* target, vf a)
    vf f_splat(float value)
    vf f_madd(vf a, vf b, vf c)
    vf f_min(vf a, vf b)  # min and max give b where either is NaN
    vf f_max(vf a, vf b)
    vf f_abs(vf a)
    vf f_sqrt(vf a)
    vf f_if_less(vf a, vf b, vf yes, vf no)
    unsigned f_at_most(vf a, vf b)  # one bit for each lane where a <= b
    float f_sum(vf a)
    float f_lowest(vf a)

    vd d_load(const double* source)
    vd d_load_floats(const float* source)
    vd d_load_first(const double* source, int count)  # 0 to D_LANES values, then zeros
    vd d_load_first_floats(const float* source, int count)
    vd d_gather(const double* source, const Py_ssize_t* offsets)
    vd d_gather_floats(const float* source, const Py_ssize_t* offsets)
    void d_store(double* target, vd a)
    void d_store_floats(float* target, vd a)
    vd d_splat(double value)
    vd d_madd(vd a, vd b, vd c)
    vd d_min(vd a, vd b)
    vd d_max(vd a, vd b)
    vd d_abs(vd a)
    vd d_sqrt(vd a)
    vd d_if_less(vd a, vd b, vd yes, vd no)
    unsigned d_at_most(vd a, vd b)
    double d_sum(vd a)
    double d_lowest(vd a)
    double d_first(vd a)
    vd d_power_of_two(vd n)  # for whole n from -1022 to 1023
    vd d_exponent(vd a)  # floor(log2(a)), for positive, normal a
    vd d_shift_in(vd a, vd b)  # the last lane of a, then all of b but its last
    vd d_running_sum(vd a)  # each lane plus those before it
    vd d_splat_last(vd a)
    vd d_zip_low(vd a, vd b)  # the first halves of a and b, interleaved
    vd d_zip_high(vd a, vd b)

    vi i_load(const int* source)
    void i_store(int* target, vi a)
    vi i_splat(int value)
    vi i_madd_pairs(vi a, vi b, vi c)  # c + the dot product of the two int16 in each lane
    unsigned i_less(vi a, vi b)
    vi i_count_less(vi a, vi b, vi c)  # c, plus 1 where a < b
    void i_store_chosen(int* target, vi a, unsigned bits)  # packed, but may write a whole vector

    int lowest_bit "__builtin_ctz"(unsigned bits)
    int count_bits "__builtin_popcount"(unsigned bits)
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline vd d_widen(const floating* source) noexcept nogil:
    """Load D_LANES values of either precision as doubles."""
    if floating is float:
        return d_load_floats(source)
    else:
        return d_load(source)


cdef inline vd d_widen_first(const floating* source, int count) noexcept nogil:
    """As `d_widen`, reading only `count` values. The other lanes are zero."""
    if floating is float:
        return d_load_first_floats(source, count)
    else:
        return d_load_first(source, count)


cdef inline void d_narrow(floating* target, vd a) noexcept nogil:
    if floating is float:
        d_store_floats(target, a)
    else:
        d_store(target, a)


cdef inline void _zip_halves(vd* tile) noexcept nogil:
    cdef vd zipped[D_LANES]
    cdef int i
    for i in range(D_LANES // 2):
        zipped[2 * i] = d_zip_low(tile[i], tile[i + D_LANES // 2])
        zipped[2 * i + 1] = d_zip_high(tile[i], tile[i + D_LANES // 2])
    for i in range(D_LANES):
        tile[i] = zipped[i]


cdef inline void d_transpose(vd* tile) noexcept nogil:
    """Transpose D_LANES vectors in place."""
    _zip_halves(tile)
    if D_LANES > 2:
        _zip_halves(tile)
    if D_LANES > 4:
        _zip_halves(tile)


cdef inline unsigned first_lanes(Py_ssize_t count) noexcept nogil:
    """The bits of the first `count` lanes, to mask a vector that overhangs its data."""
    return (1u << min(count, 16)) - 1


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step * step
