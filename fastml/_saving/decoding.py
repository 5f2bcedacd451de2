"""From JSON and arrays back to a model. Nothing in them is trusted."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array
from fastml._core.rules import check_parameters
from fastml._core.state import STATE_VERSION, VERSION_KEY, Saved, blank, class_named, defaults_of
from fastml._saving import foreign, known
from fastml._saving.container import dtype_named
from fastml._saving.labels import LABELS
from fastml._saving.pipelines import refuse_cache

# Objects that each hold the last one twice make a tiny file whose model takes for ever to walk.
# So a model's values, with a shared one counted each time, may be only this many times the file's.
_MOST_SHARING = 1000


class MissingObjects(ValueError):
    """The caller has not supplied all that a file saved by name."""


def _at(items: list[Any], place: Any) -> Any:
    if type(place) is not int or not 0 <= place < len(items):
        raise ValueError(f"It refers to item {place!r} of {len(items)}.")
    return items[place]


class Decoder:
    def __init__(
        self, arrays: list[Array], custom_objects: Mapping[str, Any], version: int = STATE_VERSION
    ) -> None:
        self._custom_objects, self._version = custom_objects, version
        self._objects: list[tuple[Any, int]] = []  # each with its count of values
        self._n_values = self._n_repeats = 0
        # An object may copy each array that it holds.
        self._arrays, self._held = arrays, set[int]()
        self._bytes_left = _MOST_SHARING * sum(array.nbytes for array in arrays)
        self._readers: dict[str, Callable[[Any], Any]] = {
            "array": self._array,
            "scalar": lambda array: self._decode(array).reshape(())[()],
            "object": self._object,
            "float": float,
            "dict": lambda pairs: {self._decode(k): self._decode(v) for k, v in pairs},
            "slice": lambda ends: slice(*self._decode(ends)),
            "dtype": lambda name: np.dtype(object) if name == "|O" else dtype_named(name),
            "constant": known.constant_named,
            "function": self._function,
        }

    def model(self, document: dict[str, Any]) -> Any:
        if missing := [x for x in document["custom_objects"] if x not in self._custom_objects]:
            entries = ", ".join(f"{name!r}: ..." for name in missing)
            raise MissingObjects(
                "The model uses functions or classes from outside fastml, saved by name. "
                f"Pass custom_objects={{{entries}}}."
            )
        for entry in document["objects"]:
            self._held.clear()
            before = self._n_values + self._n_repeats
            state = {name: self._decode(value) for name, value in entry["state"].items()}
            size = 1 + self._n_values + self._n_repeats - before
            self._objects.append((self._build(entry, state), size))
        return self._decode(document["model"])

    def _decode(self, value: Any) -> Any:
        self._n_values += 1
        if type(value) is list:
            return [self._decode(each) for each in value]
        if type(value) is not dict:
            return value
        ((tag, contents),) = value.items()
        if tag in known.COLLECTIONS:
            return known.COLLECTIONS[tag](self._decode(contents))
        if tag in LABELS:
            return LABELS[tag].build(self._decode(contents))
        if tag not in self._readers:
            raise ValueError(f"It holds a {tag}, which this fastml lacks. Try upgrading fastml.")
        return self._readers[tag](contents)

    def _array(self, place: int) -> Array:
        array = _at(self._arrays, place)
        self._bytes_left -= array.nbytes * (place not in self._held)
        self._held.add(place)
        if self._bytes_left < 0:
            raise ValueError("Its objects share arrays too many times over.")
        return array

    def _object(self, place: int) -> Any:
        found, size = _at(self._objects, place)
        self._n_repeats += size
        if size > _MOST_SHARING * self._n_values:
            raise ValueError("Its objects hold each other too many times over.")
        return found

    def _function(self, name: str) -> Any:
        found = self._custom_objects[name]
        if not callable(found) or isinstance(found, type):
            raise MissingObjects(f"custom_objects[{name!r}] must be a function. Got {found!r}.")
        return found

    def _build(self, entry: dict[str, Any], state: dict[str, Any]) -> Any:
        if "custom" in entry:
            cls = self._custom_objects[name := entry["custom"]]
            if not known.is_custom_class(cls):
                raise MissingObjects(
                    f"custom_objects[{name!r}] must be a subclass of nn.Layer or nn.Loss. "
                    f"Got {cls!r}."
                )
        elif (name := entry["class"]) in foreign.NAMES:
            return foreign.build(name, state)
        elif (cls := class_named(name)) is None:
            raise ValueError(f"It holds a {name}, which this fastml lacks. Try upgrading fastml.")
        model = self._restore(blank(cls), state)
        for parameter in entry.get("chosen", ()):
            # One that `_take_state` has converted is no longer an attribute.
            if parameter in vars(model) and parameter not in defaults_of(type(model)):
                raise ValueError(
                    f"Its {name} sets {parameter}, which this fastml lacks. Try upgrading fastml."
                )
        return model

    def _restore(self, model: Saved, state: dict[str, Any]) -> Saved:
        check = Check(model)
        check.that(state.keys().isdisjoint(model._caches), "it has what is made on loading")
        for name in state.keys() & known.reserved_names(type(model)):
            check.that(False, f"it has an attribute {name}")
        if isinstance(model, Estimator):
            refuse_cache(check, state)
        model._take_state(state | {VERSION_KEY: self._version})
        if model._holds_a_fit():
            if isinstance(model, Estimator):
                check_parameters(type(model).__name__, vars(model), model._rules)
            model._reopen(check)
        return model
