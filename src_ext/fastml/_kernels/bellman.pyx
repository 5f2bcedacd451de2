"""Sweeps of the Bellman equation, v = max over actions of (r + gamma P v).

The states are cut into blocks that depend on P alone. Within a block a sweep is Gauss-Seidel: it
reads the values that it has just written. Other blocks are read as they stood before the sweep,
from a second copy of the values, so threads change nothing.

A process that never ends and mixes widely is swept `plainly`, from the second copy alone. Its one
slow mode is then the same in every state, and each sweep ends by adding that mode's whole series.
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
    SAMPLE = 64
    # A block that mostly reads its own states is swept this often, while it is in the cache.
    REPEATS = 3
    # The states between two looks for Ctrl-C, in a dense matrix.
    STRETCH = 64

cdef Py_ssize_t BLOCK_ENTRIES = 1 << 14
# A block with under this share of the largest change is not worth repeating.
cdef double QUIET = 0.03
# The shares of the change that a leap may leave, and that it need not wait to better.
cdef double WORST_LEAP = 0.3, FINE_LEAP = 1e-4


cdef struct Tally:
    double change, largest, lowest, highest
    # Inner products of the last step d, and of e, its difference from the step before.
    double dd, de, ee


# A state's row under the policy, solved for that state's own value:
# v = constant + weights . fresh[sources] + pull * fresh[neighbour], of `count` entries at `slot`.
cdef struct Equation:
    Py_ssize_t slot
    double constant, pull
    int count, action
    # The next state if most of the weight is on later ones, and otherwise the one before. Its value
    # has usually just been computed, and reaches this one through a register.
    int neighbour
    bint reads_other_blocks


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
    cdef double gamma, leap, shift, quiet
    cdef bint dense, plainly, backwards
    cdef int threads
    cdef Phase phase
    cdef double* fresh
    cdef double* stale
    cdef double* steps
    cdef Tally tallies[MOST_BLOCKS]
    cdef Equation* equations
    cdef unsigned* sources
    cdef double* weights
    # The states in the order in which each block's equations are applied.
    cdef int* order
    cdef int repeats[MOST_BLOCKS]

    def __init__(self, P, rewards, double gamma, bint may_end, values, policy, int threads):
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
            entries = self.equations[n].slot
        self.roundings = longest + 2
        self.block = 1 + (n - 1) // max(1, min(<Py_ssize_t>MOST_BLOCKS, entries // BLOCK_ENTRIES))
        self.plainly = not may_end and gamma < 1 and (self.dense or self._scatters())

    cdef bint _scatters(self) noexcept:
        """Whether most of a sample of the moves are uncertain, and to distant states."""
        cdef Py_ssize_t i, k, state, near = min(self.block, self.n_states // 8)
        cdef double balance = 0
        for i in range(SAMPLE):
            state = i * self.n_states // SAMPLE
            for k in range(
                self.starts[state * self.n_actions], self.starts[(state + 1) * self.n_actions]
            ):
                if self.chances[k] < 1 and abs(self.columns[k] - state) > near:
                    balance += self.chances[k]
                else:
                    balance -= self.chances[k]
        return balance > 0

    cdef Py_ssize_t _make_slots(self) except -1:
        """Give each state room for its longest row, and return the longest of all."""
        cdef Py_ssize_t state, row, room, longest = 0, n = self.n_states
        cdef Py_ssize_t slot = 0
        self.equations = <Equation*>self.allocate((n + 1) * sizeof(Equation))
        for state in range(n):
            room = 0
            for row in range(state * self.n_actions, (state + 1) * self.n_actions):
                room = max(room, self.starts[row + 1] - self.starts[row])
            slot, longest = slot + room, max(longest, room)
            self.equations[state].action, self.equations[state + 1].slot = -1, slot
        self.order = <int*>self.allocate(n * sizeof(int))
        self.sources = <unsigned*>self.allocate(slot * sizeof(unsigned))
        self.weights = <double*>self.allocate(slot * sizeof(double))
        return longest

    def load(self, values):
        self.values[:] = values
        self._pass(SETTLE)

    def improve(self):
        """One sweep of value iteration, in the other direction from the last. Return its change."""
        self._pass(IMPROVE)
        self.backwards = not self.backwards
        return self._settle().change

    def follow(self, Py_ssize_t most, double enough):
        """Sweep under the policy about `most` times, or until the change is `enough`. Return it.

        Once the error is mostly one slow mode, successive steps are parallel, and their
        geometric series is summed in one leap.
        """
        cdef Tally total
        cdef double left, left_before = -1
        cdef Py_ssize_t block, stride = 1
        if not self.dense:
            self._pass(GATHER)
            for block in range(self._count_blocks()):
                stride = max(stride, self.repeats[block])
        while True:
            self._pass(FOLLOW)
            total, most = self._settle(), most - stride
            if total.change <= max(enough, self.noise):
                return total.change
            left = 1
            if left_before >= 0 and total.de < 0 and total.dd > 0 and total.ee > 0:
                left = sqrt(max(1 - total.de / total.dd * (total.de / total.ee), 0))
            if left < WORST_LEAP and (most <= 0 or left < FINE_LEAP or left > 0.9 * left_before):
                self.leap, self.shift, left = -total.de / total.ee, 0, -1
                self._pass(LEAP)
            if most <= 0:
                return total.change
            left_before = left

    def back_up(self):
        """The action values r + gamma P v, and each state's largest."""
        q, leading = np.empty((self.n_states, self.n_actions)), np.empty(self.n_states)
        self.q, self.leading = q, leading
        self._pass(BACK_UP)
        return q, leading

    cdef Py_ssize_t _count_blocks(self) noexcept:
        return 1 + (self.n_states - 1) // self.block

    cdef int _pass(self, Phase phase) except -1:
        self.phase = phase
        return self.execute(self.n_states, self.block, self.threads)

    cdef Tally _settle(self) except *:
        """Publish the fresh values to the other blocks, and measure the step."""
        cdef Py_ssize_t block
        self._pass(SETTLE)
        cdef Tally part, total = self.tallies[0]
        for block in range(1, self._count_blocks()):
            part = self.tallies[block]
            total.lowest = min(total.lowest, part.lowest)
            total.highest = max(total.highest, part.highest)
            total.largest = max(total.largest, part.largest)
            total.dd += part.dd
            total.de += part.de
            total.ee += part.ee
        total.change = max(total.highest, -total.lowest)
        if self.plainly:
            self.leap = 0
            self.shift = self.gamma / (1 - self.gamma) * (total.lowest + total.highest) / 2
            self._pass(LEAP)
            # The next change is at most half the range, and no other leap is due.
            total.change, total.de = (total.highest - total.lowest) / 2, 0
        self.quiet = QUIET * total.change
        self.noise = (2 + sqrt(self.roundings)) * DBL_EPSILON * total.largest
        return total

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t state, _, block = start // self.block
        if self.phase == IMPROVE or self.phase == BACK_UP:
            self._maximise(start, stop, thread)
        elif self.phase == GATHER:
            self._arrange(start, stop)
        elif self.phase == FOLLOW and self.dense:
            for state in range(start, stop):
                self._follow_dense(state, start, stop)
        elif self.phase == FOLLOW:
            for _ in range(self.repeats[block] if self.tallies[block].change > self.quiet else 1):
                self._follow_sparse(start, stop)
        elif self.phase == SETTLE:
            self.tallies[block] = self._publish(start, stop)
        else:
            for state in range(start, stop):
                self.stale[state] += self.leap * self.steps[state] + self.shift
                self.fresh[state] = self.stale[state]

    cdef inline double _expect(
        self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """A row of P times the values: fresh from `start` to `stop`, and stale elsewhere."""
        cdef Py_ssize_t k, j, n = self.n_states
        if self.plainly:
            stop = start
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

    cdef void _arrange(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Put the states that look back in rising order, then the others in falling order."""
        cdef Py_ssize_t state, front = start, back = stop, outward = 0
        for state in range(start, stop):
            if self.equations[state].action != self.choices[state]:
                self._gather(state, start, stop)
            if self.equations[state].neighbour > state:
                back -= 1
                self.order[back] = state
            else:
                self.order[front] = state
                front += 1
            outward += self.equations[state].reads_other_blocks
        self.repeats[start // self.block] = REPEATS if 2 * outward < stop - start else 1

    cdef void _gather(self, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Equation* equation = self.equations + state
        cdef Py_ssize_t row = state * self.n_actions + self.choices[state]
        cdef Py_ssize_t k, j, slot = equation.slot
        cdef double weight, scale = 1, tilt = 0, pull = 0
        for k in range(self.starts[row], self.starts[row + 1]):
            tilt += self.chances[k] * ((self.columns[k] > state) - (self.columns[k] < state))
        equation.reads_other_blocks = False
        equation.neighbour = min(state + 1, stop - 1) if tilt > 0 else max(state - 1, start)
        if self.plainly:
            equation.neighbour, stop = start, start
        for k in range(self.starts[row], self.starts[row + 1]):
            j, weight = self.columns[k], self.gamma * self.chances[k]
            if j == state and weight < 1 and not self.plainly:
                scale = 1 / (1 - weight)
            elif j == equation.neighbour and not self.plainly:
                pull = weight
            else:
                self.sources[slot] = j if start <= j < stop else j + self.n_states
                self.weights[slot] = weight
                equation.reads_other_blocks |= not start <= j < stop
                slot += 1
        for k in range(equation.slot, slot):
            self.weights[k] *= scale
        equation.constant, equation.pull = scale * self.rewards[row], scale * pull
        equation.count, equation.action = slot - equation.slot, self.choices[state]

    cdef void _follow_sparse(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t i, k, state = -1
        cdef const Equation* equation
        cdef double total, value = 0
        for i in range(start, stop):
            equation = self.equations + self.order[i]
            if equation.neighbour != state:
                value = self.fresh[equation.neighbour]
            state, total = self.order[i], equation.constant
            for k in range(equation.slot, equation.slot + equation.count):
                total += self.weights[k] * self.fresh[self.sources[k]]
            value = total + equation.pull * value
            self.fresh[state] = value

    cdef void _follow_dense(
        self, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t row = state * self.n_actions + self.choices[state]
        cdef double leaving = 1 - self.gamma * self.chances[row * self.n_states + state]
        if leaving > 0 and not self.plainly:
            self.fresh[state] = 0
        else:
            leaving = 1
        cdef double total = self.rewards[row] + self.gamma * self._expect(row, start, stop)
        self.fresh[state] = total / leaving

    cdef Tally _publish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t state
        cdef double d, e
        cdef Tally tally = Tally(0, 0, INFINITY, -INFINITY, 0, 0, 0)
        for state in range(start, stop):
            d = self.fresh[state] - self.stale[state]
            e = d - self.steps[state]
            self.stale[state], self.steps[state] = self.fresh[state], d
            tally.lowest, tally.highest = min(tally.lowest, d), max(tally.highest, d)
            tally.largest = max(tally.largest, fabs(self.fresh[state]))
            tally.dd, tally.de, tally.ee = tally.dd + d * d, tally.de + d * e, tally.ee + e * e
        tally.change = max(tally.highest, -tally.lowest)
        return tally
