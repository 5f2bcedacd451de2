"""Time cases in forked processes, so that a slow call can be stopped."""

import multiprocessing
import time
import warnings
from dataclasses import dataclass

import joblib

PREPARING_SECONDS = 10
# A call is repeated until it has had this time and this many tries, or until it proves slow.
ENOUGH_SECONDS, ENOUGH_CALLS, SLOW_SECONDS = 0.01, 5, 0.15


@dataclass(frozen=True)
class Timing:
    seconds: float = float("nan")
    # The call was stopped, so it takes longer than `seconds`.
    stopped: bool = False
    error: str = ""


def time_cases(cases, path, limits):
    """Return each case's timing for one library, whose first call may take the case's limit."""
    for case in cases:
        # Made here, so that every process inherits them.
        _ = case.data, case.training
    timings = []
    while len(timings) < len(cases):
        done = len(timings)
        timings += _until_stopped(cases[done:], path, limits[done:])
    return timings


def _until_stopped(cases, path, limits):
    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Pipe(duplex=False)
    worker = context.Process(target=_work, args=(cases, path, outbox))
    worker.start()
    outbox.close()
    try:
        for done, limit in enumerate(limits):
            if not inbox.poll(PREPARING_SECONDS):
                yield from [Timing(error="too slow to prepare")] * (len(limits) - done)
                return
            if not (failure := inbox.recv()) and not inbox.poll(limit):
                yield Timing(limit, stopped=True)
                return
            yield failure or inbox.recv() or inbox.recv()
    except EOFError:
        yield Timing(error="the process died")
    finally:
        worker.kill()
        worker.join()


def _work(cases, path, outbox):
    """Send None when a case is prepared, None after its first call, and then its timing."""
    warnings.simplefilter("ignore")
    # joblib's processes would spend a peer's whole limit in starting, and outlive a stopped call.
    joblib.parallel_config(backend="threading")
    fitted = {}
    for case in cases:
        try:
            call = case.prepare(path, fitted)
            outbox.send(None)
            times = [_seconds(call)]
            outbox.send(None)
            warmed = time.perf_counter()
            while (spent := time.perf_counter() - warmed) + times[0] < SLOW_SECONDS and (
                len(times) < ENOUGH_CALLS or spent < ENOUGH_SECONDS
            ):
                times.append(_seconds(call))
            outbox.send(Timing(min(times)))
        except Exception as error:
            outbox.send(Timing(error=f"{type(error).__name__}: {error}"[:90].replace("\n", " ")))


def _seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started
