"""Neural networks, with Keras's names and defaults."""

from fastml.nn import (
    activations,
    callbacks,
    initializers,
    layers,
    losses,
    models,
    optimizers,
    regularizers,
    utils,
)
from fastml.nn._tape.recording import GradientTape
from fastml.nn._tape.tensor import Variable
from fastml.nn.activations import sigmoid, softmax
from fastml.nn.callbacks import EarlyStopping
from fastml.nn.layers import *  # noqa: F403
from fastml.nn.losses import *  # noqa: F403
from fastml.nn.models import Sequential
from fastml.nn.optimizers import SGD, Adam, RMSprop
from fastml.nn.regularizers import L2

__all__ = [
    "L2",
    "SGD",
    "Adam",
    "EarlyStopping",
    "GradientTape",
    "RMSprop",
    "Sequential",
    "Variable",
    "activations",
    "callbacks",
    "initializers",
    "layers",
    "losses",
    "models",
    "optimizers",
    "regularizers",
    "sigmoid",
    "softmax",
    "utils",
]
__all__ += layers.__all__
__all__ += losses.__all__
