"""How many threads a call uses."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastml
from fastml._core.runtime import threads
from fastml._kernels.loop import HAS_OPENMP

pytestmark = pytest.mark.skipif(not HAS_OPENMP, reason="built without OpenMP")
MUCH_WORK = 10**12


@pytest.fixture
def big_host(monkeypatch):
    """A host with 48 cores. Call it with the number that the container is allowed."""

    def allow(cpus):
        monkeypatch.setattr(joblib, "cpu_count", lambda: cpus)
        threads._usable_cpus.cache_clear()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(48, user_api="openmp"):
        yield allow
    threads._usable_cpus.cache_clear()


@pytest.mark.parametrize("quota", [2, 48])
def test_a_containers_quota_is_the_limit(big_host, quota):
    big_host(quota)
    assert threads.threads_for(MUCH_WORK) == threads.threads_for(MUCH_WORK, n_jobs=99) == quota


def test_threadpoolctl_lowers_the_limit(big_host):
    big_host(48)
    with threadpool_limits(3):
        assert threads.threads_for(MUCH_WORK) == 3


@pytest.mark.parametrize(("n_jobs", "count"), [(None, 8), (3, 3), (-1, 8), (-2, 7), (-99, 1)])
def test_n_jobs_is_read_as_joblib_reads_it(n_jobs, count):
    with fastml.config_context(threads=8):
        assert threads.threads_for(MUCH_WORK, n_jobs) == count
        assert threads.threads_for(1000, n_jobs) == 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.parametrize(("variable", "quota", "count"), [(1, 48, 1), (3, 48, 3), (48, 2, 2)])
def test_the_threads_that_really_start(run_python, variable, quota, count):
    code = f"""
        import os, joblib, numpy as np
        joblib.cpu_count = lambda: {quota}
        from fastml.cluster import KMeans
        before = len(os.listdir("/proc/self/task"))
        KMeans(20, max_iter=2).fit(np.random.default_rng(0).random((100_000, 8)))
        print(1 + len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(code, OMP_NUM_THREADS=str(variable), OPENBLAS_NUM_THREADS="1") == str(count)


def test_joblibs_threads_use_one_each(big_host):
    big_host(48)
    tasks = [joblib.delayed(threads.thread_limit)()] * 2
    assert joblib.Parallel(2, backend="threading")(tasks) == [1, 1]
    assert joblib.Parallel(1)(tasks) == [48, 48]


def test_a_grid_searchs_processes_share_the_cpus(run_python, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = """
        import numpy as np
        from fastml._core.runtime.threads import thread_limit
        from fastml.cluster import KMeans
        from sklearn.model_selection import GridSearchCV
        grid = {"n_clusters": [2]}
        search = GridSearchCV(KMeans(), grid, scoring=lambda *_: thread_limit(), n_jobs=2)
        print(search.fit(np.eye(10)).best_score_)
    """
    assert float(run_python(code)) == max(1, joblib.cpu_count() // 2)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


needs_threaded_blas = pytest.mark.skipif(
    max(blas_threads(), default=1) == 1, reason="needs a threaded BLAS that threadpoolctl controls"
)


@needs_threaded_blas
def test_blas_gets_its_threads_back_when_the_last_holder_leaves():
    before, second = blas_threads(), threads.serial_blas()
    with ThreadPoolExecutor(1) as other_thread:
        with threads.serial_blas():
            # The second holder may join the first, or wait for it.
            wait([entered := other_thread.submit(second.__enter__)], timeout=0.2)
        entered.result()
        while_held = blas_threads()
        other_thread.submit(second.__exit__, None, None, None).result()
    assert 1 in while_held
    assert blas_threads() == before


@needs_threaded_blas
def test_a_call_from_another_thread_leaves_blas_controllable(run_python):
    code = """
        import numpy as np, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        from fastml.metrics import pairwise_distances
        with ThreadPoolExecutor(1) as pool:
            pool.submit(pairwise_distances, np.eye(2), metric="mahalanobis", VI=np.eye(2)).result()
            with threadpoolctl.threadpool_limits(1):
                print({each["num_threads"] for each in threadpoolctl.threadpool_info()})
    """
    assert run_python(code) == "{1}"
