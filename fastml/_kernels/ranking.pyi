from fastml._core.inputs.arrays import Array

def split_by(values: Array, chosen: Array, out: Array) -> int: ...
def sweep(
    positives: Array,
    positive_weights: Array | None,
    negatives: Array,
    negative_weights: Array | None,
    thresholds: Array,
) -> Array: ...
