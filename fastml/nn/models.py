"""The model, under the name of Keras's module."""

from fastml.nn._sequential import Sequential

__all__ = ["Sequential"]
