"""What the asv benchmarks share."""

import tracemalloc
from functools import cache


def unit(name):
    """Label the axis of a ``track_`` benchmark's graph."""

    def label(method):
        method.unit = name
        return method

    return label


class _Benchmark:
    """Time and peak memory of ``self.call``, which ``setup`` sets. asv skips private classes."""

    number = 1
    rounds = 1
    repeat = (3, 10, 2.0)  # at least, at most, seconds
    warmup_time = 0.05
    timeout = 300

    def time_call(self, *params):
        self.call()

    def peakmem_call(self, *params):
        self.call()

    # The process's peak is often set by imports and inputs, which hide a small call's share.
    @unit("bytes")
    def track_peak_allocated(self, *params):
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


# asv calls setup again before every timed call.
@cache
def generated(input):
    return input(None)
