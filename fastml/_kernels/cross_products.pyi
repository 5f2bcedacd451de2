from fastml._core.inputs.arrays import Array, Matrix

def cross_products(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    shift: Array,
    bits: int,
    scattered: bool,
    segments: int,
    threads: int,
) -> tuple[Array, Array]: ...
