"""fastml beside other libraries' OpenMP runtimes, and on older CPUs."""

import importlib.util
import itertools
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

pytestmark = pytest.mark.slow

THREADED_WORK = {
    "fastml": "fastml.cluster.KMeans(9, max_iter=3, random_state=0).fit(X)",
    "sklearn.cluster": "sklearn.cluster.KMeans(9, max_iter=3).fit(X)",
    "lightgbm": "lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=2).fit(X, X[:, 0])",
    "torch": "torch.from_numpy(X).exp().sum()",
}


@pytest.mark.parametrize("order", list(itertools.permutations(THREADED_WORK)), ids="-".join)
def test_any_import_order_works_before_and_after_a_fork(run_python, order):
    if not all(map(importlib.util.find_spec, order)):
        pytest.skip("needs lightgbm and torch")
    code = f"""
        import {", ".join(order)}
        import os, signal, numpy as np
        fastml.set_config(threads=2)
        X = np.random.default_rng(0).random((30_000, 20))
        def ours():
            net = fastml.neural_network.MLPRegressor(200, max_iter=2, random_state=0)
            return {THREADED_WORK["fastml"]}.inertia_, net.fit(X, X[:, 0]).loss_
        first = ours()
        {"; ".join(THREADED_WORK[name] for name in order)}
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if ours() == first else 1)
        {"; ".join(THREADED_WORK[name] for name in order)}
        print(os.waitpid(child, 0)[1], ours() == first)
    """
    assert run_python(code, OMP_NUM_THREADS="2") == "0 True"


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
@pytest.mark.parametrize(("cpu", "build"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_a_build_that_it_can_run(cpu, build):
    """Every docstring's example runs, so an instruction that the CPU lacks would be met."""
    code = f"""if True:
        import sys, pytest
        from fastml import _kernels
        assert _kernels.SUPPORTED[-1] == _kernels.ISA == {build!r}
        sys.exit(pytest.main(["--doctest-modules", "-qp", "no:cacheprovider", "fastml"]))
    """
    done = subprocess.run(
        ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", code],
        cwd=Path(fastml.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
