"""Settings, and the report of them."""

import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastml
from fastml import _kernels
from fastml._core.runtime.config import setting


def settings():
    return setting("threads"), setting("progress")


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.Context().run, call).result()


def test_contexts_nest_and_are_undone():
    with fastml.config_context(threads=3):
        with fastml.config_context(progress=False):
            assert settings() == (3, False)
            fastml.set_config(threads=4)
            assert settings() == (4, False)
        assert settings() == (3, "auto")
    with pytest.raises(KeyError), fastml.config_context(threads=3):
        raise KeyError
    assert settings() == ("auto", "auto")


def test_a_context_is_for_one_thread_and_set_config_for_all(request):
    with fastml.config_context(threads=3):
        assert in_another_thread(settings) == ("auto", "auto")
    request.addfinalizer(lambda: fastml.set_config(threads="auto"))
    fastml.set_config(threads=3)
    assert in_another_thread(settings) == (3, "auto")


@pytest.mark.parametrize(
    ("name", "value"), [("threads", 0), ("threads", 10**6), ("threads", 1.5), ("progress", "yes")]
)
def test_a_bad_setting_is_named_and_changes_nothing(name, value):
    with pytest.raises(ValueError, match=name):
        fastml.set_config(**{"threads": 2, "progress": True, name: value})
    assert settings() == ("auto", "auto")


@pytest.mark.skipif(not _kernels.loop.HAS_OPENMP, reason="built without OpenMP")
def test_show_config_names_the_build_and_the_threads(capsys):
    with fastml.config_context(threads=7):
        fastml.show_config()
    facts = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert facts["build"].split()[0] == _kernels.ISA
    assert (facts["threads"], facts["fastml"]) == ("7", fastml.__version__)


def test_scikit_learns_settings_are_passed_on():
    with fastml.config_context(transform_output="pandas"):
        assert list(fastml.cluster.KMeans(1).fit_transform([[0], [2]])) == ["kmeans0"]
