"""Many short parallel phases within one parallel loop.

The calling thread runs `lead`, and hands out each phase with `share`. A member takes the same tasks
each time, which keeps their data in its cache, and then those that others have not begun. So a
phase never waits for a member that is asleep, and the leader alone can do everything.
"""

from libc.stdint cimport uint64_t

from fastml._kernels.loop cimport Loop
from fastml._kernels.waiting cimport deduct, peek, post, swap, wait

from fastml._kernels.loop import forget_stalls

# The board's words, each on a cache line of its own. A member's queue holds its next task in the
# low half, and the end of its tasks in the high half.
cdef enum:
    LINE = 8
    PHASE = 0
    UNFINISHED = LINE
    QUEUES = 2 * LINE

cdef uint64_t DISMISSED = <uint64_t>-1, HIGH_ONE = 1ULL << 32


cdef inline Py_ssize_t _claim(uint64_t* queue, bint from_front) noexcept nogil:
    """A task, or -1 if the queue is empty."""
    cdef uint64_t seen
    while True:
        seen = peek(queue)
        if seen % HIGH_ONE == seen // HIGH_ONE:
            return -1
        if swap(queue, seen, seen + 1 if from_front else seen - HIGH_ONE):
            return seen % HIGH_ONE if from_front else seen // HIGH_ONE - 1


cdef class Team(Loop):
    """A kernel subclasses this, and defines ``lead`` and ``work``."""

    cdef int enrol(self, int most_members) except -1:
        self._board = <uint64_t*>self.allocate((QUEUES + most_members * LINE) * sizeof(uint64_t))
        return 0

    cdef int convene(self, int members, bint lasting) except -1:
        """Run `lead` on the calling thread, without the GIL.

        Members cannot join once it has begun, so a `lasting` call takes them even after a stall.
        """
        if lasting:
            forget_stalls()
        self.members, self._led, self._board[PHASE] = members, False, 0
        return self.execute(members, 1, members)

    cdef void lead(self) noexcept nogil:
        pass

    cdef void work(self, Py_ssize_t task, int thread) noexcept nogil:
        """Do one task of the current phase. The result must not depend on the thread."""

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef uint64_t phase, last = 0
        cdef int spins = 0
        if thread == 0:
            if not self._led:
                self._led = True
                self.lead()
                post(self._board + PHASE, DISMISSED)
            return
        while True:
            phase = peek(self._board + PHASE)
            if phase == DISMISSED:
                return
            if phase == last:
                wait(&spins)
            else:
                last, spins = phase, 0
                self._drain(thread)

    cdef bint interrupted(self, int thread) noexcept nogil:
        # The leader must always arrive, to dismiss the others. It asks `Loop` for itself.
        return False

    cdef void share(self, Py_ssize_t tasks) noexcept nogil:
        """Return once `work` has been called for each task. A lone task runs on the leader."""
        cdef Py_ssize_t i, members = self.members
        cdef int spins = 0
        if members == 1 or tasks <= 1:
            for i in range(tasks):
                self.work(i, 0)
            return
        post(self._board + UNFINISHED, tasks)
        for i in range(members):
            post(
                self._board + QUEUES + i * LINE,
                (i + 1) * tasks // members * HIGH_ONE + i * tasks // members,
            )
        post(self._board + PHASE, self._board[PHASE] + 1)
        self._drain(0)
        while peek(self._board + UNFINISHED):
            wait(&spins)

    cdef void _drain(self, int thread) noexcept nogil:
        cdef Py_ssize_t task, done = 0
        cdef int i
        for i in range(self.members):
            while True:
                task = _claim(self._board + QUEUES + (thread + i) % self.members * LINE, i == 0)
                if task < 0:
                    break
                self.work(task, thread)
                done += 1
        if done:
            deduct(self._board + UNFINISHED, done)
