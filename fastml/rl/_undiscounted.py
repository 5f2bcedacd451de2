"""Policy iteration for a gamma of 1, and a proven bound on its error.

Where one can wander for ever and for nothing, all the states have one optimum. Each such set is
taken as one state, whose actions are its ways out. Otherwise rounding could pick, among the ties, a
policy that takes too long for float64 to evaluate. So a policy here is a row of P for each set.

The optimum is at least the value of any policy that ends, and at most any u with T u <= u. No
action may look better than rounding, and yet such gains add up over a long enough episode. So u is
the values plus the most that those gains can come to, which is itself a decision process.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.runtime.threads import serial_blas
from fastml._kernels.backups import Sweeps
from fastml.rl._graphs import closed_classes, free_sets, steps_to_end, way_out
from fastml.rl._linear import System
from fastml.rl._problem import Answer, Problem

_MOST_ROUNDS = 50
# The toll on each step, in roundings, and the longest episodes of a policy that is worth improving.
_TOLL, _LONGEST = 64, 1e9
_EPSILON, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny


def _rounding(sweeps: Sweeps) -> float:
    return sweeps.roundings * _EPSILON * float(np.abs(sweeps.values).max()) + _TINY


def _back_up(sweeps: Sweeps, values: Array, rows: Array, toll: float) -> tuple[Array, Array, float]:
    """The action values, each state's largest, and the most that the policy's are off by."""
    sweeps.load(values)
    q, best = sweeps.back_up()
    residual = q.ravel()[rows] - toll - values[rows // q.shape[1]]
    return q, best, float(np.abs(residual).max()) + _rounding(sweeps)


class Undiscounted:
    """`policy` is sure to end, and its values are where the sweeps can start."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._direct = problem, False
        P, leaks, steps = problem.P, problem.leaks, problem.require_an_end()
        self._sets, self._is_inner = free_sets(P, (problem.rewards == 0) & ~leaks)
        states = np.arange(len(steps))
        self._merging = sparse.csr_array((np.ones(len(steps)), (states, self._sets)))
        self.policy = way_out(P, leaks, steps)
        self._safe = problem.rows_of(self.policy)[self._leaders(-steps)]
        self.values = self._evaluate(self._safe, None)[1]

    def _leaders(self, scores: Array) -> Array:
        """The state of the highest score in each set."""
        best = np.full(self._merging.shape[1], -np.inf)
        np.maximum.at(best, self._sets, scores)
        leaders, states = np.zeros(len(best), np.intp), np.flatnonzero(scores == best[self._sets])
        leaders[self._sets[states]] = states
        return leaders

    def _best_rows(self, scores: Array) -> Array:
        """Each set's way out with the highest score."""
        scores = np.where(self._is_inner, -np.inf, scores)
        rows = self._problem.rows_of(scores.argmax(axis=1))
        return rows[self._leaders(scores.ravel()[rows])]

    def _chain(self, rows: Array) -> Matrix:
        taken = self._problem.P[rows]
        return taken @ self._merging if len(rows) < len(self._sets) else taken

    def _loops(self, rows: Array) -> Array:
        """Whether each set is among some that the policy never leaves."""
        return closed_classes(self._chain(rows), self._problem.leaks.ravel()[rows]) >= 0

    def _evaluate(self, rows: Array, guess: Array | None, toll: float = 0) -> tuple[System, Array]:
        system = System(self._chain(rows), 1, self._direct)
        guess = None if guess is None else guess[rows // self._is_inner.shape[1]]
        values = system.solve(self._problem.rewards.ravel()[rows] - toll, guess)
        self._direct = system.direct
        return system, values[self._sets]

    def finish(self, sweeps: Sweeps, is_last_iteration: Callable[[], bool]) -> Answer:
        """Improve on the sweeps' values, until no action is better by more than rounding."""
        problem, toll, seen = self._problem, 0.0, set()
        rows = self._without_loops(self._best_rows(sweeps.back_up()[0]), self._safe)
        if problem.rewards[~problem.leaks].max(initial=-1) >= 0:
            # If time is free, the least gain is worth any wait, even one that swamps the rounding.
            toll = _TOLL * _rounding(sweeps)
            rows = rows if self._ends_soon(rows) else self._safe
        while True:
            system, values = self._evaluate(rows, sweeps.values, toll)
            q, best, noise = _back_up(sweeps, values, rows, toll)
            better = self._best_rows(q)
            lead = q.ravel()[better] - q.ravel()[rows]
            better = np.where(lead > 2 * noise, better, rows)
            better = self._without_loops(better, rows, lead > 1e6 * noise)
            # Only rounding can bring an earlier policy back.
            seen.add(hash(rows.tobytes()))
            if is_last_iteration() or hash(better.tobytes()) in seen:
                break
            rows = better
        if toll:
            values = system.solve(problem.rewards.ravel()[rows])[self._sets]
            q, best, noise = _back_up(sweeps, values, rows, 0)
        bound = self._bound(rows, system, q - values[:, None] + _rounding(sweeps), noise) + noise
        return Answer(best, q, self._policy_of(rows), bound)

    def _ends_soon(self, rows: Array) -> bool:
        with suppress(ValueError):  # singular
            steps = System(self._chain(rows), 1, self._direct).solve(np.ones(len(rows)))
            return 0 < steps.min() <= steps.max() < _LONGEST
        return False

    def _without_loops(self, rows: Array, safe: Array, gaining: Array | None = None) -> Array:
        """Go back to the `safe` policy wherever the new one would never end.

        A loop that is closed by a clear gain over the safe policy earns that gain every round.
        """
        while (looping := self._loops(rows)).any():
            if gaining is not None and (paying := looping & gaining & (rows != safe)).any():
                state = rows[paying.argmax()] // self._is_inner.shape[1]
                raise ValueError(
                    f"gamma is 1, and a loop through {self._problem.states.describe(state)} "
                    "gains reward for ever, so the values are infinite. Use a gamma below 1."
                )
            rows = np.where(looping, safe, rows)
        return rows

    def _policy_of(self, rows: Array) -> Array:
        """An action for each state. Within a set, they lead to its way out."""
        states, actions = np.divmod(rows, self._is_inner.shape[1])
        policy = np.zeros(len(self._sets), np.intp)
        if len(rows) < len(policy):
            is_exit = np.zeros_like(self._is_inner)
            is_exit[states, actions] = True
            inner = sparse.diags_array(self._is_inner.ravel().astype(np.float64)) @ self._problem.P
            policy = way_out(inner, is_exit, steps_to_end(inner, is_exit))
        policy[states] = actions
        return policy

    def _bound(self, rows: Array, system: System, gains: Array, noise: float) -> float:
        """How far the policy's values may be from the optimum, if no action `gains` more.

        Any w will do that is level in each set, with gains + P w <= w, and noise + P w <= w under
        the policy. Policy iteration finds one, in units of `noise`, or the bound is infinite.
        """
        P = self._problem.P
        with np.errstate(over="ignore"):
            gains = gains / noise
        gains.ravel()[rows] = 1
        longest = P.shape[1] if isinstance(P, np.ndarray) else np.diff(P.indptr).max()
        for _ in range(_MOST_ROUNDS):
            try:
                # Each step is paid 1 more, so that there is room to spare for rounding.
                w = system.solve(gains.ravel()[rows] + 1)[self._sets]
            except ValueError:  # singular
                break
            if (rounding := (longest + 2) * _EPSILON * np.abs(w).max()) > 0.5 or w.min() < 0:
                break
            with serial_blas():
                excess = gains + (P @ w).reshape(gains.shape) - w[:, None] + rounding
            worst = self._best_rows(excess)
            if not (fails := excess.ravel()[worst] > 0).any():
                return noise * float(w.max())
            if self._loops(rows := np.where(fails, worst, rows)).any():
                break
            system = System(self._chain(rows), 1, self._direct)
        return math.inf
