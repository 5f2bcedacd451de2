"""scikit-learn's multi-layer perceptrons, over the engine of `fastml.nn`."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.neural_network._classifier import MLPClassifier
from fastml.neural_network._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
__getattr__ = partial(refuse_missing, __name__)
