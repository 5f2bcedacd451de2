# A stage's activation, which the network applies in place, and its slope.

from fastml._kernels.nn_stage cimport LINEAR, RELU, SIGMOID, Stage
from nn.lanes cimport f_sigmoid, f_tanh
from simd.vector cimport F_LANES, f_if_less, f_load, f_max, f_splat, f_store, vf


cdef inline void activate(Stage stage, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef float* y = stage.y
    cdef Py_ssize_t j, first = start * stage.y_pitch, end = stop * stage.y_pitch
    if stage.activation == RELU:
        for j from first <= j < end by F_LANES:
            f_store(y + j, f_max(f_splat(0), f_load(y + j)))
    elif stage.activation == SIGMOID:
        for j from first <= j < end by F_LANES:
            f_store(y + j, f_sigmoid(f_load(y + j)))
    elif stage.activation != LINEAR:
        for j from first <= j < end by F_LANES:
            f_store(y + j, f_tanh(f_load(y + j)))


cdef inline void apply_slope(Stage stage, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const float* y = stage.y
    cdef float* dy = stage.dy
    cdef Py_ssize_t j, first = start * stage.y_pitch, end = stop * stage.y_pitch
    cdef vf value, zero = f_splat(0), one = f_splat(1)
    if stage.activation == RELU:
        for j from first <= j < end by F_LANES:
            f_store(dy + j, f_if_less(zero, f_load(y + j), f_load(dy + j), zero))
    elif stage.activation != LINEAR:
        for j from first <= j < end by F_LANES:
            value = f_load(y + j)
            value = (one - value) * (value if stage.activation == SIGMOID else one + value)
            f_store(dy + j, f_load(dy + j) * value)
