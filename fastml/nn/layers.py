"""The layers, under the name of Keras's module."""

from fastml.nn._dense import Activation, Dense, Flatten, Input
from fastml.nn._embedding import Embedding
from fastml.nn._layer import Layer
from fastml.nn._regularizing import BatchNormalization, Dropout

InputLayer = Input

__all__ = [
    "Activation",
    "BatchNormalization",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Input",
    "InputLayer",
    "Layer",
]
