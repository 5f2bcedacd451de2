"""Saving a model as arrays and JSON, and loading it without running any code from the file."""

import os
from collections.abc import Mapping
from typing import Any

from fastml._saving import container
from fastml._saving.decoding import Decoder, MissingObjects
from fastml._saving.encoding import Encoder

__all__ = ["load", "save"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that this and every later release can `load`.

    The file is replaced whole or not at all.

    Parameters
    ----------
    model : any fastml model, fitted or not
        Or a scikit-learn ``Pipeline`` or ``ColumnTransformer`` of them and of ``SimpleImputer``.
        Your own functions, layers and losses are saved by name, and a layer's attributes with it.
    path : str or path

    Raises
    ------
    TypeError
        If the model holds any other object. The message says which, and where.

    Examples
    --------
    >>> import fastml, pathlib, tempfile
    >>> model = fastml.linear_model.LinearRegression().fit([[0], [1]], [1, 3])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastml.save(model, path := pathlib.Path(folder, "line.fastml"))
    ...     fastml.load(path).predict([[2]])
    array([5.])
    """
    if isinstance(model, (str, os.PathLike)):
        raise TypeError("The model comes first, as in fastml.save(model, path).")
    encoder = Encoder()
    document = encoder.document(model)
    try:
        # Better to fail now, while the model still exists, than when it is needed.
        Decoder(encoder.arrays, encoder.custom_objects).model(document)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"The model was not saved, because it would not load. {error}") from error
    container.write(path, document, encoder.arrays)


def load(path: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None) -> Any:
    """Read a model that `save` wrote. Only known classes are built, and their state is checked.

    Parameters
    ----------
    path : str or path
    custom_objects : dict, optional
        From name to object, for each function, layer class and loss class of your own.

    Raises
    ------
    ValueError
        If the file is damaged, cut short or from a newer release, or a custom object is missing.

    Examples
    --------
    >>> import fastml, pathlib, tempfile
    >>> def gap(a, b):
    ...     return abs(a - b).max()
    >>> model = fastml.neighbors.KNeighborsClassifier(1, metric=gap).fit([[0], [9]], ["a", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastml.save(model, path := pathlib.Path(folder, "nearest.fastml"))
    ...     fastml.load(path, custom_objects={"gap": gap}).metric is gap
    True
    """
    if not isinstance(custom_objects, Mapping | None):
        raise TypeError(f"custom_objects must be a dict of names. Got {custom_objects!r}.")
    document, arrays, version = container.read(path)
    try:
        return Decoder(arrays, custom_objects or {}, version).model(document)
    except (MissingObjects, MemoryError, ImportError):
        raise
    except Exception as error:
        detail = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{path} does not hold a sound model. {detail}") from error
