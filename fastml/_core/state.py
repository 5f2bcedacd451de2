"""The one versioned state, which pickle, joblib and ``fastml.save`` all carry.

A state is an object's attributes: arrays, numbers, labels, plain containers and other `Saved`
objects. Their names and meanings are a promise to every later release. docs/saving.md says how to
add to a state, and when STATE_VERSION must rise.
"""

import importlib
import inspect
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeVar

from scipy import sparse

from fastml._core.checks import Check
from fastml._core.runtime.alignment import aligned

STATE_VERSION = 1
VERSION_KEY = "_state_version"

# A class is saved under the name that users import it by, such as "cluster.KMeans", so its module
# is free to move. These have no such name. When one moves, its key must stay.
_PARTS = {
    "anomaly.Logarithms": "fastml.anomaly._bends:Logarithms",
    "anomaly.Powers": "fastml.anomaly._bends:Powers",
    "nn.FunctionLoss": "fastml.nn.losses:_FunctionLoss",
    "nn.Weight": "fastml.nn._engine.weights:Weight",
    "rl.Dynamics": "fastml.rl._dynamics:Dynamics",
    "rl.Names": "fastml.rl._names:Names",
    "rules.Conjunctions": "fastml.rules._base:Conjunctions",
    "tables.Schema": "fastml._core.inputs.tables:Schema",
    "tree.Tree": "fastml.tree._view:Tree",
    "tree.Trees": "fastml.tree._format:Trees",
}
_Answer = TypeVar("_Answer")


def per_class(function: Callable[[type], _Answer]) -> Callable[[type], _Answer]:
    """Remember a function's answers, for only so many classes, since it keeps each alive."""
    return lru_cache(256)(function)


@cache
def class_named(name: str) -> "type[Saved] | None":
    """The class of ours that is saved under this name."""
    if name in _PARTS:
        module, attribute = _PARTS[name].split(":")
    else:
        family, _, attribute = name.partition(".")
        if family not in importlib.import_module("fastml")._FAMILIES:
            return None
        module = f"fastml.{family}"
    found = vars(importlib.import_module(module)).get(attribute)
    return found if isinstance(found, type) and issubclass(found, Saved) else None


@per_class
def name_of(cls: type) -> str | None:
    """The name that a class is saved under, if it is one of ours."""
    package, _, path = cls.__module__.partition(".")
    if package != "fastml":
        return None
    for name, home in _PARTS.items():
        if home == f"{cls.__module__}:{cls.__name__}":
            return name
    name = f"{path.partition('.')[0]}.{cls.__name__}"
    return name if class_named(name) is cls else None


@per_class
def defaults_of(cls: type) -> dict[str, Any]:
    """The constructor's defaults, of this class or of the one of ours that it extends."""
    for each in filter(name_of, cls.__mro__):
        parameters = inspect.signature(each).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}
    return {}


def refuse_newer(version: int, subject: str) -> None:
    if version > STATE_VERSION:
        raise ValueError(
            f"{subject} was saved in format {version} by a newer fastml, and this one reads "
            f"formats up to {STATE_VERSION}. Upgrade fastml."
        )


def blank(kind: Any) -> Any:
    """An object with no state yet, from a class or its saved name. Pickles name this function."""
    if (cls := class_named(kind) if isinstance(kind, str) else kind) is None:
        raise ValueError(f"This fastml has no {kind}. If a newer one saved it, upgrade fastml.")
    return cls.__new__(cls)


def _is_container(value: Any) -> bool:
    """A `Saved` object is not one, since it has aligned its own arrays."""
    return isinstance(value, (dict, list, tuple, sparse.sparray, sparse.spmatrix))


class Saved:
    """The base of all that has a saved state."""

    # Attributes that are left out of the state, because they can be made again from it.
    _caches: ClassVar[tuple[str, ...]] = ()

    def __reduce__(self) -> Any:
        return blank, (name_of(type(self)) or type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._caches}
        return state | {VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._take_state(aligned(state, _is_container))
        if self._holds_a_fit():
            self._reopen(Check(self))

    def _take_state(self, state: dict[str, Any]) -> None:
        refuse_newer(state.get(VERSION_KEY, STATE_VERSION), f"This {type(self).__name__}")
        vars(self).update(state)
        vars(self).pop(VERSION_KEY, None)

    def _holds_a_fit(self) -> bool:
        """Whether there is anything for `_reopen` to check."""
        return True

    def _reopen(self, check: Check) -> None:
        """Check all that a kernel will follow in the state just taken, and rebuild the rest."""
