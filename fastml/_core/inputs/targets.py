"""Checks of what comes with each row: a weight, a label or a target value."""

import operator
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml._core.dask.block_inputs import cut_for, filled_runs
from fastml._core.dask.blocks import Blocks, is_dask, merged
from fastml._core.inputs.arrays import LARGEST, Array, Data, Matrix, refuse_masked, require_dense
from fastml._core.inputs.labels import code_labels, is_continuous, label_array


def _require_length(values: Any, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and {name} has {len(values)}."
        )


def require_finite(values: Array, name: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"Input {name} contains NaN or infinity. Drop those rows.")


def _as_numbers(values: Data, name: str) -> Array:
    refuse_masked(values, name)
    if np.iscomplexobj(values := np.asarray(values)):
        raise ValueError(f"Complex data not supported in {name}.")
    try:
        numbers = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    require_finite(numbers, name)
    return numbers


def as_weights(sample_weight: Data, n_rows: int, *, signed: bool = False) -> Array | None:
    """One float64 weight for each row, negative only if `signed`, or None if none were given."""
    if sample_weight is None:
        return None
    return _require_some(_checked_weights(sample_weight, n_rows, signed))


def _checked_weights(sample_weight: Data, n_rows: int, signed: bool = False) -> Array:
    weights = _as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional. Got shape {weights.shape}.")
    _require_length(weights, "sample_weight", n_rows)
    if not signed and weights.min(initial=0) < 0:
        raise ValueError("Negative values in sample_weight are not allowed. Use 0 to skip a row.")
    if max(weights.max(initial=0), -weights.min(initial=0)) > LARGEST:
        raise ValueError(f"sample_weight is too large to sum. Rescale it to below {LARGEST:g}.")
    return weights


def _require_some(weights: Any) -> Any:
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one weight must be non-zero.")
    return weights


def _blocks_for(X: Blocks, values: Data, name: str) -> Blocks:
    blocks = filled_runs(values, name)
    _require_length(blocks, name, len(X))
    return blocks.map(label_array, name).described(np.asarray(values._meta).dtype).cut_like(X)


def weights_for(X: Matrix, sample_weight: Data) -> Any:
    """`as_weights` for the rows of X, in its blocks if it has any."""
    if isinstance(sample_weight, Blocks):
        return sample_weight
    if not (isinstance(X, Blocks) and is_dask(sample_weight)):
        return cut_for(X, as_weights(sample_weight, X.shape[0]))
    weights = _blocks_for(X, sample_weight, "sample_weight").described(np.float64)
    return _require_some(weights.map(_checked_weights, X.given(X.sizes)).cache(X))


def targets_for(X: Matrix, y: Data) -> Any:
    """`as_targets` for the rows of X, in its blocks if it has any."""
    if not (isinstance(X, Blocks) and is_dask(y)):
        return cut_for(X, as_targets(y, X.shape[0]))
    return _require_table(_blocks_for(X, y, "y"), "y")


def _require_table(y: Any, name: str) -> Any:
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"{name} must be a vector or a matrix. Got shape {y.shape}.")
    return y


def as_targets(y: Data, n_rows: int, name: str = "y") -> Array:
    """An array with a value, or a row of values, for each row."""
    if y is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    require_dense(y, "This call", name)
    y = _require_table(label_array(y, name), name)
    _require_length(y, name, n_rows)
    return y


def flatten_column(y: Array) -> Array:
    """A single column as a vector, with scikit-learn's warning. Any other shape as it is."""
    if y.shape[1:] != (1,):
        return y
    message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
    warnings.warn(message, DataConversionWarning, stacklevel=6)
    return y.map(np.ravel).described(y.dtype, ()) if isinstance(y, Blocks) else y.ravel()


def as_vector(y: Data, n_rows: int) -> Array:
    """The targets of a model that has one output."""
    return _require_vector(flatten_column(as_targets(y, n_rows)))


def vector_for(X: Matrix, y: Data) -> Any:
    """`as_vector` for the rows of X, in its blocks if it has any."""
    return _require_vector(flatten_column(targets_for(X, y)))


def _require_vector(y: Any) -> Any:
    if y.ndim == 2:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    return y


def as_values(y: Array) -> Array:
    """A regressor's targets, as a finite float64 copy."""
    return _as_numbers(y, "y")


def encode_labels(labels: Array, name: str = "y") -> tuple[Array, Array]:
    """The sorted distinct values of a vector, and each element's position among them."""
    coding = code_labels(labels, name)
    return coding.classes, coding.codes()


def encode_classes(y: Array) -> tuple[Array, Array]:
    """`encode_labels`, refusing what looks like a regression target."""
    if isinstance(y, Blocks):
        classes = y.reduce(_classes_in, _classes_in)
        return classes, positions_among(classes, y)
    classes, codes = encode_labels(y)
    if is_continuous(classes):
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes: use a "
            "regressor, or give the labels as text."
        )
    return classes, codes


def _classes_in(*labels: Array) -> Array:
    return encode_classes(np.concatenate(labels))[0]


def class_totals(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """The weight of each class's rows."""
    return merged(np.bincount, operator.add, codes, weights, n_classes)


def require_two_classes(classes: Array, model: object) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{type(model).__name__} needs rows of at least 2 classes, but y has only one "
            f"class: {classes.tolist()[0]!r}."
        )


def stated_classes(classes: Data, known: Array | None) -> Array:
    """The classes of a ``partial_fit``, from its argument and from those of earlier calls."""
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    stated = encode_classes(as_vector(classes, len(classes)))[0]
    if known is not None and not np.array_equal(stated, known):
        raise ValueError(
            f"classes={classes!r} is not the same as on last call to partial_fit: "
            f"{known!r}. Leave it out after the first call."
        )
    return stated


def positions_among(
    classes: Array, y: Array, cure: str = "The first call to partial_fit must name every class."
) -> Array:
    """Each label's position in `classes`."""
    if isinstance(y, Blocks):
        return y.map(partial(positions_among, classes), cure).described(np.intp).cache()
    labels, codes = encode_classes(y)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in position]:
        raise ValueError(f"y has labels that are not in classes: {unknown[:10]}. {cure}")
    return np.array([position[label] for label in labels.tolist()]).take(codes)
