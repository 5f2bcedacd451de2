"""Importing a module that only scikit-learn has. ``import fastml`` itself does not import that."""

import importlib.util
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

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
            found = family in importlib.import_module("sklearn").__all__
        return ModuleSpec(name, self, is_package=True) if found else None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name.split(".")[1] not in PLUMBING:
            theirs = name.replace("fastml", "sklearn", 1)
            raise ModuleNotFoundError(
                f"There is no {name}. Use scikit-learn's: from {theirs} import ...", name=name
            )
        from fastml._core.namespaces import pass_through

        vars(module)["__getattr__"], vars(module)["__all__"] = pass_through(name, [])
