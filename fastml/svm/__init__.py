"""Support vector machines."""

from functools import partial

from fastml._core.namespaces import refuse_missing

__all__: list[str] = []
__getattr__ = partial(refuse_missing, __name__)
