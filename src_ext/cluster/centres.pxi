# The centres, as assign.pyx reads them.

from libc.math cimport INFINITY, frexp, ldexp, sqrt
from libc.string cimport memcpy

from distance.centring cimport centre_row
from distance.points cimport Norm, squared_norm
from distance.terms cimport SQUARE, pair_sum
from fastml._kernels.loop cimport Loop
from simd.products cimport panel_start, panel_width
from simd.vector cimport F_LANES, TILE_ROWS, round_up


cdef enum:
    # Up to this width, rows go one to a lane. Beyond it centres do, which saves transposing.
    LANE_WIDTH = 96

cdef extern from *:
    """
    #define SHRINK (1 - 0x1p-22f)
    #define GROW (1 + 0x1p-22f)
    #define SMALLEST_SCORE 1e-30f
    #define LARGEST_NORM 1e30f
    """
    # Keep a bound valid through the rounding of one update.
    const float SHRINK, GROW
    # Outside this range float32 is not trusted, and every centre is measured exactly.
    const float SMALLEST_SCORE, LARGEST_NORM


cdef class _Centres(Loop):
    """The centres in the forms that the screens read, and how far each last moved."""

    cdef Py_ssize_t k, padded, width
    cdef Py_ssize_t pitch  # for sparse rows, `panels` is one plain matrix, with this row stride
    cdef bint sparse, packed
    cdef double scale, error
    cdef const double* incoming
    cdef double* exact
    cdef Norm* squared_norms
    cdef double* origin
    cdef float* rows    # -2 c
    cdef float* panels  # the same, transposed, if `packed`
    cdef float* biases  # (1 - e) |c|^2
    cdef float* drifts

    def __init__(self, Py_ssize_t k, Py_ssize_t width, bint sparse, double error):
        self.k, self.padded, self.width = k, round_up(k, F_LANES), width
        self.sparse, self.packed, self.error = sparse, sparse or width > LANE_WIDTH, error
        self.exact = <double*>self.allocate(8 * k * width)
        self.squared_norms = <Norm*>self.allocate(sizeof(Norm) * k)
        self.origin = <double*>self.allocate(8 * width)
        self.rows = <float*>self.allocate(4 * round_up(k, 1 if self.packed else TILE_ROWS) * width)
        # A few centres are not padded: a vector overhangs, and the biases mask what it finds.
        self.pitch = k if sparse and k < F_LANES else self.padded
        self.panels = <float*>self.allocate(4 * (self.pitch * width + F_LANES) * self.packed)
        self.biases = <float*>self.allocate(4 * self.padded)
        self.drifts = <float*>self.allocate(4 * self.padded)
        for j in range(k, self.padded):
            self.biases[j] = INFINITY

    cdef int move(self, const double* centres, int threads) except -1:
        cdef Py_ssize_t j, c, width = self.width
        cdef double a, b, largest = 0
        cdef int exponent
        if not self.sparse:
            # The median of three centres, so that one far centre does not blunt the screen.
            for j in range(width):
                a, b = centres[j], centres[(self.k - 1) * width + j]
                self.origin[j] = max(min(a, b), min(max(a, b), centres[self.k // 2 * width + j]))
        if self.scale == 0:
            for c in range(self.k):
                largest = max(largest, pair_sum(SQUARE, self.origin, centres + c * width, width))
            frexp(sqrt(largest), &exponent)
            self.scale = ldexp(1, -exponent)
        self.incoming = centres
        return self.execute(self.k, round_up(1 + 32768 // width, F_LANES), threads)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t c, j, first, left, stride, width = self.width
        cdef const double* centre
        cdef double* old
        cdef float* column
        cdef double norm
        for c in range(start, stop):
            centre, old = self.incoming + c * width, self.exact + c * width
            self.drifts[c] = <float>(sqrt(pair_sum(SQUARE, old, centre, width)) * self.scale) * GROW
            memcpy(old, centre, 8 * width)
            if self.sparse:
                self.squared_norms[c] = squared_norm(centre, width)
            norm = centre_row(centre, self.origin, -2 * self.scale, width, self.rows + c * width)
            self.biases[c] = <float>(norm / 4 * (1 - self.error))
        if self.packed:
            for first from start <= first < stop by F_LANES:
                column = self.panels + (first if self.sparse else panel_start(first, width))
                stride = self.pitch if self.sparse else panel_width(first, self.padded)
                for left from 0 <= left < width by 64:
                    for c in range(min(<Py_ssize_t>F_LANES, stop - first)):
                        for j in range(left, min(left + 64, width)):
                            column[j * stride + c] = self.rows[(first + c) * width + j]
