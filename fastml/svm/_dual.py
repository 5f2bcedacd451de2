"""Dual problems over subsets of a kernel's rows, and how they are shared among threads.

Each is to maximise  t'a - epsilon |a|_1 - a'Ka / 2,  with sum(a) = 0 and low <= a <= high.
A classifier has targets t of 1 and -1, no epsilon, and one of each row's bounds at 0.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._kernels.dual_solver import solve_problems, working_size
from fastml.svm._kernel import Kernel

# Threads have too little to share in a smaller problem's rounds.
_LEAST_SHARED = 1000
_TICKS = 100
# The operations that even a problem of two rows takes.
_LEAST_WORK = 500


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


class Problems(NamedTuple):
    """Problems that lie end to end. Each has the variables from its start to the next one's."""

    starts: Array
    rows: Array
    targets: Array
    low: Array
    high: Array


class Solutions(NamedTuple):
    """The first five have a value for each problem, and the others one for each support vector."""

    intercepts: Array
    objectives: Array
    steps: Array
    outcomes: Array
    sizes: Array
    rows: Array
    alpha: Array


class DualSolver(Progress):
    """Solves `count` problems, a batch at a time, under one progress bar."""

    def __init__(
        self, label: str, count: int, kernel: Kernel, settings: Settings, cache_bytes: int
    ) -> None:
        super().__init__(label, _TICKS * count, "%")
        self._kernel, self._settings, self._cache_bytes = kernel, settings, cache_bytes

    def solve(self, problems: Problems) -> tuple[Solutions, Array]:
        """The solutions, and each variable's own decision value."""
        sizes = problems.starts[1:] - problems.starts[:-1]
        alpha, slope = np.empty((2, len(problems.rows)))
        results = np.empty((len(sizes), 3))
        self._share_out(problems, sizes, (alpha, slope, results))
        outcomes, steps, intercepts = results.T
        if (outcomes == Outcome.OVERFLOWED).any():
            self._kernel.explain_overflow()
        if not (np.isfinite(slope).all() and np.isfinite(intercepts).all()):
            raise ValueError("The dual coefficients are not finite. Lower C, or scale X and y.")
        decisions = problems.targets - slope + intercepts.repeat(sizes)
        used = np.flatnonzero(alpha)
        owners, alpha = np.arange(len(sizes)).repeat(sizes)[used], alpha[used]
        gains = alpha * (problems.targets[used] + slope[used]) / 2
        objectives = np.bincount(owners, gains - self._settings.epsilon * np.abs(alpha), len(sizes))
        counts = np.bincount(owners, minlength=len(sizes))
        found = intercepts, objectives, steps.astype(np.int64), outcomes, counts
        return Solutions(*found, problems.rows[used], alpha), decisions

    def _share_out(self, problems: Problems, sizes: Array, out: tuple[Array, Array, Array]) -> None:
        """A problem that would outlast the others gets every thread. The rest get one each."""
        waiting = np.argsort(-sizes, kind="stable")
        work = np.square(sizes, dtype=np.float64)
        threads = threads_for(int(work.sum()) * self._kernel.cost + _LEAST_WORK * len(sizes))
        while len(waiting):
            size = int(sizes[waiting[0]])
            shared = len(waiting) == 1 or (
                size >= _LEAST_SHARED and size**2 * threads > 0.7 * work[waiting].sum()
            )
            chosen, waiting = (waiting[:1], waiting[1:]) if shared else (waiting, waiting[:0])
            team, report = min(threads, len(chosen)), self._reporter(len(chosen))
            cache_bytes = min(self._cache_bytes, team * 4 * (size + 96) ** 2)
            require_memory(cache_bytes, "The kernel cache", "Lower cache_size.")
            banks = [self._kernel.bank(max(working_size(size, True), 1)) for _ in range(team)]
            how = self._settings._asdict(), cache_bytes, threads if shared else team
            solve_problems(banks, chosen, problems, *out, *how, report if shared else None)
            report(0)

    def _reporter(self, count: int) -> Callable[[float], None]:
        """Show how far the gap has closed on the tolerance, in orders of magnitude."""
        tolerance, widest, shown = self._settings.tolerance, 0.0, 0

        def report(gap: float) -> None:
            nonlocal widest, shown
            left = math.log(min(max(gap / tolerance, 1), 1e300))
            widest = max(widest, left)
            reached = max(shown, int(_TICKS * (1 - left / widest)) if left else _TICKS)
            self.advance(count * (reached - shown))
            shown = reached

        return report
