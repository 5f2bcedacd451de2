"""Race fastml against its peers.

Real inputs come from the folder that FASTML_DATA names. The exit status is 1 if fastml fails a
job or falls short in quality; a missed speed target is only reported.

faiss ships an old OpenBLAS that takes a CPU it does not know for a very old one. On such a CPU,
set OPENBLAS_CORETYPE (SkylakeX with AVX-512, else Haswell) to see faiss at its best.
"""

import argparse
import os
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import geometric_mean

from .entrant import EntrantError, run_apart
from .job import FASTML
from .jobs import JOBS
from .machine import show_machine
from .standings import Finish, Standings

MEAN_TARGET = 4


def race(job, names, folder, repeat):
    """Run the named entrants, printing a row as each ends, and return the standings."""
    data = job.input(folder)
    measure = job.quality.__name__.replace("_", " ")
    print(f"\n{job.name}: {data}")
    print(f"  {'':20}{'seconds':>9}{measure:>28}  counts (slack {job.slack:.2%})", flush=True)
    standings = Standings(job.slack)
    for name in names:
        try:
            seconds, result = run_apart(job.name, name, folder, repeat)
        except EntrantError as error:
            print(f"  {name:20}FAILED: {error}", flush=True)
            continue
        quality = job.quality(data, result)
        standings.finishes[name] = Finish(seconds, quality)
        counts = ("yes" if standings.counts(name) else "NO") if standings.peers else "-"
        print(f"  {name:20}{seconds:9.4f}{quality:28.8g}  {counts}", flush=True)
    return standings


def against(ratio, target):
    return f"{ratio:6.2f}x  target {target:g}x {'met' if ratio >= target else 'MISSED'}"


def summarise(results):
    """Print the ratio of each (job, standings) pair, then their geometric mean."""
    print("\nFastest counting peer's time over fastml's")
    for job, standings in results:
        ratio = standings.ratio()
        if ratio is None:
            print(f"  {job.name:20}no ratio: see above")
            continue
        notes = [against(ratio, job.target), f"against {standings.rival()}"]
        if absent := [name for name in job.peers if name not in standings.finishes]:
            notes.append(f"WITHOUT {', '.join(absent)}")
        if not job.in_mean:
            notes.append("outside the mean")
        print(f"  {job.name:20}{'; '.join(notes)}")
    ratios = [standings.ratio() for job, standings in results if job.in_mean]
    # Leaving out a job that went wrong would flatter the mean.
    if ratios and None not in ratios:
        print(f"  {'geometric mean':20}{against(geometric_mean(ratios), MEAN_TARGET)}")


def passed(standings):
    return FASTML in standings.finishes and (not standings.peers or standings.counts(FASTML))


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.race", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="jobs, such as 'knn.*'")
    parser.add_argument("--only", choices=[FASTML], help="leave the peers out")
    parser.add_argument("--repeat", type=int, default=5, metavar="N", help="best of N calls")
    options = parser.parse_args(argv)
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    jobs = {}
    for pattern in options.patterns:
        matches = {name: job for name, job in JOBS.items() if fnmatchcase(name, pattern)}
        if not matches:
            parser.error(f"no job matches {pattern!r}; the jobs are {', '.join(JOBS)}")
        jobs |= matches
    folder = os.environ.get("FASTML_DATA")
    folder = Path(folder).resolve() if folder else None

    show_machine()
    results = [
        (job, race(job, [options.only] if options.only else job.entrants, folder, options.repeat))
        for job in jobs.values()
    ]
    if not options.only:
        summarise(results)
    return 0 if all(passed(standings) for _, standings in results) else 1


if __name__ == "__main__":
    sys.exit(main())
