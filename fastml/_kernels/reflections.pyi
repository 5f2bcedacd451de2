from fastml._core.inputs.arrays import Array, Matrix

def triangles(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    shift: Array,
    scale: Array,
    segments: int,
    threads: int,
) -> Array: ...
