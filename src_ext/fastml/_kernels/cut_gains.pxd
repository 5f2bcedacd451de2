from fastml._kernels.node_sums cimport NodeSums


cdef enum:
    MOST_BUCKETS = 1024
    # A table of running sums has a row of this length for the weight, the count and each target.
    # Its entry FRONT + b sums up to and including bucket b, and the one before starts them.
    FRONT = 8
    RUNNING = MOST_BUCKETS + 24


cdef class CutGains(NodeSums):
    cdef double* histogram  # (channels, stride), and a last channel that counts rows
    cdef double* gains
    cdef double bar         # the gain that a cut must reach to matter
    cdef int direction
    cdef bint counted, restricted
    cdef double* _sums

    cdef double weigh(self, int bins, const double* before) noexcept nogil
    cdef double weigh_and_bound(
        self, int bins, const double* before, double* running, double* bounds
    ) noexcept nogil
