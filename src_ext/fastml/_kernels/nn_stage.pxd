# A stage is a layer's compiled form, in float32. A step of training has two parallel phases:
#
# 1. The batch is cut into slices of samples. Each goes through every stage's `forward`, and back
#    through every `backward`, on one thread.
# 2. Each of every stage's `parts` sums some weights' gradients over the batch, in `learn`, and
#    hands them to `Parameter.deliver`, which moves the weights while they are in the cache.
#
# A first stage with many weights may `split` its inputs. A phase before the others then runs its
# `forward_half`, so that a thread reads only the columns and the weights that it will `learn` from.
#
# A sample's values are contiguous, in C order, and samples lie a pitch apart: a multiple of 16
# floats. A stage may read whole vectors past a sample's end, and write them within its own pitch.
# The padding of values means nothing, and the padding of gradients must stay zero.

from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.rows cimport Rows
from simd.draws cimport mix


# In the order of `ELEMENTWISE` in fastml/nn/_engine/assembly.py.
cdef enum:
    LINEAR
    RELU
    SIGMOID
    TANH

cdef struct Batch:
    Py_ssize_t count          # of its samples
    Py_ssize_t first          # how many samples of this call came before it
    const Py_ssize_t* rows    # each sample's row in the data; NULL if they follow on from `first`
    uint64_t number           # of the batches that the network has seen
    double share              # what a sample's weighted loss is multiplied by in the objective


cdef class Stage:
    # Set by the constructor.
    cdef readonly Py_ssize_t outputs  # the values of a sample
    cdef readonly Py_ssize_t work     # about how many multiply-adds `forward` takes for a sample
    cdef readonly Py_ssize_t y_pitch
    cdef Py_ssize_t parts             # 0 if it has no weights that learn
    cdef readonly Py_ssize_t surveys  # how many tasks must see the whole batch before each pass
    cdef uint64_t seed
    cdef bint reads_data              # whether it is first, and takes `data` in place of x
    # The network applies it to y in place after `forward`, and its slope to dy before `backward`.
    cdef public int activation

    # Set by the network, before `prepare`.
    cdef Batch* batch
    cdef bint leads                   # whether x is the data
    cdef Py_ssize_t x_pitch
    cdef const float* x
    cdef float* y
    cdef float* dx                    # NULL if nothing before this stage learns
    cdef float* dy                    # NULL if this stage does not learn either
    cdef Rows data                    # during a call, if it `reads_data`

    # Set by the constructor or by `prepare`.
    cdef Py_ssize_t scratch_floats    # for each thread; aligned, and shared with other stages
    # If not 0, a power of two that every slice starts at a multiple of. Their length follows the
    # thread count, so a sum over samples must be kept for each grain.
    cdef Py_ssize_t grain
    cdef Py_ssize_t split             # if not 0, the column where the second half starts

    # Set by a pass, to stop the network before any weight moves. It then raises `failure()`.
    cdef bint failed

    cdef int prepare(self, Loop memory, Py_ssize_t most_samples) except -1
    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil
    cdef void forward_half(self, bint second, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void backward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil
    cdef double learn(self, Py_ssize_t part, float* scratch) noexcept nogil
    cdef void survey(self, Py_ssize_t task, float* scratch) noexcept nogil
    cdef void survey_gradient(self, Py_ssize_t task, float* scratch) noexcept nogil


cpdef Py_ssize_t pitch(Py_ssize_t width) noexcept nogil


cdef inline Py_ssize_t data_row(const Batch* batch, Py_ssize_t sample) noexcept nogil:
    return batch.rows[sample] if batch.rows else batch.first + sample


cdef inline uint64_t sample_counter(Stage stage, Py_ssize_t sample) noexcept nogil:
    """Where a sample's random draws start. It is the same in `forward` and `backward`."""
    return mix(mix(mix(stage.seed) + stage.batch.number) + sample)
