"""NumPy's and LAPACK's calls that may take seconds, in forms that Ctrl-C need not wait for.

Nothing can stop such a call midway. So a large one runs on a thread of its own, while the caller
waits where signals reach it. After Ctrl-C the call runs on to its end, and its result is dropped.
"""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from fastml._core.runtime.threads import blas_limit_for_helper
from fastml._kernels.factorisation import factorise

# Below this many values, a dense factorisation takes a fraction of a second.
_LARGE = 1 << 19
# Sorts, and products, do far less with each value.
LARGE_SORT, _LARGE_PRODUCT = 1 << 22, 1 << 21
_POLL_SECONDS = 0.1


def interruptible(function: Callable[..., Any], large: int = _LARGE) -> Callable[..., Any]:
    """`function` must release the GIL, and may write only to what an interrupted caller drops.

    Its first argument's ``size`` says whether a call is `large`.
    """

    def call(first: Any, /, *args: Any, **options: Any) -> Any:
        if first.size < large or threading.current_thread() is not threading.main_thread():
            return function(first, *args, **options)
        helper = ThreadPoolExecutor(1, "fastml", blas_limit_for_helper())
        # The context has NumPy's error state.
        future = helper.submit(contextvars.copy_context().run, function, first, *args, **options)
        helper.shutdown(wait=False)
        # On Windows a wait without a timeout ignores signals.
        while wait([future], _POLL_SECONDS).not_done:
            pass
        return future.result()

    return call


# SciPy's forms of the first four hold the GIL.
cholesky_in_place = interruptible(factorise)
eigh = interruptible(np.linalg.eigh)
eigvalsh = interruptible(np.linalg.eigvalsh)
svd = interruptible(np.linalg.svd)
matmul = interruptible(np.matmul, _LARGE_PRODUCT)
argsort = interruptible(np.argsort, LARGE_SORT)
sort_in_place = interruptible(np.ndarray.sort, LARGE_SORT)
unique = interruptible(np.unique, LARGE_SORT)
