"""From a model to JSON and a list of arrays.

None, booleans, integers, finite floats, text and lists stand for themselves. Anything else is
``{tag: contents}``. Objects are listed once each, after all that they hold, and are referred to
by their place in that list, as arrays are.
"""

import inspect
import math
import sys
from typing import Any, NoReturn

import numpy as np

from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array
from fastml._core.state import VERSION_KEY, Saved, defaults_of, name_of
from fastml._saving import foreign, known
from fastml._saving.container import can_hold
from fastml._saving.labels import label_of
from fastml._saving.pipelines import without_cache


def _chosen(defaults: dict[str, Any], state: dict[str, Any]) -> list[str]:
    """The parameters that are not at their defaults, which an earlier release must not ignore."""
    return [
        name
        for name, default in defaults.items()
        if type(value := state.get(name, default)) is not type(default)
        or repr(value) != repr(default)
    ]


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.custom_objects: dict[str, Any] = {}
        self._objects: list[dict[str, Any]] = []
        # By id, each beside its object, which keeps the id from being used again.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._path = ["model"]

    def document(self, model: Any) -> dict[str, Any]:
        try:
            root = self._encode(model)
        except RecursionError:
            del self._path[6:]
            self._refuse(model, "it holds itself")
        return {
            "fastml": sys.modules["fastml"].__version__,
            "custom_objects": sorted(self.custom_objects),
            "objects": self._objects,
            "model": root,
        }

    def _refuse(self, value: Any, why: str) -> NoReturn:
        kind = value if isinstance(value, type) else type(value)
        raise TypeError(
            f"fastml.save cannot write the {kind.__module__}.{kind.__qualname__} at "
            f"{''.join(self._path)}: {why}. Replace or remove it, or use pickle."
        ) from None

    def _inside(self, step: str, value: Any) -> Any:
        self._path.append(step)
        encoded = self._encode(value)
        self._path.pop()
        return encoded

    def _items(self, values: Any) -> list[Any]:
        return [
            value if type(value) in known.PLAIN else self._inside(f"[{place}]", value)
            for place, value in enumerate(values)
        ]

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in known.PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (list, range):
            return self._items(value)
        if kind in known.COLLECTIONS.values():
            return {kind.__name__: self._items(value)}
        if kind is dict:
            pairs = [[self._encode(k), self._inside(f"[{k!r}]", v)] for k, v in value.items()]
            return {"dict": pairs}
        if kind is slice:
            return {"slice": self._items([value.start, value.stop, value.step])}
        if label := label_of(kind):
            return {kind.__name__: self._encode(label.parts_of(value))}
        if isinstance(value, np.generic):
            return {"scalar": self._encode(np.array(value))}
        if isinstance(value, np.dtype) and (value.kind == "O" or can_hold(value)):
            return {"dtype": value.newbyteorder("<").str}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._encode_once(foreign.plainer(value))
        return self._seen[id(value)][1]

    def _encode_once(self, value: Any) -> Any:
        if type(value) in (np.ndarray, np.memmap) and can_hold(value.dtype):
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if name := known.name_of_constant(value):
            return {"constant": name}
        if inspect.ismethod(value) or isinstance(value, type):
            self._refuse(value, "only plain functions and instances are saved")
        if callable(value) and not isinstance(value, Saved) and hasattr(value, "__name__"):
            return {"function": self._custom(value)}
        tag, name, state = self._take_apart(value)
        encoded = {key: self._inside(f".{key}", each) for key, each in state.items()}
        self._objects.append({tag: name, "state": encoded})
        if isinstance(value, Estimator):
            self._objects[-1]["chosen"] = _chosen(defaults_of(type(value)), state)
        return {"object": len(self._objects) - 1}

    def _take_apart(self, value: Any) -> tuple[str, str, dict[str, Any]]:
        kind = type(value)
        if isinstance(value, Saved) and (name_of(kind) or known.is_custom_class(kind)):
            state = {key: each for key, each in value.__getstate__().items() if key != VERSION_KEY}
            if name := name_of(kind):
                return "class", name, without_cache(state)
            return "custom", self._custom(kind), state
        if (parts := foreign.take_apart(value)) is None:
            self._refuse(value, known.why_unknown(value))
        return "class", *parts

    def _custom(self, value: Any) -> str:
        name = value.__name__
        if self.custom_objects.setdefault(name, value) is not value:
            self._refuse(value, f"it is saved by name, and another is also named {name!r}")
        return name
