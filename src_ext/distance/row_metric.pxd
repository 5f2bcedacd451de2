# Fills `out` with the distances from one query to `count` rows; a pair that fails gets NaN.
ctypedef void (*RowMetric)(
    const double* query, const double* rows, Py_ssize_t count, Py_ssize_t width, double* out
) noexcept nogil
