"""A classifier's ``class_weight`` parameter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._core.dask.blocks import mapped
from fastml._core.inputs.arrays import Array
from fastml._core.inputs.targets import class_totals
from fastml._core.rules import FINITE_NOT_NEGATIVE, NONE, instance, one_of

CLASS_WEIGHT = NONE | one_of("balanced") | instance("a dict", Mapping)


def weight_of_classes(
    class_weight: Any, classes: Array, codes: Array, weights: Array | None
) -> Array:
    """Each class's weight. "balanced" gives equal totals to the classes that have any weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = class_totals(codes, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    unweighted = [label for label in labels if label not in class_weight]
    # A fold may lack a class, so spare keys are a mistake only if some class has no key.
    if unweighted and len(labels) - len(unweighted) < len(class_weight):
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, which names others that y "
            f"lacks: {[label for label in class_weight if label not in labels]}. Correct its keys."
        )
    values = [class_weight.get(label, 1.0) for label in labels]
    if not all(map(FINITE_NOT_NEGATIVE.accepts, values)):
        raise ValueError(f"Each class_weight must be {FINITE_NOT_NEGATIVE.description}: {values}.")
    return np.array(values, np.float64)


def _combined(codes: Array, factors: Array, weights: Array | None) -> Array:
    combined = factors.take(codes)
    if weights is not None:
        combined *= weights
    return combined


def weight_of_rows(
    class_weight: Any, classes: Array, codes: Array, weights: Array | None
) -> Array | None:
    """Each row's own weight times its class's, or None if neither was given."""
    if class_weight is None:
        return weights
    factors = weight_of_classes(class_weight, classes, codes, weights)
    combined = mapped(_combined, codes, factors, weights)
    if not combined.any():
        raise ValueError("class_weight leaves every row with weight zero. Raise one above zero.")
    return combined
