"""Find-S and candidate elimination, against the textbook and against every hypothesis."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fastml.rules import CandidateElimination, FindS

COLUMNS = ["Sky", "AirTemp", "Humidity", "Wind", "Water", "Forecast"]


def days(*lines):
    return pd.DataFrame([line.split() for line in lines], columns=COLUMNS)


# Mitchell's EnjoySport.
DAYS = days(
    "Sunny Warm Normal Strong Warm Same",
    "Sunny Warm High Strong Warm Same",
    "Rainy Cold High Strong Warm Change",
    "Sunny Warm High Strong Cool Change",
)
ENJOYED = ["Yes", "Yes", "No", "Yes"]
CONCEPT = {"Sky": "Sunny", "AirTemp": "Warm", "Wind": "Strong"}
EARLY = CONCEPT | {"Water": "Warm", "Forecast": "Same"}


@pytest.mark.parametrize(
    ("seen", "specific", "general"),
    [
        (1, EARLY | {"Humidity": "Normal"}, [{}]),
        (2, EARLY, [{}]),
        (3, EARLY, [{"Sky": "Sunny"}, {"AirTemp": "Warm"}, {"Forecast": "Same"}]),
        (4, CONCEPT, [{"Sky": "Sunny"}, {"AirTemp": "Warm"}]),
    ],
)
def test_the_textbook_boundaries_after_each_example(seen, specific, general):
    examples = DAYS[:seen], ENJOYED[:seen], ["No", "Yes"]
    assert FindS().fit(*examples).hypothesis_ == specific
    model = CandidateElimination().fit(*examples)
    assert (model.specific_boundary_, model.general_boundary_) == ([specific], general)


def test_a_prediction_says_when_the_version_space_disagrees():
    new = days(
        "Sunny Warm Normal Strong Cool Change",
        "Rainy Cold Normal Light Warm Same",
        "Sunny Warm Normal Light Warm Same",
        "Sunny Cold Normal Strong Warm Same",
    )
    model = CandidateElimination().fit(DAYS, ENJOYED)
    assert model.predict(new, undecided="?").tolist() == ["Yes", "No", "?", "?"]
    assert model.predict(new).tolist() == ["Yes", "No", "No", "No"]
    assert model.is_undecided(new).tolist() == [False, False, True, True]


def test_hypotheses_print_with_column_names():
    specific = "S: Sky == 'Sunny' and AirTemp == 'Warm' and Wind == 'Strong'"
    assert FindS().fit(DAYS, ENJOYED).export_text() == f"{specific}  (covers 3, precision 1.000)"
    lines = CandidateElimination().fit(DAYS, ENJOYED).export_text().splitlines()
    assert lines == [specific, "G: Sky == 'Sunny'", "G: AirTemp == 'Warm'"]


@pytest.mark.parametrize("learner", [FindS, CandidateElimination])
def test_either_class_can_be_the_concept(learner):
    y = [0, 0, 1, 0]
    assert learner(pos_label=0).fit(DAYS, y).predict(DAYS).tolist() == y


def covers(hypothesis, row):
    return all(row[int(name[1:])] == value for name, value in hypothesis.items())


EVERY_HYPOTHESIS = [
    {f"x{j}": value for j, value in enumerate(values) if value is not None}
    for values in product([None, 0, 1], repeat=4)
]
EVERY_ROW = list(product([0, 1, 2], repeat=4))
EXAMPLE = st.tuples(st.tuples(*[st.sampled_from([0, 1, 0, 1, np.nan])] * 4), st.booleans())


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(EXAMPLE, min_size=1, max_size=10))
def test_the_boundaries_are_those_of_a_brute_force_version_space(examples):
    # The hypothesis that covers nothing is None.
    space, skipped = [None, *EVERY_HYPOTHESIS], []
    for position, (row, label) in enumerate(examples):
        fitting = [h for h in space if (h is not None and covers(h, row)) == label]
        space = fitting or space
        skipped += [] if fitting else [position]
    X, y = map(np.array, zip(*examples, strict=True))
    assume(y.any())
    if skipped:
        with pytest.raises(ValueError, match=f"example at position {skipped[0]} "):
            CandidateElimination().fit(X, y, [False, True])
    assume(None not in space)
    model = CandidateElimination(on_conflict="skip").fit(X, y, [False, True])
    specific = [h for h in space if not any(h.items() < other.items() for other in space)]
    general = [h for h in space if not any(h.items() > other.items() for other in space)]
    assert model.skipped_.tolist() == skipped
    assert model.specific_boundary_ == specific
    assert len(model.general_boundary_) == len(general)
    assert all(h in model.general_boundary_ for h in general)
    votes = np.array([[covers(h, row) for h in space] for row in EVERY_ROW])
    assert model.predict(EVERY_ROW).tolist() == votes.all(axis=1).tolist()
    assert (
        model.is_undecided(EVERY_ROW).tolist() == (votes.any(axis=1) > votes.all(axis=1)).tolist()
    )
    if not skipped:
        assert [FindS().fit(X, y, [False, True]).hypothesis_] == specific


def test_the_error_shows_the_example_that_empties_the_version_space():
    X = pd.concat([DAYS, days("Sunny Warm Normal Strong Cool Same")])
    with pytest.raises(ValueError, match=r"negative example at position 4 \('Sunny', 'Warm', 'No"):
        CandidateElimination().fit(X, [*ENJOYED, "No"])
    assert FindS().fit(X, [*ENJOYED, "No"]).precision_ == 0.75


def paired_columns(pairs):
    """Each negative differs from the positive in its own two columns: 2**pairs general ones."""
    return np.eye(pairs + 1, pairs, -1).repeat(2, axis=1), np.arange(pairs + 1) == 0


def test_the_general_boundary_has_a_limit():
    model = CandidateElimination(max_boundary_size=32).fit(*paired_columns(5))
    assert len(model.general_boundary_) == 32
    with pytest.raises(ValueError, match="more than max_boundary_size=32"):
        model.fit(*paired_columns(70))


@pytest.mark.parametrize("learner", [FindS, CandidateElimination])
@pytest.mark.parametrize(
    ("pos_label", "y", "classes", "message"),
    [
        (None, [1, 1, 1, 1], None, "only one class"),
        (None, [0, 1, 2, 1], None, "Only binary"),
        (2, [0, 1, 0, 1], None, "not one of the classes"),
        (None, [0, 0, 0, 0], [0, 1], "no example of 1"),
        (None, [0, 2, 0, 0], [0, 1], "not in classes"),
    ],
)
def test_labels_that_make_no_concept_are_refused(learner, pos_label, y, classes, message):
    with pytest.raises(ValueError, match=message):
        learner(pos_label=pos_label).fit(DAYS, y, classes)
