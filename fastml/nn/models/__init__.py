"""The model and its loader, under the name of Keras's module."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import fastml
from fastml.nn.models._sequential import Sequential

__all__ = ["Sequential", "load_model"]


def load_model(
    filepath: str | PathLike[str],
    custom_objects: Mapping[str, Any] | None = None,
    compile: bool = True,
) -> Sequential:
    """Read a model that `Sequential.save` wrote. Keras's own files cannot be read.

    Parameters
    ----------
    filepath : str or path
    custom_objects : dict, optional
        From name to object, for each function, layer class and loss class of your own.
    compile : bool, default=True
        If False, the model comes without its loss, metrics and optimiser.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastml import nn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nn.Sequential([nn.Input(3), nn.Dense(2)]).save(path := pathlib.Path(folder, "net"))
    ...     nn.models.load_model(path).count_params()
    8
    """
    model = fastml.load(filepath, custom_objects)
    if not isinstance(model, Sequential):
        raise ValueError(f"{filepath} holds a {type(model).__name__}. Open it with fastml.load.")
    for name in () if compile else ("loss", "optimizer", "_metrics", "_metrics_given"):
        vars(model).pop(name, None)
    return model
