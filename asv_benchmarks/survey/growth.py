"""How each fit's time and memory grow with ten times the rows, and what threads gain."""

import argparse
import tracemalloc
import warnings

import fastml

from ..entrant import best_of
from ..machine import show_machine
from .cases import ARGUMENTS, Case
from .samples import NARROW
from .subjects import matching


def peak_bytes(call):
    """The kernels' scratch memory comes from NumPy, so it is traced too."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def report(subject, columns, repeat):
    method = "call" if subject.target in ARGUMENTS else "fit"
    rows = subject.most_rows[columns != NARROW]
    small, large = (
        Case(subject, {}, columns, "float64", count, method).prepare(f"fastml.{subject.path}", {})
        for count in (rows // 10, rows)
    )
    held_small, held = peak_bytes(small), peak_bytes(large)
    seconds_small, seconds = best_of(small, 2 * repeat)[0], best_of(large, repeat)[0]
    with fastml.config_context(threads=1):
        serial = best_of(large, repeat)[0]
    return (
        f"{subject.name:32}{rows:10,}{seconds:9.4f}{seconds / seconds_small:7.1f}"
        f"{held / 1e6:9.1f}{held / held_small:7.1f}{serial / seconds:9.2f}"
    )


def main(argv=None):
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, such as 'SGD*'")
    parser.add_argument("--columns", type=int, default=NARROW)
    parser.add_argument("--repeat", type=int, default=2, metavar="N", help="best of N calls")
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore")
    show_machine()
    print(f"\n{'':32}{'rows':>10}{'seconds':>9}{'x':>7}{'MB':>9}{'x':>7}{'threads':>9}")
    for subject in matching(options.patterns):
        print(report(subject, options.columns, options.repeat), flush=True)


if __name__ == "__main__":
    main()
