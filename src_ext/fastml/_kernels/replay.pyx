"""Deep Q-learning's inner steps: remember a transition, choose an action, and learn from a batch.

The replay buffer is a ring of slots. A slot holds an observation, and the action and reward that
led on from it to the next slot's, so each observation is stored once. An episode's last slot has
no action, and nor has the newest.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastml._kernels.loop cimport Loop
from fastml._kernels.nn_network cimport Network
from fastml._kernels.nn_updates cimport Parameter
from fastml._kernels.rows cimport Rows
from simd.draws cimport draw_below, draw_uniform, mix
from simd.scalars cimport prefetch

import numpy as np


# What became of a slot's observation.
cdef enum:
    STOPPED     # no action was taken: time ran out, or it is the newest
    TERMINAL    # it ended the episode, and so is worth 0
    EXPLORED    # a random action was taken
    EXPLOITED   # the greedy action was taken

# The rows of `moments`. Observations are stored less the first, so that float32 keeps their digits.
cdef enum:
    ORIGIN
    MEAN
    VARIANCE

cdef double LARGEST = 1e38
# Its reciprocal must fit float32.
cdef double LEAST_VARIANCE = 1e-70


@cython.final
cdef class Replay:
    """The ring, whose first `filled` slots are in use, oldest first.

    If there are `moments`, which `seen` observations have gone into, they are kept up to date and
    standardise the network's inputs. If there are `states`, an observation is the number of one.
    """

    cdef float[:, ::1] observations
    cdef int[::1] actions
    cdef float[::1] rewards
    cdef unsigned char[::1] fates
    # The actions that each slot's observation does not allow, or None while all have allowed all.
    cdef public const unsigned char[:, ::1] forbidden
    cdef double[:, ::1] moments
    cdef float[::1] shift, gain
    cdef Py_ssize_t size, width, states
    cdef readonly Py_ssize_t filled, newest, seen

    def __init__(self, observations, actions, rewards, fates, filled, moments, seen, states):
        self.observations, self.actions, self.rewards = observations, actions, rewards
        self.fates, self.moments, self.seen, self.states = fates, moments, seen, states
        self.size, self.width = observations.shape
        self.filled, self.newest, self.forbidden = filled, filled - 1, None
        self.shift, self.gain = np.zeros(self.width, np.float32), np.ones(self.width, np.float32)

    def observe(self, const double[::1] observation not None, bint terminal):
        """Fill the next slot, and return whether the observation is finite in float32."""
        cdef Py_ssize_t j, slot = self.after(self.newest)
        cdef bint standardised = self.moments is not None
        for j in range(self.width):
            if not fabs(observation[j]) < LARGEST:
                return False
        self.newest, self.filled = slot, max(self.filled, slot + 1)
        self.fates[slot] = TERMINAL if terminal else STOPPED
        self.seen += 1
        for j in range(self.width):
            self.observations[slot, j] = (
                self._tally(j, observation[j]) if standardised else observation[j]
            )
        return True

    cdef inline double _tally(self, Py_ssize_t j, double value) noexcept:
        """Take a value into its column's moments, by Welford's rule, and return what is stored."""
        if self.seen == 1:
            self.moments[ORIGIN, j] = value
        value -= self.moments[ORIGIN, j]
        cdef double share = 1.0 / self.seen, step = value - self.moments[MEAN, j]
        cdef double variance = (1 - share) * (self.moments[VARIANCE, j] + share * step * step)
        self.moments[MEAN, j] += share * step
        self.moments[VARIANCE, j] = variance
        self.shift[j] = self.moments[MEAN, j]
        self.gain[j] = 1 / sqrt(variance) if variance > LEAST_VARIANCE else 1
        return value

    def reward(self, float reward):
        """Record what the action from the newest slot earned."""
        self.rewards[self.newest] = reward

    @property
    def scale(self):
        return 1 / np.asarray(self.gain, np.float64)

    cdef inline Py_ssize_t after(self, Py_ssize_t slot) noexcept:
        return slot + 1 if slot + 1 < self.size else 0

    cdef inline void read(self, Py_ssize_t slot, float* out) noexcept:
        """Write a slot's observation as the network's input."""
        cdef const float* values = &self.observations[slot, 0]
        cdef const float* shift = &self.shift[0]
        cdef const float* gain = &self.gain[0]
        cdef Py_ssize_t j
        if self.states:
            memset(out, 0, self.states * sizeof(float))
            out[<Py_ssize_t>values[0]] = 1
        else:
            for j in range(self.width):
                out[j] = (values[j] - shift[j]) * gain[j]

    cdef inline bint allows(self, Py_ssize_t slot, Py_ssize_t action) noexcept:
        return self.forbidden is None or not self.forbidden[slot, action]

    cdef inline Py_ssize_t best(
        self, Py_ssize_t slot, const float* values, Py_ssize_t count
    ) noexcept:
        """The action of the highest value, among those that a slot allows."""
        cdef Py_ssize_t j, best = 0
        while best + 1 < count and not self.allows(slot, best):
            best += 1
        for j in range(best + 1, count):
            best = j if self.allows(slot, j) and values[j] > values[best] else best
        return best


@cython.final
cdef class Learner(Loop):
    """Trains `online` on batches of its capacity. `pairs` has its weights, each with `target`'s."""

    cdef Replay replay
    cdef Network online, target
    cdef list pairs
    cdef double gamma
    cdef Py_ssize_t lookahead, count, n_actions
    cdef bint double_q
    cdef uint64_t counter
    # For each transition of a batch: the slots and observations at its two ends, the rewards
    # between them, and the weight of the value of the later one.
    cdef Py_ssize_t* slots
    cdef Py_ssize_t* later_slots
    cdef Rows before, after
    cdef double* goals
    cdef double* discounts
    cdef float* values
    cdef float* later_values
    cdef float* gradient

    def __init__(
        self, Replay replay, Network online, Network target, list pairs, gamma, lookahead, double_q,
        uint64_t seed,
    ):
        self.replay, self.online, self.target, self.pairs = replay, online, target, pairs
        self.gamma, self.lookahead, self.double_q = gamma, lookahead, double_q
        self.count, self.n_actions, self.counter = online.capacity, online.outputs, mix(seed)
        shape = self.count, replay.states or replay.width
        self.before, self.after = Rows(np.zeros(shape, "f")), Rows(np.zeros(shape, "f"))
        self.slots = <Py_ssize_t*>self.allocate(2 * self.count * sizeof(Py_ssize_t))
        self.later_slots = self.slots + self.count
        self.goals = <double*>self.allocate(self.count * sizeof(double))
        self.discounts = <double*>self.allocate(self.count * sizeof(double))
        self.values = <float*>self.allocate(3 * self.count * self.n_actions * sizeof(float))
        self.later_values = self.values + self.count * self.n_actions
        self.gradient = self.later_values + self.count * self.n_actions

    def act(self, double epsilon):
        """Choose and record an action for the newest observation: at random, or else the best."""
        cdef Py_ssize_t action, slot = self.replay.newest
        if draw_uniform(&self.counter) < epsilon:
            action, self.replay.fates[slot] = draw_below(&self.counter, self.n_actions), EXPLORED
            while not self.replay.allows(slot, action):
                action = draw_below(&self.counter, self.n_actions)
        else:
            self.replay.read(slot, <float*>self.before.floats)
            self.online.forward_into(self.before, NULL, 1, self.values)
            action = self.replay.best(slot, self.values, self.n_actions)
            self.replay.fates[slot] = EXPLOITED
        self.replay.actions[slot] = action
        return action

    def update(self, float tau):
        """Take one step on a batch, and move the target network `tau` of the way to the online one.

        Returns the batch's mean squared error. If that is not finite, nothing has moved.
        """
        self._sample()
        self._bootstrap()
        self.online.forward_into(self.before, NULL, self.count, self.values)
        cdef Py_ssize_t i, at
        cdef double error, total = 0, share = 2.0 / self.count
        memset(self.gradient, 0, self.count * self.n_actions * sizeof(float))
        for i in range(self.count):
            at = i * self.n_actions + self.replay.actions[self.slots[i]]
            error = self.values[at] - self.goals[i]
            self.gradient[at] = share * error
            total += error * error
        # Adam squares the gradient in float32.
        if not total < LARGEST:
            return float("inf")
        self.online.backward_from(self.gradient)
        if tau:
            for leader, follower in self.pairs:
                (<Parameter>follower).follow(leader, tau)
        return total / self.count

    cdef void _sample(self) noexcept:
        """Draw transitions, and extend each over the greedy steps that came next."""
        cdef Replay replay = self.replay
        cdef Py_ssize_t i, _, slot, width = self.before.width
        cdef double total, discount
        for i in range(self.count):
            # At least about half of the slots have an action.
            slot = draw_below(&self.counter, replay.filled)
            while replay.fates[slot] < EXPLORED:
                slot = draw_below(&self.counter, replay.filled)
            self.slots[i] = slot
            prefetch(&replay.observations[slot, 0])
            prefetch(&replay.rewards[slot])
            prefetch(&replay.actions[slot])
        for i in range(self.count):
            slot, total, discount = self.slots[i], 0, 1
            replay.read(slot, <float*>self.before.floats + i * width)
            for _ in range(self.lookahead):
                total += discount * replay.rewards[slot]
                slot, discount = replay.after(slot), discount * self.gamma
                if replay.fates[slot] != EXPLOITED:
                    break
            replay.read(slot, <float*>self.after.floats + i * width)
            self.goals[i], self.later_slots[i] = total, slot
            self.discounts[i] = 0 if replay.fates[slot] == TERMINAL else discount

    cdef int _bootstrap(self) except -1:
        """Add the target network's value of each later observation to the goals."""
        cdef Py_ssize_t i, best, n = self.n_actions
        cdef const float* chooser = self.values if self.double_q else self.later_values
        self.target.forward_into(self.after, NULL, self.count, self.later_values)
        if self.double_q:
            self.online.forward_into(self.after, NULL, self.count, self.values)
        for i in range(self.count):
            if self.discounts[i]:
                best = self.replay.best(self.later_slots[i], chooser + i * n, n)
                self.goals[i] += self.discounts[i] * self.later_values[i * n + best]
        return 0
