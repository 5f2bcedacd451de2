"""Markov chains, with and without rewards."""

import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, Matrix, empty_result
from fastml._core.rules import FINITE_NOT_NEGATIVE, NONE, RANDOM_STATE, ZERO_TO_ONE, integer
from fastml._core.runtime.long_calls import interruptible
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.seeds import draw_seed
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._core.state import Saved
from fastml._kernels.chains import walk
from fastml.rl._graphs import closed_classes
from fastml.rl._long_run import absorption_of, stationary_of
from fastml.rl._matrices import (
    Lottery,
    check_matrix,
    normalised,
    read_square,
    row_sums,
    scaled_rows,
    thinned,
)
from fastml.rl._mdp import MDP
from fastml.rl._names import Names
from fastml.rl._sequences import count_moves

# An estimate with more states than this is sparse.
_MOST_DENSE = 1000


class Absorption(NamedTuple):
    """Where a chain ends up, and when.

    Attributes
    ----------
    classes : list of lists of states
        The sets that the chain never leaves. An absorbing state is a set of one.
    probabilities : ndarray of shape (n_states, n_classes)
        The probability, from each state, of ending up in each class.
    steps : ndarray of shape (n_states,)
        The expected number of steps until the chain is in one of the classes.
    """

    classes: list[list[Any]]
    probabilities: Array
    steps: Array


def _product(A: Matrix, B: Matrix) -> Matrix:
    """A @ B, with rows that sum to 1 again: repeated squaring would double their error."""
    if isinstance(B, np.ndarray):
        n_bytes = 16 * A.shape[0] * B.shape[1]
    else:
        n_bytes = 40 * min(int(np.diff(B.indptr)[A.indices].sum()), A.shape[0] * B.shape[1])
    require_memory(n_bytes, "A power of P", "Use `distribution`, for one start at a time.")
    with serial_blas():
        product = interruptible(operator.matmul)(A, B)
    return scaled_rows(product, 1 / row_sums(product))


def _power(P: Matrix, exponent: int) -> Matrix:
    if exponent == 0:
        return np.eye(len(P)) if isinstance(P, np.ndarray) else sparse.eye_array(*P.shape).tocsr()
    result = P.copy()
    for bit in f"{exponent:b}"[1:]:
        result = _product(result, result)
        if bit == "1":
            result = _product(result, P)
    return result


class MarkovChain(Saved):
    """A process whose next state depends only on its present one.

    Parameters
    ----------
    P : array-like or sparse matrix of shape (S, S)
        ``P[s, t]`` is the probability of going from s to t.
    states : list of names, optional

    Examples
    --------
    >>> from fastml.rl import MarkovChain
    >>> weather = MarkovChain([[0.9, 0.1], [0.4, 0.6]], states=["sun", "rain"])
    >>> weather.distribution("rain", n_steps=2).round(3)
    array([0.6, 0.4])
    >>> weather.stationary_distribution().round(3)
    array([0.8, 0.2])
    """

    def __init__(self, P: Data, states: Iterable[Hashable] | None = None) -> None:
        P = read_square(P)
        self._states = Names(states, P.shape[0], "state")
        self._P = normalised(P, self._states.describe)

    @classmethod
    def from_sequences(
        cls, sequences: Data, states: Iterable[Hashable] | None = None, *, smoothing: float = 0.0
    ) -> "MarkovChain":
        """Estimate P by counting the observed moves. A state that is never left stays put.

        Parameters
        ----------
        sequences : list of sequences of states, or one sequence
        states : list of names, optional
            By default, those that are observed, sorted.
        smoothing : float, default=0
            Added to the count of every possible move.
        """
        FINITE_NOT_NEGATIVE.check(smoothing, "smoothing", "from_sequences")
        counts, names = count_moves(sequences, states)
        if smoothing or len(names) <= _MOST_DENSE:
            require_memory(24 * len(names) ** 2, "A smoothed P", "Use smoothing=0.")
            counts = counts.toarray() + smoothing
        counts = counts + sparse.diags_array((row_sums(counts) == 0).astype(np.float64))
        return MarkovChain(scaled_rows(counts, 1 / row_sums(counts)), names)

    @property
    def P(self) -> Matrix:
        return self._P

    @property
    def states(self) -> Sequence[Any]:
        return self._states.names

    @property
    def n_states(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_states:,} states>"

    def n_step(self, n_steps: int) -> Matrix:
        """The probability of being in each state `n_steps` after each state. Sparse if P is."""
        integer(0, math.inf).check(n_steps, "n_steps", "n_step")
        return _power(self._P, int(n_steps))

    def distribution(self, start: Data, n_steps: int = 1) -> Array:
        """The probability of each state after `n_steps`.

        `start` is a state, a dict from states to probabilities, or a probability for each state.
        """
        integer(0, math.inf).check(n_steps, "n_steps", "distribution")
        chances, P = self._states.distribution(start, "start"), thinned(self._P)
        # In multiplications. Those of a matrix product run about ten times as fast.
        by_squaring = int(n_steps).bit_length() * self.n_states**3 // 10
        if by_squaring < int(n_steps) * (P.size + 2000):
            P, n_steps = _power(P if isinstance(P, np.ndarray) else P.toarray(), int(n_steps)), 1
        backwards = P.T
        with serial_blas():
            for _ in range(n_steps):
                chances = backwards @ chances
        return chances / chances.sum()

    def stationary_distributions(self) -> Array:
        """A row for each set of states that is never left. Any mixture of them is stationary."""
        classes = closed_classes(self._P)
        shape = (int(classes.max()) + 1, self.n_states)
        out = empty_result(shape, np.float64, "Split the chain into its separate parts.")
        out[:] = 0
        for row, members in zip(out, _members(classes), strict=True):
            row[members] = stationary_of(self._P, members)
        return out

    def stationary_distribution(self) -> Array:
        """The share of the time spent in each state, in the long run. It must be unique."""
        classes = closed_classes(self._P)
        if classes.max() > 0:
            one, other = (self._states.describe(int((classes == k).argmax())) for k in (0, 1))
            raise ValueError(
                f"The stationary distribution is not unique, because {one} and {other} are in "
                "separate sets that are never left. stationary_distributions() gives them all."
            )
        out, members = np.zeros(self.n_states), np.flatnonzero(classes == 0)
        out[members] = stationary_of(self._P, members)
        return out

    def absorption(self) -> Absorption:
        """The sets that are never left, the probability of reaching each, and the time it takes."""
        classes = closed_classes(self._P)
        named = [[self.states[state] for state in members] for members in _members(classes)]
        return Absorption(named, *absorption_of(self._P, classes))

    def simulate(
        self,
        n_steps: int,
        start: Data = None,
        *,
        n_paths: int | None = None,
        random_state: Any = None,
    ) -> Array:
        """Draw a path of ``n_steps + 1`` states, or a row for each of `n_paths` paths.

        `start` is as in `distribution`. By default it is any state, with equal chances.
        """
        integer(0).check(n_steps, "n_steps", "simulate")
        (NONE | integer(1)).check(n_paths, "n_paths", "simulate")
        RANDOM_STATE.check(random_state, "random_state", "simulate")
        chances = None if start is None else self._states.distribution(start, "start")
        shape, seed = (int(n_paths or 1), int(n_steps) + 1), draw_seed(random_state)
        paths = empty_result(shape, np.intp, "Ask for fewer steps.")
        paths[:, 0] = np.random.default_rng(seed).choice(self.n_states, len(paths), p=chances)
        walk(Lottery.of(self._P), paths, seed, threads_for(16 * paths.size))
        return self._states.take(paths[0] if n_paths is None else paths)

    def _reopen(self, check: Check) -> None:
        check.instance(Names, "_states")
        check_matrix(check, (self.n_states, self.n_states), P=self._P)
        self._P = normalised(self._P, self._states.describe)


def _members(classes: Array) -> list[Array]:
    order = classes.argsort(kind="stable")
    return np.split(order, classes[order].searchsorted(np.arange(classes.max() + 1)))[1:]


class MRP(MarkovChain):
    """A Markov reward process: a chain with rewards, whose values solve v = R + gamma P v.

    Parameters
    ----------
    P : array-like or sparse matrix of shape (S, S)
    R : array-like of shape (S,) or (S, S)
        The reward for being in a state, or for a move.
    gamma : float, from 0 to 1
    terminal : list of states or boolean array, optional
        Their value is their own reward if R is per state, and otherwise 0. As states of the
        chain, they stay put.
    states : list of names, optional

    Examples
    --------
    >>> from fastml.rl import MRP
    >>> MRP([[0.5, 0.5], [0, 1]], [-1, 0], gamma=1).values
    array([-2.,  0.])
    """

    _caches = ("values",)

    def __init__(
        self,
        P: Data,
        R: Data,
        gamma: float,
        terminal: Data = None,
        *,
        states: Iterable[Hashable] | None = None,
    ) -> None:
        ZERO_TO_ONE.check(gamma, "gamma", "MRP")
        P = read_square(P)
        self._process = process = MDP(P, R, gamma, terminal, states=states)
        self._states, self._P = process._states, process._dynamics.P
        if process.terminal.any():
            self._P = self._P + sparse.diags_array(process.terminal.astype(np.float64))
        if isinstance(P, np.ndarray) and not isinstance(self._P, np.ndarray):
            self._P = self._P.toarray()

    @property
    def gamma(self) -> float:
        return self._process.gamma

    @cached_property
    def values(self) -> Array:
        """Each state's expected discounted return, to within rounding."""
        return self._process.evaluate(np.zeros(self.n_states, np.intp))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.instance(MDP, "_process")
        check.numbers((self.n_states, 1), rewards=self._process._dynamics.rewards)
