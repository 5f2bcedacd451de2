"""What a long call reports: bars, printed costs and scikit-learn's callbacks."""

import io
from contextlib import redirect_stderr
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback

import fastml
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.metrics import silhouette_score
from fastml.neighbors import KNeighborsClassifierCV, NearestNeighbors

JOBS = {
    "KMeans": lambda X, y: KMeans(3).fit(X),
    "MiniBatchKMeans": lambda X, y: MiniBatchKMeans(3).fit(X),
    "neighbours": lambda X, y: NearestNeighbors().fit(X).kneighbors(),
    "KNeighborsClassifierCV": lambda X, y: KNeighborsClassifierCV(3).fit(X, y),
    "silhouette": silhouette_score,
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(blobs, monkeypatch):
    """What a job writes to a kind of stderr, when bars wait for `quiet_seconds`."""

    def run(stream, job=JOBS["KMeans"], quiet_seconds=0):
        monkeypatch.setattr("fastml._core.runtime.progress.QUIET_SECONDS", quiet_seconds)
        # Its monitor thread would outlive the test, and make later forks warn.
        monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
        with redirect_stderr(stream()) as stderr:
            job(*blobs)
        return stderr.getvalue()

    return run


@pytest.mark.parametrize("label", JOBS)
def test_a_long_job_shows_its_bar_on_a_terminal_and_nothing_in_a_pipe(shown, label):
    written = shown(Terminal, JOBS[label])
    assert f"{label}:" in written
    assert "\r_" not in written, "a bar is labelled with a private class"
    assert shown(io.StringIO, JOBS[label]) == ""


@pytest.mark.parametrize(
    ("stream", "progress", "visible"),
    [(Notebook, "auto", True), (io.StringIO, True, True), (Terminal, False, False)],
)
def test_notebooks_show_bars_and_the_setting_overrides(shown, stream, progress, visible):
    with fastml.config_context(progress=progress):
        assert ("KMeans:" in shown(stream)) == visible


def test_a_short_job_shows_nothing(shown):
    assert shown(Terminal, quiet_seconds=3600) == ""


def test_joblib_workers_show_nothing(shown):
    def in_workers(X, y):
        joblib.Parallel(2, backend="threading")([joblib.delayed(JOBS["KMeans"])(X, y)] * 2)

    assert shown(Terminal, in_workers) == ""


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_verbose_prints_each_cost(blobs, capsys, kind):
    kind(3).fit(blobs[0])
    assert capsys.readouterr().out == ""
    model = kind(3, verbose=1).fit(blobs[0])
    printed = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert_allclose(printed, model.cost_history_)


class StopAfter(FitCallback):
    """A callback that keeps the model of each iteration, and then asks to stop."""

    def __init__(self, iterations):
        self.iterations, self.events, self.models = iterations, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        return len(self.models) >= self.iterations


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_a_callback_sees_each_iteration_and_can_stop_the_fit(rng, kind):
    X, callback = rng.random((500, 2)), StopAfter(3)
    model = kind(9, random_state=0).set_callbacks(callback).fit(X)
    iterations = ["begin iteration", "end iteration"] * 3
    assert callback.events == ["setup", "begin fit", *iterations, "end fit", "teardown"]
    assert len(model.cost_history_) == 3
    assert (callback.models[0].cluster_centers_ != model.cluster_centers_).any()
    for last in callback.models[2:]:
        assert_array_equal(last.predict(X), model.labels_)


def test_scikit_learns_monitor_scores_each_iteration(rng, monitored):
    model, data = KMeans(9, random_state=0), (rng.random((500, 2)), np.zeros(500))
    seen = monitored(model, lambda model, X, y: {"score": model.score(X)}, *data)
    costs = -seen.query("task_name == 'iteration'")["score"]
    assert_allclose(costs, [*model.cost_history_[1:], model.inertia_])


def test_a_stream_that_only_writes_is_not_a_terminal(blobs, monkeypatch):
    written = []
    monkeypatch.setattr("fastml._core.runtime.progress.QUIET_SECONDS", 0)
    with redirect_stderr(SimpleNamespace(write=written.append)):
        KMeans(3).fit(blobs[0])
    assert not written
