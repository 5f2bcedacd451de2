"""The layers, under the name of Keras's module."""

from fastml.nn._dense import Activation, Dense, Flatten, Input
from fastml.nn._layer import Layer

InputLayer = Input

__all__ = [
    "Activation",
    "Dense",
    "Flatten",
    "Input",
    "InputLayer",
    "Layer",
]
