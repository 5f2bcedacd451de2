"""Matrix decompositions."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.decomposition._pca import PCA

__all__ = ["PCA"]
__getattr__ = partial(refuse_missing, __name__)
