"""Mixture models."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.mixture._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]
__getattr__ = partial(refuse_missing, __name__)
