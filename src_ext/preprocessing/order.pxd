cdef inline bint is_by_column(X) except -1:
    """Whether a matrix is CSC or Fortran-ordered, so that the `Rows` of X.T are its columns."""
    return X.format == "csc" if hasattr(X, "format") else not X.flags.c_contiguous
