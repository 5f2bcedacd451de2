"""The layers, under the name of Keras's module."""

from fastml.nn.layers._augmentation import GaussianNoise, RandomContrast, RandomGaussianBlur
from fastml.nn.layers._convolution import Conv1D, Conv2D, MaxPooling1D, MaxPooling2D
from fastml.nn.layers._dense import (
    Activation,
    Dense,
    Flatten,
    Input,
    Lambda,
    ReLU,
    Reshape,
    Softmax,
)
from fastml.nn.layers._embedding import Embedding
from fastml.nn.layers._layer import Layer
from fastml.nn.layers._regularizing import BatchNormalization, Dropout
from fastml.nn.layers._scaling import Normalization, Rescaling
from fastml.nn.layers._warping import (
    RandomFlip,
    RandomRotation,
    RandomShear,
    RandomTranslation,
    RandomZoom,
)

InputLayer = Input
Convolution1D, Convolution2D = Conv1D, Conv2D
MaxPool1D, MaxPool2D = MaxPooling1D, MaxPooling2D

__all__ = [
    "Activation",
    "BatchNormalization",
    "Conv1D",
    "Conv2D",
    "Convolution1D",
    "Convolution2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GaussianNoise",
    "Input",
    "InputLayer",
    "Lambda",
    "Layer",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPooling1D",
    "MaxPooling2D",
    "Normalization",
    "RandomContrast",
    "RandomFlip",
    "RandomGaussianBlur",
    "RandomRotation",
    "RandomShear",
    "RandomTranslation",
    "RandomZoom",
    "ReLU",
    "Rescaling",
    "Reshape",
    "Softmax",
]
