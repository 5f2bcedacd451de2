"""The plain values that a file may hold, and the kinds of a user's own that it may name."""

import importlib
import inspect
import sys
from typing import Any

import numpy as np

import fastml
from fastml._core.state import Saved, class_named, per_class
from fastml._saving.labels import pandas

PLAIN = frozenset({type(None), bool, int, str})
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Attributes that a class of ours holds without an annotation, and that a state may still set.
_SETTABLE = frozenset(
    {"stop_training", "trainable", "learning_rate", "iterations"}
    | {"_kind", "_first_decay", "_second_decay", "_epsilon"}
)

_NUMPY_TYPES = ["bool", "number", "integer", "floating", "float16", "float32", "float64"]
_NUMPY_TYPES += ["object_", "str_", "datetime64", "timedelta64"]
_NUMPY_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (bool, int, float, str, object)}
_TYPES |= {f"numpy.{name}": getattr(np, name) for name in _NUMPY_TYPES}
_MISSING = {"pandas.NA": "NA", "pandas.NaT": "NaT"}
_MODULES = ("numpy", "fastml.metrics", "fastml.nn.activations")


def _functions(module: str) -> dict[str, Any]:
    """Those of one of `_MODULES` that a file may name. They only compute."""
    return {
        f"{module.removeprefix('fastml.')}.{name}": each
        for name, each in vars(importlib.import_module(module)).items()
        if not name.startswith("_") and _home(each) == module
    }


def _home(function: Any) -> str | None:
    if isinstance(function, np.ufunc):
        return "numpy"
    path = f"{function.__module__}." if inspect.isfunction(function) else ""
    return next((module for module in _MODULES[1:] if path.startswith(f"{module}.")), None)


def name_of_constant(value: Any) -> str | None:
    named = {}
    if isinstance(value, type):
        named = _TYPES
    elif module := _home(value):
        named = _functions(module)
    elif "pandas" in sys.modules:
        named = {name: constant_named(name) for name in _MISSING}
    return next((name for name, each in named.items() if each is value), None)


def constant_named(name: str) -> Any:
    if name in _MISSING:
        return getattr(pandas(), _MISSING[name])
    if name in _TYPES:
        return _TYPES[name]
    prefix = name.rpartition(".")[0]
    for module in _MODULES:
        if module.removeprefix("fastml.") == prefix and (found := _functions(module).get(name)):
            return found
    raise ValueError(f"It holds {name}, which this fastml lacks. Try upgrading fastml.")


def is_custom_class(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, (fastml.nn.Layer, fastml.nn.Loss))


@per_class
def reserved_names(cls: type) -> frozenset[str]:
    """The methods, rules and constants that no state may replace, unlike attributes' defaults."""
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith(("fastml.", "sklearn.")):
            hints = inspect.get_annotations(base)
            defaults = {name for name, hint in hints.items() if "ClassVar" not in str(hint)}
            names |= {name for name, each in vars(base).items() if each is not None} - defaults
    return frozenset(names - _SETTABLE)


def why_unknown(value: Any) -> str:
    kind = type(value)
    package, family, *_ = *kind.__module__.split("."), ""
    if package == "sklearn" and class_named(f"{family}.{kind.__name__}"):
        return f"it is scikit-learn's, and not fastml.{family}.{kind.__name__}"
    if hasattr(value, "best_estimator_"):
        return "of a search, only best_estimator_ can be saved"
    if isinstance(value, np.ndarray):
        return f"a file holds only plain arrays of common dtypes, and this has {value.dtype}"
    if isinstance(value, Saved):
        return "of your own subclasses, only layers and losses are saved"
    return "it is not a class that fastml.load builds"
