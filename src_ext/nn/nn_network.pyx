"""Run a chain of stages over batches of rows. nn_stage.pxd describes the two phases of a step."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_losses cimport End, sample_weight
from fastml._kernels.nn_stage cimport Stage, data_row
from fastml._kernels.nn_updates cimport Updater
from fastml._kernels.rows cimport Rows, row_address, value_at
from fastml._kernels.team cimport Team
from nn.activating cimport activate, apply_slope
from nn.denormals cimport flush_denormals, restore_denormals
from simd.prefetching cimport prefetch_row
from simd.vector cimport F_LANES, f_load, f_store, prefetch, round_up

import numpy as np


cdef enum:
    LONGEST_SLICE = 96
    ROWS_AHEAD = 8
    BYTES_AHEAD = 256  # of each
    WHOLE_ROWS_AHEAD = 3
    LASTING_WORK = 1 << 27  # multiply-adds: some milliseconds
    OVERHANG = 64  # floats that a stage may read past its last sample

# What a task is.
cdef enum:
    HALF
    SLICE
    SURVEY
    PART


cdef inline void _copy_fetching(
    const float* values, Py_ssize_t count, float* out, const float* later
) noexcept nogil:
    """Copy values, while starting to fetch as many from `later`."""
    cdef Py_ssize_t j, whole = count - count % F_LANES
    for j from 0 <= j < whole by F_LANES:
        prefetch(later + j)
        f_store(out + j, f_load(values + j))
    memcpy(out + whole, values + whole, (count - whole) * sizeof(float))


@cython.final
cdef class _Source(Stage):
    """The first stage, which copies the batch's rows out of the data."""

    cdef void forward(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        if self.outputs:
            self.copy(start, stop, 0, self.outputs)

    cdef void copy(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t end
    ) noexcept nogil:
        """Copy these samples' columns from `first` to `end`."""
        cdef Py_ssize_t i, j, row, later, width = self.outputs
        cdef const double* doubles
        cdef float* y
        for i in range(start, min(start + ROWS_AHEAD, stop)):
            self._prefetch(i, first)
        for i in range(start, stop):
            if i + ROWS_AHEAD < stop:
                self._prefetch(i + ROWS_AHEAD, first)
            row, y = data_row(self.batch, i), self.y + i * self.y_pitch
            if self.data.sparse:
                memset(y + first, 0, (end - first) * sizeof(float))
                for j in range(self.data.starts[row], self.data.starts[row + 1]):
                    if first <= self.data.columns[j] < end:
                        y[self.data.columns[j]] = value_at(self.data, j)
            elif self.data.single:
                later = data_row(self.batch, min(i + WHOLE_ROWS_AHEAD, stop - 1))
                _copy_fetching(
                    self.data.floats + row * width + first, end - first, y + first,
                    self.data.floats + later * width + first,
                )
            else:
                doubles = self.data.doubles + row * width
                for j in range(first, end):
                    y[j] = doubles[j]

    cdef void _prefetch(self, Py_ssize_t sample, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t at, row = data_row(self.batch, sample)
        if first == 0 or self.data.sparse:
            prefetch_row(self.data, row, BYTES_AHEAD)
            return
        first *= sizeof(float) if self.data.single else sizeof(double)
        for at from first <= at < first + BYTES_AHEAD by 64:
            prefetch(row_address(self.data, row) + at)


@cython.final
cdef class Network(Team):
    """Stages with their buffers, for batches of up to `capacity` samples. Not for two callers."""

    def __init__(
        self, inputs, list stages, End end, capacity, Updater updater, bint input_gradient, threads
    ):
        cdef Stage stage, before = None
        cdef Py_ssize_t scratch = 0
        parts = []
        self.inputs, self.end, self.updater = inputs, end, updater
        if stages and (<Stage>stages[0]).reads_data:
            self.source, self.reader = _Source(0, 0), stages[0]
        else:
            self.source = self.reader = _Source(inputs, 4 * inputs)
        self._owned = [self.source, *stages, end]
        self.capacity, self.threads, self.n_stages = capacity, threads, len(self._owned)
        self.stages = <PyObject**>self.allocate(self.n_stages * sizeof(PyObject*))
        for i, stage in enumerate(self._owned):
            self.stages[<int>i], stage.batch = <PyObject*>stage, &self.batch
            stage.y = self._buffer(stage.y_pitch)
            stage.leads = before is self.source
            if before is not None:
                stage.x, stage.dx, stage.x_pitch = before.y, before.dy, before.y_pitch
            if input_gradient or stage.dx or stage.parts:
                stage.dy = self._buffer(stage.y_pitch)
                self.n_learning += 1
            stage.prepare(self, capacity)
            for part in range(stage.parts):
                parts.append(((part + 0.5) / stage.parts, i, part))
            self.outputs, self.sample_work = stage.outputs, self.sample_work + stage.work
            self.grain, scratch = max(self.grain, stage.grain), max(scratch, stage.scratch_floats)
            before = stage
        # Each thread gets its share of every stage, and of a split one the half that it has read.
        self.part_order = np.array([key[1:] for key in sorted(parts)], np.intp).reshape(-1, 2)
        self.n_parts = len(parts)
        self.penalties = <double*>self.allocate(self.n_parts * sizeof(double))
        self.reserve(threads, scratch * sizeof(float))
        self.enrol(threads)

    cdef float* _buffer(self, Py_ssize_t pitch) except NULL:
        return <float*>self.allocate((self.capacity * pitch + OVERHANG) * sizeof(float))

    def forward(self, X, const Py_ssize_t[::1] rows=None):
        """The outputs for these rows of X, or for all, in as many batches as that takes."""
        self._take(X, rows, self.capacity)
        out = np.empty((self.count, self.end.outputs), np.float32)
        cdef float[:, ::1] record = out
        self.forward_into(self.reader.data, self.order, self.count, &record[0, 0])
        return out

    cdef int forward_into(
        self, Rows data, const Py_ssize_t* rows, Py_ssize_t count, float* out
    ) except -1:
        self.reader.data, self.order, self.count = data, rows, count
        self.batch_size, self.end.record = self.capacity, out
        return self._call(0, self.n_stages)

    def backward(self, const float[:, ::1] gradient not None):
        """Take an optimiser's step, from the gradient of the last batch's outputs."""
        if self.reader is not self.source:
            raise ValueError("A network that was made for sparse rows learns only in `score`.")
        if gradient.shape[0] != self.batch.count or gradient.shape[1] != self.end.outputs:
            raise ValueError(
                f"The gradient must have the shape of the last batch's outputs, "
                f"{self.batch.count, self.end.outputs}. Got {gradient.shape[0], gradient.shape[1]}."
            )
        self.backward_from(&gradient[0, 0])

    cdef int backward_from(self, const float* gradient) except -1:
        self.end.given, self.count, self.order = gradient, self.batch.count, NULL
        return self._call(self.n_stages, self.n_stages + self.n_learning)

    def input_gradient(self):
        """That of the last batch, if the network was made with `input_gradient`."""
        view = <float[:self.batch.count, :self.source.y_pitch]>self.source.dy
        return np.array(view[:, :self.source.outputs])

    def score(
        self, X, const Py_ssize_t[::1] rows, const float[:, ::1] targets not None,
        const double[::1] weights, Py_ssize_t batch_size, bint by_weight=False,
        float[:, ::1] record=None,
    ):
        """Go through the rows in batches, with a step for each if anything learns.

        Returns the sum over batches of the objective times its divisor: the batch's size, or if
        `by_weight` its total weight, which then divides the penalty too. The call stops before the
        step of a batch whose objective is not finite, and sets `diverged`.
        """
        self._take(X, rows, batch_size)
        self.end.targets, self.by_weight = &targets[0, 0], by_weight
        self.end.weights = NULL if weights is None else <double*>&weights[0]
        self.end.record = NULL if record is None else &record[0, 0]
        self._call(0, self.n_stages + self.n_learning)
        return self.total

    cdef int _take(self, X, const Py_ssize_t[::1] rows, Py_ssize_t batch_size) except -1:
        self.reader.data = Rows(X)
        if self.reader.data.width != self.inputs or batch_size > self.capacity:
            raise ValueError("The network was made for another width of X, or smaller batches.")
        if self.reader is not self.source and not self.reader.data.sparse:
            raise ValueError("The network was made for sparse rows.")
        self.order = NULL if rows is None else <Py_ssize_t*>&rows[0]
        self.count = self.reader.data.count if rows is None else rows.shape[0]
        self.batch_size = batch_size
        return 0

    cdef int _call(self, int first_pass, int end_pass) except -1:
        cdef Stage stage
        self.first_pass, self.end_pass, self.total, self.diverged = first_pass, end_pass, 0, False
        try:
            self.convene(
                self.threads if self.count > 1 or end_pass > self.n_stages else 1,
                self.count * self.sample_work > LASTING_WORK,
            )
        finally:
            self.reader.data, self.end.given, self.end.record = None, NULL, NULL
        for stage in self._owned:
            if stage.failed:
                stage.failed = False
                raise stage.failure()
        return 0

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef unsigned mode = flush_denormals(True)
        Team.run(self, start, stop, thread)
        restore_denormals(mode)

    cdef void lead(self) noexcept nogil:
        cdef Py_ssize_t first
        for first from 0 <= first < self.count by self.batch_size:
            if self.first_pass == 0:
                self.batch.first, self.batch.count = first, min(self.batch_size, self.count - first)
                self.batch.rows = self.order + first if self.order else NULL
                self.batch.number += 1
            if not self._step():
                return
            # The clock is dear beside a tiny step.
            if self.batch.number % 16 == 0 or self.batch_size * self.sample_work > 1 << 20:
                if Loop.interrupted(self, 0):
                    return

    cdef bint _step(self) noexcept nogil:
        """Handle one batch, and return whether to go on."""
        cdef Py_ssize_t i
        cdef double divisor = self.batch.count, loss = 0, penalty = 0
        if self.by_weight and self.end.weights:
            divisor = 0
            for i in range(self.batch.count):
                divisor += sample_weight(self.end, data_row(&self.batch, i))
        self.batch.share = 1 / divisor if divisor else 0
        if not self._passes():
            return False
        if self.end.target_width:
            for i in range(self.batch.count):
                loss += self.end.losses[i]
        self.total += loss
        if self.updater is None or self.end_pass <= self.n_stages or divisor == 0:
            return True
        self.diverged = not isfinite(loss)
        if self.diverged:
            return False
        self.updater.begin_step(self.batch.share if self.by_weight else 1)
        self.task_kind = PART
        self.share(self.n_parts)
        for i in range(self.n_parts):
            penalty += self.penalties[i]
        self.total += penalty if self.by_weight else penalty * divisor
        return True

    cdef int _stage_of(self, int p) noexcept nogil:
        return p if p < self.n_stages else 2 * self.n_stages - 1 - p

    cdef bint _passes(self) noexcept nogil:
        """Run the passes, with a break before each survey, and return whether none failed."""
        cdef Py_ssize_t count = self.batch.count
        cdef Py_ssize_t slices = round_up((count - 1) // LONGEST_SLICE + 1, self.members)
        cdef int i
        self.to_pass = self.first_pass
        if self.first_pass == 0 and (<Stage>self.stages[1]).split:
            self._halves()
            self.to_pass = 1
        self.slice_length = round_up((count - 1) // slices + 1, max(self.grain, 4))
        while self.to_pass < self.end_pass:
            self.from_pass, self.task_kind = self.to_pass, SURVEY
            self.share((<Stage>self.stages[self._stage_of(self.from_pass)]).surveys)
            self.to_pass += 1
            while self.to_pass < self.end_pass:
                if (<Stage>self.stages[self._stage_of(self.to_pass)]).surveys:
                    break
                self.to_pass += 1
            self.task_kind = SLICE
            self.share((count - 1) // self.slice_length + 1)
            for i in range(self.n_stages):
                if (<Stage>self.stages[i]).failed:
                    return False
        return True

    cdef void _halves(self) noexcept nogil:
        """Copy the data, and start the first stage, in slices of each half of the columns."""
        cdef Py_ssize_t count = self.batch.count, slices = (count - 1) // (2 * LONGEST_SLICE) + 1
        slices = round_up(slices, self.members if self.members % 2 else self.members // 2)
        self.task_kind, self.slice_length = HALF, round_up((count - 1) // slices + 1, 4)
        self.share(2 * ((count - 1) // self.slice_length + 1))

    cdef void _half(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t slices = (self.batch.count - 1) // self.slice_length + 1
        cdef Py_ssize_t start = task % slices * self.slice_length
        cdef Py_ssize_t stop = min(start + self.slice_length, self.batch.count)
        cdef Py_ssize_t split = (<Stage>self.stages[1]).split
        if task < slices:
            self.source.copy(start, stop, 0, split)
        else:
            self.source.copy(start, stop, split, self.source.outputs)
        (<Stage>self.stages[1]).forward_half(task >= slices, start, stop)

    cdef void work(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef float* scratch = <float*>self.scratch(thread)
        cdef Py_ssize_t i, part, start = task * self.slice_length
        if self.task_kind == SLICE:
            self._slice(start, min(start + self.slice_length, self.batch.count), scratch)
        elif self.task_kind == HALF:
            self._half(task)
        elif self.task_kind == PART:
            i, part = self.part_order[task, 0], self.part_order[task, 1]
            self.penalties[task] = (<Stage>self.stages[i]).learn(part, scratch)
        elif self.from_pass < self.n_stages:
            (<Stage>self.stages[self.from_pass]).survey(task, scratch)
        else:
            (<Stage>self.stages[self._stage_of(self.from_pass)]).survey_gradient(task, scratch)

    cdef void _slice(self, Py_ssize_t start, Py_ssize_t stop, float* scratch) noexcept nogil:
        cdef int p, i
        for p in range(self.from_pass, self.to_pass):
            i = self._stage_of(p)
            if p < self.n_stages:
                (<Stage>self.stages[i]).forward(start, stop, scratch)
                activate(<Stage>self.stages[i], start, stop)
            else:
                (<Stage>self.stages[i]).backward(start, stop, scratch)
                if (<Stage>self.stages[i]).dx:
                    apply_slope(<Stage>self.stages[i - 1], start, stop)
