"""The plain values that a file may hold, and the kinds of a user's own that it may name."""

import sys
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

import fastml
from fastml._core.state import Saved, class_named

PLAIN = frozenset({type(None), bool, int, str})
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Labels that are written as text: how, and how they are read.
TEXTS: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    bytes: (bytes.hex, bytes.fromhex),
    date: (date.isoformat, date.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    Decimal: (str, Decimal),
}
# Attributes that a class of ours gives a default, which a state may override.
CLASS_DEFAULTS = frozenset(
    {"_learned", "stop_training", "trainable", "learning_rate", "iterations"}
    | {"_kind", "_first_decay", "_second_decay", "_epsilon"}
)

_NUMPY_TYPES = ["bool", "number", "float16", "float32", "float64"]
_NUMPY_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (bool, int, float, str, object)}
_TYPES |= {f"numpy.{name}": getattr(np, name) for name in _NUMPY_TYPES}
_ACTIVATIONS = "nn.activations."


def name_of_constant(value: Any) -> str | None:
    if isinstance(value, type):
        return next((name for name, kind in _TYPES.items() if kind is value), None)
    if getattr(value, "__module__", None) == f"fastml.{_ACTIVATIONS[:-1]}":
        return _ACTIVATIONS + value.__name__
    if "pandas" in sys.modules and value is sys.modules["pandas"].NA:
        return "pandas.NA"
    return None


def constant_named(name: str) -> Any:
    if name == "pandas.NA":
        import pandas  # type: ignore[import-untyped]

        return pandas.NA
    if name.startswith(_ACTIVATIONS):
        functions = fastml.nn.activations
        return {_ACTIVATIONS + each: getattr(functions, each) for each in functions.__all__}[name]
    return _TYPES[name]


def is_custom_class(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, (fastml.nn.Layer, fastml.nn.Loss))


def why_unknown(value: Any) -> str:
    kind = type(value)
    package, family, *_ = *kind.__module__.split("."), ""
    if package == "sklearn" and class_named(f"{family}.{kind.__name__}"):
        return f"it is scikit-learn's, and not fastml.{family}.{kind.__name__}"
    if isinstance(value, np.ndarray):
        return f"a file holds only plain arrays of common dtypes, and this has {value.dtype}"
    if isinstance(value, Saved):
        return "of your own subclasses, only layers and losses are saved"
    return "it is not a class that fastml.load builds"
