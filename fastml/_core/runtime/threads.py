"""How many threads a call may use, and keeping them safe beside BLAS and across a fork."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, lru_cache, partial
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from fastml._core.runtime.config import setting
from fastml._kernels import loop

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 1 << 16


@lru_cache(maxsize=1)
def _usable_cpus(_second: int) -> int:
    """The affinity and the container's quota, which are slow to read, so read once a second."""
    return joblib.cpu_count()


def in_worker() -> bool:
    """Whether joblib is running this call beside others."""
    return bool(joblib.parallel.get_active_backend()[0].nesting_level)


def thread_limit() -> int:
    if not loop.HAS_OPENMP:
        return 1
    if (chosen := setting("threads")) != "auto":
        return int(chosen)
    # joblib's worker processes are given their share of the CPUs through this variable.
    if not os.environ.get("OMP_NUM_THREADS") and in_worker():
        return 1
    return min(loop.openmp_limit(), _usable_cpus(int(time.monotonic())))


def threads_for(work: int, n_jobs: int | None = None) -> int:
    """The thread count for about `work` simple operations. `n_jobs` is read as joblib reads it."""
    if work < 2 * _WORK_PER_THREAD:
        return 1
    limit = thread_limit()
    if n_jobs is not None:
        limit = min(limit, n_jobs) if n_jobs > 0 else max(1, limit + 1 + n_jobs)
    return int(min(limit, work // _WORK_PER_THREAD))


def map_on_threads(function: Callable[[Any], Any], items: Iterable[Any], threads: int) -> list[Any]:
    """``map``, for a function that releases the GIL. One thread is the caller's own."""
    if threads <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _blas_lock(_process: int) -> AbstractContextManager[bool]:
    """One for each process, because the thread that held it does not exist after a fork."""
    return threading.RLock()


class _Hold(threading.local):
    """What undoes this thread's hold on BLAS, if it has one."""

    undo: ExitStack | None = None

    def take(self) -> None:
        with ExitStack() as undo:
            undo.enter_context(_blas_lock(os.getpid()))
            undo.enter_context(_blas().limit(limits=1))
            self.undo = undo.pop_all()

    def release(self) -> None:
        undo, self.undo = self.undo, None
        if undo is not None:
            undo.close()


_hold = _Hold()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its pool would spin against ours, and change the last bits.

    The limit is process-wide, and only the thread that set it can lift it, so callers take turns.
    """
    if _hold.undo is not None:
        yield
        return
    try:
        _hold.take()
        yield
    finally:
        _hold.release()


def blas_limit_for_helper() -> Callable[[], object] | None:
    """What a thread must call to share this one's hold: some BLAS keep a limit for each thread."""
    return None if _hold.undo is None else partial(_blas().limit, limits=1)


@contextmanager
def blas_released() -> Iterator[None]:
    """Let other threads have their turn in `serial_blas`, while this one waits for them."""
    was_held = _hold.undo is not None
    _hold.release()
    try:
        yield
    finally:
        if was_held:
            _hold.take()


if sys.platform != "win32":
    os.register_at_fork(before=loop.pause_threads)
