"""LAPACK's Cholesky factorisation without the GIL, which SciPy's wrapper holds."""

from scipy.linalg.cython_lapack cimport dpotrf, dtrtri


def factorise(double[::1, :] matrix):
    """Replace the lower triangle by its factor, and tell whether it was positive definite."""
    cdef int size = matrix.shape[0], failed = 0
    if size:
        with nogil:
            dpotrf("L", &size, &matrix[0, 0], &size, &failed)
    return not failed


def invert_factor(double[::1, :] matrix):
    """Replace the lower triangle, which `factorise` made, by its inverse."""
    cdef int size = matrix.shape[0], failed = 0
    with nogil:
        dtrtri("L", "N", &size, &matrix[0, 0], &size, &failed)
