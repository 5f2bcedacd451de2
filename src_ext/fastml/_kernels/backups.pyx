"""Sweeps of the Bellman equation, v = max over actions of (r + gamma P v).

The states are cut into blocks that depend on P alone. Within a block a sparse sweep is
Gauss-Seidel: it reads the values that it has just written. Other blocks are read as they stood
before the sweep, from a second copy, so threads change nothing. A dense sweep reads only that copy.

So does the sweep of a process that never ends and mixes widely, which is swept `plainly`. Its one
slow mode is then the same in every state, and each sweep ends by adding that mode's whole series.

Sweeps that read only the copy keep a ceiling on each action's value, which rises by no more than
any state's value does. An action whose ceiling is below the best is not read.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from fastml._kernels.loop cimport Loop
from fastml._kernels.strides cimport Tally, dot, merged, publish
from rl.equations cimport Equation, Equations, apply, arrange, rewrite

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
    cdef double[::1] leading, ceilings
    cdef Py_ssize_t[::1] choices
    cdef Py_ssize_t n_states, n_actions, block
    # `rise` is the most that any value has risen since the ceilings were set.
    cdef double gamma, leap, shift, quiet, rise
    cdef bint dense, plainly, may_end, backwards
    cdef int threads
    cdef Phase phase
    cdef double* fresh
    cdef double* stale
    cdef double* steps
    cdef Tally tallies[MOST_BLOCKS]
    cdef Equations equations
    cdef int repeats[MOST_BLOCKS]

    def __init__(self, P, rewards, double gamma, bint may_end, values, policy, int threads):
        cdef Py_ssize_t n = len(rewards), entries = n * n, longest = n // 8 + 16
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
            entries = self.equations.of[n].slot
        self.roundings = longest + 2
        self.block = 1 + (n - 1) // max(1, min(<Py_ssize_t>MOST_BLOCKS, entries // BLOCK_ENTRIES))
        self.plainly = not may_end and gamma < 1 and (self.dense or self._scatters())
        self.may_end, self.equations.stale, self.equations.plainly = may_end, n, self.plainly
        self.ceilings = rewards.flatten() if self.dense or self.plainly else None
        self.rise = values.max()

    cdef bint _scatters(self) noexcept:
        """Whether most of a sample of the moves are uncertain, and to distant states."""
        cdef Py_ssize_t i, k, state, near = min(self.block, self.n_states // 8)
        cdef double balance = 0
        for i in range(SAMPLE):
            state = i * self.n_states // SAMPLE
            for k in range(
                self.starts[state * self.n_actions], self.starts[(state + 1) * self.n_actions]
            ):
                is_far = self.chances[k] < 1 and abs(self.columns[k] - state) > near
                balance += self.chances[k] if is_far else -self.chances[k]
        return balance > 0

    cdef Py_ssize_t _make_slots(self) except -1:
        """Give each state room for its longest row, and return the longest of all."""
        cdef Py_ssize_t state, row, room, slot = 0, longest = 0, n = self.n_states
        cdef Equation* of = <Equation*>self.allocate((n + 1) * sizeof(Equation))
        for state in range(n):
            room = 0
            for row in range(state * self.n_actions, (state + 1) * self.n_actions):
                room = max(room, self.starts[row + 1] - self.starts[row])
            slot, longest = slot + room, max(longest, room)
            of[state].action, of[state + 1].slot = -1, slot
        self.equations.of, self.equations.order = of, <int*>self.allocate(n * sizeof(int))
        self.equations.sources = <unsigned*>self.allocate(slot * sizeof(unsigned))
        self.equations.weights = <double*>self.allocate(slot * sizeof(double))
        return longest

    def load(self, values):
        self.values[:], self.rise = values, INFINITY
        self._pass(SETTLE)

    def guess_ceilings(self):
        """Suppose that no action has a better future than the policy's best, until `back_up`."""
        cdef Py_ssize_t state, row
        cdef double future = -INFINITY
        for state in range(self.n_states):
            row = state * self.n_actions + self.choices[state]
            future = max(future, self.fresh[state] - self.rewards[row])
        self.ceilings, self.rise = np.add(self.rewards, future), 0

    def improve(self):
        """One sweep of value iteration, in the other direction from the last. Return its change."""
        self._pass(IMPROVE)
        self.backwards, self.rise = not self.backwards, 0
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
                self._extrapolate(total, -total.de / total.ee, 0)
                left = -1
            if most <= 0:
                return total.change
            left_before = left

    def back_up(self):
        """The action values r + gamma P v, and each state's largest."""
        q, leading = np.empty((self.n_states, self.n_actions)), np.empty(self.n_states)
        self.q, self.leading = q, leading
        self._pass(BACK_UP)
        self.rise = 0
        return q, leading

    cdef Py_ssize_t _count_blocks(self) noexcept:
        return 1 + (self.n_states - 1) // self.block

    cdef int _pass(self, Phase phase) except -1:
        cdef bint is_brief = (phase == SETTLE or phase == LEAP) and self.n_states < BLOCK_ENTRIES
        self.phase = phase
        return self.execute(self.n_states, self.block, 1 if is_brief else self.threads)

    cdef int _extrapolate(self, Tally step, double leap, double shift) except -1:
        self.leap, self.shift = leap, shift
        self.rise += max(leap * step.highest, leap * step.lowest) + shift
        return self._pass(LEAP)

    cdef Tally _settle(self) except *:
        """Publish the fresh values to the other blocks, and measure the step."""
        self._pass(SETTLE)
        cdef Tally total = merged(self.tallies, self._count_blocks())
        cdef double middle = (total.lowest + total.highest) / 2
        self.rise += total.highest
        if self.plainly:
            self._extrapolate(total, 0, self.gamma / (1 - self.gamma) * middle)
            # The next change is at most half the range, and no other leap is due.
            total.change, total.de = (total.highest - total.lowest) / 2, 0
        self.quiet = QUIET * total.change
        self.noise = (2 + sqrt(self.roundings)) * DBL_EPSILON * total.largest
        return total

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t state, _, block = start // self.block
        cdef double leap = self.leap, shift = self.shift
        if self.phase == IMPROVE or self.phase == BACK_UP:
            self._maximise(start, stop, thread)
        elif self.phase == GATHER:
            for state in range(start, stop):
                if self.equations.of[state].action != self.choices[state]:
                    self._gather(state, start, stop)
            self.repeats[block] = REPEATS if arrange(&self.equations, start, stop) else 1
        elif self.phase == FOLLOW and self.dense:
            for state in range(start, stop):
                self._follow_dense(state)
        elif self.phase == FOLLOW:
            for _ in range(self.repeats[block] if self.tallies[block].change > self.quiet else 1):
                apply(&self.equations, self.fresh, start, stop)
        elif self.phase == SETTLE:
            self.tallies[block] = publish(
                self.fresh + start, self.stale + start, self.steps + start, stop - start
            )
        else:
            for state in range(start, stop):
                self.fresh[state] = self.stale[state] + (leap * self.steps[state] + shift)
                self.stale[state] = self.fresh[state]

    cdef inline double _value(self, Py_ssize_t row, Py_ssize_t start, size_t size) noexcept nogil:
        """An action's value. A sparse row reads the `size` states from `start` afresh."""
        cdef Py_ssize_t k, j, n = self.n_states
        cdef double total = 0
        if self.dense:
            total = dot(&self.chances[row * n], self.stale, n)
        else:
            for k in range(self.starts[row], self.starts[row + 1]):
                j = self.columns[k]
                total += self.chances[k] * self.fresh[j + n * (<size_t>(j - start) >= size)]
        return self.rewards[row] + self.gamma * total

    cdef void _maximise(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, state, action, first, leader, choice
        cdef bint has_ceilings = self.ceilings is not None, is_whole = self.phase == BACK_UP
        cdef size_t size = 0 if has_ceilings else stop - start
        cdef double value, best, present
        cdef double rise = self.gamma * (max(self.rise, 0) if self.may_end else self.rise)
        for i in range(stop - start):
            if self.dense and i % STRETCH == 0 and self.interrupted(thread):
                return
            state = stop - 1 - i if self.backwards else start + i
            first, leader = state * self.n_actions, self.choices[state]
            choice = leader
            best = present = self._value(first + choice, start, 0) if has_ceilings else -INFINITY
            for action in range(self.n_actions):
                if has_ceilings:
                    value = present if action == choice else self.ceilings[first + action] + rise
                    if action != choice and (is_whole or not value <= best):
                        value = self._value(first + action, start, 0)
                    self.ceilings[first + action] = value
                else:
                    value = self._value(first + action, start, size)
                if is_whole:
                    self.q[state, action] = value
                present = value if action == choice else present
                leader = action if value > best else leader
                best = max(best, value)
            if is_whole:
                self.leading[state] = best
                continue
            self.fresh[state] = best
            # Rounding must not break a tie: undiscounted, that could lead the policy into a loop.
            if best - present > 8 * DBL_EPSILON * fabs(best):
                self.choices[state] = leader

    cdef void _gather(self, Py_ssize_t state, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row = state * self.n_actions + self.choices[state], k = self.starts[row]
        cdef Py_ssize_t count = self.starts[row + 1] - k
        rewrite(
            &self.equations, state, start, stop, &self.chances[k] if count else NULL,
            &self.columns[k] if count else NULL, count, self.rewards[row], self.gamma,
        )
        self.equations.of[state].action = self.choices[state]

    cdef void _follow_dense(self, Py_ssize_t state) noexcept nogil:
        """Unless the sweep is plain, solve the state's row for its own value."""
        cdef Py_ssize_t n = self.n_states, row = state * self.n_actions + self.choices[state]
        cdef const double* chances = &self.chances[row * n]
        cdef double others, leaving = 1 - self.gamma * chances[state]
        if self.plainly or leaving <= 0:
            self.fresh[state] = self._value(row, 0, 0)
            return
        others = dot(chances, self.stale, state)
        others += dot(chances + state + 1, self.stale + state + 1, n - state - 1)
        self.fresh[state] = (self.rewards[row] + self.gamma * others) / leaving
