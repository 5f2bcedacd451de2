from fastml._core.inputs.arrays import Array

def sum_terms(
    kind: int,
    parameter: float,
    y: Array,
    weights: Array | None,
    scores: Array,
    hessians: Array | None,
    pairs: Array | None,
    factors: tuple[float, float],
    threads: int,
) -> Array: ...
