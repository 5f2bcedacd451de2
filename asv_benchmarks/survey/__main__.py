"""Time each public name beside its peers, and list the cases from the worst ratio up.

A ratio is the fastest peer's time over fastml's. A peer is stopped once it is well behind, and
the ratio is then a lower bound, marked ">". The race and the tests compare quality; this does not.
"""

import argparse
import re

from ..job import FASTML
from ..machine import show_machine
from .cases import batches, entrants
from .subjects import matching
from .timing import time_cases

OUR_LIMIT = 20
# A peer may take this many times fastml's time, and a moment more to warm up.
PEER_FACTOR, WARMING_SECONDS = 2, 0.05


def survey(subject, wanted):
    """Yield a ratio, or None, and a line of text for each wanted case."""
    peers = entrants(subject)
    our_path = peers.pop(FASTML)
    for batch in batches(subject):
        cases = [case for case in batch if wanted.search(str(case))]
        ours = time_cases(cases, our_path, [OUR_LIMIT] * len(cases))
        limits = [
            OUR_LIMIT / 10 if timing.error else WARMING_SECONDS + PEER_FACTOR * timing.seconds
            for timing in ours
        ]
        theirs = {name: time_cases(cases, path, limits) for name, path in peers.items()}
        for place, case in enumerate(cases):
            yield compare(case, ours[place], {name: each[place] for name, each in theirs.items()})


def compare(case, ours, theirs):
    timed = {name: timing for name, timing in theirs.items() if not timing.error}
    times = "; ".join(
        f"{name} {timing.error or '>' * timing.stopped + format(timing.seconds * 1e3, '.4g')}"
        for name, timing in ({FASTML: ours} | theirs).items()
    )
    if not timed:
        return None, f"{'-':>8}  {case}  [{times}]"
    best = min(timed.values(), key=lambda timing: timing.seconds)
    # What only a peer can do is the worst gap of all.
    ratio = 0 if ours.error or ours.stopped else best.seconds / ours.seconds
    return ratio, f"{'>' * best.stopped + format(ratio, '.2f'):>8}  {case}  [{times}]"


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.survey", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, such as 'SGD*'")
    parser.add_argument(
        "--cases", default="", help="a regular expression for lines, such as 'fit 200x.* frame'"
    )
    options = parser.parse_args(argv)
    subjects = matching(options.patterns)
    show_machine()
    print("\n   ratio  name.method rows x columns, form, options  [milliseconds]")
    wanted = re.compile(options.cases)
    results = [result for subject in subjects for result in survey(subject, wanted)]
    for _, line in sorted(results, key=lambda result: (result[0] is None, result[0] or 0)):
        print(line)


if __name__ == "__main__":
    main()
