"""Time one entrant in a process of its own, where no rival's threads or memory can slow it."""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .jobs import JOBS

SLOW_SECONDS = 5
TIMEOUT_SECONDS = 600


class EntrantError(Exception):
    """The entrant gave no result; the message says why."""


def best_of(call, repeat):
    """Return the least time that the call took, and its result. Slow calls are made only twice."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
        if len(times) >= 2 and min(times) > SLOW_SECONDS:
            break
    return min(times), result


def run_apart(job_name, entrant_name, folder, repeat):
    """Return what ``best_of`` gives for this entrant in a new process."""
    with tempfile.TemporaryDirectory() as scratch:
        # Peers write to standard output, so the answer comes back in a file.
        answer = Path(scratch, "answer")
        arguments = [job_name, entrant_name, str(folder or ""), str(repeat), str(answer)]
        try:
            child = subprocess.run(
                [sys.executable, "-m", __name__, *arguments],
                cwd=Path(__file__).parents[1],
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise EntrantError(f"stopped after {TIMEOUT_SECONDS} s") from None
        if child.returncode:
            last_line = child.stderr.strip().rpartition("\n")[2]
            raise EntrantError(f"exit status {child.returncode}; {last_line}")
        return pickle.loads(answer.read_bytes())


def _main(job_name, entrant_name, folder, repeat, answer):
    job = JOBS[job_name]
    try:
        call = job.entrants[entrant_name](job.input(folder or None))
    except ModuleNotFoundError as error:
        sys.exit(f"{error.name} is not installed")
    # BLAS's threads spin for a while after making the input, which would slow any short call.
    time.sleep(0.5)
    Path(answer).write_bytes(pickle.dumps(best_of(call, int(repeat))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
