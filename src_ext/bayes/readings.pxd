# How naive Bayes reads a value of X. fastml/naive_bayes/_base.py numbers them alike.

from fastml._kernels.rows cimport Rows


cdef enum Reading:
    AMOUNT  # as it is
    PRESENCE  # as 1 if it is above a threshold, and otherwise 0
    CATEGORY  # as a position in its column's run of a table
    GAP  # as its distance from the class's centre


cdef inline double threshold_for(Rows X, double threshold) noexcept:
    """Rounded as X was, so that float32's 0.1 is not above 0.1."""
    return <float>threshold if X.single else threshold
