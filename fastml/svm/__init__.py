"""Support vector machines."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.svm._linear import LinearSVC
from fastml.svm._svc import SVC
from fastml.svm._svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
__getattr__ = partial(refuse_missing, __name__)
