"""The optimisers, under the name of Keras's module."""

from fastml.nn._optimizers import SGD, Adam, RMSprop

__all__ = ["SGD", "Adam", "RMSprop"]
