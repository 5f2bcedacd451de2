"""The dual problem of variables.pxd, by working sets.

A round chooses the variables that are furthest from optimal, solves for them alone, and then
updates every slope in one pass. When half of the variables have settled at a bound, the rest are
solved as a problem of their own, and the settled ones are then updated once, for the net change.
"""

cimport cython
from libc.math cimport INFINITY, fabs

from fastml._kernels.kernel_rows cimport KernelRows
from fastml._kernels.loop cimport Loop
from simd.vector cimport (
    D_LANES,
    count_bits,
    d_load,
    d_load_floats,
    d_madd,
    d_splat,
    d_store,
    round_up,
    vd,
)
from svm.pair_steps cimport take_steps
from svm.variables cimport (
    Extremes,
    Variables,
    append_largest,
    append_places,
    carve_variables,
    close,
    extremes,
    is_free,
    n_vectors,
    set_alpha,
    take,
    unsettled,
    variables_bytes,
)

cdef enum:
    SOLVED, OUT_OF_STEPS, STALLED, OVERFLOWED  # as in fastml/svm/_dual.py
    INTERRUPTED

cdef enum:
    # Fewer variables than this are not worth losing the cache for.
    LEAST_TO_SHRINK = 4096

# A slope is only good to this share of the values that were summed into it.
cdef double ROUNDING = 1e-14

cdef struct Settings:
    double epsilon, tolerance
    long long max_steps  # or -1
    bint shrinking


cpdef Py_ssize_t working_size(Py_ssize_t size, bint or_smaller) noexcept nogil:
    """How many variables a round solves for; or the most, for problems of up to this size."""
    if size <= 192 or (or_smaller and size < 2000):
        return min(size, 192)
    return 96 if size < 2000 else 192 if size < 4000 else 384 if size < 16_000 else 768


@cython.final
cdef class _Solver(Loop):
    """One thread's memory, which serves one problem after another."""

    cdef KernelRows kernel
    cdef Settings settings
    cdef object report
    cdef Variables every, working, settled
    cdef char* levels
    cdef double* keys
    cdef double* diagonal
    cdef Py_ssize_t* kept
    cdef long long steps, max_steps

    def __cinit__(self, KernelRows kernel, Py_ssize_t size, Settings settings, report):
        cdef Py_ssize_t most = kernel.bank.capacity
        self.kernel, self.settings, self.report = kernel, settings, report
        # The nested problems at least halve, so together they are smaller than the first.
        self.levels = <char*>self.allocate(3 * variables_bytes(size + 512) + variables_bytes(most))
        self.every = carve_variables(&self.levels, size)
        self.settled = carve_variables(&self.levels, size)
        self.working = carve_variables(&self.levels, most)
        self.keys = <double*>self.allocate(8 * (size + D_LANES))
        self.diagonal = <double*>self.allocate(8 * most)
        self.kept = <Py_ssize_t*>self.allocate(8 * most)

    cdef int solve(self, Variables* active, double tolerance, char* memory) noexcept nogil:
        cdef Extremes ends
        cdef Py_ssize_t k, count
        cdef int outcome = SOLVED
        self.kernel.reset(active.count)
        self.working.count = 0
        while outcome == SOLVED:
            ends = extremes(active)
            if self.kernel.owner.interrupted(self.kernel.thread):
                return INTERRUPTED
            if self.kernel.overflowed:
                return OVERFLOWED
            if not ends.top - ends.bottom >= tolerance:
                break
            if self.steps >= self.max_steps:
                return OUT_OF_STEPS
            if self.report is not None:
                self._report(ends.top - ends.bottom)
            count = active.count
            if self.settings.shrinking and count > LEAST_TO_SHRINK:
                count = 0
                for k in range(n_vectors(active.count)):
                    count += count_bits(unsettled(active, k * D_LANES, ends))
            if 2 * count <= active.count:
                outcome = self._solve_unsettled(active, ends, count, tolerance, memory)
            else:
                outcome = self._round(active, ends, tolerance)
        return outcome

    cdef void _report(self, double gap) noexcept with gil:
        try:
            self.report(gap)
        except BaseException as error:
            self.kernel.owner._error, self.kernel.owner._cancelled = error, True

    cdef int _solve_unsettled(
        self, Variables* active, Extremes ends, Py_ssize_t size, double tolerance, char* memory
    ) noexcept nogil:
        cdef Variables part = carve_variables(&memory, size)
        cdef Py_ssize_t i, k = 0, count = 0
        for i in range(n_vectors(active.count)):
            count = append_places(
                part.places, count, size, i * D_LANES, unsettled(active, i * D_LANES, ends)
            )
        take(&part, active, size)
        # The settled ones may yet move, so a very fine solution could be wasted.
        tolerance = max(tolerance, 1e-4 * (ends.top - ends.bottom))
        cdef int outcome = self.solve(&part, tolerance, memory)
        for i in range(active.count):
            if k < size and part.places[k] == i:
                active.slope[i] = part.slope[k]
                k += 1
            else:
                self.settled.places[i - k] = i
        take(&self.settled, active, active.count - size)
        self.kernel.apply_changes(&part, active, &self.settled)
        for i in range(self.settled.count):
            active.slope[self.settled.places[i]] = self.settled.slope[i]
        self._adopt(&part, active)
        self.kernel.reset(active.count)
        self.working.count = 0
        return outcome

    cdef void _adopt(self, const Variables* part, Variables* whole) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(part.count):
            set_alpha(whole, part.places[i], part.alpha[i], self.settings.epsilon)

    cdef int _round(self, Variables* active, Extremes ends, double tolerance) noexcept nogil:
        cdef Py_ssize_t size = working_size(active.count, False)
        cdef double aim = max(0.9 * tolerance, 0.2 * (ends.top - ends.bottom))
        cdef Py_ssize_t i
        cdef bint is_whole = size == active.count
        if is_whole:
            aim = tolerance
            for i in range(size):
                self.working.places[i] = i
        else:
            size = self._choose(active, ends, size)
        take(&self.working, active, size)
        self.kernel.fill_block(&self.working)
        if self.kernel.overflowed:
            return OVERFLOWED
        self.steps += take_steps(
            self.working, self.kernel.block, self.kernel.stride, self.diagonal,
            self.settings.epsilon, aim, min(1 << 14, self.max_steps - self.steps),
        )
        if not (
            self._apply_block(active) if is_whole
            else self.kernel.apply_changes(&self.working, active, active)
        ):
            return STALLED
        self._adopt(&self.working, active)
        return SOLVED

    cdef bint _apply_block(self, Variables* active) noexcept nogil:
        """As `apply_changes`, when the block has all of the active variables' values."""
        cdef Py_ssize_t i, j, k, count = 0
        cdef const float* values
        cdef vd total
        for i in range(active.count):
            self.kept[count], self.keys[count] = i, self.working.alpha[i] - active.alpha[i]
            count += self.keys[count] != 0
        for j from 0 <= j < active.count by D_LANES:
            total = d_splat(0)
            for k in range(count):
                values = self.kernel.block + self.kept[k] * self.kernel.stride
                total = d_madd(d_splat(self.keys[k]), d_load_floats(values + j), total)
            d_store(active.slope + j, d_load(active.slope + j) - total)
        return count > 0

    cdef Py_ssize_t _choose(self, Variables* active, Extremes ends, Py_ssize_t size) noexcept nogil:
        """List the steepest variables in each direction, then the newest that are still free."""
        cdef Py_ssize_t i, side, count = 0, n_kept = 0
        cdef Py_ssize_t* places = self.working.places
        cdef const double* offsets
        cdef double sign
        for i in range(self.working.count):
            self.kept[n_kept] = places[i]
            n_kept += is_free(&self.working, i) and 2 * n_kept < size
        for side in range(2):
            sign, offsets = 1 - 2 * side, active.fall if side else active.rise
            for i in range(round_up(active.count, D_LANES)):
                self.keys[i] = sign * (active.slope[i] + offsets[i])
            for i in range(n_kept):
                self.keys[self.kept[i]] = -INFINITY
            for i in range(count):
                self.keys[places[i]] = -INFINITY
            count = append_largest(
                self.keys, active.count,
                -ends.top if side else ends.bottom, -ends.bottom if side else ends.top,
                places, count, (size - n_kept) // (2 - side),
            )
        for i in range(n_kept):
            places[count + i] = self.kept[i]
        return count + n_kept


cdef double _intercept(const Variables* v) noexcept nogil:
    """The free variables' mean slope, or else the middle of what the others allow."""
    cdef Py_ssize_t i, n_free = 0
    cdef double total = 0
    cdef Extremes ends = extremes(v)
    for i in range(v.count):
        if is_free(v, i):
            total += v.slope[i] + v.rise[i]
            n_free += 1
    if n_free:
        return total / n_free
    if ends.top == -INFINITY:
        return 0 if ends.bottom == INFINITY else ends.bottom
    return ends.top if ends.bottom == INFINITY else 0.5 * (ends.top + ends.bottom)


cdef class _Problems(Loop):
    cdef list solvers
    cdef void** by_thread
    cdef const Py_ssize_t[::1] chosen, starts, rows
    cdef const double[::1] targets, low, high
    cdef double[::1] alpha, slope
    cdef double[:, ::1] results

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(start, stop):
            _solve_one(self, <_Solver>self.by_thread[thread], self.chosen[at])


cdef void _solve_one(_Problems problems, _Solver solver, Py_ssize_t problem) noexcept nogil:
    cdef Py_ssize_t i, first = problems.starts[problem]
    cdef Py_ssize_t count = problems.starts[problem + 1] - first
    cdef Variables* v = &solver.every
    cdef double tolerance = solver.settings.tolerance, of_targets = 0, of_fitted = 0
    for i in range(count):
        v.rows[i], v.slope[i] = problems.rows[first + i], problems.targets[first + i]
        v.low[i], v.high[i] = problems.low[first + i], problems.high[first + i]
        set_alpha(v, i, 0, solver.settings.epsilon)
        of_targets = max(of_targets, ROUNDING * fabs(v.slope[i]))
    close(v, count)
    solver.steps, solver.max_steps = 0, solver.settings.max_steps
    # A badly scaled problem may need more steps than could ever be taken.
    if solver.max_steps < 0:
        solver.max_steps = 100_000 * max(count, 100)
    cdef int outcome = solver.solve(v, max(tolerance, of_targets), solver.levels)
    # A huge target that the model does not follow has cost the other slopes no digits.
    if outcome == SOLVED and of_targets > tolerance:
        for i in range(count):
            of_fitted = max(of_fitted, ROUNDING * fabs(problems.targets[first + i] - v.slope[i]))
        outcome = solver.solve(v, max(tolerance, of_fitted), solver.levels)
    for i in range(count):
        problems.alpha[first + i], problems.slope[first + i] = v.alpha[i], v.slope[i]
        # A variable that only rounding keeps from its bound would pin the intercept to one end.
        if not v.low[i] * (1 - 1e-9) < v.alpha[i] < v.high[i] * (1 - 1e-9) and v.alpha[i] != 0:
            set_alpha(v, i, v.high[i] if v.alpha[i] > 0 else v.low[i], solver.settings.epsilon)
    problems.results[problem, 0] = outcome
    problems.results[problem, 1], problems.results[problem, 2] = solver.steps, _intercept(v)


def solve_problems(
    banks, chosen, problems, alpha, slope, results,
    Settings settings, Py_ssize_t cache_bytes, int threads, report,
):
    """Solve the chosen problems, which are in falling order of size.

    A problem's row of `results` gets its outcome, steps and intercept.
    There is one bank for each thread, and a problem runs on one thread. Or there is one bank, and
    the threads share each problem. `report`, if given, is called with each round's gap.
    """
    cdef _Problems loop = _Problems()
    cdef KernelRows kernel
    cdef int thread, team = len(banks)
    loop.starts, loop.rows, loop.targets, loop.low, loop.high = problems
    loop.chosen, loop.alpha, loop.slope, loop.results = chosen, alpha, slope, results
    cdef Py_ssize_t size = loop.starts[loop.chosen[0] + 1] - loop.starts[loop.chosen[0]]
    loop.solvers, loop.by_thread = [], <void**>loop.allocate(team * sizeof(void*))
    try:
        for thread in range(team):
            kernel = KernelRows(banks[thread], size, cache_bytes // team, threads // team)
            kernel.owner, kernel.thread = loop, thread
            loop.solvers.append(_Solver(kernel, size, settings, report))
            loop.by_thread[thread] = <void*>loop.solvers[thread]
        loop.execute(len(chosen), 1 + 256 // (size * size + 4), team)
    finally:
        # The solvers refer to the loop, and their caches should not wait for the collector.
        loop.solvers = None
