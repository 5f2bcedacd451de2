"""scikit-learn's ``model_selection``, passed through so that a whole import line can change."""

from fastml._core.namespaces import pass_through

__getattr__, __all__ = pass_through(__name__, [])
