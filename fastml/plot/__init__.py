"""Plots of fitted models and of results. Each takes ``ax=``, and returns the axes."""

from fastml.plot._agents import episode_returns, grid_policy
from fastml.plot._classes import confusion_matrix, precision_recall
from fastml.plot._clusters import clusters, elbow, mixture_ellipses
from fastml.plot._costs import cost_history
from fastml.plot._curves import learning_curve, validation_curve
from fastml.plot._features import importances, pca_projection, pca_variance
from fastml.plot._hierarchy import dendrogram
from fastml.plot._regions import anomaly_contours, decision_boundary

__all__ = [
    "anomaly_contours",
    "clusters",
    "confusion_matrix",
    "cost_history",
    "decision_boundary",
    "dendrogram",
    "elbow",
    "episode_returns",
    "grid_policy",
    "importances",
    "learning_curve",
    "mixture_ellipses",
    "pca_projection",
    "pca_variance",
    "precision_recall",
    "validation_curve",
]
