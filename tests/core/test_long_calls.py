"""Ctrl-C does not wait for a large call to NumPy or LAPACK."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

from fastml._core.runtime.long_calls import cholesky_in_place, interruptible
from fastml._core.runtime.threads import serial_blas

ONE = np.ones(1)


def test_ctrl_c_lands_while_the_call_goes_on(ctrl_c_after):
    release = threading.Event()
    ctrl_c_after(0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptible(lambda _: release.wait(), 1)(ONE)
    finally:
        release.set()


@pytest.mark.parametrize("large", [1, 2])
def test_either_route_keeps_the_callers_settings_and_errors(large):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        interruptible(np.divide, large)(ONE, 0)
    with serial_blas():
        pools = interruptible(lambda _: threadpool_info(), large)(ONE)
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} <= {1}


@pytest.mark.parametrize("size", [0, 1, 800])
def test_the_cholesky_factor_is_numpys(rng, size):
    noise = rng.random((size, size))
    matrix = noise + noise.T + size * np.eye(size)
    factor = matrix.copy("F")
    assert cholesky_in_place(factor)
    assert_allclose(np.tril(factor), np.linalg.cholesky(matrix), atol=1e-12)
    assert not cholesky_in_place(-np.ones((2, 2), order="F"))
