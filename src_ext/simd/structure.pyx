"""The pass that validates the structure of a sparse matrix."""


def is_canonical(const int[::1] columns, const int[::1] starts, int width):
    """Whether `starts` divides all of `columns` into rows of rising columns below `width`."""
    cdef Py_ssize_t i, start, size = columns.shape[0], count = starts.shape[0] - 1, falls = 0
    cdef unsigned largest = columns[0] if size else 0
    if starts[0] != 0 or starts[count] != size:
        return False
    for i in range(1, size):
        largest = max(largest, <unsigned>columns[i])
        falls += columns[i] <= columns[i - 1]
    # The only falls allowed are those from one row to the next.
    for i in range(count):
        start = starts[i]
        if not start <= starts[i + 1] <= size:
            return False
        if 0 < start < starts[i + 1]:
            falls -= columns[start] <= columns[start - 1]
    return falls == 0 and largest < <unsigned>width
