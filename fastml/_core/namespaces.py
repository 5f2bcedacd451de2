"""What a module does with the scikit-learn names that it does not define."""

import gc
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn


def _import_scikit_learn() -> None:
    """With the garbage collector paused, whose searches are a tenth of the time to a first fit."""
    if "sklearn" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        importlib.import_module("sklearn")
    finally:
        if not gc.get_freeze_count():
            # This moves the modules' objects to the oldest generation without a search.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


# A family imports this module before anything else.
_import_scikit_learn()


def _counterpart(module: str) -> ModuleType:
    return importlib.import_module(module.replace("fastml", "sklearn", 1))


def pass_through(module: str, own: list[str]) -> tuple[Callable[[str], Any], list[str]]:
    """Return a ``__getattr__`` and an ``__all__`` that add scikit-learn's names to `own`."""
    theirs = _counterpart(module)

    def find(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(theirs, name)

    public = {name for name in vars(theirs) if not name.startswith("_")}
    # scikit-learn lists its experimental names before they are enabled.
    return find, sorted({*own, *public.intersection(getattr(theirs, "__all__", public))})


def refuse_missing(module: str, name: str) -> NoReturn:
    """Raise the error for a name that `module` lacks, pointing to scikit-learn if it has it."""
    if not name.startswith("_") and name in (theirs := _counterpart(module)).__all__:
        raise ImportError(
            f"fastml has no {name}. Use scikit-learn's: from {theirs.__name__} import {name}"
        )
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
