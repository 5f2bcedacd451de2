"""What a long call reports as it goes: a bar, its costs, and scikit-learn's callbacks."""

import sys
import time
from typing import Any, Self

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.routing import metadata_of_hooks
from fastml._core.runtime.config import setting
from fastml._core.runtime.threads import in_worker

QUIET_SECONDS = 2.0


def _is_wanted() -> bool:
    if sys.stderr is None or (wanted := setting("progress")) != "auto":
        return sys.stderr is not None and bool(wanted)
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    # A redirection to a logger often has only write and flush.
    on_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return (in_notebook or on_terminal) and not in_worker()


class Progress:
    """A bar that appears once the work has lasted `QUIET_SECONDS`, and costs nothing before."""

    def __init__(self, label: str, total: int, unit: str) -> None:
        self._label, self._total, self._unit, self._done = label, total, unit, 0
        self._due = time.monotonic() + QUIET_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() >= self._due:
            self._due = float("inf")
            if _is_wanted():
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=self._label,
                    total=self._total,
                    initial=self._done,
                    unit=self._unit,
                    leave=False,
                )


class Iterations(Progress):
    """The one hook of an iterative fit, of up to `limit` iterations in each of `runs` runs.

    `keywords` are those that the fit was given for its callbacks.
    """

    def __init__(
        self,
        estimator: Any,
        X: Matrix,
        y: Data,
        weights: Array | None,
        limit: int,
        runs: int = 1,
        keywords: dict[str, Any] | None = None,
    ) -> None:
        limit, runs = int(limit), int(runs)
        super().__init__(type(estimator).__name__, limit * runs, "it")
        self.limit, self._verbose = limit, getattr(estimator, "verbose", 0)
        self._interval = getattr(estimator, "verbose_interval", 1)
        self._at_begin, self._at_end = (
            {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
            for metadata in metadata_of_hooks(estimator, weights, keywords or {})
        )
        self._costs: list[float] = []
        self._fit: Any = None
        if getattr(estimator, "_skl_callbacks", None):
            self._fit = estimator._init_callback_context(max_subtasks=limit * runs)
            self._fit.call_on_fit_task_begin(**self._at_begin)

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        if self._fit is not None and error[0] is None:
            self._fit.call_on_fit_task_end(**self._at_end, reconstruction_attributes={})

    @property
    def watched(self) -> bool:
        """Whether a callback will read what `end` is given, which is otherwise not worth making."""
        return self._fit is not None

    def begin(self) -> None:
        if self._fit is not None:
            self._task = self._fit.subcontext(task_name="iteration")
            self._task.call_on_fit_task_begin(**self._at_begin)

    def end(self, cost: float, **fitted: Array | list[Array]) -> bool:
        """Record an iteration, and return whether a callback asks to stop this run.

        `fitted` has the attributes with which the estimator would predict if it stopped now.
        """
        self._costs.append(cost)
        self.advance(1)
        if self._verbose and len(self._costs) % self._interval == 0:
            print(f"{self._label} iteration {len(self._costs)}: cost {cost:.10g}")
        if self._fit is None:
            return False
        copies = {name: value.copy() for name, value in fitted.items()}
        return self._task.call_on_fit_task_end(**self._at_end, reconstruction_attributes=copies)

    def finish_run(self) -> list[float]:
        """Return the costs of this run, and be ready for the next."""
        costs, self._costs = self._costs, []
        if self._bar is not None:
            self._bar.update(self.limit - len(costs))
        self._done += self.limit - len(costs)
        return costs


class InnerIterations(Iterations):
    """For a loop within one iteration of a fit. It keeps costs, and reports nothing."""

    def __init__(self, limit: int) -> None:
        super().__init__(None, None, None, None, limit)
        self._due = float("inf")
