"""Dual problems over subsets of a kernel's rows, and how they are shared among threads.

Each is to maximise  t'a - epsilon |a|_1 - a'Ka / 2,  with sum(a) = 0 and low <= a <= high.
A classifier has targets t of 1 and -1, no epsilon, and one of each row's bounds at 0.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array
from fastml._core.memory import require_memory
from fastml._core.progress import Progress
from fastml._core.threads import threads_for
from fastml._kernels.dual_solver import solve_problems, working_size
from fastml.svm._kernel import Kernel

_BATCH_VARIABLES = 1 << 20
# Threads have too little to share in a smaller problem's rounds.
_LEAST_SHARED = 1000
_TICKS = 100


class Outcome(IntEnum):
    """As in src_ext/svm/dual_solver.pyx."""

    SOLVED = 0
    OUT_OF_STEPS = 1
    STALLED = 2
    OVERFLOWED = 3


class Settings(NamedTuple):
    epsilon: float
    tolerance: float
    max_steps: int
    shrinking: bool


class Problem(NamedTuple):
    rows: Array
    targets: Array
    low: Array
    high: Array


class Solution(NamedTuple):
    rows: Array
    alpha: Array
    decisions: Array  # of the problem's own rows
    intercept: float
    objective: float
    steps: int
    outcome: Outcome


class DualSolver:
    def __init__(self, kernel: Kernel, settings: Settings, cache_size: float, label: str) -> None:
        self._kernel, self._settings, self._label = kernel, settings, label
        self._cache_bytes = int(min(float(cache_size) * 2**20, 2**62))

    def solve(self, problems: Iterable[Problem], count: int) -> Iterator[Solution]:
        """The solutions, in order. Only a batch of problems is in memory at a time."""
        with Progress(self._label, _TICKS * count, "%") as progress:
            batch, size = [], 0
            for index, problem in enumerate(problems, 1):
                batch.append(problem)
                size += len(problem.rows)
                if size >= _BATCH_VARIABLES or index == count:
                    yield from self._solve_batch(batch, progress)
                    batch, size = [], 0

    def _solve_batch(self, batch: list[Problem], progress: Progress) -> list[Solution]:
        sizes = np.array([len(problem.rows) for problem in batch])
        work = np.square(sizes, dtype=np.float64)
        threads = threads_for(int(work.sum()) * self._kernel.cost)
        solutions: dict[int, Solution] = {}
        # A problem that would outlast the others gets all of the threads. The rest get one each.
        waiting = np.argsort(-sizes, kind="stable").tolist()
        while waiting and (
            len(waiting) == 1
            or (
                sizes[waiting[0]] >= _LEAST_SHARED
                and work[waiting[0]] * threads > 0.7 * work[waiting].sum()
            )
        ):
            index = waiting.pop(0)
            report = self._reporter(progress)
            (solutions[index],) = self._run([batch[index]], 1, threads, report)
            report(0)
        if waiting:
            team = min(threads, len(waiting))
            found = self._run([batch[index] for index in waiting], team, team, None)
            solutions.update(zip(waiting, found, strict=True))
            progress.advance(_TICKS * len(waiting))
        return [solutions[index] for index in range(len(batch))]

    def _reporter(self, progress: Progress) -> Callable[[float], None]:
        """Show how far the gap has closed on the tolerance, in orders of magnitude."""
        tolerance, widest, shown = self._settings.tolerance, 0.0, 0

        def report(gap: float) -> None:
            nonlocal widest, shown
            left = math.log(min(max(gap / tolerance, 1), 1e300))
            widest = max(widest, left)
            reached = max(shown, int(_TICKS * (1 - left / widest)) if left else _TICKS)
            progress.advance(reached - shown)
            shown = reached

        return report

    def _run(
        self, batch: list[Problem], team: int, threads: int, report: Callable[[float], None] | None
    ) -> list[Solution]:
        starts = np.cumsum([0, *(len(problem.rows) for problem in batch)])
        largest = max(int(np.diff(starts).max()), 1)
        cache_bytes = min(self._cache_bytes, team * 4 * (largest + 96) ** 2)
        require_memory(cache_bytes, "The kernel cache", "Lower cache_size.")
        rows, targets, low, high = map(np.concatenate, zip(*batch, strict=True))
        alpha, slope, results = np.empty(len(rows)), np.empty(len(rows)), np.empty((len(batch), 3))
        banks = [self._kernel.bank(working_size(largest, True)) for _ in range(team)]
        solve_problems(
            *(banks, starts, rows, targets, low, high, alpha, slope, results),
            *(self._settings._asdict(), cache_bytes, threads, report),
        )
        if (results[:, 0] == Outcome.OVERFLOWED).any():
            self._kernel.explain_overflow()
        if not (np.isfinite(slope).all() and np.isfinite(results).all()):
            raise ValueError("The dual coefficients are not finite. Lower C, or scale X and y.")
        gains = alpha * (targets + slope) / 2 - self._settings.epsilon * np.abs(alpha)
        fitted = targets - slope
        return [
            Solution(
                *(rows[part], alpha[part], fitted[part] + intercept, intercept),
                *(gains[part].sum(), int(steps), Outcome(int(outcome))),
            )
            for part, (outcome, steps, intercept) in zip(
                map(slice, starts[:-1], starts[1:]), results.tolist(), strict=True
            )
        ]
