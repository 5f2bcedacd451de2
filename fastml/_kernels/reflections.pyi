from fastml._core.arrays import Array, Matrix

def triangles(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    shift: Array,
    scale: Array,
    segments: int,
    threads: int,
) -> Array: ...
