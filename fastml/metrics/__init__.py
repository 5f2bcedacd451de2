"""Distances and scores. The names that are not defined here are scikit-learn's."""

from fastml._core.namespaces import pass_through
from fastml.metrics._agreement import accuracy_score as accuracy_score
from fastml.metrics._agreement import confusion_matrix as confusion_matrix
from fastml.metrics._curves import best_threshold as best_threshold
from fastml.metrics._curves import precision_recall_curve as precision_recall_curve
from fastml.metrics._information import entropy as entropy
from fastml.metrics._information import information_gain as information_gain
from fastml.metrics._log_loss import log_loss as log_loss
from fastml.metrics._precision_recall import f1_score as f1_score
from fastml.metrics._precision_recall import (
    precision_recall_fscore_support as precision_recall_fscore_support,
)
from fastml.metrics._precision_recall import precision_score as precision_score
from fastml.metrics._precision_recall import recall_score as recall_score
from fastml.metrics._regression import mean_absolute_error as mean_absolute_error
from fastml.metrics._regression import mean_squared_error as mean_squared_error
from fastml.metrics._regression import r2_score as r2_score
from fastml.metrics._roc_auc import roc_auc_score as roc_auc_score
from fastml.metrics._silhouette import silhouette_samples as silhouette_samples
from fastml.metrics._silhouette import silhouette_score as silhouette_score
from fastml.metrics.pairwise import pairwise_distances as pairwise_distances

__getattr__, __all__ = pass_through(__name__, ["best_threshold", "entropy", "information_gain"])
