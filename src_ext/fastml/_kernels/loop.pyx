"""The parallel loop that every kernel runs on.

This is the only module linked to OpenMP. So whichever runtime the loader binds it to is the one
that runs the threads, reports their limit, and is paused before a fork.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport uint64_t

from fastml._kernels.waiting cimport deduct, nap, peek, take_next, wait

import numpy as np


cdef extern from * nogil:
    """
    #include <time.h>
    #ifdef _OPENMP
    #include <omp.h>
    #define WITH_OPENMP 1
    #define pause_openmp() omp_pause_resource_all(omp_pause_hard)
    #define seconds() omp_get_wtime()
    #else
    #define WITH_OPENMP 0
    #define omp_get_max_threads() 1
    #define pause_openmp()
    #define seconds() ((double)clock() / CLOCKS_PER_SEC)
    #endif
    """
    bint WITH_OPENMP
    int omp_get_max_threads()
    void pause_openmp()
    double seconds()

HAS_OPENMP = WITH_OPENMP

cdef double POLL_SECONDS = 0.1, WAKEFUL_SECONDS = 0.01
cdef Py_ssize_t CACHE_LINE = 64
# Room for `carve` to align 16 arrays, which also keeps threads off each other's cache lines.
cdef Py_ssize_t SCRATCH_MARGIN = 16 * CACHE_LINE

# On a busy machine a team waits a whole time slice for a member that is not running, which makes
# short loops a hundred times slower. So after such a stall, loops run alone for a while.
cdef double STALL_SECONDS = 0.001, MOST_BACKOFF = 32, LONGEST_ALONE = 0.25
cdef double alone_until = 0, backoff = 0


cdef void _note_loss(double lost) noexcept:
    """Take in how much longer a team took than one thread would have."""
    global alone_until, backoff
    if lost > STALL_SECONDS:
        alone_until = seconds() + min(backoff * lost, LONGEST_ALONE)
        backoff = min(2 * backoff + 1, MOST_BACKOFF)
    else:
        backoff *= 0.9


def forget_stalls():
    """Let the next loop have its threads, whatever happened to the last."""
    global alone_until
    alone_until = 0


def openmp_limit():
    """The thread count set by OMP_NUM_THREADS, threadpoolctl or the CPU affinity."""
    return omp_get_max_threads()


def pause_threads():
    """End OpenMP's threads, which a forked child would wait on for ever. They restart on use."""
    pause_openmp()


cdef struct Tasks:
    Py_ssize_t count, chunk
    uint64_t following, stop, unfinished


cdef double _take_tasks(Loop loop, Tasks* tasks, int thread) noexcept nogil:
    """Run chunks until all are taken, and return the seconds spent on them."""
    cdef double began = seconds()
    cdef uint64_t done = 0, task = take_next(&tasks.following)
    while task < tasks.stop:
        if not loop.interrupted(thread):
            loop.run(task * tasks.chunk, min(tasks.count, (task + 1) * tasks.chunk), thread)
        done += 1
        task = take_next(&tasks.following)
    deduct(&tasks.unfinished, done)
    cdef double ended = seconds()
    cdef int spins = 0
    # Only the calling thread sees signals, so it must go on looking while others' chunks last.
    while thread == 0 and peek(&tasks.unfinished):
        loop.interrupted(0)
        if seconds() < ended + WAKEFUL_SECONDS:
            wait(&spins)
        else:
            nap()
    return ended - began


cdef class Loop:
    """A pass over ``range(count)`` in chunks. A kernel subclasses this and defines ``run``."""

    def __cinit__(self):
        self._buffers = []

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        """Handle one chunk. The result must not depend on the thread or on the chunks' order."""

    cdef int execute(self, Py_ssize_t count, Py_ssize_t chunk, int threads) except -1:
        """Run every chunk without the GIL, and raise what a signal handler raised meanwhile."""
        cdef Py_ssize_t _, done = 0, tasks = (count + chunk - 1) // chunk
        cdef double began, busy = 0
        cdef Tasks rest
        cdef Tasks* shared = &rest
        PyErr_CheckSignals()
        self._next_poll = seconds() + POLL_SECONDS
        with nogil:
            while done < tasks and (threads == 1 or tasks == 1 or seconds() < alone_until):
                if done and self.interrupted(0):
                    break
                self.run(done * chunk, min(count, (done + 1) * chunk), 0)
                done += 1
        if done < tasks and not self._cancelled:
            rest = Tasks(count, chunk, done, tasks, tasks - done)
            began = seconds()
            # The team keeps its size when tasks are few: libgomp ends the threads left out.
            for _ in prange(threads, nogil=True, schedule="static", num_threads=threads):
                busy += _take_tasks(self, shared, threadid())
            _note_loss(seconds() - began - busy)
        if self._cancelled:
            error, self._error, self._cancelled = self._error, None, False
            raise error
        return 0

    cdef bint interrupted(self, int thread) noexcept nogil:
        """Whether to give up. Asked between chunks; a chunk that may be long asks too."""
        if thread == 0 and not self._cancelled and seconds() > self._next_poll:
            with gil:
                self._poll()
        return self._cancelled

    cdef void _poll(self) noexcept:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self._error, self._cancelled = error, True
        self._next_poll = seconds() + POLL_SECONDS

    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL:
        """Zeroed, aligned memory that lives as long as this loop."""
        buffer = np.zeros(n_bytes + CACHE_LINE, np.uint8)
        cdef unsigned char[::1] view = buffer
        self._buffers.append(buffer)
        return &view[-<size_t>&view[0] % <size_t>CACHE_LINE]

    cdef int reserve(self, int threads, Py_ssize_t n_bytes) except -1:
        """Give each thread `n_bytes` of zeroed scratch."""
        self._scratch_stride = n_bytes // CACHE_LINE * CACHE_LINE + SCRATCH_MARGIN
        self._scratch = <char*>self.allocate(threads * self._scratch_stride)
        return 0

    cdef void* scratch(self, int thread) noexcept nogil:
        return self._scratch + thread * self._scratch_stride
