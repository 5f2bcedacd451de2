"""Support vector machines."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.svm._linear import LinearSVC

__all__ = ["LinearSVC"]
__getattr__ = partial(refuse_missing, __name__)
