"""Every model survives a file and a pickle, and the files of every earlier release still open."""

import json
import pickle
import re

import pytest
from numpy.testing import assert_equal
from specimens import CUSTOM_OBJECTS, KEPT, SPECIMENS, as_lists, make

import fastml
from fastml._core import state
from fastml._saving import container

FILES = sorted(KEPT.glob("format_*/*.fastml"))
CURE = "Add it to tests/saving/specimens.py, and run that file."


@pytest.mark.parametrize("name", SPECIMENS)
@pytest.mark.filterwarnings("ignore")
def test_a_file_and_a_pickle_answer_and_go_on_learning_to_the_same_bits(name, tmp_path):
    specimen, model = SPECIMENS[name], make(name)
    fastml.save(model, tmp_path / "model")
    pickled = pickle.dumps(model)
    copies = fastml.load(tmp_path / "model", CUSTOM_OBJECTS), pickle.loads(pickled)
    for question in specimen.answers, specimen.exercise:
        expected = as_lists(question(model) or {})
        for copy in copies:
            assert type(copy) is type(model)
            assert_equal(as_lists(question(copy) or {}), expected)
    private_modules = set(re.findall(rb"fastml[\w.]*\._[a-z_.]+", pickled))
    # Python pickles a function, as one of the plain values is, by the module that defines it.
    assert name == "values" or private_modules <= {b"fastml._core.state"}


def assert_close(found, expected):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, float):
        # Builds add in different orders, some of them in float32.
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5, nan_ok=True)
    else:
        assert found == expected


@pytest.mark.kernel
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_file_gives_its_kept_answers(path):
    found = as_lists(SPECIMENS[path.stem].answers(fastml.load(path, CUSTOM_OBJECTS)))
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert_close(found[name], expected)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
@pytest.mark.filterwarnings("ignore")
def test_a_kept_file_goes_on_learning(path):
    SPECIMENS[path.stem].exercise(fastml.load(path, CUSTOM_OBJECTS))


def _classes_in(path):
    return {entry.get("class") for entry in container.read(path)[0]["objects"]}


def test_every_public_model_has_a_kept_file():
    present = KEPT / f"format_{state.STATE_VERSION}"
    assert {path.stem for path in present.glob("*.fastml")} >= SPECIMENS.keys(), CURE
    wanted = set(state._PARTS)
    for family in fastml._FAMILIES:
        module = getattr(fastml, family)
        for cls in filter(_is_model, map(vars(module).get, module.__all__)):
            assert state.name_of(cls), f"{cls.__name__} must subclass Saved."
            wanted.add(state.name_of(cls))
    # Two bases, and a marker that no model keeps.
    wanted -= {"nn.Layer", "nn.Loss", "nn.Input"}
    assert not wanted.difference(*map(_classes_in, present.glob("*.fastml"))), CURE
    assert sum(path.stat().st_size for path in present.iterdir()) < 500_000


def _is_model(cls):
    return (
        isinstance(cls, type)
        and cls.__module__.startswith("fastml.")
        and (issubclass(cls, state.Saved) or hasattr(cls, "fit") or hasattr(cls, "predict"))
    )


def _attributes(path):
    names = {}
    for entry in container.read(path)[0]["objects"]:
        names.setdefault(entry.get("class"), set()).update(entry["state"])
    return names


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_kept_state_loads_with_the_attributes_of_a_new_one(name, tmp_path):
    """A kept file lacks a new attribute, though its few answers may never miss it."""
    fastml.save(make(name), tmp_path / "model")
    kept = KEPT / f"format_{state.STATE_VERSION}" / f"{name}.fastml"
    fastml.save(fastml.load(kept, CUSTOM_OBJECTS), tmp_path / "kept")
    present = _attributes(tmp_path / "model")
    for cls, names in _attributes(tmp_path / "kept").items():
        lacking = {x for x in present[cls] - names if not hasattr(state.class_named(cls or ""), x)}
        assert not lacking, "Give older states a value, on the class or in _take_state."
    assert all(names <= present[cls] for cls, names in _attributes(kept).items()), (
        "Earlier releases need what has gone. Raise STATE_VERSION."
    )
