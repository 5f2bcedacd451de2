"""Fixtures that several folders share."""

import gc
import os
import re
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.callback import ScoringMonitor

import fastml
from fastml import linear_model
from fastml._core.routing import SINCE_1_10
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import DBSCAN, BisectingKMeans, DPMeans, KMeans, MiniBatchKMeans
from fastml.decomposition import PCA
from fastml.ensemble import RandomForestClassifier
from fastml.metrics import pairwise_distances, silhouette_samples
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import BernoulliNB, MultinomialNB
from fastml.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)
from fastml.neural_network import MLPClassifier
from fastml.svm import SVC, SVR, LinearSVC
from fastml.tree import DecisionTreeRegressor

# Scripts for other libraries, which test_ported_scripts.py edits and runs.
collect_ignore = ["ported"]

BY_DISTANCE = [
    KMeans(3, random_state=0),
    MiniBatchKMeans(3, max_iter=5, random_state=0),
    BisectingKMeans(3, init="k-means++", random_state=0),
    DPMeans(),
    NearestNeighbors(),
    KNeighborsClassifier(),
    KNeighborsRegressor(),
    KNeighborsClassifierCV([3, 5], cv=2),
]
ESTIMATORS = [
    *BY_DISTANCE,
    PCA(2),
    MultinomialNB(),
    BernoulliNB(),
    GaussianMixture(3, covariance_type="diag", random_state=0),
    GaussianAnomalyDetector(),
    MLPClassifier(8, tol=1e9, n_iter_no_change=1, random_state=0),
    SVC(),
    SVR(tol=1e-9),
    linear_model.LinearRegression(),
    linear_model.Ridge(tol=1e-12),
    linear_model.RidgeCV(),
    linear_model.Lasso(tol=1e-12),
    linear_model.ElasticNet(tol=1e-12),
    linear_model.LogisticRegression(),
    linear_model.LogisticRegressionCV(Cs=2, cv=2, scoring="accuracy"),
    LinearSVC(random_state=0),
    linear_model.GDRegressor(),
    linear_model.GDClassifier(alpha=1),
    # As in scikit-learn, an intercept would move more slowly on sparse rows.
    linear_model.SGDRegressor(fit_intercept=False, eta0=1e-6, tol=None, max_iter=5, random_state=0),
    linear_model.SGDClassifier(fit_intercept=False, tol=None, max_iter=9, random_state=0),
]
# These accept NaN, and values whose squares would overflow.
TREES = [DecisionTreeRegressor(random_state=0), RandomForestClassifier(3, random_state=0)]
FUNCTIONS = [pairwise_distances, silhouette_samples]


def _name(subject):
    return getattr(subject, "__name__", type(subject).__name__)


def _answers(model, Q):
    found = {"predictions": model.predict(Q)} if hasattr(model, "predict") else {}
    if hasattr(model, "transform"):
        found["distances"] = model.transform(Q)
    elif hasattr(model, "kneighbors"):
        found["distances"], found["rows"] = model.kneighbors(Q)
    return found


@pytest.fixture(params=ESTIMATORS, ids=_name)
def estimator(request):
    """Each estimator, seeded and not fitted."""
    return clone(request.param)


@pytest.fixture
def answers():
    """``answers(model, Q)``: a dict of what a fitted model says about some rows."""
    return _answers


def _computation(subject):
    if subject is DBSCAN:
        return lambda X, y: {"labels": DBSCAN(6).fit_predict(X)}
    if subject is pairwise_distances:
        return lambda X, y: {"distances": pairwise_distances(X)}
    if subject is silhouette_samples:
        return lambda X, y: {"scores": silhouette_samples(X, y)}
    return lambda X, y: _answers(clone(subject).fit(X, y), X)


@pytest.fixture(params=[*ESTIMATORS, *TREES, *FUNCTIONS, DBSCAN], ids=_name)
def compute(request):
    """``compute(X, y)``: a dict of each estimator's and each function's results on a data set."""
    return _computation(request.param)


@pytest.fixture(params=[*ESTIMATORS, *FUNCTIONS, DBSCAN], ids=_name)
def compute_finite(request):
    """As `compute`, for those that need finite values."""
    return _computation(request.param)


@pytest.fixture(params=BY_DISTANCE + FUNCTIONS, ids=_name)
def measure(request):
    """As `compute`, for those whose results depend on the rows' distances alone."""
    return _computation(request.param)


@pytest.fixture(autouse=True)
def _seeded():
    """A model with ``random_state=None`` draws from NumPy's global state."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(rng):
    """Three distant groups of whole numbers from 0 to 255, which every dtype holds, and labels."""
    y = rng.permutation(120) % 3
    corners = np.array([[0, 0, 240, 0], [240, 0, 0, 0], [0, 240, 120, 240]], np.float64)
    return corners[y] + rng.integers(16, size=(120, 4)), y


@pytest.fixture(scope="session")
def data_file():
    """``data_file(name)``: a file's path in the folder that FASTML_DATA names, or a skip."""

    def find(name):
        folder = os.environ.get("FASTML_DATA")
        if not folder or not (path := Path(folder, name)).exists():
            pytest.skip(f"needs {name} in the folder that FASTML_DATA names")
        return path

    return find


@pytest.fixture(scope="session")
def run_python():
    """``run_python(code, **environment)``: what the code prints in a new process."""

    def run(code, timeout=120, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=Path(fastml.__file__).parents[1],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def added_peak(run_python):
    """``added_peak(setup, code)``: a new process's peak bytes, less what it holds after `setup`."""
    if sys.platform != "linux":
        pytest.skip("needs /proc")

    def measure(setup, code):
        # Not getrusage, whose peak starts at that of the parent process.
        status = "print(open('/proc/self/status').read())"
        program = "\n".join(map(textwrap.dedent, [setup, status, code, status]))
        printed = run_python(program, OMP_NUM_THREADS="2")
        held, peak = (re.findall(rf"{key}:\s+(\d+) kB", printed) for key in ("VmRSS", "VmHWM"))
        return 1024 * (int(peak[1]) - int(held[0]))

    return measure


@pytest.fixture
def ctrl_c_after():
    """``ctrl_c_after(seconds)``: by an alarm, since a background job ignores SIGINT."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # Hypothesis has a collector's callback, in which an interrupt would be lost.
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    gc.enable()
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture
def monitored():
    """``monitored(model, scoring, *data)``: fit under a ScoringMonitor, and give its frame."""

    def fit(model, scoring, *data):
        monitor = ScoringMonitor(**{"scoring_train" if SINCE_1_10 else "scoring": scoring})
        model.set_callbacks(monitor).fit(*data)
        logs = monitor.get_logs()
        return logs.train_scores_as_pandas if SINCE_1_10 else logs.data_as_pandas

    return fit


@pytest.fixture
def peak_bytes():
    """``peak_bytes(call)``: the most memory that a call holds at once, on two threads."""

    def measure(call):
        tracemalloc.start()
        try:
            with fastml.config_context(threads=2):
                call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure


@pytest.fixture(scope="session")
def settle_route():
    """``settle_route(model, indexed)``: fix how a fitted model searches, and name the route.

    An index is otherwise built only once enough queries have come to pay for it.
    """

    def settle(model, indexed=True):
        index = model._index
        if indexed:
            index.expect(10**6, None)
        index._final = True
        if index._searcher is None:
            return "scan"
        if getattr(index._searcher, "_basis", None) is not None:
            return "rotated"
        return type(index._searcher).__name__.lower()

    return settle
