"""fastml beside other libraries' OpenMP runtimes, and on older CPUs."""

import importlib.util
import itertools
import os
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
            net = fastml.neural_network.MLPRegressor(max_iter=2, random_state=0)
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


def under_qemu(cpu, code):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-x86_64")
    done = subprocess.run(
        ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", code],
        cwd=Path(fastml.__file__).parents[1],
        # These would choose code for the real CPU.
        env={k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "FASTML_ISA")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(("cpu", "build"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_its_build(cpu, build):
    assert under_qemu(cpu, "from fastml import _kernels; print(_kernels.ISA)") == build


def test_every_docstrings_example_runs_without_avx():
    options = ["--doctest-modules", "-qp", "no:cacheprovider", "fastml"]
    assert " passed" in under_qemu("Nehalem", f"import pytest; exit(pytest.main({options}))")
