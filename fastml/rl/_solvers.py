"""The optimal values of a decision process.

With T v = max over actions of (r + gamma P v), the optimum v* is the fixed point of T, and for any
v and any gamma below 1,

    |T v - v*| <= gamma |T v - v| / (1 - gamma).

Each method only proposes a v. What is returned is T v, with that bound and the rounding in it.

With a gamma of 1 there is no such bound. The optimum is then the best among the policies that are
sure to end, and every method closes with policy iteration, until no action is any better.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array, Matrix
from fastml._core.progress import Progress
from fastml._core.threads import threads_for
from fastml._kernels.bellman import Sweeps
from fastml.rl._graphs import closed_classes, steps_to_end, way_out
from fastml.rl._linear import PROGRESS, System, patience
from fastml.rl._matrices import ROUNDING, row_sums
from fastml.rl._names import Names

METHODS = ("modified_policy_iteration", "policy_iteration", "value_iteration")
# Between improvements: the most sweeps, and the share of the change at which they stop.
_MOST_SWEEPS, _ENOUGH = 24, 0.01
_EPSILON = np.finfo(np.float64).eps


class Answer(NamedTuple):
    values: Array
    q: Array
    policy: Array
    error_bound: float


class Problem:
    """P and the rewards as `Sweeps` takes them, and a gamma."""

    def __init__(
        self, P: Matrix, rewards: Array, gamma: float, states: Names, may_end: bool
    ) -> None:
        self.P, self.rewards, self.gamma, self.states = P, rewards, gamma, states
        self.may_end = may_end

    @cached_property
    def leaks(self) -> Array:
        """Whether the process may end on taking each action in each state."""
        short = row_sums(self.P).reshape(self.rewards.shape) < 1 - 2 * ROUNDING
        return short & (self.rewards > -np.inf)

    def require_an_end(self, under: str = "") -> Array:
        """Return the fewest steps to an end from each state."""
        steps = steps_to_end(self.P, self.leaks)
        if np.isinf(steps).any():
            raise ValueError(
                f"gamma is 1, but there is no way to end from "
                f"{self.states.describe(int(steps.argmax()))}{under}, so its rewards add up for "
                "ever. Use a gamma below 1, or name the states where it ends in `terminal`."
            )
        return steps

    def rows_of(self, policy: Array) -> Array:
        return np.arange(len(policy)) * self.rewards.shape[1] + policy

    def loops(self, policy: Array) -> Array:
        """Whether each state is in a set that the policy never leaves."""
        rows = self.rows_of(policy)
        return closed_classes(self.P[rows], self.leaks.ravel()[rows]) >= 0


class Solver:
    def __init__(self, problem: Problem, tol: float, max_iter: int, progress: Progress) -> None:
        self._problem, self._tol, self._max_iter, self._progress = problem, tol, max_iter, progress
        self._gamma, self._direct = problem.gamma, False
        self.n_iter = 0

    def run(self, method: str) -> Answer:
        problem = self._problem
        if self._gamma == 1:
            policy = safe = way_out(problem.P, problem.leaks, problem.require_an_end())
            values = self._evaluate(policy, None)[1]
        else:
            # From below, the values only rise, and good news crosses a block in one sweep.
            policy = problem.rewards.argmax(axis=1)
            least = min(0, problem.rewards.ravel()[problem.rows_of(policy)].min())
            values = np.full(len(policy), least / (1 - self._gamma))
        threads = threads_for(4 * problem.P.size)
        self._sweeps = sweeps = Sweeps(
            problem.P, problem.rewards, self._gamma, problem.may_end, values, policy, threads
        )
        if method != "policy_iteration" and (answer := self._sweep(method != "value_iteration")):
            return answer
        policy = sweeps.policy
        if self._gamma == 1:
            policy = self._without_loops(policy, safe)
        return self._iterate_policies(policy)

    def _is_last_iteration(self) -> bool:
        self.n_iter += 1
        self._progress.advance(1)
        return self.n_iter >= self._max_iter

    def _sweep(self, follow: bool) -> Answer | None:
        """Value iteration, modified if it is to `follow` each policy. None asks for exact steps."""
        sweeps, gamma, before = self._sweeps, self._gamma, math.inf
        enough = self._tol * (1 - gamma) / 2
        window = patience(self._problem.P) // (8 if follow else 1) + 2
        while True:
            change, is_last = sweeps.improve(), self._is_last_iteration()
            if change <= max(enough, 4 * sweeps.noise) or is_last:
                return self._certify() if gamma < 1 else None
            if (follow or gamma == 1) and self.n_iter % window == 1:
                if change > before / PROGRESS:
                    return None
                before = change
            if follow:
                sweeps.follow(_MOST_SWEEPS, max(_ENOUGH * change, enough / 4))

    def _rounding(self, values: Array) -> float:
        """The most by which rounding moves the backup of a leading action."""
        return self._sweeps.roundings * _EPSILON * float(np.abs(values).max())

    def _certify(self) -> Answer:
        q, values = self._sweeps.back_up()
        change = float(np.abs(values - self._sweeps.values).max())
        bound = (self._gamma * change + self._rounding(values)) / (1 - self._gamma)
        return Answer(values, q, q.argmax(axis=1), bound)

    def _evaluate(self, policy: Array, guess: Array | None) -> tuple[System, Array]:
        rows = self._problem.rows_of(policy)
        system = System(self._problem.P[rows], self._gamma, self._direct)
        values = system.solve(self._problem.rewards.ravel()[rows], guess)
        self._direct = system.direct
        return system, values

    def _iterate_policies(self, policy: Array) -> Answer:
        seen = set()
        while True:
            system, values = self._evaluate(policy, self._sweeps.values)
            self._sweeps.load(values)
            q, best = self._sweeps.back_up()
            present = q.ravel()[self._problem.rows_of(policy)]
            noise = float(np.abs(present - values).max()) + self._rounding(values)
            gains = best - present
            better = np.where(gains > 2 * noise, q.argmax(axis=1), policy)
            if self._gamma == 1:
                better = self._without_loops(better, policy, gains > 1e6 * noise)
            # Only rounding can bring an earlier policy back.
            seen.add(hash(policy.tobytes()))
            if self._is_last_iteration() or hash(better.tobytes()) in seen:
                break
            if self._gamma < 1 and gains.max() + noise <= self._tol * (1 - self._gamma):
                break
            policy = better
        if self._gamma < 1:
            return self._certify()
        duration = system.solve(np.ones(len(policy))).max()
        is_optimal = hash(better.tobytes()) in seen
        return Answer(best, q, policy, (gains.max() + noise) * duration if is_optimal else math.inf)

    def _without_loops(self, policy: Array, safe: Array, gaining: Array | None = None) -> Array:
        """Go back to the `safe` policy wherever the new one would never end.

        A loop that is closed by a clear gain over the safe policy earns that gain every round.
        """
        problem = self._problem
        while (looping := problem.loops(policy)).any():
            if gaining is not None and (paying := looping & gaining & (policy != safe)).any():
                raise ValueError(
                    f"gamma is 1, and a loop through {problem.states.describe(paying.argmax())} "
                    "gains reward for ever, so the values are infinite. Use a gamma below 1."
                )
            policy = np.where(looping, safe, policy)
        return policy
