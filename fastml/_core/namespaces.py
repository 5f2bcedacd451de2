"""What a module does with the scikit-learn names that it does not define."""

import importlib.util
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

# The modules that fastml has only as scikit-learn's.
PLUMBING = (
    "base",
    "compose",
    "datasets",
    "exceptions",
    "feature_extraction",
    "impute",
    "inspection",
    "pipeline",
    "utils",
)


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


class MissingFamilies(MetaPathFinder, Loader):
    """The last import finder asked, for scikit-learn's modules that fastml lacks.

    Plumbing such as ``fastml.pipeline`` is passed through. A family of learners, such as
    ``fastml.manifold``, gives an error that names scikit-learn's.
    """

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, family = name.partition(".")
        if package != "fastml":
            return None
        if family.partition(".")[0] in PLUMBING:
            found = importlib.util.find_spec(f"sklearn.{family}") is not None
        else:
            found = family in _counterpart(package).__all__
        return ModuleSpec(name, self, is_package=True) if found else None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name.split(".")[1] not in PLUMBING:
            theirs = name.replace("fastml", "sklearn", 1)
            raise ModuleNotFoundError(
                f"There is no {name}. Use scikit-learn's: from {theirs} import ...", name=name
            )
        vars(module)["__getattr__"], vars(module)["__all__"] = pass_through(name, [])
