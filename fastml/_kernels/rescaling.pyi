from fastml._core.inputs.arrays import Array, Matrix

def rescale(
    X: Matrix, out: Array, terms: tuple[Array | float, ...], low: float, high: float, threads: int
) -> bool: ...
