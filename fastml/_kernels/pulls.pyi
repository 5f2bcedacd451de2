from fastml._core.inputs.arrays import Array, Matrix

def residual_sums(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    shift: Array,
    coef: Array,
    out: Array | None,
    by_blas: bool,
    segments: int,
    threads: int,
) -> Array: ...
