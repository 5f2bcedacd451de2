"""Sweeps of the Bellman equation, v = max over actions of (r + gamma P v).

The states are cut into blocks that depend on P alone. Within a block a sweep is Gauss-Seidel: it
reads the values that it has just written. Other blocks are read as they stood before the sweep,
from a second copy of the values, so threads change nothing.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from fastml._kernels.loop cimport Loop

import numpy as np


cdef enum Phase:
    IMPROVE
    GATHER
    FOLLOW
    SETTLE
    LEAP
    BACK_UP

cdef enum:
    MOST_BLOCKS = 64
    LANES = 8
    # The states between two looks for Ctrl-C, in a dense matrix.
    STRETCH = 64

cdef Py_ssize_t BLOCK_ENTRIES = 1 << 14
# Leap when that is expected to leave under a tenth of the squared change.
cdef double LEAP_GAIN = 0.9


cdef struct Tally:
    double change, largest
    # Inner products of the last step d, and of e, its difference from the step before.
    double dd, de, ee


cdef inline double _dot(
    const double* a, const double* b, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef double lanes[LANES]
    cdef double total = 0
    cdef Py_ssize_t j, k
    for k in range(LANES):
        lanes[k] = 0
    while start + LANES <= stop:
        for k in range(LANES):
            lanes[k] += a[start + k] * b[start + k]
        start += LANES
    for j in range(start, stop):
        total += a[j] * b[j]
    for k in range(LANES):
        total += lanes[k]
    return total


cdef class Sweeps(Loop):
    """Values and a policy, and the passes that improve them.

    P, dense or CSR, has a row for each state and action. A row may sum to under 1: the rest is the
    chance that the process ends. A forbidden action has an empty row and a reward of -inf.
    """

    cdef readonly object values, policy
    # The most roundings in one backup, and the change that is within rounding of the values.
    cdef readonly double roundings, noise
    cdef const double[::1] chances, rewards
    cdef const int[::1] columns
    cdef const Py_ssize_t[::1] starts
    cdef double[:, ::1] q
    cdef double[::1] leading
    cdef Py_ssize_t[::1] choices
    cdef Py_ssize_t n_states, n_actions, block
    cdef double gamma, leap
    cdef bint dense, backwards
    cdef int threads
    cdef Phase phase
    cdef double* fresh
    cdef double* stale
    cdef double* steps
    cdef Tally tallies[MOST_BLOCKS]
    # The rows of the policy, each solved for its own state, as
    # v[s] = constants[s] + weights . fresh[sources], over slots[s] to slots[s] + counts[s].
    cdef Py_ssize_t* slots
    cdef int* gathered
    cdef int* counts
    cdef unsigned* sources
    cdef double* weights
    cdef double* constants

    def __init__(self, P, rewards, double gamma, values, policy, int threads):
        cdef Py_ssize_t n = len(rewards), entries = n * n, longest = n // LANES + 4 * LANES
        self.n_states, self.n_actions = rewards.shape
        self.rewards, self.gamma, self.threads = rewards.ravel(), gamma, threads
        both = np.concatenate([values, values])
        cdef double[::1] view = both
        self.values, self.fresh, self.stale = both[:n], &view[0], &view[n]
        self.choices = self.policy = np.array(policy, np.intp)
        self.steps = <double*>self.allocate(n * sizeof(double))
        self.dense = isinstance(P, np.ndarray)
        if self.dense:
            self.chances = P.ravel()
        else:
            self.chances, self.starts = P.data, P.indptr.astype(np.intp)
            self.columns = P.indices.astype(np.intc, copy=False)
            longest = self._make_slots()
            entries = self.slots[n]
        self.roundings = longest + 2
        self.block = 1 + (n - 1) // max(1, min(<Py_ssize_t>MOST_BLOCKS, entries // BLOCK_ENTRIES))

    cdef Py_ssize_t _make_slots(self) except -1:
        """Give each state room for its longest row, and return the longest of all."""
        cdef Py_ssize_t state, row, room, longest = 0, n = self.n_states
        self.slots = <Py_ssize_t*>self.allocate((n + 1) * sizeof(Py_ssize_t))
        self.gathered = <int*>self.allocate(n * sizeof(int))
        for state in range(n):
            room = 0
            for row in range(state * self.n_actions, (state + 1) * self.n_actions):
                room = max(room, self.starts[row + 1] - self.starts[row])
            self.slots[state + 1], self.gathered[state] = self.slots[state] + room, -1
            longest = max(longest, room)
        self.counts = <int*>self.allocate(n * sizeof(int))
        self.constants = <double*>self.allocate(n * sizeof(double))
        self.sources = <unsigned*>self.allocate(self.slots[n] * sizeof(unsigned))
        self.weights = <double*>self.allocate(self.slots[n] * sizeof(double))
        return longest

    def load(self, values):
        self.values[:] = values
        self._settle()

    def improve(self):
        """One sweep of value iteration, in the other direction from the last. Return its change."""
        self._pass(IMPROVE)
        self.backwards = not self.backwards
        return self._settle().change

    def follow(self, Py_ssize_t most, double enough):
        """Sweep there and back under the policy, until the change is `enough`. Return the change.

        Once the error is mostly one slow mode, successive steps are parallel, and their
        geometric series is summed in one leap.
        """
        cdef Tally total
        cdef Py_ssize_t count
        cdef bint comparable = False
        if not self.dense:
            self._pass(GATHER)
        total.change = INFINITY
        for count in range(most):
            self._pass(FOLLOW)
            total = self._settle()
            if total.change <= max(enough, self.noise):
                break
            if comparable and total.de < 0 and total.de / total.dd * total.de > LEAP_GAIN * total.ee:
                self.leap, comparable = -total.de / total.ee, False
                self._pass(LEAP)
            else:
                comparable = True
        return total.change

    def back_up(self):
        """The action values r + gamma P v, and each state's largest."""
        q, leading = np.empty((self.n_states, self.n_actions)), np.empty(self.n_states)
        self.q, self.leading = q, leading
        self._pass(BACK_UP)
        return q, leading

    cdef int _pass(self, Phase phase) except -1:
        self.phase = phase
        return self.execute(self.n_states, self.block, self.threads)

    cdef Tally _settle(self) except *:
        """Publish the fresh values to the other blocks, and measure the step."""
        cdef Py_ssize_t block
        self._pass(SETTLE)
        cdef Tally part, total = self.tallies[0]
        for block in range(1, 1 + (self.n_states - 1) // self.block):
            part = self.tallies[block]
            total.change = max(total.change, part.change)
            total.largest = max(total.largest, part.largest)
            total.dd, total.de, total.ee = total.dd + part.dd, total.de + part.de, total.ee + part.ee
        self.noise = (2 + sqrt(self.roundings)) * DBL_EPSILON * total.largest
        return total

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t state
        if self.phase == IMPROVE or self.phase == BACK_UP:
            self._maximise(start, stop, thread)
        elif self.phase == GATHER:
            for state in range(start, stop):
                if self.gathered[state] != self.choices[state]:
                    self._gather(state, start, stop)
        elif self.phase == FOLLOW and self.dense:
            for state in range(start, stop):
                self._follow_dense(state, start, stop)
            for state in range(stop - 2, start - 1, -1):
                self._follow_dense(state, start, stop)
        elif self.phase == FOLLOW:
            self._follow_sparse(start, stop, 1)
            self._follow_sparse(stop - 2, start - 1, -1)
        elif self.phase == SETTLE:
            self.tallies[start // self.block] = self._publish(start, stop)
        else:
            for state in range(start, stop):
                self.stale[state] += self.leap * self.steps[state]
                self.fresh[state] = self.stale[state]

    cdef inline double _expect(
        self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """A row of P times the values: fresh from `start` to `stop`, and stale elsewhere."""
        cdef Py_ssize_t k, j, n = self.n_states
        cdef size_t size = stop - start
        cdef const double* chances
        cdef double total = 0
        if self.dense:
            chances = &self.chances[row * n]
            total = _dot(chances, self.stale, 0, start) + _dot(chances, self.stale, stop, n)
            return total + _dot(chances, self.fresh, start, stop)
        for k in range(self.starts[row], self.starts[row + 1]):
            j = self.columns[k]
            total += self.chances[k] * self.fresh[j + n * (<size_t>(j - start) >= size)]
        return total

    cdef void _maximise(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, state, action, row, leader
        cdef double value, best, present
        for i in range(stop - start):
            if self.dense and i % STRETCH == 0 and self.interrupted(thread):
                return
            state = stop - 1 - i if self.backwards else start + i
            best, present, leader = -INFINITY, -INFINITY, 0
            for action in range(self.n_actions):
                row = state * self.n_actions + action
                value = self.rewards[row] + self.gamma * self._expect(row, start, stop)
                if self.phase == BACK_UP:
                    self.q[state, action] = value
                present = value if action == self.choices[state] else present
                leader = action if value > best else leader
                best = max(best, value)
            if self.phase == BACK_UP:
                self.leading[state] = best
                continue
            self.fresh[state] = best
            # Rounding must not break a tie: undiscounted, that could lead the policy into a loop.
            if best - present > 8 * DBL_EPSILON * fabs(best):
                self.choices[state] = leader

    cdef void _gather(self, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row = state * self.n_actions + self.choices[state]
        cdef Py_ssize_t k, j, slot = self.slots[state]
        cdef double scale = 1
        for k in range(self.starts[row], self.starts[row + 1]):
            j = self.columns[k]
            if j == state and self.gamma * self.chances[k] < 1:
                scale = 1 / (1 - self.gamma * self.chances[k])
            else:
                self.sources[slot] = j if start <= j < stop else j + self.n_states
                self.weights[slot] = self.gamma * self.chances[k]
                slot += 1
        for k in range(self.slots[state], slot):
            self.weights[k] *= scale
        self.constants[state] = scale * self.rewards[row]
        self.counts[state], self.gathered[state] = slot - self.slots[state], self.choices[state]

    cdef void _follow_sparse(
        self, Py_ssize_t state, Py_ssize_t end, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total
        while state != end:
            total = self.constants[state]
            for k in range(self.slots[state], self.slots[state] + self.counts[state]):
                total += self.weights[k] * self.fresh[self.sources[k]]
            self.fresh[state] = total
            state += stride

    cdef void _follow_dense(
        self, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t row = state * self.n_actions + self.choices[state]
        cdef double leaving = 1 - self.gamma * self.chances[row * self.n_states + state]
        if leaving > 0:
            self.fresh[state] = 0
        else:
            leaving = 1
        cdef double total = self.rewards[row] + self.gamma * self._expect(row, start, stop)
        self.fresh[state] = total / leaving

    cdef Tally _publish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t state
        cdef double d, e
        cdef Tally tally = Tally(0, 0, 0, 0, 0)
        for state in range(start, stop):
            d = self.fresh[state] - self.stale[state]
            e = d - self.steps[state]
            self.stale[state], self.steps[state] = self.fresh[state], d
            tally.change = max(tally.change, fabs(d))
            tally.largest = max(tally.largest, fabs(self.fresh[state]))
            tally.dd, tally.de, tally.ee = tally.dd + d * d, tally.de + d * e, tally.ee + e * e
        return tally
