"""Tabular Q-learning: one loop, over a world that is a table, a compiled function or Python."""

from libc.math cimport isfinite
from libc.stdint cimport uint64_t

from fastml._kernels.lottery cimport pick
from simd.draws cimport draw_bits, draw_uniform, mix

import numpy as np


cdef enum:
    GOES_ON
    TERMINATED
    TRUNCATED

cdef struct Move:
    Py_ssize_t state
    double reward

# Writes the next state and the reward. Returns whether the episode is over, or -1 for a failure.
ctypedef int (*StepFunction)(Py_ssize_t, Py_ssize_t, double, Py_ssize_t*, double*) noexcept nogil


cdef class World:
    """Where episodes are played. `first` is a lottery of one row, of the states to begin in."""

    cdef const double[::1] first_sums
    cdef const int[::1] first_states

    def __init__(self, first):
        _, self.first_sums, self.first_states = first

    cdef Py_ssize_t begin(self, double chance) except -1 nogil:
        return self.first_states[pick(&self.first_sums[0], 0, self.first_sums.shape[0], chance)]

    cdef int advance(
        self, Py_ssize_t state, Py_ssize_t action, double chance, Move* move
    ) except -1 nogil:
        """Write the move, and return GOES_ON, TERMINATED or TRUNCATED."""
        return TERMINATED


cdef class TableWorld(World):
    cdef const Py_ssize_t[::1] starts
    cdef const double[::1] sums, rewards
    cdef const int[::1] targets
    cdef const unsigned char[::1] ends
    cdef Py_ssize_t n_actions

    def __init__(self, first, lottery, rewards, ends, Py_ssize_t n_actions):
        super().__init__(first)
        self.starts, self.sums, self.targets = lottery
        self.rewards, self.ends, self.n_actions = rewards, ends.view(np.uint8), n_actions

    cdef int advance(
        self, Py_ssize_t state, Py_ssize_t action, double chance, Move* move
    ) except -1 nogil:
        cdef Py_ssize_t row = state * self.n_actions + action
        cdef Py_ssize_t k = pick(&self.sums[0], self.starts[row], self.starts[row + 1], chance)
        move.state, move.reward = self.targets[k], self.rewards[k]
        return self.ends[k]


cdef class FunctionWorld(World):
    """``checked(state, action, chance)`` is the step through Python, which can raise its errors.

    It repeats a step that fails in `cfunc`, Numba's StepFunction, or takes all if that is None.
    """

    cdef StepFunction compiled
    cdef object cfunc, checked
    cdef size_t n_states

    def __init__(self, first, cfunc, checked, size_t n_states):
        super().__init__(first)
        self.cfunc, self.checked, self.n_states = cfunc, checked, n_states
        self.compiled = <StepFunction><size_t>(0 if cfunc is None else cfunc.address)

    cdef int advance(
        self, Py_ssize_t state, Py_ssize_t action, double chance, Move* move
    ) except -1 nogil:
        cdef int status
        if self.compiled:
            status = self.compiled(state, action, chance, &move.state, &move.reward)
            if status >= 0 and <size_t>move.state < self.n_states and isfinite(move.reward):
                return status
        with gil:
            move.state, move.reward, status = self.checked(state, action, chance)
        return status


cdef class PythonWorld(World):
    """``reset()`` gives a state; ``step(action)`` a state, a reward, terminated and truncated."""

    cdef object reset, step

    def __init__(self, reset, step):
        self.reset, self.step = reset, step

    cdef Py_ssize_t begin(self, double chance) except -1 nogil:
        with gil:
            return self.reset()

    cdef int advance(
        self, Py_ssize_t state, Py_ssize_t action, double chance, Move* move
    ) except -1 nogil:
        cdef bint terminated, truncated
        with gil:
            move.state, move.reward, terminated, truncated = self.step(action)
        return TERMINATED if terminated else TRUNCATED if truncated else GOES_ON


cdef inline double _largest(const double* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t action
    cdef double best = row[0]
    for action in range(1, count):
        best = max(best, row[action])
    return best


cdef inline Py_ssize_t _any_reaching(
    const double* row, Py_ssize_t count, double bar, uint64_t bits
) noexcept nogil:
    """One of the actions whose value is at least `bar`, chosen by 32 random bits."""
    cdef Py_ssize_t action, chosen = 0, found = 0, rank
    for action in range(count):
        found += row[action] >= bar
        chosen += action * (row[action] >= bar)
    if found <= 1:
        return chosen
    rank = bits * found >> 32
    if found == count:
        return rank
    chosen = found = 0
    for action in range(count):
        found += row[action] >= bar
        chosen += found <= rank
    return chosen


cdef class Learner:
    """Updates `q` and `visits` in place. A forbidden action's value is -inf.

    The learning rate of a state and action is ``rate / (1 + decay * visits)``. An episode's random
    stream depends only on the seed and on the number of the step at which it began.
    """

    cdef World world
    cdef double[:, ::1] q
    cdef long long[:, ::1] visits
    cdef double gamma, rate, decay, epsilon_start, epsilon_end
    cdef Py_ssize_t exploration_steps, longest
    cdef uint64_t seed
    # The episode in progress, which has not begun if its length is 0.
    cdef Py_ssize_t state, length
    cdef double earned
    cdef uint64_t stream

    def __init__(self, world, q, visits, gamma, rate, decay, exploration, longest, seed):
        self.world, self.q, self.visits = world, q, visits
        self.gamma, self.rate, self.decay = gamma, rate, decay
        self.epsilon_start, self.epsilon_end, self.exploration_steps = exploration
        self.longest, self.seed = longest, mix(seed)

    def learn(self, Py_ssize_t first, Py_ssize_t last):
        """Take these steps. Return the sums of rewards and the lengths of the finished episodes."""
        all_returns, all_lengths = np.empty(last - first), np.empty(last - first, np.intp)
        cdef double[::1] returns = all_returns
        cdef Py_ssize_t[::1] lengths = all_lengths
        cdef Py_ssize_t step, action, state = self.state, count = self.q.shape[1], finished = 0
        cdef double slope = (self.epsilon_start - self.epsilon_end) / max(self.exploration_steps, 1)
        cdef double epsilon, bar, target, rate
        cdef double* row
        cdef uint64_t bits, stream = self.stream
        cdef Move move
        cdef int status
        with nogil:
            for step in range(first, last):
                if self.length == 0:
                    stream = mix(self.seed + step)
                    state = self.world.begin(draw_uniform(&stream))
                row, bits = &self.q[state, 0], draw_bits(&stream)
                epsilon = self.epsilon_end + slope * max(self.exploration_steps - step, 0)
                # Exploring is a draw among all the allowed actions, and exploiting among the best.
                bar = -1e308 if <unsigned>bits < epsilon * 4294967296.0 else _largest(row, count)
                action = _any_reaching(row, count, bar, bits >> 32)
                status = self.world.advance(state, action, draw_uniform(&stream), &move)

                target = move.reward
                if status != TERMINATED:
                    target += self.gamma * _largest(&self.q[move.state, 0], count)
                if not -1e300 < target < 1e300:
                    with gil:
                        raise OverflowError("The action values pass 1e300. Rescale the rewards.")
                rate = self.rate / (1 + self.decay * self.visits[state, action])
                row[action] += rate * (target - row[action])
                self.visits[state, action] += 1

                state = move.state
                self.earned += move.reward
                self.length += 1
                if status != GOES_ON or self.length == self.longest:
                    returns[finished], lengths[finished] = self.earned, self.length
                    finished += 1
                    self.earned, self.length = 0, 0
        self.state, self.stream = state, stream
        return all_returns[:finished].copy(), all_lengths[:finished].copy()
