"""Ordinary fits of one model under strain: from threads, from signals, and from repetition."""

import gc
import pickle
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from numpy.testing import assert_equal
from subjects import SUBJECTS
from trials import arrays_of, time_limit

THREADS = 8
# Python's cache of attribute look-ups keeps thousands of names alive.
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


@contextmanager
def _prepared(name, n_rows, width):
    subject = SUBJECTS[name]
    inputs = subject.inputs(np.random.default_rng(0), n_rows, width)
    with warnings.catch_warnings(action="ignore"), time_limit(600):
        yield lambda: subject.fit({}, **inputs), subject.ask, inputs["Q"]


def share_between_threads(name, log):
    """The threads start together on a model that has answered nothing, so that its caches race."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    with _prepared(name, 200, 5) as (fit, ask, Q), ThreadPoolExecutor(THREADS) as pool:
        batches = [np.roll(Q, shift, axis=0) for shift in range(THREADS)]

        def answers(model, batch):
            return list(arrays_of(ask(model, batch)))

        def together(model, batch):
            start.wait()
            return answers(model, batch)

        serial = fit()
        expected = [answers(serial, batch) for batch in batches]
        sys.setswitchinterval(1e-6)
        try:
            for model in fit(), pickle.loads(pickle.dumps(serial)):
                assert_equal(list(pool.map(together, [model] * THREADS, batches)), expected)
        finally:
            sys.setswitchinterval(interval)


def _ctrl_c(_, frame):
    if frame.f_globals["__name__"].startswith("fastml."):
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt


def interrupt(name, log):
    """Wherever it lands, Ctrl-C must come out as itself. If swallowed, the fits never end."""
    signal.signal(signal.SIGALRM, _ctrl_c)
    with _prepared(name, 200, 5) as (fit, ask, Q):
        expected = list(arrays_of(ask(fit(), Q)))
        for delay in 0.0005, 0.001, 0.002, 0.004:
            with time_limit(10), pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_REAL, delay, 0.0003)
                while True:
                    fit()
        assert_equal(list(arrays_of(ask(fit(), Q))), expected)


def growth(name, fits, log):
    """How many more of Python's blocks, and of resident bytes, are held after so many fits."""
    with _prepared(name, 24, 3) as (fit, ask, Q):

        def held_after(count):
            for _ in range(count):
                ask(fit(), Q)
            gc.collect()
            _clear_caches()
            return np.array([sys.getallocatedblocks(), psutil.Process().memory_info().rss])

        # A collection would otherwise visit every object of every imported module.
        gc.freeze()
        # Bounded caches fill first.
        before = held_after(10 + fits // 10)
        return held_after(fits) - before
