"""The survey's cases, and what the benchmarks cover. Nothing here depends on a call's time."""

import re
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import asv_benchmarks
import fastml
from asv_benchmarks.survey import samples, timing
from asv_benchmarks.survey.__main__ import compare
from asv_benchmarks.survey.cases import batches
from asv_benchmarks.survey.subjects import SUBJECTS, matching
from asv_benchmarks.survey.timing import Timing


def models():
    for family in map(fastml.__getattr__, fastml._FAMILIES):
        for name in family.__all__:
            kind = getattr(family, name)
            if hasattr(kind, "fit") and kind.__module__.startswith("fastml."):
                yield kind.__name__


def test_asv_names_every_model():
    suite = Path(asv_benchmarks.__file__).parent.glob("suite/*.py")
    named = set(re.findall(r"\w+", "".join(path.read_text() for path in suite)))
    assert {"KMeans", "Sequential", "DQN"} <= set(models()) <= named


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name)
def test_each_option_and_form_gives_an_answer(subject):
    for batch in batches(subject):
        small = [case for case in batch if (case.rows, case.columns) == (200, samples.NARROW)]
        for case in small[:1]:
            assert case.prepare(f"fastml.{subject.path}", {})() is not None, str(case)


def test_every_form_holds_the_same_numbers():
    plain = samples.sample(50, 12, "float64", "real")
    for form in ("float32", "fortran", "frame"):
        np.testing.assert_allclose(samples.sample(50, 12, form, "real").X, plain.X, rtol=1e-7)


def test_queries_are_not_the_fitted_rows():
    case = next(each for each in next(batches(*matching(["SVC"]))) if each.method == "score")
    assert not np.isin(case.data[0][:, 0], case.training[0][:, 0]).any()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_cases_after_a_hang_or_an_error_are_still_timed():
    calls = [signal.pause, lambda: 1 / 0, int]
    cases = [
        SimpleNamespace(data=None, training=None, prepare=lambda *_, call=call: call)
        for call in calls
    ]
    hung, failed, timed = timing.time_cases(cases, "", [0.01, 60, 60])
    assert hung == Timing(0.01, stopped=True)
    assert failed.error.startswith("ZeroDivisionError")
    assert (timed.stopped, timed.error) == (False, "")


@pytest.mark.parametrize(
    ("ours", "theirs", "ratio"),
    [
        (Timing(1), [Timing(3), Timing(2), Timing(error="refused")], 2),
        (Timing(error="refused"), [Timing(3)], 0),
        (Timing(20, stopped=True), [Timing(40, stopped=True)], 0),
        (Timing(1), [Timing(error="refused")], None),
    ],
)
def test_the_ratio_is_against_the_fastest_peer(ours, theirs, ratio):
    assert compare("a case", ours, dict(enumerate(theirs)))[0] == ratio
