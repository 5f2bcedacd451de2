"""Classical machine learning with scikit-learn's interface, on vectorised, threaded kernels."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from fastml._core.finder import PLUMBING, MissingFamilies
from fastml._core.runtime.config import config_context, set_config
from fastml._core.runtime.report import show_config

if TYPE_CHECKING:
    from fastml._saving import load, save

__version__ = "0.1.0"
__all__ = ["__version__", "config_context", "load", "save", "set_config", "show_config"]

_FAMILIES = (
    "anomaly",
    "cluster",
    "decomposition",
    "ensemble",
    "linear_model",
    "metrics",
    "mixture",
    "model_selection",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "nn",
    "plot",
    "preprocessing",
    "recommend",
    "rl",
    "rules",
    "svm",
    "tree",
)

sys.meta_path.append(MissingFamilies())


def __getattr__(name: str) -> Any:
    if name in _FAMILIES or name in PLUMBING:
        return importlib.import_module(f"fastml.{name}")
    if name in ("load", "save"):
        return getattr(importlib.import_module("fastml._saving"), name)
    if name.startswith("_"):
        raise AttributeError(f"module 'fastml' has no attribute {name!r}")
    from fastml._core.namespaces import refuse_missing

    return refuse_missing(__name__, name)


def __dir__() -> list[str]:
    return [*__all__, *_FAMILIES]
