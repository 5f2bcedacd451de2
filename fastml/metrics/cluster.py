"""Scores of clusterings. The names that are not defined here are scikit-learn's."""

from fastml._core.namespaces import pass_through
from fastml.metrics._silhouette import silhouette_samples as silhouette_samples
from fastml.metrics._silhouette import silhouette_score as silhouette_score

__getattr__, __all__ = pass_through(__name__, [])
