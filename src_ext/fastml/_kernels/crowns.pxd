cimport cython


cdef enum:
    EXITS = 32  # of a piece: one for each bit of a lane

cdef enum:
    NAN_LEFT
    NAN_RIGHT
    IN_SET
    KINDS

cdef union Operand:
    double wide
    float narrow
    int bit  # of a column of sets

cdef struct Test:
    Operand operand
    int column  # of the tile
    int closes  # the exits on its left, which a row that goes right cannot reach

cdef struct Piece:
    int tests[KINDS + 1]  # where those of each kind start
    int entry  # the exit of an earlier piece of the tree that leads here

cdef struct Column:
    int feature
    # For a column of sets: its word for each code below `n_codes`, for any other, and for NaN.
    int n_codes
    Py_ssize_t words


@cython.final
cdef class Crowns:
    cdef readonly Py_ssize_t n_columns, n_tests
    cdef readonly bint whole  # whether every exit is a leaf
    cdef readonly double steps  # that the crowns save a row, roughly
    cdef const Column* columns
    cdef const int* words
    cdef const Test* tests
    cdef const Piece* pieces
    cdef const int* first_piece  # of each tree
    cdef const int* targets  # of each piece's exits
    cdef const double* values  # the first value of each exit
    cdef object _owner
