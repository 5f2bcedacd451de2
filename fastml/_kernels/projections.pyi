from fastml._core.inputs.arrays import Array, Matrix

def dense_product(
    X: Array,
    shift: Array | None,
    by_rows: bool,
    W: Array,
    offset: Array | None,
    out: Array,
    threads: int,
) -> bool: ...
def sparse_product(
    X: Matrix, W: Array, factors: Array, offset: Array, out: Array, threads: int
) -> None: ...
