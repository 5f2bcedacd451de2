# Union-find over an array of parents, which starts as range(n). Threads may share one.
#
# A set's root is its lowest member, so the roots do not depend on the order of the joins.

cdef extern from * nogil:
    """
    #define shared_read(at) __atomic_load_n(at, __ATOMIC_RELAXED)
    #define shared_write(at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
    """
    int shared_read(const int* at)
    void shared_write(int* at, int value)
    bint _replace "__sync_bool_compare_and_swap"(int* at, int old, int new)


cdef inline int find_root(int* parents, int member) noexcept nogil:
    """Halves the path on the way. Any ancestor is a valid parent, so races do no harm."""
    cdef int above, parent = shared_read(parents + member)
    while (above := shared_read(parents + parent)) != parent:
        shared_write(parents + member, above)
        member, parent = above, shared_read(parents + above)
    return parent


cdef inline bint join(int* parents, int a, int b) noexcept nogil:
    """Unite the sets of two members, and return whether they were apart."""
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b:
            return False
        if _replace(parents + max(a, b), max(a, b), min(a, b)):
            return True
