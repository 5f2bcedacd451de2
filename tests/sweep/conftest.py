"""A process that runs the trials, so that a crash or a hang fails one test and names its cause."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest

# That process imports `subjects` and `trials` by their own names.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session")
def in_subprocess(tmp_path_factory):
    """``in_subprocess(function, *args)``: its result. It is also given a file to log its steps."""
    from trials import report_crashes

    log, context = tmp_path_factory.mktemp("sweep") / "log", multiprocessing.get_context("spawn")
    pools = []

    def call(function, *args):
        if not pools:
            pools.append(ProcessPoolExecutor(1, context, report_crashes))
        log.write_text("its start\n")
        try:
            return pools[0].submit(function, *args, log).result()
        except BrokenProcessPool:
            pools.pop().shutdown()
        pytest.fail(f"The process crashed or hung at {log.read_text().splitlines()[-1]}")

    yield call
    for pool in pools:
        pool.shutdown()
