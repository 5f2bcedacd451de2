"""The optimal values of a decision process.

With T v = max over actions of (r + gamma P v), the optimum v* is the fixed point of T, and for any
v and any gamma below 1,

    |T v - v*| <= gamma |T v - v| / (1 - gamma).

Each method only proposes a v. What is returned is T v, with that bound and the rounding in it.

With a gamma of 1 the optimum is the best among the policies that are sure to end. Every method
closes with the policy iteration of `_undiscounted`, which has a bound of its own.
"""

import math

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._kernels.backups import Sweeps
from fastml.rl._linear import FEW_STATES, PROGRESS, System, patience
from fastml.rl._problem import Answer, Problem
from fastml.rl._undiscounted import Undiscounted

METHODS = ("modified_policy_iteration", "policy_iteration", "value_iteration")
# Between improvements: the most sweeps, and the share of the change at which they stop.
_MOST_SWEEPS, _ENOUGH = 24, 0.01
# The sweeps of value iteration that improve a policy between two evaluations, in a large process.
_IMPROVEMENTS = 32
_EPSILON = np.finfo(np.float64).eps


class Solver:
    def __init__(self, problem: Problem, tol: float, max_iter: int, progress: Progress) -> None:
        self._problem, self._tol, self._max_iter, self._progress = problem, tol, max_iter, progress
        self._gamma, self.n_iter = problem.gamma, 0

    def run(self, method: str) -> Answer:
        problem = self._problem
        if self._gamma == 1:
            undiscounted = Undiscounted(problem)
            policy, values = undiscounted.policy, undiscounted.values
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
        if self._gamma == 1:
            return undiscounted.finish(sweeps, self._is_last_iteration)
        return self._iterate_policies(sweeps.policy.copy())

    def _is_last_iteration(self) -> bool:
        self.n_iter += 1
        self._progress.advance(1)
        return self.n_iter >= self._max_iter

    def _sweep(self, follow: bool) -> Answer | None:
        """Value iteration, modified if it is to `follow` each policy. None asks for exact steps."""
        sweeps, gamma, before = self._sweeps, self._gamma, math.inf
        enough = self._tol * (1 - gamma) / 2
        window = patience(self._problem.P) // (8 if follow else 1) + 2
        is_checked = False
        while True:
            change, is_last = sweeps.improve(), self._is_last_iteration()
            if change <= max(enough, 4 * sweeps.noise) or is_last:
                if gamma == 1:
                    return None
                # The first whole backup may show that an action was wrongly left unread.
                answer = self._certify()
                if answer.error_bound <= self._tol or is_last or is_checked:
                    return answer
                is_checked, before = True, math.inf
                continue
            if (follow or gamma == 1) and self.n_iter % window == 1:
                if change > before / PROGRESS:
                    return None
                before = change
            if follow:
                sweeps.follow(_MOST_SWEEPS, max(_ENOUGH * change, enough / 4))
                if self.n_iter == 1 and isinstance(self._problem.P, np.ndarray):
                    sweeps.guess_ceilings()

    def _rounding(self, values: Array) -> float:
        """The most by which rounding moves the backup of a leading action."""
        return self._sweeps.roundings * _EPSILON * float(np.abs(values).max())

    def _certify(self) -> Answer:
        q, values = self._sweeps.back_up()
        change = float(np.abs(values - self._sweeps.values).max())
        bound = (self._gamma * change + self._rounding(values)) / (1 - self._gamma)
        return Answer(values, q, q.argmax(axis=1), bound)

    def _iterate_policies(self, policy: Array) -> Answer:
        problem, seen, direct = self._problem, set(), False
        while True:
            rows = problem.rows_of(policy)
            system = System(problem.P[rows], self._gamma, direct)
            values = system.solve(problem.rewards.ravel()[rows], self._sweeps.values)
            direct = system.direct
            self._sweeps.load(values)
            q, best = self._sweeps.back_up()
            present = q.ravel()[rows]
            noise = float(np.abs(present - values).max()) + self._rounding(values)
            gains = best - present
            better = np.where(gains > 2 * noise, q.argmax(axis=1), policy)
            # Only rounding can bring an earlier policy back.
            seen.add(hash(policy.tobytes()))
            if self._is_last_iteration() or hash(better.tobytes()) in seen:
                break
            if gains.max() + noise <= self._tol * (1 - self._gamma):
                break
            policy = self._look_ahead(better)
        return self._certify()

    def _look_ahead(self, policy: Array) -> Array:
        """A better policy still. Alone, each improvement carries news only a few states further."""
        if isinstance(self._problem.P, np.ndarray) or len(policy) <= FEW_STATES:
            return policy
        self._sweeps.policy[:] = policy
        for _ in range(_IMPROVEMENTS):
            self._sweeps.improve()
        return self._sweeps.policy.copy()
